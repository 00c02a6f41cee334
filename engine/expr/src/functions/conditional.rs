//! Functions that choose between values.

use super::declare::Parameter::{Any, Boolean, Integer};
use super::declare::{Call, Function, function};
use crate::{CompareOp, Expr, Layout, Result, TypeError, TypeKind, Value, build};

pub(super) fn functions() -> Vec<Function> {
    let extreme = |usage, summary, op| {
        function(usage, &[Any], summary).expands(move |pair| better(op, &pair[0], &pair[1])).in_pairs()
    };
    vec![
        function(
            "IF(condition, then, otherwise)",
            &[Boolean, Any],
            "`then` if the condition is TRUE, else `otherwise`.",
        )
        .example("IF(2 > 1, 'yes', 'no')", "yes")
        .typed(|call| {
            let [condition, then, otherwise] = call.into_arguments()?;
            build::case(vec![(condition, then)], Some(otherwise))
        }),
        function("COALESCE(value[, ...])", &[Any], "The first value that is not NULL.")
            .example("COALESCE(NULL, 2, 3)", "2")
            .typed(|call| build::coalesce(call.arguments)),
        function("IFNULL(value, otherwise)", &[Any], "`COALESCE` of two values.")
            .example("IFNULL(CAST(NULL AS INT), 0)", "0")
            .typed(|call| build::coalesce(call.arguments)),
        function("NULLIF(value, unwanted)", &[Any], "NULL if the two are equal, else the first.")
            .example("NULLIF(0, 0)", "NULL")
            .expands(|pair| {
                let equal = build::compare(CompareOp::Equal, pair[0].clone(), pair[1].clone())?;
                build::case(vec![(equal, Expr::literal(Value::Null, pair[0].ty.kind.clone()))], Some(pair[0].clone()))
            }),
        extreme("GREATEST(value[, ...])", "The largest value.", CompareOp::Greater).example("GREATEST(1, 3, 2)", "3"),
        extreme("LEAST(value[, ...])", "The smallest value.", CompareOp::Less).example("LEAST('b', 'a')", "a"),
        function("ELT(index, value[, ...])", &[Integer, Any], "The value at that place, counted from 1; else NULL.")
            .example("ELT(2, 'one', 'two')", "two")
            .expands(|arguments| {
                let branch = |(value, place): (&Expr, i64)| {
                    let place = Expr::literal(Value::Int(place), TypeKind::BigInt);
                    Ok((build::compare(CompareOp::Equal, arguments[0].clone(), place)?, value.clone()))
                };
                build::case(arguments[1..].iter().zip(1..).map(branch).collect::<Result<_, TypeError>>()?, None)
            }),
        function("CURRENT_DATABASE()", &[], "The name of the database in use.")
            .example("CURRENT_DATABASE()", "default_database")
            .typed(|_| Ok(Expr::literal(Value::Text("default_database".into()), TypeKind::STRING))),
        function("TYPEOF(value[, in_full])", &[Any, Boolean], "The type of a value, as text. It is always in full.")
            .example("TYPEOF(1.50)", "DECIMAL(3, 2) NOT NULL")
            .typed(|call: Call| Ok(Expr::literal(Value::Text(call.arguments[0].ty.to_string()), TypeKind::STRING))),
    ]
}

/// `b` if `b op a`, else `a`; NULL if either is. NaN counts as the greatest number.
fn better(op: CompareOp, a: &Expr, b: &Expr) -> Result<Expr, TypeError> {
    let mut reasons = vec![build::compare(op, b.clone(), a.clone())?, build::is_null(b.clone())?];
    let greater = if op == CompareOp::Greater { b } else { a };
    if matches!(greater.ty.layout(), Layout::F32 | Layout::F64) {
        let is_nan = build::compare(CompareOp::NotEqual, greater.clone(), greater.clone())?;
        reasons.push(build::and(vec![is_nan, build::not(build::is_null(a.clone())?)?])?);
    }
    build::case(vec![(build::or(reasons)?, b.clone())], Some(a.clone()))
}
