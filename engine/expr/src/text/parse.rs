//! Reads scalars from text. Each function gives `None` for text that is not of its type.

use std::io::Write;
use std::str::FromStr;

use crate::calendar::{self, Moment, SECONDS_PER_DAY};
use crate::decimal::{Shape, fits, pow10};

pub fn parse_boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    among(["true", "t", "yes", "y", "1"]).then_some(true).or(among(["false", "f", "no", "n", "0"]).then_some(false))
}

/// Spaces around the number and a fraction are ignored; an exponent is refused.
pub fn parse_integer(text: &str) -> Option<i64> {
    let text = text.trim_matches(' ');
    match text.split_once('.') {
        None => text.parse().ok(),
        Some((_, fraction)) if !all_digits(fraction) => None,
        Some(("" | "+" | "-", _)) => Some(0),
        Some((whole, _)) => whole.parse().ok(),
    }
}

pub fn parse_double(text: &str) -> Option<f64> {
    parse_real(text)
}

pub fn parse_float(text: &str) -> Option<f32> {
    parse_real(text)
}

/// Java's spellings: `NaN` and `Infinity` exactly so, and an optional `f` or `d` after digits.
fn parse_real<T: FromStr>(text: &str) -> Option<T> {
    let text = trim(text);
    match split_sign(text).1 {
        "NaN" | "Infinity" => text.parse().ok(),
        unsigned if unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.') => {
            text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text).parse().ok()
        }
        _ => None,
    }
}

/// Rounds to the shape's scale. `Some(None)` is a number that is too large for it.
pub fn parse_decimal(text: &str, shape: Shape) -> Option<Option<i128>> {
    let (negative, unsigned) = split_sign(trim(text));
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (unsigned, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.len() + fraction.len() == 0 || !all_digits(whole) || !all_digits(fraction) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(shape.scale);
    let size = leading_digits(whole.bytes().chain(fraction.bytes()), kept);
    Some(size.filter(|size| fits(*size, shape.precision)).map(|size| if negative { -size } else { size }))
}

/// The first `count` digits as a number, padded with zeros or rounded by the next one.
fn leading_digits(mut digits: impl Iterator<Item = u8>, count: i64) -> Option<i128> {
    let Ok(mut missing) = usize::try_from(count) else { return Some(0) };
    let mut value = 0_i128;
    for digit in digits.by_ref().take(missing) {
        value = (value < pow10(37)).then(|| value * 10 + i128::from(digit - b'0'))?;
        missing -= 1;
    }
    match missing {
        0 => Some(value + i128::from(digits.next().is_some_and(|digit| digit >= b'5'))),
        _ if value == 0 => Some(0),
        1..=38 => value.checked_mul(pow10(missing as u8)),
        _ => None,
    }
}

/// The double nearest to a decimal.
pub(crate) fn nearest_double(value: i128, scale: u8) -> f64 {
    let mut buffer = std::io::Cursor::new([0; 48]);
    let written = write!(buffer, "{value}e-{scale}").ok().map(|()| &buffer.get_ref()[..buffer.position() as usize]);
    written.and_then(|text| str::from_utf8(text).ok()?.parse().ok()).unwrap_or(f64::NAN)
}

/// Days since 1970 from `y-m-d`, `y-m` or `y`. What follows a space is ignored.
pub fn parse_date(text: &str) -> Option<i32> {
    let text = trim(text);
    let mut parts = text.split_once(' ').map_or(text, |(date, _)| date).splitn(3, '-');
    let year = number(parts.next()?).filter(|year| *year <= 9_999)?;
    let mut next = || parts.next().map_or(Some(1), number);
    calendar::checked_days(year.into(), next()?, next()?).map(|days| days as i32)
}

/// Milliseconds since midnight from `h:m:s.fraction`, of which the later parts may be missing.
pub fn parse_time(text: &str) -> Option<i32> {
    let (seconds, nanos) = clock(trim(text))?;
    Some((seconds * 1_000 + nanos / 1_000_000) as i32)
}

/// A wall-clock time from `yyyy-m-d`, with or without ` h:m:s.fraction`.
pub fn parse_timestamp(text: &str) -> Option<Moment> {
    let text = trim(text);
    let (date, time) = text.split_once(' ').unwrap_or((text, "0:0:0"));
    let count = |text: &str, mark: u8| text.bytes().filter(|byte| *byte == mark).count();
    if date.find('-') != Some(4) || count(date, b'-') != 2 || count(time, b':') != 2 {
        return None;
    }
    let (seconds, nanos) = clock(time)?;
    Some(Moment { seconds: i64::from(parse_date(date)?) * SECONDS_PER_DAY + i64::from(seconds), nanos })
}

/// Seconds since midnight, and nanoseconds.
fn clock(text: &str) -> Option<(u32, u32)> {
    let mut parts = text.splitn(3, ':');
    let hour = number(parts.next()?)?;
    let minute = parts.next().map_or(Some(0), number)?;
    let rest = parts.next().unwrap_or("0");
    let (second, fraction) = rest.split_once('.').unwrap_or((rest, ""));
    let second = number(second)?;
    (hour < 24 && minute < 60 && second < 60 && all_digits(fraction)).then(|| {
        let digits = fraction.bytes().chain(std::iter::repeat(b'0')).take(9);
        (hour * 3_600 + minute * 60 + second, digits.fold(0, |nanos, digit| nanos * 10 + u32::from(digit - b'0')))
    })
}

fn number(text: &str) -> Option<u32> {
    all_digits(text).then(|| text.parse().ok())?
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn trim(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ')
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}
