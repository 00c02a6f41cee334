//! What stands in an expression for the parts of a subquery, until it has become a join.
//!
//! Each is a call of a function whose name no user can write. Its operands read the columns of the
//! query that it is in, so GROUP BY and OVER rewrite them as they do any others.

use fuseline_expr::{Expr, ExprKind, Type};
use fuseline_plan::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Marker {
    /// A column of the query that is `level` subqueries deep.
    Outer { level: usize, column: usize },
    /// A column of the subquery's rows, in the operands of one of those below.
    Inner(usize),
    /// Whether any row meets the first operand. If none does, NULL if one meets the second.
    Any(NodeId),
    /// The second operand, for the one row that meets the first.
    Value(NodeId),
    /// As `Value`, where there cannot be two such rows.
    Summary(NodeId),
}

impl Marker {
    pub fn expr(self, arguments: Vec<Expr>, ty: Type) -> Expr {
        let function = match self {
            Self::Outer { level, column } => format!("$outer {level} {column}"),
            Self::Inner(column) => format!("$inner {column}"),
            Self::Any(node) => format!("$any {node}"),
            Self::Value(node) => format!("$value {node}"),
            Self::Summary(node) => format!("$summary {node}"),
        };
        Expr { kind: ExprKind::Call { function, arguments }, ty }
    }

    pub fn of(expr: &Expr) -> Option<Self> {
        let ExprKind::Call { function, .. } = &expr.kind else { return None };
        let mut words = function.strip_prefix('$')?.split(' ');
        let (name, mut number) = (words.next()?, || words.next()?.parse().ok());
        Some(match name {
            "outer" => Self::Outer { level: number()?, column: number()? },
            "inner" => Self::Inner(number()?),
            "any" => Self::Any(number()?),
            "value" => Self::Value(number()?),
            "summary" => Self::Summary(number()?),
            _ => return None,
        })
    }
}

/// Replaces each part for which `replacement` gives one, and does not look into that.
pub(super) fn substitute(expr: &mut Expr, replacement: &dyn Fn(&Expr) -> Option<Expr>) {
    match replacement(expr) {
        Some(replaced) => *expr = replaced,
        None => expr.operands_mut().into_iter().for_each(|operand| substitute(operand, replacement)),
    }
}

/// The column of the query at `level` that an expression is.
pub(super) fn outer_column(expr: &Expr, level: usize) -> Option<usize> {
    match Marker::of(expr)? {
        Marker::Outer { level: own, column } if own == level => Some(column),
        _ => None,
    }
}
