//! Appends values to a buffer as text. What is written is always UTF-8.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{Decimal128Type, Float32Type, Float64Type};

use crate::arrays::integer_at;
use crate::calendar::{self, MILLIS_PER_DAY, Moment, SECONDS_PER_DAY};
use crate::{Type, TypeKind, Zone};

/// Writes one row as `CAST(x AS STRING)` does, but NULL as `NULL` and bytes as `x'00ff'`.
pub fn write_value(out: &mut Vec<u8>, array: &dyn Array, row: usize, ty: &Type, zone: &Zone) {
    if array.is_null(row) {
        return out.extend_from_slice(b"NULL");
    }
    let integer = || integer_at(array, row);
    match &ty.kind {
        TypeKind::Null => out.extend_from_slice(b"NULL"),
        TypeKind::Boolean => write_boolean(out, array.as_boolean().value(row)),
        TypeKind::TinyInt | TypeKind::SmallInt | TypeKind::Int | TypeKind::BigInt => write_integer(out, integer()),
        TypeKind::Float => write_float(out, array.as_primitive::<Float32Type>().value(row)),
        TypeKind::Double => write_double(out, array.as_primitive::<Float64Type>().value(row)),
        TypeKind::Decimal { scale, .. } => {
            write_decimal(out, array.as_primitive::<Decimal128Type>().value(row), *scale)
        }
        TypeKind::Char(_) | TypeKind::Varchar(_) => out.extend_from_slice(array.as_string_view().value(row).as_bytes()),
        TypeKind::Binary(_) | TypeKind::Varbinary(_) => {
            enclose(out, "x'", "'", |out| write_hex(out, array.as_binary_view().value(row)));
        }
        TypeKind::Date => write_date(out, integer()),
        TypeKind::Time(precision) => write_time(out, integer(), *precision),
        TypeKind::Timestamp(precision) => write_timestamp(out, Moment::from_ticks(integer(), *precision), *precision),
        TypeKind::TimestampLtz(precision) => {
            write_timestamp(out, Moment::from_ticks(integer(), *precision).to_wall(zone), *precision);
        }
        TypeKind::IntervalYearMonth => write_months(out, integer()),
        TypeKind::IntervalDayTime => write_duration(out, integer()),
        TypeKind::Array(element) => enclose(out, "[", "]", |out| {
            write_items(out, array, row, |out, items, at| write_value(out, items, at, element, zone));
        }),
        TypeKind::Map(key, value) => write_pairs(out, array, row, [key, value], zone),
        TypeKind::Multiset(element) => write_pairs(out, array, row, [element, &TypeKind::Int.not_null()], zone),
        TypeKind::Row(fields) => enclose(out, "(", ")", |out| {
            let columns = array.as_struct().columns().iter().zip(fields);
            separate(out, columns, |out, (column, field)| write_value(out, column, row, &field.ty, zone));
        }),
    }
}

fn write_pairs(out: &mut Vec<u8>, array: &dyn Array, row: usize, [key, value]: [&Type; 2], zone: &Zone) {
    enclose(out, "{", "}", |out| {
        write_items(out, array, row, |out, pairs, at| {
            write_value(out, pairs.as_struct().column(0), at, key, zone);
            out.push(b'=');
            write_value(out, pairs.as_struct().column(1), at, value, zone);
        });
    });
}

fn write_items(out: &mut Vec<u8>, array: &dyn Array, row: usize, write: impl Fn(&mut Vec<u8>, &dyn Array, usize)) {
    let list = array.as_list::<i32>();
    let offsets = list.value_offsets();
    separate(out, offsets[row]..offsets[row + 1], |out, at| write(out, list.values(), at as usize));
}

fn separate<T>(out: &mut Vec<u8>, items: impl Iterator<Item = T>, write: impl Fn(&mut Vec<u8>, T)) {
    for (position, item) in items.enumerate() {
        if position > 0 {
            out.extend_from_slice(b", ");
        }
        write(out, item);
    }
}

fn enclose(out: &mut Vec<u8>, open: &str, close: &str, write: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(open.as_bytes());
    write(out);
    out.extend_from_slice(close.as_bytes());
}

pub fn write_boolean(out: &mut Vec<u8>, value: bool) {
    out.extend_from_slice(if value { b"TRUE" } else { b"FALSE" });
}

#[inline]
pub fn write_integer(out: &mut Vec<u8>, value: i64) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Writes at least `width` digits.
pub fn write_padded(out: &mut Vec<u8>, value: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value).as_bytes();
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits);
}

/// Two lower-case digits a byte.
pub fn write_hex(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend(bytes.iter().flat_map(|byte| [byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[usize::from(half)])));
}

/// Writes the whole scale, trailing zeros too.
pub fn write_decimal(out: &mut Vec<u8>, value: i128, scale: u8) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(value.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(value.unsigned_abs()),
    };
    if value < 0 {
        out.push(b'-');
    }
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale.into()));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + usize::from(scale) - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// As Java does: plainly from 0.001 to below ten million, else as `1.0E7`.
pub fn write_double(out: &mut Vec<u8>, value: f64) {
    write_real(out, value, zmij::Buffer::new().format(value.abs()));
}

pub fn write_float(out: &mut Vec<u8>, value: f32) {
    write_real(out, value.into(), zmij::Buffer::new().format(value.abs()));
}

/// Lays out `shortest`, the fewest digits that identify the value's size.
fn write_real(out: &mut Vec<u8>, value: f64, shortest: &str) {
    if value.is_nan() {
        return out.extend_from_slice(b"NaN");
    }
    if value.is_sign_negative() {
        out.push(b'-');
    }
    if value.is_infinite() {
        return out.extend_from_slice(b"Infinity");
    }
    if value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
        return out.extend_from_slice(shortest.as_bytes());
    }
    // Java prints two digits at least, and for the smallest values the second is not a zero.
    let shortest = match shortest {
        "5e-324" => "4.9e-324",
        "1e-45" if value.abs() > 1e-45 => "1.4e-45",
        other => other,
    };
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
    let significant = mantissa.trim_matches(['0', '.']);
    let first = mantissa.find(|digit| !matches!(digit, '0' | '.')).unwrap_or(0) as i64;
    let point = mantissa.find('.').unwrap_or(mantissa.len()) as i64;
    let mut digits = significant.bytes().filter(|digit| *digit != b'.');
    out.extend([digits.next().unwrap_or(b'0'), b'.', digits.next().unwrap_or(b'0')]);
    out.extend(digits);
    out.push(b'E');
    write_integer(out, exponent.parse().unwrap_or(0) + point - first - i64::from(first < point));
}

pub fn write_date(out: &mut Vec<u8>, days: i64) {
    let (year, month, day) = calendar::civil_from_days(days);
    if year < 0 {
        out.push(b'-');
    }
    write_padded(out, year.unsigned_abs(), 4);
    let ([m0, m1], [d0, d1]) = (two_digits(month), two_digits(day));
    out.extend_from_slice(&[b'-', m0, m1, b'-', d0, d1]);
}

/// With a precision, the fraction loses its trailing zeros but keeps one digit.
pub fn write_time(out: &mut Vec<u8>, millis: i64, precision: u8) {
    let millis = millis.rem_euclid(MILLIS_PER_DAY) as u32;
    write_clock(out, millis / 1_000);
    let needed = 1 + u8::from(!millis.is_multiple_of(100)) + u8::from(!millis.is_multiple_of(10));
    write_fraction(out, millis % 1_000 * 1_000_000, precision.min(needed));
}

/// Writes exactly `precision` digits of the fraction.
pub fn write_timestamp(out: &mut Vec<u8>, moment: Moment, precision: u8) {
    write_date(out, moment.days());
    out.push(b' ');
    write_clock(out, moment.seconds.rem_euclid(SECONDS_PER_DAY) as u32);
    write_fraction(out, moment.nanos, precision);
}

fn write_months(out: &mut Vec<u8>, months: i64) {
    out.push(if months < 0 { b'-' } else { b'+' });
    write_padded(out, months.unsigned_abs() / 12, 1);
    out.push(b'-');
    write_padded(out, months.unsigned_abs() % 12, 2);
}

fn write_duration(out: &mut Vec<u8>, millis: i64) {
    out.push(if millis < 0 { b'-' } else { b'+' });
    write_padded(out, (millis / MILLIS_PER_DAY).unsigned_abs(), 1);
    out.push(b' ');
    let rest = (millis % MILLIS_PER_DAY).unsigned_abs() as u32;
    write_clock(out, rest / 1_000);
    write_fraction(out, rest % 1_000 * 1_000_000, 3);
}

fn write_clock(out: &mut Vec<u8>, seconds: u32) {
    let [[h0, h1], [m0, m1], [s0, s1]] = [seconds / 3_600, seconds / 60 % 60, seconds % 60].map(two_digits);
    out.extend_from_slice(&[h0, h1, b':', m0, m1, b':', s0, s1]);
}

fn write_fraction(out: &mut Vec<u8>, nanos: u32, digits: u8) {
    if digits > 0 {
        out.push(b'.');
        write_padded(out, (nanos / 10_u32.pow(9 - u32::from(digits.min(9)))).into(), digits.into());
    }
}

fn two_digits(value: u32) -> [u8; 2] {
    [b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]
}
