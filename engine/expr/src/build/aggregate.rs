//! The types of aggregate calls.

use super::arithmetic::decimal_result;
use super::cast::convert;
use super::logic::condition;
use crate::decimal::{MAX_PRECISION, Shape};
use crate::{AggregateCall, AggregateFunction, ArithmeticOp, Expr, Layout, TypeError, TypeKind};

/// The aggregates that a query may name.
const NAMED: [AggregateFunction; 5] = {
    use AggregateFunction::*;
    [Count, Sum, Avg, Min, Max]
};

fn find(name: &str) -> Option<AggregateFunction> {
    NAMED.into_iter().find(|function| function.name().eq_ignore_ascii_case(name))
}

pub fn is_aggregate(name: &str) -> bool {
    find(name).is_some()
}

/// `COUNT(*)` has no arguments. Every result but a count is nullable, as a group may have no values.
pub fn aggregate(
    name: &str,
    mut arguments: Vec<Expr>,
    distinct: bool,
    filter: Option<Expr>,
) -> Result<AggregateCall, TypeError> {
    let function = find(name).ok_or_else(|| TypeError::new(format!("unknown aggregate function `{name}`")))?;
    let filter = filter.map(|filter| condition(filter, "FILTER")).transpose()?;
    let ty = match (function, arguments.len()) {
        (AggregateFunction::Count, 0) if distinct => return Err(TypeError::new("COUNT(DISTINCT) needs a value")),
        (AggregateFunction::Count, 0 | 1) => TypeKind::BigInt.not_null(),
        (AggregateFunction::Count, _) if distinct => TypeKind::BigInt.not_null(),
        (_, 1) => {
            if arguments[0].ty.kind == TypeKind::Null {
                arguments = arguments.into_iter().map(|null| convert(null, TypeKind::Int)).collect();
            }
            result_kind(function, &arguments[0].ty.kind)?.nullable()
        }
        (_, given) => {
            return Err(TypeError::new(format!("{} takes 1 argument, but was given {given}", function.name())));
        }
    };
    let distinct = distinct && !matches!(function, AggregateFunction::Min | AggregateFunction::Max);
    Ok(AggregateCall { function, arguments, distinct, filter, ty })
}

fn result_kind(function: AggregateFunction, argument: &TypeKind) -> Result<TypeKind, TypeError> {
    let refuse = |wanted| Err(TypeError::new(format!("{} needs {wanted}, but was given {argument}", function.name())));
    match (function, argument) {
        (AggregateFunction::Sum, &TypeKind::Decimal { scale, .. }) => {
            Ok(Shape { precision: MAX_PRECISION, scale }.kind())
        }
        (AggregateFunction::Avg, &TypeKind::Decimal { scale, .. }) => {
            let (sum, count) = (Shape { precision: MAX_PRECISION, scale }, Shape { precision: 20, scale: 0 });
            Ok(decimal_result(ArithmeticOp::Divide, sum, count).0.kind())
        }
        (AggregateFunction::Sum | AggregateFunction::Avg, _) if !argument.is_numeric() => refuse("a number"),
        _ if matches!(argument.layout(), Layout::List | Layout::Struct) => refuse("values that have an order"),
        _ => Ok(argument.clone()),
    }
}
