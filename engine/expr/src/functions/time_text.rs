//! Conversions between times, text and epoch numbers.

use std::ops::{Range, RangeInclusive};

use arrow::array::ArrayRef;
use arrow::datatypes::{Float64Type, Int32Type, Int64Type};

use super::declare::Parameter::{Any, Integer, Text};
use super::declare::{Call, Function, Site, function};
use super::operand::{for_rows, map_numbers, with_operands};
use super::output::{Written, map_texts};
use super::prepared::{Prepared, check_pattern};
use super::time_pattern::{Dialect, TimePattern};
use super::{Kernel, Operand, time_fields};
use crate::calendar::{self, Moment};
use crate::{Expr, Fault, Result, TimeField, TypeError, TypeKind, Value, Zone, build, text};

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

/// From the year 0 to the year 9999.
const EPOCH_SECONDS: RangeInclusive<i64> = -62_167_219_200..=253_402_300_799;

pub(super) fn functions() -> Vec<Function> {
    vec![
        function("DATE_FORMAT(time, pattern)", &[Any, Text], "A timestamp, or a string that holds one, as text.")
            .example("DATE_FORMAT(TIMESTAMP '2024-02-29 13:05:09', 'EEE d MMM, HH:mm')", "Thu 29 Feb, 13:05")
            .fallible()
            .typed(type_date_format)
            .prepared(date_format),
        function("FROM_UNIXTIME(seconds[, pattern])", &[Any, Text], "Epoch seconds as text, in the local time zone.")
            .example("FROM_UNIXTIME(86400)", "1970-01-02 00:00:00")
            .fallible()
            .typed(|mut call| {
                if !call.arguments[0].ty.kind.is_numeric() && call.arguments[0].ty.kind != TypeKind::Null {
                    return Err(call.wrong(0, "a number"));
                }
                call.arguments[0] = build::cast(call.arguments[0].clone(), TypeKind::BigInt)?;
                Ok(with_pattern(call, Dialect::Legacy)?.returning(TypeKind::STRING))
            })
            .prepared(|site| Ok(Box::new(Formatter::new(site, Dialect::Legacy, None, site.context.zone.clone())))),
        function("UNIX_TIMESTAMP([text[, pattern]])", &[Text], UNIX_TIMESTAMP)
            .example("UNIX_TIMESTAMP('1970-01-02', 'yyyy-MM-dd')", "86400")
            .fallible()
            .typed(|call| match call.arguments.len() {
                0 => build::extract(TimeField::Epoch, time_fields::now()),
                _ => Ok(with_pattern(call, Dialect::Legacy)?.returning(TypeKind::BigInt)),
            })
            .prepared(unix_timestamp),
        function(
            "CONVERT_TZ(text, from_zone, to_zone)",
            &[Text],
            "A time, as text, on the clock of another zone; or NULL.",
        )
        .example("CONVERT_TZ('2024-07-01 12:00:00', 'UTC', 'Europe/Paris')", "2024-07-01 14:00:00")
        .fallible()
        .typed(|call| {
            (1..=2).try_for_each(|at| check_pattern(&call, at, legacy_zone))?;
            Ok(call.with_type(TypeKind::STRING.nullable()))
        })
        .prepared(convert_zone),
        function("TO_DATE(text[, pattern])", &[Text], "The date in a string, or NULL.")
            .example("TO_DATE('29/02/2024', 'dd/MM/yyyy')", "2024-02-29")
            .fallible()
            .typed(|call| match call.arguments.len() {
                1 => call.into_arguments().and_then(|[text]| build::try_cast(text, TypeKind::Date)),
                _ => Ok(with_pattern(call, Dialect::Legacy)?.with_type(TypeKind::Date.nullable())),
            })
            .prepared(to_date),
        function("TO_TIMESTAMP(text[, pattern])", &[Text], "The wall-clock time in a string, or NULL.")
            .example("TO_TIMESTAMP('29.02.2024 13:05', 'dd.MM.yyyy HH:mm')", "2024-02-29 13:05:00.000")
            .fallible()
            .typed(|call| Ok(with_pattern(call, Dialect::Modern)?.with_type(TypeKind::Timestamp(3).nullable())))
            .prepared(to_timestamp),
        function("TO_TIMESTAMP_LTZ(value[, precision or pattern[, zone]])", &[Any, Any, Text], TO_TIMESTAMP_LTZ)
            .example("TO_TIMESTAMP_LTZ(1500, 3)", "1970-01-01 00:00:01.500")
            .fallible()
            .typed(type_to_instant)
            .prepared(|site| if site.arguments[0].ty.kind.is_text() { to_timestamp(site) } else { from_epoch(site) }),
    ]
}

const UNIX_TIMESTAMP: &str = "Epoch seconds: now, or of a local time in a string. The least BIGINT if that is bad.";
const TO_TIMESTAMP_LTZ: &str =
    "An epoch number (precision 0 for seconds, 3 by default), or a string in a zone (UTC by default), as an instant.";

fn with_pattern(call: Call, dialect: Dialect) -> Result<Call, TypeError> {
    check_pattern(&call, 1, |pattern| TimePattern::new(pattern, dialect))?;
    Ok(call.or_text(1, DEFAULT_PATTERN))
}

fn patterns(site: &Site, dialect: Dialect) -> Prepared<TimePattern> {
    Prepared::new(site, 1, move |pattern| TimePattern::new(pattern, dialect))
}

fn type_date_format(mut call: Call) -> Result<Expr, TypeError> {
    let time = call.arguments[0].clone();
    call.arguments[0] = match &time.ty.kind {
        kind if kind.is_timestamp() => time,
        kind if kind.is_text() => build::try_cast(time, TypeKind::Timestamp(3))?,
        TypeKind::Null => build::cast(time, TypeKind::Timestamp(3))?,
        _ => return Err(call.wrong(0, "a timestamp or a string").advise("convert it with CAST(value AS TIMESTAMP)")),
    };
    Ok(with_pattern(call, Dialect::Modern)?.returning(TypeKind::STRING))
}

fn date_format(site: &Site) -> Result<Box<dyn Kernel>> {
    let (precision, zone) = match site.arguments[0].ty.kind {
        TypeKind::Timestamp(precision) => (precision, Zone::utc()),
        TypeKind::TimestampLtz(precision) => (precision, site.context.zone.clone()),
        ref kind => return Err(Fault::internal(format!("DATE_FORMAT was given {kind}"))),
    };
    Ok(Box::new(Formatter::new(site, Dialect::Modern, Some(precision), zone)))
}

/// Writes times. A stream's neighbours are close in time, so most rows repeat the text before them.
struct Formatter {
    patterns: Prepared<TimePattern>,
    /// Of a timestamp; absent for epoch seconds.
    precision: Option<u8>,
    zone: Zone,
}

impl Formatter {
    fn new(site: &Site, dialect: Dialect, precision: Option<u8>, zone: Zone) -> Self {
        Self { patterns: patterns(site, dialect), precision, zone }
    }

    /// Writes one time, and returns the ticks that would give the same text.
    fn write(&mut self, ticks: i64, pattern: &str, out: &mut String) -> Result<Range<i64>> {
        let (instant, per_second) = match self.precision {
            Some(precision) => (Moment::from_ticks(ticks, precision), calendar::ticks_per_second(precision)),
            // Flink counts in milliseconds, and lets them wrap.
            None => (Moment::from_ticks(ticks.wrapping_mul(1_000), 3), 1),
        };
        let (pattern, wall) = (self.patterns.require(pattern)?, instant.to_wall(&self.zone));
        pattern.write(wall, wall.seconds - instant.seconds, out);
        let Some(resolution) = pattern.resolution else { return Ok(0..0) };
        // An offset that is not fixed may change at any second.
        let seconds = if self.zone.fixed_offset().is_some() { resolution / 1_000 } else { 1 };
        let elapsed = wall.seconds.rem_euclid(seconds) * per_second + ticks.rem_euclid(per_second);
        Ok(ticks.saturating_sub(elapsed)..ticks.saturating_add(seconds * per_second - elapsed))
    }
}

impl Kernel for Formatter {
    fn call(&mut self, operands: &[Operand], rows: usize) -> Result<ArrayRef> {
        let (times, patterns) = (operands[0].integers(), operands[1].texts());
        let (mut written, mut text, mut unchanged) = (Written::new(rows), String::new(), 0..0);
        let nulls = for_rows(operands, rows, |row, valid| {
            if !valid || operands[1].constant && unchanged.contains(&times.at(row)) {
                written.repeat_last();
            } else {
                text.clear();
                unchanged = self.write(times.at(row), patterns.at(row), &mut text)?;
                written.push(&text)?;
            }
            Ok(valid)
        })?;
        Ok(written.finish(nulls))
    }
}

fn unix_timestamp(site: &Site) -> Result<Box<dyn Kernel>> {
    let (mut prepared, zone) = (patterns(site, Dialect::Legacy), site.context.zone.clone());
    with_operands(move |operands, rows| {
        let (texts, patterns) = (operands[0].texts(), operands[1].texts());
        map_numbers::<Int64Type>(operands, rows, |row| {
            Ok(Some(match prepared.require(patterns.at(row))?.read(texts.at(row)) {
                Some((wall, Some(offset))) => wall.seconds - offset,
                Some((wall, None)) => legacy_instant(wall, &zone).seconds,
                None => i64::MIN,
            }))
        })
    })
}

/// The instant of a wall-clock time, as Java's older classes choose it.
fn legacy_instant(wall: Moment, zone: &Zone) -> Moment {
    Moment { seconds: zone.to_later_instant(wall.seconds.saturating_mul(1_000)).div_euclid(1_000), ..wall }
}

/// A zone by its name, its offset or one of Java's abbreviations.
fn legacy_zone(name: &str) -> Result<Zone> {
    const ABBREVIATIONS: &str = "ACT=Australia/Darwin AET=Australia/Sydney AGT=America/Argentina/Buenos_Aires \
        ART=Africa/Cairo AST=America/Anchorage BET=America/Sao_Paulo BST=Asia/Dhaka CAT=Africa/Harare \
        CNT=America/St_Johns CST=America/Chicago CTT=Asia/Shanghai EAT=Africa/Addis_Ababa ECT=Europe/Paris \
        IET=America/Indiana/Indianapolis IST=Asia/Kolkata JST=Asia/Tokyo MIT=Pacific/Apia NET=Asia/Yerevan \
        NST=Pacific/Auckland PLT=Asia/Karachi PNT=America/Phoenix PRT=America/Puerto_Rico PST=America/Los_Angeles \
        SST=Pacific/Guadalcanal VST=Asia/Ho_Chi_Minh";
    Zone::parse(ABBREVIATIONS.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).unwrap_or(name))
}

fn convert_zone(site: &Site) -> Result<Box<dyn Kernel>> {
    let pattern = TimePattern::new(DEFAULT_PATTERN, Dialect::Legacy)?;
    let [mut sources, mut targets] = [1, 2].map(|at| Prepared::new(site, at, legacy_zone));
    with_operands(move |operands, rows| {
        let [texts, from, to] = [0, 1, 2].map(|at| operands[at].texts());
        map_texts(operands, rows, |row, out| {
            let Some((wall, _)) = pattern.read(texts.at(row)) else { return Ok(false) };
            let instant = legacy_instant(wall, sources.require(from.at(row))?);
            pattern.write(instant.to_wall(targets.require(to.at(row))?), 0, out);
            Ok(true)
        })
    })
}

fn to_date(site: &Site) -> Result<Box<dyn Kernel>> {
    let mut prepared = patterns(site, Dialect::Legacy);
    with_operands(move |operands, rows| {
        let (texts, patterns) = (operands[0].texts(), operands[1].texts());
        map_numbers::<Int32Type>(operands, rows, |row| {
            let read = prepared.require(patterns.at(row))?.read(texts.at(row));
            Ok(read.and_then(|(wall, _)| wall.days().try_into().ok()))
        })
    })
}

/// As in Flink, a string that does not fit the pattern may still be in SQL's own form, and an
/// offset in the string is read but not applied.
fn to_timestamp(site: &Site) -> Result<Box<dyn Kernel>> {
    let (mut prepared, mut zones) = (patterns(site, Dialect::Modern), Prepared::new(site, 2, Zone::parse));
    with_operands(move |operands, rows| {
        let (texts, patterns, names) = (operands[0].texts(), operands[1].texts(), operands.get(2).map(Operand::texts));
        map_numbers::<Int64Type>(operands, rows, |row| {
            let read = prepared.require(patterns.at(row))?.read(texts.at(row)).map(|(wall, _)| wall);
            let Some(wall) = read.or_else(|| text::parse_timestamp(texts.at(row))) else { return Ok(None) };
            Ok(match names {
                Some(names) => wall.to_instant(zones.require(names.at(row))?).to_ticks(3),
                None => wall.to_ticks(3),
            })
        })
    })
}

fn type_to_instant(call: Call) -> Result<Expr, TypeError> {
    let (kind, name) = (call.arguments[0].ty.kind.clone(), call.name);
    if kind.is_text() {
        let call = call.fitted(&[Text])?;
        check_pattern(&call, 2, Zone::parse)?;
        return Ok(with_pattern(call, Dialect::Modern)?.with_type(TypeKind::TimestampLtz(3).nullable()));
    }
    if !kind.is_numeric() && kind != TypeKind::Null {
        return Err(call.wrong(0, "a number or a string"));
    }
    if call.arguments.len() == 3 {
        return Err(call.wrong(0, "a string when a zone is given").advise("an epoch number needs no zone"));
    }
    let mut arguments = call.fitted(&[Any, Integer])?.arguments;
    let wide = if matches!(kind, TypeKind::Float | TypeKind::Double) { TypeKind::Double } else { TypeKind::BigInt };
    arguments[0] = build::cast(arguments[0].clone(), wide)?;
    let precision = match arguments.get(1).and_then(Expr::as_literal) {
        Some(Value::Int(precision)) => epoch_precision(*precision).map_err(|fault| TypeError::new(fault.message))?,
        _ => 3,
    };
    Ok(Call { name, arguments }.with_type(TypeKind::TimestampLtz(precision.max(3)).nullable()))
}

fn epoch_precision(precision: i64) -> Result<u8> {
    match precision {
        0..=9 => Ok(precision as u8),
        _ => Err(Fault::input(format!("the precision of TO_TIMESTAMP_LTZ must be from 0 to 9, but is {precision}"))),
    }
}

fn from_epoch(site: &Site) -> Result<Box<dyn Kernel>> {
    let per_second = site.ty.kind.ticks_per_second().unwrap_or(1_000);
    let range = EPOCH_SECONDS.start().saturating_mul(per_second)..(EPOCH_SECONDS.end() + 1).saturating_mul(per_second);
    let is_double = site.arguments[0].ty.kind == TypeKind::Double;
    with_operands(move |operands, rows| {
        let precisions = operands.get(1).map(Operand::integers);
        let unit = |row| Ok::<_, Fault>(10_i64.pow(epoch_precision(precisions.map_or(3, |all| all.at(row)))?.into()));
        if is_double {
            let numbers = operands[0].numbers::<Float64Type>();
            return map_numbers::<Int64Type>(operands, rows, |row| {
                let ticks = numbers.at(row) * (per_second as f64 / unit(row)? as f64);
                Ok((ticks.is_finite() && range.contains(&(ticks as i64))).then_some(ticks as i64))
            });
        }
        let numbers = operands[0].integers();
        map_numbers::<Int64Type>(operands, rows, |row| {
            let ticks = match unit(row)? {
                unit if unit == per_second => Some(numbers.at(row)),
                unit if unit < per_second => numbers.at(row).checked_mul(per_second / unit),
                unit => Some(numbers.at(row).div_euclid(unit / per_second)),
            };
            Ok(ticks.filter(|ticks| range.contains(ticks)))
        })
    })
}
