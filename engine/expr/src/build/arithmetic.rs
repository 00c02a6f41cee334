//! The types of `+`, `-`, `*`, `/` and `%` on numbers.

use super::cast::convert;
use super::common::unite_kinds;
use super::{Built, strict, time};
use crate::decimal::{MAX_PRECISION, Shape};
use crate::fold::evaluate_constant;
use crate::{ArithmeticOp, Context, Expr, ExprKind, Layout, TypeError, TypeKind};

/// When a result needs more than 38 digits its scale gives way, but no further than this.
const MIN_REDUCED_SCALE: u8 = 6;

pub fn arithmetic(op: ArithmeticOp, left: Expr, right: Expr) -> Built {
    let (left_kind, right_kind) = (left.ty.kind.clone(), right.ty.kind.clone());
    let built = match unite_kinds(&left_kind, &right_kind) {
        Some(TypeKind::Null) => Some(on_numbers(op, left, right, TypeKind::Int)),
        Some(common) if common.is_numeric() => Some(on_numbers(op, left, right, common)),
        _ => time::arithmetic(op, left, right)?,
    };
    built.ok_or_else(|| {
        let error = TypeError::new(format!("cannot apply `{op}` to {left_kind} and {right_kind}"));
        let is_time = |kind: &TypeKind| kind.is_timestamp() || matches!(kind, TypeKind::Date | TypeKind::Time(_));
        match (is_time(&left_kind), is_time(&right_kind)) {
            (true, true) => error.advise("TIMESTAMPDIFF(SECOND, earlier, later) measures the time between two"),
            (true, _) | (_, true) => error.advise("add or subtract an interval, such as INTERVAL '1' DAY"),
            _ if left_kind.is_text() || right_kind.is_text() => {
                error.advise("join strings with ||, or read a number with CAST(text AS type)")
            }
            _ => error,
        }
    })
}

pub fn negate(input: Expr) -> Built {
    let kind = match &input.ty.kind {
        TypeKind::Null => return Ok(convert(input, TypeKind::Int)),
        kind if kind.is_numeric() || time::is_interval(kind) => kind.clone(),
        other => return Err(TypeError::new(format!("cannot apply `-` to {other}"))),
    };
    let constant = input.as_literal().is_some();
    let negated = strict(ExprKind::Negate(Box::new(input)), kind);
    Ok(constant.then(|| evaluate_constant(&negated, &Context::default())).flatten().unwrap_or(negated))
}

/// Converts both sides to `kind`, which is also the result's.
pub(super) fn in_type(op: ArithmeticOp, left: Expr, right: Expr, kind: TypeKind) -> Expr {
    let [left, right] = [left, right].map(|side| Box::new(convert(side, kind.clone())));
    strict(ExprKind::Arithmetic(op, left, right), kind)
}

fn on_numbers(op: ArithmeticOp, left: Expr, right: Expr, common: TypeKind) -> Expr {
    let divisor = right.ty.kind.clone();
    match Shape::of(&common) {
        Some(shape) if common.layout() == Layout::I128 => {
            let [a, b] = [&left, &right].map(|side| Shape::of(&side.ty.kind).unwrap_or(shape));
            let (result, may_overflow) = decimal_result(op, a, b);
            let kind = ExprKind::Arithmetic(op, convert(left, a.kind()).into(), convert(right, b.kind()).into());
            let mut expr = strict(kind, result.kind());
            expr.ty.nullable |= may_overflow;
            expr
        }
        // A remainder is smaller than its divisor, and takes its type.
        Some(_) if op == ArithmeticOp::Remainder && divisor.is_integer() => {
            convert(in_type(op, left, right, common), divisor)
        }
        _ => in_type(op, left, right, common),
    }
}

/// The result's shape, and whether it had to be cut to 38 digits.
pub(super) fn decimal_result(op: ArithmeticOp, left: Shape, right: Shape) -> (Shape, bool) {
    let (left_digits, right_digits) = (left.integer_digits(), right.integer_digits());
    let (digits, scale) = match op {
        ArithmeticOp::Add | ArithmeticOp::Subtract => (left_digits.max(right_digits) + 1, left.scale.max(right.scale)),
        ArithmeticOp::Multiply => (left_digits + right_digits + 1, left.scale + right.scale),
        ArithmeticOp::Divide => (left_digits + right.scale, MIN_REDUCED_SCALE.max(left.scale + right.precision + 1)),
        ArithmeticOp::Remainder if left.scale == 0 && right.scale == 0 => (right_digits, 0),
        ArithmeticOp::Remainder => (left_digits.min(right_digits), left.scale.max(right.scale)),
    };
    if digits + scale <= MAX_PRECISION {
        return (Shape { precision: digits + scale, scale }, false);
    }
    let scale = MAX_PRECISION.saturating_sub(digits).max(scale.min(MIN_REDUCED_SCALE));
    (Shape { precision: MAX_PRECISION, scale }, true)
}
