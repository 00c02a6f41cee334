//! Constants, typed by how they are written.

use super::Built;
use crate::calendar::MILLIS_PER_DAY;
use crate::decimal::{MAX_PRECISION, Shape};
use crate::{Expr, Fault, TypeError, TypeKind, Value, text};

/// An INT or BIGINT if it fits, a DOUBLE if it has an exponent, else a DECIMAL of its own digits.
pub fn number(digits: &str) -> Built {
    let invalid = || TypeError::new(format!("`{digits}` is not a number"));
    if let Ok(value) = digits.parse::<i64>() {
        let kind = if i32::try_from(value).is_ok() { TypeKind::Int } else { TypeKind::BigInt };
        return Ok(Expr::literal(Value::Int(value), kind));
    }
    if digits.contains(['e', 'E']) {
        return match text::parse_double(digits).ok_or_else(invalid)? {
            value if value.is_finite() => Ok(Expr::literal(Value::Float(value), TypeKind::Double)),
            _ => Err(TypeError::new(format!("{digits} is too large for a DOUBLE"))),
        };
    }
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let whole = whole.trim_start_matches(['+', '-', '0']).len();
    if whole + fraction.len() > usize::from(MAX_PRECISION) {
        return Err(TypeError::new(format!("a DECIMAL has at most {MAX_PRECISION} digits"))
            .advise("add the exponent e0 to make the number a DOUBLE"));
    }
    let precision = ((whole.max(1) + fraction.len()) as u8).min(MAX_PRECISION);
    let shape = Shape { precision, scale: fraction.len() as u8 };
    let value = text::parse_decimal(digits, shape).flatten().ok_or_else(invalid)?;
    Ok(Expr::literal(Value::Decimal(value), shape.kind()))
}

pub fn string(content: &str) -> Built {
    Ok(Expr::literal(Value::Text(content.to_owned()), TypeKind::Char(content.chars().count() as u32)))
}

/// `DATE '..'`, `TIME '..'` or `TIMESTAMP '..'`, whose precision is the number of digits after the point.
pub fn typed_literal(kind: TypeKind, content: &str) -> Built {
    let precision = content.trim().split_once('.').map_or(0, |(_, fraction)| fraction.len().min(9)) as u8;
    let invalid = |name: &str, example: &str| {
        TypeError::new(format!("'{content}' is not a valid {name}")).advise(format!("write it like {name} '{example}'"))
    };
    match kind {
        TypeKind::Date => {
            let whole = content.matches('-').count() == 2 && !content.trim().contains(' ');
            let days = text::parse_date(content).filter(|_| whole).ok_or_else(|| invalid("DATE", "2024-12-31"))?;
            Ok(Expr::literal(Value::Int(days.into()), kind))
        }
        TypeKind::Time(_) => {
            let millis = text::parse_time(content).ok_or_else(|| invalid("TIME", "23:59:59"))?;
            Ok(Expr::literal(Value::Int(millis.into()), TypeKind::Time(precision.min(3))))
        }
        TypeKind::Timestamp(_) | TypeKind::TimestampLtz(_) => {
            let moment = text::parse_timestamp(content).ok_or_else(|| invalid("TIMESTAMP", "2024-12-31 23:59:59"))?;
            let wall = TypeKind::Timestamp(precision);
            let ticks = moment.to_ticks(precision).ok_or_else(|| {
                let Fault { message, advice, .. } = Fault::timestamp_out_of_range(&wall);
                TypeError { message, advice }
            })?;
            let wall = Expr::literal(Value::Int(ticks), wall);
            if let TypeKind::Timestamp(_) = kind {
                Ok(wall)
            } else {
                super::cast(wall, TypeKind::TimestampLtz(precision))
            }
        }
        other => Err(TypeError::new(format!("{other} has no literal of this form"))
            .advise(format!("write CAST('{content}' AS {other})"))),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntervalUnit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
}

impl IntervalUnit {
    /// In months or in milliseconds.
    fn length(self) -> i64 {
        match self {
            Self::Year => 12,
            Self::Quarter => 3,
            Self::Month => 1,
            Self::Week => 7 * MILLIS_PER_DAY,
            Self::Day => MILLIS_PER_DAY,
            Self::Hour => 3_600_000,
            Self::Minute => 60_000,
            Self::Second => 1_000,
        }
    }

    /// The unit that follows in a literal of several, and the mark between the two.
    fn next(self) -> Option<(char, Self)> {
        match self {
            Self::Year => Some(('-', Self::Month)),
            Self::Day => Some((' ', Self::Hour)),
            Self::Hour => Some((':', Self::Minute)),
            Self::Minute => Some((':', Self::Second)),
            _ => None,
        }
    }

    fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}

/// `INTERVAL 'content' from [TO to]`.
pub fn interval(content: &str, from: IntervalUnit, to: Option<IntervalUnit>) -> Built {
    let (mut steps, mut unit) = (Vec::new(), from);
    let units = to.map_or(from.name(), |to| format!("{} TO {}", from.name(), to.name()));
    while unit != to.unwrap_or(from) {
        let step = unit.next().ok_or_else(|| TypeError::new(format!("there is no INTERVAL {units}")))?;
        steps.push(step);
        unit = step.1;
    }
    let in_months = matches!(from, IntervalUnit::Year | IntervalUnit::Quarter | IntervalUnit::Month);
    let trimmed = content.trim();
    let size = interval_size(trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed), from, &steps)
        .filter(|size| !in_months || i32::try_from(*size).is_ok())
        .ok_or_else(|| {
            let example: String = steps.iter().map(|(mark, _)| format!("{mark}05")).collect();
            TypeError::new(format!("'{content}' is not a valid INTERVAL {units}"))
                .advise(format!("write it like INTERVAL '2{example}' {units}"))
        })?;
    let kind = if in_months { TypeKind::IntervalYearMonth } else { TypeKind::IntervalDayTime };
    Ok(Expr::literal(Value::Int(if trimmed.starts_with('-') { -size } else { size }), kind))
}

/// Only the first field may be as large as the unit above it, and only seconds have a fraction.
fn interval_size(content: &str, unit: IntervalUnit, steps: &[(char, IntervalUnit)]) -> Option<i64> {
    let (field, rest) = match steps {
        [(mark, next), later @ ..] => {
            let (field, rest) = content.split_once(*mark)?;
            (field, interval_size(rest, *next, later).filter(|rest| *rest < unit.length())?)
        }
        [] if unit == IntervalUnit::Second && content.contains('.') => {
            let (field, fraction) = content.split_once('.')?;
            let digits = fraction.bytes().all(|byte| byte.is_ascii_digit()).then(|| format!("{fraction:0<3.3}"))?;
            (field, digits.parse().ok()?)
        }
        [] => (content, 0),
    };
    let count = field.parse::<i64>().ok().filter(|_| !field.starts_with(['+', '-']))?;
    count.checked_mul(unit.length())?.checked_add(rest)
}
