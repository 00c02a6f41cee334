//! The aggregate functions, and the types of their calls.

use super::arithmetic::decimal_result;
use super::cast::convert;
use super::logic::condition;
use super::{cast, coalesce, is_null, not, string};
use crate::AggregateFunction::*;
use crate::decimal::{MAX_PRECISION, Shape};
use crate::{
    AggregateCall, AggregateFunction, ArithmeticOp, Context, Expr, ExprKind, Layout, Type, TypeError, TypeKind, Value,
    fold, functions,
};

/// The aggregates that a query may name: their usage, their meaning and their line in the manual.
#[rustfmt::skip]
pub(crate) const NAMED: &[(&str, AggregateFunction, &str)] = &[
    ("COUNT(value)", Count, "The number of values, or with `*` of rows. With DISTINCT it takes several values."),
    ("APPROX_COUNT_DISTINCT(value)", Count, "The exact number of distinct values."),
    ("SUM(number)", Sum, "The sum. One of integers wraps around."),
    ("SUM0(number)", Sum0, "The sum, or 0 if there are no values."),
    ("AVG(number)", Avg, "The mean. That of integers is cut towards zero."),
    ("MIN(value)", Min, "The least value."),
    ("MAX(value)", Max, "The greatest value."),
    ("VAR_POP(number)", VarPop, "The variance of a population, in the type of AVG."),
    ("VAR_SAMP(number)", VarSamp, "The variance of a sample, or NULL for one value."),
    ("VARIANCE(number)", VarSamp, "As VAR_SAMP."),
    ("STDDEV_POP(number)", StddevPop, "The square root of VAR_POP."),
    ("STDDEV_SAMP(number)", StddevSamp, "The square root of VAR_SAMP."),
    ("STDDEV(number)", StddevSamp, "As STDDEV_SAMP."),
    ("PERCENTILE(number, fraction[, weight])", Percentile,
        "The exact percentile, interpolated. An array of fractions gives an array."),
    ("FIRST_VALUE(value)", FirstValue, "The first value to arrive."),
    ("LAST_VALUE(value)", LastValue, "The last value to arrive."),
    ("SINGLE_VALUE(value)", SingleValue, "The value in the only row. A second row fails the job."),
    ("LISTAGG(text[, separator])", ListAgg, "The strings in order of arrival, joined by `,` or a constant."),
    ("ARRAY_AGG(value)", ArrayAgg,
        "The values in order of arrival, with NULLs unless `IGNORE NULLS` follows the value."),
    ("COLLECT(value)", Collect, "A MULTISET of the values, which may be empty."),
    ("JSON_ARRAYAGG(value)", JsonArrayAgg, "A JSON array, without NULLs unless `NULL ON NULL` follows the value."),
    ("JSON_OBJECTAGG(key, value)", JsonObjectAgg,
        "A JSON object in the order of its keys. Written `KEY k VALUE v [ABSENT ON NULL]`."),
];

fn name_in(usage: &str) -> &str {
    usage.split_once('(').map_or(usage, |(name, _)| name)
}

pub fn aggregate_names() -> impl Iterator<Item = &'static str> {
    NAMED.iter().map(|(usage, ..)| name_in(usage))
}

pub fn is_aggregate(name: &str) -> bool {
    aggregate_names().any(|known| known.eq_ignore_ascii_case(name))
}

/// `COUNT(*)` has no arguments. Most results are nullable, as a group may have no values.
pub fn aggregate(
    name: &str,
    arguments: Vec<Expr>,
    distinct: bool,
    filter: Option<Expr>,
) -> Result<AggregateCall, TypeError> {
    aggregate_with_nulls(name, arguments, distinct, filter, None)
}

/// As [`aggregate`], for a call that may say whether it keeps NULLs.
pub fn aggregate_with_nulls(
    name: &str,
    arguments: Vec<Expr>,
    distinct: bool,
    filter: Option<Expr>,
    keeps_nulls: Option<bool>,
) -> Result<AggregateCall, TypeError> {
    let found = NAMED.iter().find(|(usage, ..)| name_in(usage).eq_ignore_ascii_case(name));
    let &(usage, function, _) = found.ok_or_else(|| TypeError::new(format!("unknown aggregate function `{name}`")))?;
    let (name, parameters) = usage.split_at(name_in(usage).len());
    let (counts, given) = (functions::arity(parameters), arguments.len());
    if name == "COUNT" && distinct && given == 0 {
        return Err(TypeError::new("COUNT(DISTINCT) needs a value"));
    }
    if !(counts.contains(&given) || name == "COUNT" && (given == 0 || distinct)) {
        let wanted = match counts.into_inner() {
            (1, 1) => "1 argument".into(),
            (least, most) if least == most => format!("{least} arguments"),
            (least, most) => format!("{least} or {most} arguments"),
        };
        return Err(TypeError::new(format!("{name} takes {wanted}, but was given {given}")));
    }
    let distinct = name == "APPROX_COUNT_DISTINCT" || distinct && !matches!(function, Min | Max | FirstValue);
    let filter = filter.map(|filter| condition(filter, "FILTER")).transpose()?;
    let mut call = AggregateCall { function, arguments, distinct, filter, ty: TypeKind::BigInt.not_null() };
    if function != Count {
        if call.arguments[0].ty.kind == TypeKind::Null {
            let kind = if matches!(function, ListAgg | JsonObjectAgg) { TypeKind::STRING } else { TypeKind::Int };
            call.arguments[0] = convert(call.arguments[0].clone(), kind);
        }
        call.ty = result_type(name, function, &call.arguments[0].ty)?;
    }
    prepare_arguments(&mut call, keeps_nulls)?;
    Ok(call)
}

fn result_type(name: &str, function: AggregateFunction, argument: &Type) -> Result<Type, TypeError> {
    let kind = &argument.kind;
    let refuse = |wanted| Err(TypeError::new(format!("{name} needs {wanted}, but was given {kind}")));
    let is_mean = matches!(function, Avg | VarPop | VarSamp | StddevPop | StddevSamp);
    Ok(match (function, kind) {
        (Sum | Sum0, &TypeKind::Decimal { scale, .. }) => Shape { precision: MAX_PRECISION, scale }.kind().nullable(),
        (_, &TypeKind::Decimal { scale, .. }) if is_mean => {
            let (sum, count) = (Shape { precision: MAX_PRECISION, scale }, Shape { precision: 20, scale: 0 });
            decimal_result(ArithmeticOp::Divide, sum, count).0.kind().nullable()
        }
        _ if (is_mean || matches!(function, Sum | Sum0 | Percentile)) && !kind.is_numeric() => {
            return refuse("a number");
        }
        (Min | Max, _) if matches!(kind.layout(), Layout::List | Layout::Struct) => {
            return refuse("values that have an order");
        }
        (ListAgg | JsonObjectAgg, _) if !kind.is_text() => {
            return refuse("a string").map_err(|error: TypeError| error.advise("write CAST(... AS STRING)"));
        }
        (Sum0, _) => kind.clone().not_null(),
        (Percentile, _) => TypeKind::Double.nullable(),
        (ListAgg, _) => TypeKind::STRING.nullable(),
        (JsonArrayAgg | JsonObjectAgg, _) => TypeKind::STRING.not_null(),
        (ArrayAgg, _) => TypeKind::Array(Box::new(argument.clone())).nullable(),
        (Collect, _) => TypeKind::Multiset(Box::new(argument.clone())).not_null(),
        _ => kind.clone().nullable(),
    })
}

/// Gives the arguments the forms that [`AggregateFunction`] states.
fn prepare_arguments(call: &mut AggregateCall, keeps_nulls: Option<bool>) -> Result<(), TypeError> {
    let arguments = &mut call.arguments;
    match (call.function, keeps_nulls) {
        (ArrayAgg, Some(false)) => {
            let present = not(is_null(arguments[0].clone())?)?;
            call.filter = Expr::all_of(call.filter.take().into_iter().chain([present]).collect());
        }
        (ArrayAgg, _) | (FirstValue | LastValue, Some(false)) => {}
        (JsonArrayAgg, _) => arguments[0] = json(&arguments[0], keeps_nulls == Some(true))?,
        (JsonObjectAgg, _) => {
            let value = json(&arguments[1], keeps_nulls != Some(false))?;
            arguments[1] = functions::bind("CONCAT", vec![json(&arguments[0], false)?, string(":")?, value])?;
        }
        (function, Some(_)) => {
            let error = TypeError::new(format!("{} always skips NULLs", function.name()));
            return Err(error.advise("remove the words about NULLs; ARRAY_AGG can keep them"));
        }
        (VarPop | VarSamp | StddevPop | StddevSamp, _) => arguments[0] = cast(arguments[0].clone(), TypeKind::Double)?,
        (ListAgg, _) => {
            let separator = fold(arguments.drain(1..).next().map_or_else(|| string(","), Ok)?, &Context::default());
            if !matches!(separator.as_literal(), Some(Value::Text(_))) {
                return Err(TypeError::new("the separator of LISTAGG must be a constant string"));
            }
            arguments.push(separator);
        }
        (Percentile, _) => prepare_percentile(call)?,
        _ => {}
    }
    Ok(())
}

fn json(value: &Expr, keeps_nulls: bool) -> Result<Expr, TypeError> {
    let text = match &value.kind {
        ExprKind::Call { function, .. } if ["JSON", "JSON_OBJECT", "JSON_ARRAY"].contains(&function.as_str()) => {
            value.clone()
        }
        _ => functions::bind("JSON_STRING", vec![value.clone()])?,
    };
    if keeps_nulls { coalesce(vec![text, string("null")?]) } else { Ok(text) }
}

fn prepare_percentile(call: &mut AggregateCall) -> Result<(), TypeError> {
    let mut kind = TypeKind::Double;
    if matches!(call.arguments[1].ty.kind, TypeKind::Array(_)) {
        kind = TypeKind::Array(Box::new(kind.nullable()));
    }
    let is_fraction = |value: &Value| matches!(value, Value::Float(0.0..=1.0));
    let are_fractions = |expr: &Expr| match expr.as_literal() {
        Some(Value::List(values)) => values.iter().all(is_fraction),
        value => value.is_some_and(is_fraction),
    };
    let fractions = cast(call.arguments[1].clone(), kind.clone()).map(|it| fold(it, &Context::default()));
    let fractions = fractions.ok().filter(are_fractions).ok_or_else(|| {
        TypeError::new("PERCENTILE needs a constant fraction from 0 to 1, or an array of them")
            .advise("the median is PERCENTILE(x, 0.5)")
    })?;
    let weight = call.arguments.get(2).cloned().unwrap_or_else(|| Expr::literal(Value::Int(1), TypeKind::BigInt));
    if !weight.ty.kind.is_integer() {
        return Err(TypeError::new(format!("PERCENTILE needs an integer weight, but was given {}", weight.ty.kind)));
    }
    call.arguments =
        vec![cast(call.arguments[0].clone(), TypeKind::Double)?, fractions, cast(weight, TypeKind::BigInt)?];
    call.ty = kind.nullable();
    Ok(())
}
