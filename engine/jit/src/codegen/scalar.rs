//! One node of an expression, for one row.
//!
//! In registers every integer has 64 bits, whatever its width in memory.

use cranelift::codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift::codegen::ir::types::{F32, F64, I8, I16, I32, I64, I128};
use cranelift::codegen::ir::{InstBuilder, Type};
use fuseline_expr::decimal::Shape;
use fuseline_expr::{ArithmeticOp, CompareOp, Expr, ExprKind, Layout, TypeKind, Value};

use super::decimal::{self, Exact};
use super::ir::{Ir, Reg};
use super::{cast, time};
use crate::lower::is_fixed_width;

/// The longest IN list that is compiled to comparisons. A kernel looks up a longer one faster.
const MAX_IN_LIST: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Scalar<'a> {
    /// Anything, where it is NULL.
    pub value: Reg<'a>,
    /// Whether it is not NULL; absent if it never is.
    pub valid: Option<Reg<'a>>,
}

impl<'a> Scalar<'a> {
    pub fn known(value: Reg<'a>) -> Self {
        Self { value, valid: None }
    }

    pub fn is_valid(self) -> Reg<'a> {
        self.valid.unwrap_or_else(|| self.value.ir.truth(true))
    }

    pub fn is_true(self) -> Reg<'a> {
        self.valid.map_or(self.value, |valid| valid & self.value)
    }

    fn not(self) -> Self {
        Self { value: !self.value, ..self }
    }

    /// `self` if `condition` holds, and else `other`.
    fn when(self, condition: Reg<'a>, other: Self) -> Self {
        let valid = self.valid.or(other.valid).map(|_| condition.choose(self.is_valid(), other.is_valid()));
        Self { value: condition.choose(self.value, other.value), valid }
    }

    fn or_else(self, other: Self) -> Self {
        let Some(valid) = self.valid else { return self };
        Self { value: valid.choose(self.value, other.value), valid: other.valid.map(|other| valid | other) }
    }

    fn or(self, other: Self) -> Self {
        let value = self.is_true() | other.is_true();
        Self { value, valid: both(self.valid, other.valid).map(|known| known | value) }
    }
}

/// The conjunction of conditions that hold where they are absent.
pub(super) fn both<'a>(left: Option<Reg<'a>>, right: Option<Reg<'a>>) -> Option<Reg<'a>> {
    left.into_iter().chain(right).reduce(|left, right| left & right)
}

/// In memory. A boolean is read as a bit, and written as a byte.
pub(super) fn stored_type(kind: &TypeKind) -> Type {
    match kind.layout() {
        Layout::Bool | Layout::I8 => I8,
        Layout::I16 => I16,
        Layout::I32 => I32,
        Layout::I128 => I128,
        Layout::F32 => F32,
        Layout::F64 => F64,
        _ => I64,
    }
}

pub(super) fn register_type(kind: &TypeKind) -> Type {
    match (kind, kind.layout()) {
        (TypeKind::Decimal { precision, .. }, _) => decimal::register_for(*precision),
        (_, Layout::I8 | Layout::I16 | Layout::I32) => I64,
        _ => stored_type(kind),
    }
}

/// Wraps an integer around the range of its type.
pub(super) fn wrap<'a>(value: Reg<'a>, kind: &TypeKind) -> Reg<'a> {
    value.resize(stored_type(kind)).resize(I64)
}

fn decimal_shape(expr: &Expr) -> Option<Shape> {
    Shape::of(&expr.ty.kind).filter(|_| expr.ty.layout() == Layout::I128)
}

fn decimal_shapes(left: &Expr, right: &Expr) -> Option<(Shape, Shape)> {
    decimal_shape(left).zip(decimal_shape(right))
}

/// The shapes of the operands, of the exact result and of the result, if they are decimals that
/// registers can work on.
fn decimal_plan(op: ArithmeticOp, left: &Expr, right: &Expr, result: &Expr) -> Option<[Shape; 4]> {
    let ((left, right), to) = (decimal_shapes(left, right)?, decimal_shape(result)?);
    Some([left, right, decimal::working_shape(op, left, right, to)?, to])
}

/// Whether this node can be compiled, given its operands as columns.
pub(crate) fn compiles(expr: &Expr) -> bool {
    let fixed_width = is_fixed_width(&expr.ty) && expr.operands().iter().all(|operand| is_fixed_width(&operand.ty));
    fixed_width
        && match &expr.kind {
            ExprKind::Call { .. } | ExprKind::Apply { .. } | ExprKind::Field(..) => false,
            ExprKind::Cast { input, .. } => cast::compiles(&input.ty.kind, &expr.ty.kind),
            ExprKind::Arithmetic(op, left, right) => match expr.ty.layout() {
                Layout::I128 => decimal_plan(*op, left, right, expr).is_some(),
                Layout::F32 | Layout::F64 => *op != ArithmeticOp::Remainder,
                layout => layout != Layout::Bool,
            },
            ExprKind::Compare(_, left, right) => {
                decimal_shapes(left, right).is_none_or(|(left, right)| decimal::can_align(left, right))
            }
            ExprKind::InList(_, list) => list.len() <= MAX_IN_LIST,
            ExprKind::WindowStart { size, .. } => *size > 0,
            _ => true,
        }
}

/// The value of a node that [`compiles`], and whether it fails, if it can.
pub(super) fn compute<'a>(ir: &'a Ir, expr: &Expr, operands: &[Scalar<'a>]) -> (Scalar<'a>, Option<Reg<'a>>) {
    let kind = &expr.ty.kind;
    let first = || operands[0].value;
    let all_valid = || operands.iter().fold(None, |valid, operand| both(valid, operand.valid));
    let strict = |value| Scalar { value, valid: all_valid() };
    let checked = |(result, fails): (Scalar<'a>, Option<Reg<'a>>)| {
        let fails = fails.and_then(|fails| both(all_valid(), Some(fails)));
        (Scalar { valid: both(all_valid(), result.valid), ..result }, fails)
    };
    let terms = operands.iter().copied();
    let result = match &expr.kind {
        ExprKind::Cast { input, lenient } => {
            return checked(match cast::apply(first(), &input.ty.kind, kind) {
                (result, Some(fails)) if *lenient => (Scalar { valid: Some(!fails), ..result }, None),
                outcome => outcome,
            });
        }
        ExprKind::Arithmetic(op, left, right) => {
            return checked(arithmetic(*op, (left, first()), (right, operands[1].value), expr));
        }
        ExprKind::Literal(value) => literal(ir, value, kind),
        ExprKind::Negate(_) if expr.ty.layout() == Layout::I128 || first().ty() != I64 => strict(-first()),
        ExprKind::Negate(_) => strict(wrap(-first(), kind)),
        ExprKind::Compare(op, left, right) => compare(*op, operands[0], operands[1], decimal_shapes(left, right)),
        ExprKind::And(_) => any(ir, terms.map(Scalar::not)).not(),
        ExprKind::Or(_) => any(ir, terms),
        ExprKind::Not(_) => operands[0].not(),
        ExprKind::IsNull(_) => Scalar::known(!operands[0].is_valid()),
        ExprKind::InList(input, list) => {
            let tests = list.iter().map(|item| literal(ir, item, &input.ty.kind));
            let found = any(ir, tests.map(|item| compare(CompareOp::Equal, Scalar::known(first()), item, None)));
            Scalar { valid: both(all_valid(), found.valid), ..found }
        }
        ExprKind::Case { .. } => {
            let (branches, otherwise) = operands.as_chunks();
            branches.iter().rfold(otherwise[0], |rest, [when, then]| then.when(when.is_true(), rest))
        }
        ExprKind::Coalesce(_) => terms.reduce(Scalar::or_else).unwrap_or_else(|| literal(ir, &Value::Null, kind)),
        ExprKind::Extract(field, input) => strict(time::extract(*field, first(), &input.ty.kind)),
        ExprKind::WindowStart { size, offset, .. } => strict(time::window_start(first(), *size, *offset)),
        ExprKind::Column(_) | ExprKind::Field(..) | ExprKind::Call { .. } | ExprKind::Apply { .. } => {
            unreachable!("it is not computed")
        }
    };
    (result, None)
}

pub(super) fn literal<'a>(ir: &'a Ir, value: &Value, kind: &TypeKind) -> Scalar<'a> {
    let ty = register_type(kind);
    let (integer, float) = match *value {
        Value::Bool(value) => (value.into(), 0.0),
        Value::Int(value) => (value.into(), 0.0),
        Value::Decimal(value) => (value, 0.0),
        Value::Float(value) => (0, value),
        _ => (0, 0.0),
    };
    let register = match ty {
        F32 => ir.value(|at| at.ins().f32const(float as f32)),
        F64 => ir.value(|at| at.ins().f64const(float)),
        _ => ir.int(ty, integer),
    };
    Scalar { value: register, valid: value.is_null().then(|| ir.truth(false)) }
}

fn any<'a>(ir: &'a Ir, terms: impl Iterator<Item = Scalar<'a>>) -> Scalar<'a> {
    terms.reduce(Scalar::or).unwrap_or_else(|| Scalar::known(ir.truth(false)))
}

fn arithmetic<'a>(
    op: ArithmeticOp,
    (left_expr, left): (&Expr, Reg<'a>),
    (right_expr, right): (&Expr, Reg<'a>),
    expr: &Expr,
) -> (Scalar<'a>, Option<Reg<'a>>) {
    if expr.ty.kind.is_finer_than_millis() && matches!(op, ArithmeticOp::Add | ArithmeticOp::Subtract) {
        let (value, overflows) = left.ir.emit(|at| match op {
            ArithmeticOp::Add => at.ins().sadd_overflow(left.value, right.value),
            _ => at.ins().ssub_overflow(left.value, right.value),
        });
        return (Scalar::known(Reg { value, ..left }), Some(Reg { value: overflows, ..left }));
    }
    let is_float = left.ty().is_float();
    let divides = matches!(op, ArithmeticOp::Divide | ArithmeticOp::Remainder) && !is_float;
    let by_safe_constant = matches!(right_expr.as_literal(), Some(Value::Int(divisor)) if !matches!(divisor, 0 | -1));
    let fails = (divides && !by_safe_constant).then(|| right.equals(0));
    if let Some([left_shape, right_shape, working, to]) = decimal_plan(op, left_expr, right_expr, expr) {
        let (left, right) = (Exact { value: left, shape: left_shape }, Exact { value: right, shape: right_shape });
        return (left.apply(op, right, working).convert(to), fails);
    }
    // 0 traps, and so does -1 under the least integer. Dividing by 1 leaves only the sign to mend.
    let safe = |is_zero: Reg<'a>| (!(is_zero | right.equals(-1))).choose(right, 1);
    let value = match (op, fails) {
        (ArithmeticOp::Add, _) => left + right,
        (ArithmeticOp::Subtract, _) => left - right,
        (ArithmeticOp::Multiply, _) => left * right,
        (ArithmeticOp::Divide, None) => left / right,
        (ArithmeticOp::Remainder, None) => left % right,
        (ArithmeticOp::Divide, Some(is_zero)) => (left / safe(is_zero)).negate_if(right.equals(-1)),
        (ArithmeticOp::Remainder, Some(is_zero)) => left % safe(is_zero),
    };
    (Scalar::known(if is_float { value } else { wrap(value, &expr.ty.kind) }), fails)
}

fn compare<'a>(op: CompareOp, left: Scalar<'a>, right: Scalar<'a>, decimals: Option<(Shape, Shape)>) -> Scalar<'a> {
    let (integer, float) = match op {
        CompareOp::Equal => (IntCC::Equal, FloatCC::Equal),
        CompareOp::NotEqual | CompareOp::Distinct => (IntCC::NotEqual, FloatCC::NotEqual),
        CompareOp::Less => (IntCC::SignedLessThan, FloatCC::LessThan),
        CompareOp::LessOrEqual => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
        CompareOp::Greater => (IntCC::SignedGreaterThan, FloatCC::GreaterThan),
        CompareOp::GreaterOrEqual => (IntCC::SignedGreaterThanOrEqual, FloatCC::GreaterThanOrEqual),
    };
    let (first, second) = decimals.map_or((left.value, right.value), |shapes| {
        Exact { value: left.value, shape: shapes.0 }.align(Exact { value: right.value, shape: shapes.1 })
    });
    let value = if first.ty().is_float() { first.compare_float(float, second) } else { first.compare(integer, second) };
    match (op, both(left.valid, right.valid)) {
        (CompareOp::Distinct, Some(valid)) => Scalar::known(valid.choose(value, left.is_valid() ^ right.is_valid())),
        (_, valid) => Scalar { value, valid },
    }
}
