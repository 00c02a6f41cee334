//! Typed constructors of expressions, with Flink's inference and coercion.
//!
//! A result is NOT NULL only if no row can make it NULL, so a decimal that may overflow is nullable.

mod aggregate;
mod arithmetic;
mod cast;
mod common;
mod compare;
mod literal;
mod logic;
mod size;
mod time;

pub(crate) use aggregate::NAMED as AGGREGATES;
pub use aggregate::{aggregate, aggregate_names, aggregate_with_nulls, is_aggregate};
pub use arithmetic::{arithmetic, negate};
pub use cast::{assign, cast, coerce, try_cast};
pub use common::common_type;
pub use compare::{compare, in_list};
pub use literal::{IntervalUnit, interval, number, string, typed_literal};
pub use logic::{and, case, coalesce, is_null, is_truth, not, or};
pub use size::check_size;
pub use time::{extract, window_start};

use crate::spelling::nearest;
use crate::{Expr, ExprKind, Type, TypeError, TypeKind};

type Built = Result<Expr, TypeError>;

/// A field of a ROW, by name.
pub fn field(row: Expr, name: &str) -> Built {
    let fields = row.ty.kind.fields();
    let Some(position) = fields.iter().position(|field| field.name == name) else {
        let error = TypeError::new(format!("{} has no field `{name}`", row.ty.kind));
        return Err(match nearest(name, fields.iter().map(|field| field.name.as_str())) {
            Some(meant) => error.advise(format!("did you mean `{meant}`?")),
            None => error,
        });
    };
    let inner = &fields[position].ty;
    let ty = inner.clone().with_nullable(inner.nullable || row.ty.nullable);
    Ok(Expr { kind: ExprKind::Field(Box::new(row), position), ty })
}

/// An expression that is NULL only where one of its operands is.
fn strict(kind: ExprKind, result: TypeKind) -> Expr {
    let mut expr = Expr { kind, ty: Type { kind: result, nullable: false } };
    expr.ty.nullable = expr.operands().iter().any(|operand| operand.ty.nullable);
    expr
}
