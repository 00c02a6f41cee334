//! Adding, counting and rounding by a unit of time.

use arrow::datatypes::{Int32Type, Int64Type};

use super::Kernel;
use super::declare::Parameter::{Any, Integer, Text};
use super::declare::{Call, Function, Site, function};
use super::operand::{map_numbers, with_operands};
use super::prepared::literal_text;
use super::rounding::Direction;
use crate::calendar::{self, MILLIS_PER_DAY};
use crate::{ArithmeticOp, CompareOp, Expr, Fault, Result, TypeError, TypeKind, Value, Zone, build};

pub(super) fn functions() -> Vec<Function> {
    vec![
        function("TIMESTAMPADD(unit, count, time)", &[Text, Integer, Any], "A time that is some units later.")
            .example("TIMESTAMPADD(MONTH, 1, DATE '2024-01-31')", "2024-02-29")
            .typed(type_add),
        function("TIMESTAMPDIFF(unit, from, to)", &[Text, Any], "The whole units from one time to another.")
            .example("TIMESTAMPDIFF(DAY, DATE '2024-02-01', DATE '2024-03-01')", "29")
            .typed(type_difference)
            .prepared(difference),
        function("OVERLAPS(start, end, other_start, other_end)", &[Any], OVERLAPS)
            .example("(TIME '09:00:00', INTERVAL '1' HOUR) OVERLAPS (TIME '10:00:00', TIME '11:00:00')", "TRUE")
            .expands(|times| {
                let ([start, end], [other_start, other_end]) = (period(&times[..2])?, period(&times[2..])?);
                let reaches = |end, start| build::compare(CompareOp::GreaterOrEqual, end, start);
                build::and(vec![reaches(end, other_start)?, reaches(other_end, start)?])
            }),
    ]
}

const OVERLAPS: &str = "Whether two periods share a time, be it only an end. An end may be given as an interval.";

/// The earlier and the later end of a period.
fn period(ends: &[Expr]) -> Result<[Expr; 2], TypeError> {
    let (start, mut end) = (&ends[0], ends[1].clone());
    if !is_time(&start.ty.kind) {
        return Err(TypeError::new(format!("a period of OVERLAPS must start at a time, not at {}", start.ty.kind)));
    }
    if matches!(end.ty.kind, TypeKind::IntervalDayTime | TypeKind::IntervalYearMonth) {
        end = build::arithmetic(ArithmeticOp::Add, start.clone(), end)?;
    }
    let in_order = build::compare(CompareOp::LessOrEqual, start.clone(), end.clone())?;
    let choose = |then: &Expr, other: &Expr| build::case(vec![(in_order.clone(), then.clone())], Some(other.clone()));
    Ok([choose(start, &end)?, choose(&end, start)?])
}

#[derive(Clone, Copy)]
enum Unit {
    Millis(i64),
    Months(i64),
}

const WEEK: i64 = 7 * MILLIS_PER_DAY;

const UNITS: [(&str, Unit); 12] = [
    ("MILLISECOND", Unit::Millis(1)),
    ("SECOND", Unit::Millis(1_000)),
    ("MINUTE", Unit::Millis(60_000)),
    ("HOUR", Unit::Millis(3_600_000)),
    ("DAY", Unit::Millis(MILLIS_PER_DAY)),
    ("WEEK", Unit::Millis(WEEK)),
    ("MONTH", Unit::Months(1)),
    ("QUARTER", Unit::Months(3)),
    ("YEAR", Unit::Months(12)),
    ("DECADE", Unit::Months(120)),
    ("CENTURY", Unit::Months(1_200)),
    ("MILLENNIUM", Unit::Months(12_000)),
];

impl Unit {
    fn of(argument: &Expr) -> Result<Self, TypeError> {
        let name = literal_text(argument).unwrap_or_default();
        let found = UNITS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, unit)| *unit).ok_or_else(|| {
            TypeError::new(format!("`{name}` is not a supported unit of time"))
                .advise(format!("use one of {}", UNITS.map(|(name, _)| name).join(", ")))
        })
    }

    fn at(site: &Site, at: usize) -> Result<Self> {
        Self::of(&site.arguments[at]).map_err(|error| Fault::internal(error.message))
    }

    fn is_within_day(self) -> bool {
        matches!(self, Self::Millis(..MILLIS_PER_DAY))
    }

    /// A week starts on Sunday, and a century in its year 1. Units longer than a day ignore the time of day.
    fn round(self, millis: i64, direction: Direction) -> i64 {
        let step = |value: i64, unit: i64, origin: i64| {
            let past = (value.rem_euclid(unit) - origin).rem_euclid(unit);
            value.wrapping_sub(past).wrapping_add(if direction == Direction::Up && past > 0 { unit } else { 0 })
        };
        let days = millis.div_euclid(MILLIS_PER_DAY);
        match self {
            Self::Millis(WEEK) => step(days, 7, 3).wrapping_mul(MILLIS_PER_DAY),
            Self::Millis(unit) => step(millis, unit, 0),
            Self::Months(unit) => {
                let (year, month, day) = calendar::civil_from_days(days);
                let months = year * 12 + i64::from(month) - 1 + i64::from(direction == Direction::Up && day > 1);
                let months = step(months, unit, if unit > 120 { 12 } else { 0 });
                let first = calendar::days_from_civil(months.div_euclid(12), months.rem_euclid(12) as u32 + 1, 1);
                first.wrapping_mul(MILLIS_PER_DAY)
            }
        }
    }
}

fn is_time(kind: &TypeKind) -> bool {
    kind.is_timestamp() || matches!(kind, TypeKind::Date | TypeKind::Time(_))
}

fn type_add(call: Call) -> Result<Expr, TypeError> {
    if !is_time(&call.arguments[2].ty.kind) {
        return Err(call.wrong(2, "a date, a time or a timestamp"));
    }
    let [unit, count, mut time] = call.into_arguments()?;
    let unit = Unit::of(&unit)?;
    if time.ty.kind == TypeKind::Date && unit.is_within_day() {
        time = build::cast(time, TypeKind::Timestamp(6))?;
    }
    let one = match unit {
        Unit::Millis(millis) => Expr::literal(Value::Int(millis), TypeKind::IntervalDayTime),
        Unit::Months(months) => Expr::literal(Value::Int(months), TypeKind::IntervalYearMonth),
    };
    build::arithmetic(ArithmeticOp::Add, time, build::arithmetic(ArithmeticOp::Multiply, one, count)?)
}

fn type_difference(mut call: Call) -> Result<Expr, TypeError> {
    Unit::of(&call.arguments[0])?;
    let instants = call.arguments[1..].iter().all(|time| matches!(time.ty.kind, TypeKind::TimestampLtz(_)));
    for at in 1..=2 {
        let time = call.arguments[at].clone();
        if !is_time(&time.ty.kind) && time.ty.kind != TypeKind::Null {
            return Err(call.wrong(at, "a date, a time or a timestamp"));
        }
        call.arguments[at] =
            build::cast(time, if instants { TypeKind::TimestampLtz(3) } else { TypeKind::Timestamp(3) })?;
    }
    Ok(call.returning(TypeKind::Int))
}

fn difference(site: &Site) -> Result<Box<dyn Kernel>> {
    let unit = Unit::at(site, 0)?;
    with_operands(move |operands, rows| {
        let (from, to) = (operands[1].integers(), operands[2].integers());
        map_numbers::<Int32Type>(operands, rows, |row| {
            Ok(Some(match unit {
                Unit::Millis(unit) => to.at(row).wrapping_sub(from.at(row)) / unit,
                Unit::Months(unit) => months_between(from.at(row), to.at(row)) / unit,
            } as i32))
        })
    })
}

/// The months that can be added to the earlier time without passing the later; negative if `to` is earlier.
fn months_between(from: i64, to: i64) -> i64 {
    let (earlier, later) = (from.min(to), from.max(to));
    let split = |millis: i64| (millis.div_euclid(MILLIS_PER_DAY), millis.rem_euclid(MILLIS_PER_DAY));
    let month_of = |days| {
        let (year, month, _) = calendar::civil_from_days(days);
        year * 12 + i64::from(month)
    };
    let (start, end) = (split(earlier), split(later));
    let months = month_of(end.0) - month_of(start.0);
    let whole = months - i64::from((calendar::add_months(start.0, months), start.1) > end);
    if from <= to { whole } else { -whole }
}

pub(super) fn type_rounding(call: Call, direction: Direction) -> Result<Expr, TypeError> {
    let (kind, unit) = (call.arguments[0].ty.kind.clone(), Unit::of(&call.arguments[1])?);
    match (&kind, unit) {
        (TypeKind::Timestamp(..=3), Unit::Millis(size @ ..WEEK)) if direction == Direction::Down => {
            let [time, _] = call.into_arguments()?;
            build::cast(build::window_start(time, size, 0)?, kind)
        }
        (TypeKind::Time(_), _) if !unit.is_within_day() => Err(call.wrong(0, "a date or a timestamp for this unit")),
        _ if is_time(&kind) => Ok(call.returning(kind)),
        _ => Err(call.wrong(0, "a date, a time or a timestamp")),
    }
}

pub(super) fn round(site: &Site, direction: Direction) -> Result<Box<dyn Kernel>> {
    let (unit, kind) = (Unit::at(site, 1)?, site.ty.kind.clone());
    let zone = if matches!(kind, TypeKind::TimestampLtz(_)) { site.context.zone.clone() } else { Zone::utc() };
    with_operands(move |operands, rows| {
        let Some(per_milli) = kind.ticks_per_second().map(|ticks| ticks / 1_000) else {
            let values = operands[0].numbers::<Int32Type>();
            return map_numbers::<Int32Type>(operands, rows, |row| {
                Ok(Some(match (&kind, i64::from(values.at(row))) {
                    (TypeKind::Date, days) => unit.round(days * MILLIS_PER_DAY, direction) / MILLIS_PER_DAY,
                    (_, millis) => unit.round(millis, direction) % MILLIS_PER_DAY,
                } as i32))
            });
        };
        let times = operands[0].integers();
        map_numbers::<Int64Type>(operands, rows, |row| {
            let instant = times.at(row).div_euclid(per_milli);
            let wall = zone.to_wall(instant);
            let rounded = unit.round(wall, direction);
            // Short units keep the offset, so that an hour which the clocks show twice stays two hours.
            let rounded =
                if unit.is_within_day() { rounded.wrapping_sub(wall - instant) } else { zone.to_instant(rounded) };
            Ok(Some(rounded.saturating_mul(per_milli)))
        })
    })
}
