//! Arithmetic on times and intervals, their fields, and windows.

use super::arithmetic::in_type;
use super::cast::convert;
use super::{Built, negate, strict};
use crate::ArithmeticOp::{self, Add, Divide, Multiply, Remainder, Subtract};
use crate::calendar::MILLIS_PER_DAY;
use crate::{Expr, ExprKind, TimeField, TypeError, TypeKind, Value};

pub(super) fn is_interval(kind: &TypeKind) -> bool {
    matches!(kind, TypeKind::IntervalYearMonth | TypeKind::IntervalDayTime)
}

/// `None` if the operator does not apply to these types.
pub(super) fn arithmetic(op: ArithmeticOp, left: Expr, right: Expr) -> Result<Option<Expr>, TypeError> {
    use TypeKind::*;
    let kind = left.ty.kind.clone();
    Ok(Some(match (op, &kind, &right.ty.kind) {
        (Multiply, factor, IntervalYearMonth | IntervalDayTime) if is_factor(factor) => {
            return arithmetic(op, right, left);
        }
        (Add | Subtract, IntervalYearMonth | IntervalDayTime, other) if *other == kind || *other == Null => {
            in_type(op, left, right, kind)
        }
        (Add, IntervalYearMonth | IntervalDayTime, _) => return shift(op, right, left),
        (Add | Subtract, _, _) => return shift(op, left, right),
        (Multiply | Divide, IntervalYearMonth | IntervalDayTime, factor) if is_factor(factor) => {
            let working = if factor.is_integer() { BigInt } else { Double };
            convert(in_type(op, convert(left, BigInt), right, working), kind)
        }
        _ => return Ok(None),
    }))
}

fn is_factor(kind: &TypeKind) -> bool {
    kind.is_numeric() || *kind == TypeKind::Null
}

/// Moves a time by an interval.
fn shift(op: ArithmeticOp, time: Expr, interval: Expr) -> Result<Option<Expr>, TypeError> {
    use TypeKind::*;
    let kind = time.ty.kind.clone();
    Ok(Some(match (&kind, &interval.ty.kind) {
        (Date | Timestamp(_) | TimestampLtz(_), IntervalYearMonth) => {
            let months = convert(if op == Subtract { negate(interval)? } else { interval }, Int);
            strict(ExprKind::Call { function: "ADD_MONTHS".to_owned(), arguments: vec![time, months] }, kind)
        }
        (Time(_), IntervalYearMonth) => time,
        (Date | Timestamp(_) | TimestampLtz(_), IntervalDayTime | Null) => in_type(op, time, interval, kind),
        (Time(_), IntervalDayTime | Null) => convert(in_type(op, time, interval, Timestamp(3)), kind),
        _ => return Ok(None),
    }))
}

pub fn extract(field: TimeField, input: Expr) -> Built {
    use TimeField::*;
    let of_clock = matches!(field, Hour | Minute | Second | Millisecond | Microsecond | Nanosecond | Epoch);
    let wall = match (&input.ty.kind, field) {
        (TypeKind::Null, _) => return Ok(convert(input, TypeKind::BigInt)),
        (TypeKind::IntervalYearMonth, Year) => return Ok(interval_part(input, 12, None)),
        (TypeKind::IntervalYearMonth, Month) => return Ok(interval_part(input, 1, Some(12))),
        (TypeKind::IntervalDayTime, Day) => return Ok(interval_part(input, MILLIS_PER_DAY, None)),
        (TypeKind::IntervalDayTime, Hour) => return Ok(interval_part(input, 3_600_000, Some(24))),
        (TypeKind::IntervalDayTime, Minute) => return Ok(interval_part(input, 60_000, Some(60))),
        (TypeKind::IntervalDayTime, Second) => return Ok(interval_part(input, 1_000, Some(60))),
        (TypeKind::IntervalDayTime, Millisecond) => return Ok(interval_part(input, 1, Some(1_000))),
        (TypeKind::IntervalDayTime, Epoch) => return Ok(interval_part(input, 1_000, None)),
        (TypeKind::Date | TypeKind::Timestamp(_), _) => input,
        (TypeKind::Time(_), _) if of_clock => input,
        // The epoch of an instant is the same in every zone.
        (TypeKind::TimestampLtz(_), Epoch) => input,
        (&TypeKind::TimestampLtz(precision), _) => convert(input, TypeKind::Timestamp(precision)),
        (other, _) => {
            let error = TypeError::new(format!("cannot extract {field} from {other}"));
            return Err(if other.is_text() { error.advise("read it with CAST(text AS TIMESTAMP)") } else { error });
        }
    };
    Ok(strict(ExprKind::Extract(field, Box::new(wall)), TypeKind::BigInt))
}

fn interval_part(interval: Expr, unit: i64, cycle: Option<i64>) -> Expr {
    let apply =
        |op, left, right| in_type(op, left, Expr::literal(Value::Int(right), TypeKind::BigInt), TypeKind::BigInt);
    cycle.into_iter().fold(apply(Divide, interval, unit), |units, cycle| apply(Remainder, units, cycle))
}

/// The start of the tumbling window that holds `time`, in the same type but with precision 3.
pub fn window_start(time: Expr, size: i64, offset: i64) -> Built {
    let kind = match time.ty.kind {
        _ if size <= 0 => return Err(TypeError::new("the size of a window must be positive")),
        TypeKind::Timestamp(_) => TypeKind::Timestamp(3),
        TypeKind::TimestampLtz(_) => TypeKind::TimestampLtz(3),
        other => return Err(TypeError::new(format!("a window needs a timestamp, but was given {other}"))),
    };
    Ok(strict(ExprKind::WindowStart { time: Box::new(convert(time, kind.clone())), size, offset }, kind))
}
