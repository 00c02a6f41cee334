//! Rounding of numbers. A double is rounded as the decimal that it prints as, so 1.005 goes up.

use std::fmt::Write;

use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type};

use super::declare::Parameter::{Any, Integer, Number, Text};
use super::declare::{Call, Function, Site, function};
use super::operand::{map_numbers, with_operands};
use super::{Kernel, Operand, time_units};
use crate::{Expr, Result, TypeError, TypeKind, Value, build};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Down,
    Up,
    TowardZero,
    /// A half goes away from zero.
    Nearest,
}

pub(super) fn functions() -> Vec<Function> {
    let whole = |usage, summary, direction| {
        function(usage, &[Any, Text], summary).typed(move |call| type_whole(call, direction)).prepared(move |site| {
            if site.ty.kind.is_numeric() { round(site, direction) } else { time_units::round(site, direction) }
        })
    };
    let to_digits = |usage, summary, direction| {
        function(usage, &[Number, Integer], summary).typed(type_digits).prepared(move |site| round(site, direction))
    };
    vec![
        whole("FLOOR(x[, unit])", "Rounded down to a whole number, or a time to a unit.", Direction::Down)
            .example("FLOOR(TIMESTAMP '2024-02-29 13:05:09' TO HOUR)", "2024-02-29 13:00:00"),
        whole("CEIL(x[, unit])", "Rounded up likewise.", Direction::Up).alias(&["CEILING"]).example("CEIL(-2.5)", "-2"),
        to_digits(
            "ROUND(x[, digits])",
            "Rounded to digits after the point, a half away from zero.",
            Direction::Nearest,
        )
        .example("ROUND(12.345, 2)", "12.35"),
        to_digits("TRUNCATE(x[, digits])", "Rounded toward zero.", Direction::TowardZero)
            .example("TRUNCATE(1299, -2)", "1200"),
    ]
}

fn type_whole(call: Call, direction: Direction) -> Result<Expr, TypeError> {
    match call.arguments[0].ty.kind {
        _ if call.arguments.len() == 2 => time_units::type_rounding(call, direction),
        TypeKind::Decimal { precision, .. } => Ok(call.returning(TypeKind::Decimal { precision, scale: 0 })),
        TypeKind::Float | TypeKind::Double | TypeKind::Null => widened(call, TypeKind::Double),
        ref kind if kind.is_integer() => call.into_arguments().map(|[x]| x),
        _ => Err(call.wrong(0, "a number").advise("round a time with FLOOR(time TO HOUR) or CEIL(time TO HOUR)")),
    }
}

fn type_digits(call: Call) -> Result<Expr, TypeError> {
    let TypeKind::Decimal { precision, scale } = call.arguments[0].ty.kind else {
        let wide = if call.arguments[0].ty.kind.is_integer() { TypeKind::BigInt } else { TypeKind::Double };
        return widened(call, wide);
    };
    let digits = match call.arguments.get(1).map(Expr::as_literal) {
        None => 0,
        Some(Some(Value::Int(digits))) => *digits,
        Some(_) => return Ok(call.with_type(TypeKind::Decimal { precision, scale }.nullable())),
    };
    if digits >= scale.into() {
        return Ok(call.returning(TypeKind::Decimal { precision, scale }));
    }
    // Rounding up may need one more digit, which the widest decimal does not have.
    let kept = digits.max(0) as u8;
    let needed = precision - scale + 1 + kept;
    let kind = TypeKind::Decimal { precision: needed.min(38), scale: kept };
    Ok(if needed > 38 { call.with_type(kind.nullable()) } else { call.returning(kind) })
}

/// Computes in the widest type of a kind, so that one kernel serves all of them.
fn widened(mut call: Call, wide: TypeKind) -> Result<Expr, TypeError> {
    let x = call.arguments.remove(0);
    let kind = if x.ty.kind == TypeKind::Null { wide.clone() } else { x.ty.kind.clone() };
    call.arguments.insert(0, build::cast(x, wide.clone())?);
    build::cast(call.returning(wide), kind)
}

fn round(site: &Site, direction: Direction) -> Result<Box<dyn Kernel>> {
    let kinds = (site.arguments[0].ty.kind.clone(), site.ty.kind.clone());
    let mut scratch = String::new();
    with_operands(move |operands, rows| {
        let digits = operands.get(1).map(Operand::integers);
        let digits = |row| digits.map_or(0, |digits| digits.at(row).clamp(-1000, 1000));
        match kinds {
            (TypeKind::Decimal { scale: from, .. }, TypeKind::Decimal { precision, scale }) => {
                let xs = operands[0].numbers::<Decimal128Type>();
                let limit = 10_u128.pow(precision.into());
                map_numbers::<Decimal128Type>(operands, rows, |row| {
                    let digits = digits(row).min(from.into());
                    let kept = drop_digits(xs.at(row), i64::from(from) - digits, direction);
                    Ok(append_zeros(kept, i64::from(scale) - digits).filter(|x| x.unsigned_abs() < limit))
                })
            }
            (TypeKind::BigInt, _) => {
                let xs = operands[0].integers();
                map_numbers::<Int64Type>(operands, rows, |row| {
                    let dropped = -digits(row).min(0);
                    Ok(append_zeros(drop_digits(xs.at(row).into(), dropped, direction), dropped).map(|x| x as i64))
                })
            }
            _ => {
                let xs = operands[0].numbers::<Float64Type>();
                map_numbers::<Float64Type>(operands, rows, |row| {
                    Ok(Some(round_double(xs.at(row), digits(row), direction, &mut scratch)))
                })
            }
        }
    })
}

fn power_of_ten(exponent: i64) -> Option<i128> {
    10_i128.checked_pow(u32::try_from(exponent).ok()?)
}

fn append_zeros(x: i128, zeros: i64) -> Option<i128> {
    if x == 0 { Some(0) } else { x.checked_mul(power_of_ten(zeros)?) }
}

fn drop_digits(x: i128, digits: i64, direction: Direction) -> i128 {
    let Some(unit) = power_of_ten(digits) else { return 0 };
    let (kept, dropped) = (x / unit, x % unit);
    kept + match direction {
        Direction::Down => dropped.signum().min(0),
        Direction::Up => dropped.signum().max(0),
        Direction::Nearest if dropped.abs() >= unit - dropped.abs() => dropped.signum(),
        Direction::Nearest | Direction::TowardZero => 0,
    }
}

fn round_double(x: f64, digits: i64, direction: Direction, scratch: &mut String) -> f64 {
    // Adding zero turns a negative zero positive, as a decimal has only one.
    let whole = |x: f64| match direction {
        Direction::Down => x.floor(),
        Direction::Up => x.ceil(),
        Direction::TowardZero => x.trunc() + 0.0,
        Direction::Nearest => x.round() + 0.0,
    };
    if digits == 0 || !x.is_finite() {
        return whole(x);
    }
    if (1..=15).contains(&digits) {
        // Binary arithmetic is right unless its error could reach a whole number or a half.
        let unit = 10_i64.pow(digits as u32) as f64;
        let halves = x * unit * 2.0;
        if halves.abs() < 1e11 && (halves - halves.round()).abs() > 1e-3 {
            return whole(x * unit) / unit;
        }
    }
    round_printed(x, digits, direction, scratch).unwrap_or(x)
}

/// Rounds the shortest digits that identify `x`. Gives nothing if none are to be dropped.
fn round_printed(x: f64, digits: i64, direction: Direction, scratch: &mut String) -> Option<f64> {
    scratch.clear();
    write!(scratch, "{:e}", x.abs()).ok()?;
    let (mantissa, exponent) = scratch.split_once('e')?;
    let figures = || mantissa.bytes().filter(u8::is_ascii_digit);
    let dropped = figures().count() as i64 - 1 - exponent.parse::<i64>().ok()? - digits;
    if dropped < 0 {
        return None;
    }
    let unscaled = figures().fold(0, |sum, figure| sum * 10 + i128::from(figure - b'0'));
    let kept = drop_digits(if x < 0.0 { -unscaled } else { unscaled }, dropped, direction);
    scratch.clear();
    write!(scratch, "{kept}e{}", -digits).ok()?;
    scratch.parse().ok()
}
