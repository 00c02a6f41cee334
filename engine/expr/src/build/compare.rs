//! Comparisons and IN.

use super::cast::convert;
use super::common::unite_kinds;
use super::{Built, and, cast, check_size, not, or, strict};
use crate::calendar::ticks_per_second;
use crate::decimal::{Shape, pow10};
use crate::eval::cast::can_fail;
use crate::{CompareOp, Expr, ExprKind, Layout, TypeError, TypeKind, Value};

pub fn compare(op: CompareOp, left: Expr, right: Expr) -> Built {
    let ordered = !matches!(op, CompareOp::Equal | CompareOp::NotEqual | CompareOp::Distinct);
    let (left, right) = match (row_parts(&left), row_parts(&right)) {
        (Some(left), Some(right)) if left.len() == right.len() && !ordered && op != CompareOp::Distinct => {
            let pairs =
                left.iter().zip(right).map(|(left, right)| compare(CompareOp::Equal, left.clone(), right.clone()));
            let equal = and(pairs.collect::<Result<_, _>>()?)?;
            return if op == CompareOp::Equal { Ok(equal) } else { not(equal) };
        }
        _ => {
            let left = adapt(left, &right.ty.kind, ordered)?;
            let right = adapt(right, &left.ty.kind, ordered)?;
            (left, right)
        }
    };
    let common = unite_kinds(&left.ty.kind, &right.ty.kind).ok_or_else(|| incomparable(&left, &right))?;
    if ordered && is_nested(&common) {
        return Err(TypeError::new(format!("values of {common} have no order")).advise("compare their parts instead"));
    }
    let [left, right] = align([left, right], &common).map(Box::new);
    let mut compared = strict(ExprKind::Compare(op, left, right), TypeKind::Boolean);
    compared.ty.nullable &= op != CompareOp::Distinct;
    Ok(compared)
}

/// `input IN (items)`. The constants among them become one set.
pub fn in_list(input: Expr, items: Vec<Expr>) -> Built {
    let mut common = input.ty.kind.clone();
    let (mut constants, mut others) = (Vec::new(), Vec::new());
    // Flink gives a list of constants the type of the value, so beside an integer they lose their fractions.
    let is_whole = input.ty.kind.is_integer() && items.iter().all(|item| item.as_literal().is_some());
    for item in items {
        let mut item = adapt(item, &input.ty.kind, true)?;
        if is_whole && has_fraction(&item) {
            item = convert(item, TypeKind::BigInt);
        }
        match unite_kinds(&common, &item.ty.kind) {
            Some(wider)
                if item.as_literal().is_some() && is_exact(&common, &wider) && is_exact(&item.ty.kind, &wider) =>
            {
                common = wider;
                constants.push(item);
            }
            _ => others.push(item),
        }
    }
    let mut values = Vec::new();
    for constant in constants {
        match convert(constant, common.clone()) {
            Expr { kind: ExprKind::Literal(value), .. } => values.push(value),
            depends_on_zone => others.push(depends_on_zone),
        }
    }
    check_size(&input, others.len())?;
    let mut terms: Vec<_> =
        others.into_iter().map(|item| compare(CompareOp::Equal, input.clone(), item)).collect::<Result<_, _>>()?;
    if !values.is_empty() {
        let has_null = values.iter().any(|value| value.is_null());
        let mut member = strict(ExprKind::InList(Box::new(widen(input, &common)), values), TypeKind::Boolean);
        member.ty.nullable |= has_null;
        terms.insert(0, member);
    }
    or(terms)
}

fn has_fraction(constant: &Expr) -> bool {
    match (constant.as_literal(), &constant.ty.kind) {
        (Some(Value::Float(number)), _) => number.is_finite() && number.fract() != 0.0,
        (Some(Value::Decimal(digits)), TypeKind::Decimal { scale, .. }) => {
            digits % pow10(*scale) != 0 && i64::try_from(digits / pow10(*scale)).is_ok()
        }
        _ => false,
    }
}

/// Whether a scalar is compared in a wider type just as it would be on its own.
fn is_exact(from: &TypeKind, to: &TypeKind) -> bool {
    let keeps_scale = Shape::of(from).zip(Shape::of(to)).is_none_or(|(from, to)| from.scale <= to.scale);
    keeps_scale && !is_nested(to) && !can_fail(from, to)
}

fn is_nested(kind: &TypeKind) -> bool {
    matches!(kind.layout(), Layout::List | Layout::Struct)
}

/// The values in `(a, b)`, which is compared field by field with three-valued logic.
fn row_parts(expr: &Expr) -> Option<&[Expr]> {
    match &expr.kind {
        ExprKind::Call { function, arguments } if function == "ROW" => Some(arguments),
        _ => None,
    }
}

/// Reads a string as the type that it is compared with, and a DATE as a timestamp. Flink refuses
/// `=` between a string and a number, but not the other operators.
fn adapt(side: Expr, other: &TypeKind, numbers: bool) -> Built {
    use TypeKind::*;
    let target = match (&side.ty.kind, other) {
        (Date, Timestamp(_) | TimestampLtz(_)) => Timestamp(0),
        (Char(_) | Varchar(_), Boolean | Date | Time(_) | Timestamp(_) | TimestampLtz(_)) => other.clone(),
        (Char(_) | Varchar(_), _) if numbers && other.is_numeric() => other.clone(),
        _ => return Ok(side),
    };
    cast(side, target)
}

/// Gives both sides one layout and unit, without losing a digit.
fn align(sides: [Expr; 2], common: &TypeKind) -> [Expr; 2] {
    if common.layout() == Layout::I128 {
        return sides.map(|side| {
            let own = Shape::of(&side.ty.kind).map_or(common.clone(), Shape::kind);
            convert(side, own)
        });
    }
    // The year 9999 has no value in nanoseconds, yet it compares with those that have.
    let may_not_fit = |side: &Expr| {
        side.ty.kind.ticks_per_second() != common.ticks_per_second()
            && (side.as_literal().is_none() || convert(side.clone(), common.clone()).as_literal().is_none())
    };
    if sides.iter().all(|side| side.ty.kind.is_timestamp()) && sides.iter().any(may_not_fit) {
        return sides.map(|side| as_seconds(side, common));
    }
    sides.map(|side| widen(side, common))
}

fn widen(side: Expr, common: &TypeKind) -> Expr {
    let alike = side.ty.layout() == common.layout() && matches!(common.layout(), Layout::Text | Layout::Bytes);
    if alike { side } else { convert(side, common.clone()) }
}

/// A timestamp as a decimal number of seconds, on the clock of `common`.
fn as_seconds(side: Expr, common: &TypeKind) -> Expr {
    let (TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision)) = side.ty.kind else { return side };
    let side =
        if let TypeKind::TimestampLtz(_) = common { convert(side, TypeKind::TimestampLtz(precision)) } else { side };
    convert(side, TypeKind::Decimal { precision: 19, scale: ticks_per_second(precision).ilog10() as u8 })
}

fn incomparable(left: &Expr, right: &Expr) -> TypeError {
    TypeError::new(format!("cannot compare {} with {}", left.ty.kind, right.ty.kind))
        .advise("convert one side with CAST(value AS type)")
}
