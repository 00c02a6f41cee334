//! Typed expressions.
//!
//! Every implicit conversion is spelled out as a cast when an expression is built, so kernels and
//! compiled code never coerce.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Type, UserFunction, Value};

/// The deepest expression that is accepted. Lists, and chains of AND or OR, count as one level.
pub const MAX_DEPTH: usize = 2_000;

/// The stack of any thread that walks expressions; [`MAX_DEPTH`] levels fit, in a debug build too.
pub const STACK_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ExprKind {
    Column(usize),
    Literal(Value),
    /// To the expression's own type. A `lenient` cast is TRY_CAST.
    Cast {
        input: Box<Expr>,
        lenient: bool,
    },
    /// Both sides have the result's type, or both are DECIMAL with a precision and scale of their
    /// own. Arithmetic on times and intervals is made of casts, this and calls.
    Arithmetic(ArithmeticOp, Box<Expr>, Box<Expr>),
    Negate(Box<Expr>),
    /// Both sides have one layout and unit, except that decimals may differ in scale.
    Compare(CompareOp, Box<Expr>, Box<Expr>),
    /// Left to right: a term that is FALSE shields the later ones from the row.
    And(Vec<Expr>),
    /// Left to right: a term that is TRUE shields the later ones from the row.
    Or(Vec<Expr>),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    /// Membership in constants of the input's type, with the three-valued logic of IN.
    InList(Box<Expr>, Vec<Value>),
    /// Pairs of condition and result. A row meets only the conditions up to its own, and that result.
    Case {
        branches: Vec<(Expr, Expr)>,
        otherwise: Box<Expr>,
    },
    /// A value that is not NULL shields the later ones from the row.
    Coalesce(Vec<Expr>),
    /// A field of a ROW, by position.
    Field(Box<Expr>, usize),
    /// A BIGINT from a DATE, TIME or TIMESTAMP; an instant is cast to its wall-clock time first.
    Extract(TimeField, Box<Expr>),
    /// The start of the tumbling window that holds a timestamp. All three are in milliseconds.
    WindowStart {
        time: Box<Expr>,
        size: i64,
        offset: i64,
    },
    /// A function of the registry, by its upper-case name.
    Call {
        function: String,
        arguments: Vec<Expr>,
    },
    /// A user's function, of arguments that are each computed once. Its body is not an operand.
    Apply {
        function: Arc<UserFunction>,
        arguments: Vec<Expr>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ArithmeticOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CompareOp {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// IS DISTINCT FROM, which is never NULL.
    Distinct,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TimeField {
    Millennium,
    Century,
    Decade,
    Year,
    IsoYear,
    Quarter,
    Month,
    Week,
    Day,
    /// 1 on Sunday.
    DayOfWeek,
    /// 1 on Monday.
    IsoDayOfWeek,
    DayOfYear,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
    Epoch,
}

/// Lists an expression's operands in the order of evaluation, by shared or by unique reference.
macro_rules! operands {
    ($kind:expr) => {
        match $kind {
            ExprKind::Column(_) | ExprKind::Literal(_) => Vec::new(),
            ExprKind::Cast { input, .. }
            | ExprKind::Negate(input)
            | ExprKind::Not(input)
            | ExprKind::IsNull(input)
            | ExprKind::InList(input, _)
            | ExprKind::Field(input, _)
            | ExprKind::Extract(_, input)
            | ExprKind::WindowStart { time: input, .. } => vec![input],
            ExprKind::Arithmetic(_, left, right) | ExprKind::Compare(_, left, right) => vec![left, right],
            ExprKind::And(list)
            | ExprKind::Or(list)
            | ExprKind::Coalesce(list)
            | ExprKind::Apply { arguments: list, .. }
            | ExprKind::Call { arguments: list, .. } => list.into_iter().collect(),
            ExprKind::Case { branches, otherwise } => {
                let mut all: Vec<_> = branches.into_iter().flat_map(|(when, then)| [when, then]).collect();
                all.push(otherwise);
                all
            }
        }
    };
}

impl Expr {
    pub fn column(index: usize, ty: Type) -> Self {
        Self { kind: ExprKind::Column(index), ty }
    }

    /// A constant, whose type is nullable only if it is NULL.
    pub fn literal(value: Value, kind: crate::TypeKind) -> Self {
        let ty = Type { kind, nullable: value.is_null() };
        Self { kind: ExprKind::Literal(value), ty }
    }

    pub fn as_column(&self) -> Option<usize> {
        if let ExprKind::Column(index) = self.kind { Some(index) } else { None }
    }

    pub fn as_literal(&self) -> Option<&Value> {
        if let ExprKind::Literal(value) = &self.kind { Some(value) } else { None }
    }

    pub fn operands(&self) -> Vec<&Expr> {
        operands!(&self.kind)
    }

    pub fn operands_mut(&mut self) -> Vec<&mut Expr> {
        operands!(&mut self.kind)
    }

    /// Calls `visit` on this expression and on all below it, parents first.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        visit(self);
        for operand in self.operands() {
            operand.walk(visit);
        }
    }

    /// Puts `replacement(index, type)` in the place of every column.
    pub fn replace_columns(&mut self, replacement: &mut dyn FnMut(usize, &Type) -> Expr) {
        match self.kind {
            ExprKind::Column(index) => *self = replacement(index, &self.ty),
            _ => self.operands_mut().into_iter().for_each(|operand| operand.replace_columns(replacement)),
        }
    }

    pub fn depth(&self) -> usize {
        let deepest = self.operands().into_iter().map(Expr::depth).max().unwrap_or(0);
        1 + deepest.max(self.applied().map_or(0, UserFunction::depth))
    }

    /// The function of an [`ExprKind::Apply`].
    pub fn applied(&self) -> Option<&UserFunction> {
        if let ExprKind::Apply { function, .. } = &self.kind { Some(function) } else { None }
    }
}
