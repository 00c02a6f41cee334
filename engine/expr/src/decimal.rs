//! Exact arithmetic on decimals, which are integers beside a scale.
//!
//! Rounding is half away from zero. `None` means that the result does not fit, which SQL shows as
//! NULL. Each operation tries 64 or 128 bits first, and takes 256 only when those overflow. No
//! value makes one panic, so they may run over the garbage beneath a NULL.

use std::cmp::Ordering;

use arrow::datatypes::i256;

use crate::{TypeKind, text};

pub const MAX_PRECISION: u8 = 38;

/// Up to this precision a decimal fits an `i64`.
pub const COMPACT_PRECISION: u8 = 18;

static POWERS: [i128; MAX_PRECISION as usize + 1] = {
    let mut powers = [1; MAX_PRECISION as usize + 1];
    let mut at = 1;
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

/// The precision and scale of a DECIMAL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub precision: u8,
    pub scale: u8,
}

impl Shape {
    /// A decimal's own shape, or that of the narrowest decimal that holds an integer type.
    pub fn of(kind: &TypeKind) -> Option<Self> {
        let (precision, scale) = match *kind {
            TypeKind::TinyInt => (3, 0),
            TypeKind::SmallInt => (5, 0),
            TypeKind::Int => (10, 0),
            TypeKind::BigInt => (19, 0),
            TypeKind::Decimal { precision, scale } => (precision, scale),
            _ => return None,
        };
        Some(Self { precision, scale })
    }

    pub fn kind(self) -> TypeKind {
        TypeKind::Decimal { precision: self.precision, scale: self.scale }
    }

    pub fn integer_digits(self) -> u8 {
        self.precision - self.scale
    }

    /// Whether every value of `other` fits this shape, once rounded.
    pub fn holds(self, other: Self) -> bool {
        self.integer_digits() >= other.integer_digits() + u8::from(other.scale > self.scale)
    }

    #[inline]
    fn admit(self, value: i128) -> Option<i128> {
        fits(value, self.precision).then_some(value)
    }
}

/// Ten to a power of at most [`MAX_PRECISION`].
#[inline]
pub fn pow10(exponent: u8) -> i128 {
    POWERS[usize::from(exponent)]
}

#[inline]
pub fn fits(value: i128, precision: u8) -> bool {
    value.unsigned_abs() < pow10(precision) as u128
}

/// Divides and rounds. The divisor is not zero.
#[inline]
pub fn divide_rounded(dividend: i128, divisor: i128) -> i128 {
    let (top, bottom) = (dividend.unsigned_abs(), divisor.unsigned_abs());
    let quotient = match (u64::try_from(top), u64::try_from(bottom)) {
        (Ok(top), Ok(bottom)) => u128::from(top / bottom),
        _ => top / bottom,
    };
    let remainder = top - quotient * bottom;
    let size = (quotient + u128::from(remainder >= bottom - remainder)) as i128;
    if (dividend < 0) == (divisor < 0) { size } else { size.wrapping_neg() }
}

/// The same number at another scale, whatever its precision.
#[inline]
pub fn rescale(value: i128, from: u8, to: u8) -> Option<i128> {
    match to.cmp(&from) {
        Ordering::Equal => Some(value),
        Ordering::Greater => product(value, pow10(to - from)),
        Ordering::Less if from - to > MAX_PRECISION => Some(0),
        Ordering::Less => Some(divide_rounded(value, pow10(from - to))),
    }
}

/// What CAST does to a decimal, or to an integer, whose scale is 0.
#[inline]
pub fn convert(value: i128, scale: u8, to: Shape) -> Option<i128> {
    to.admit(rescale(value, scale, to.scale)?)
}

/// Keeps `digits` digits after the point, or clears as many before it if that is negative.
pub fn round(value: i128, scale: u8, digits: i64, to: Shape) -> Option<i128> {
    let dropped = i64::from(scale).saturating_sub(digits).max(0);
    if dropped > i64::from(MAX_PRECISION) {
        return Some(0);
    }
    let unit = pow10(dropped as u8);
    narrow(wide(divide_rounded(value, unit)).wrapping_mul(wide(unit)), scale, to)
}

#[inline]
pub fn add(left: i128, left_scale: u8, right: i128, right_scale: u8, to: Shape) -> Option<i128> {
    let scale = left_scale.max(right_scale);
    let quick = || rescale(left, left_scale, scale)?.checked_add(rescale(right, right_scale, scale)?);
    match quick() {
        Some(sum) => convert(sum, scale, to),
        None => narrow(raise(left, scale - left_scale).wrapping_add(raise(right, scale - right_scale)), scale, to),
    }
}

#[inline]
pub fn subtract(left: i128, left_scale: u8, right: i128, right_scale: u8, to: Shape) -> Option<i128> {
    add(left, left_scale, right.wrapping_neg(), right_scale, to)
}

#[inline]
pub fn multiply(left: i128, left_scale: u8, right: i128, right_scale: u8, to: Shape) -> Option<i128> {
    match product(left, right) {
        Some(product) => convert(product, left_scale + right_scale, to),
        None => narrow(wide(left).wrapping_mul(wide(right)), left_scale + right_scale, to),
    }
}

/// `None` for a divisor of zero too, which the caller must tell apart.
#[inline]
pub fn divide(left: i128, left_scale: u8, right: i128, right_scale: u8, to: Shape) -> Option<i128> {
    if right == 0 {
        return None;
    }
    let scale = to.scale + right_scale;
    let shift = scale.checked_sub(left_scale).filter(|shift| *shift <= MAX_PRECISION);
    match shift.and_then(|shift| product(left, pow10(shift))) {
        Some(dividend) if fits(dividend, MAX_PRECISION - 2) => to.admit(divide_rounded(dividend, right)),
        _ => {
            let dividend = wide(left).checked_mul(wide_pow10(scale.saturating_sub(left_scale)))?;
            to.admit(divide_wide(dividend, raise(right, left_scale.saturating_sub(scale)))?)
        }
    }
}

/// Has the sign of `left`. `None` for a divisor of zero too, which the caller must tell apart.
pub fn remainder(left: i128, left_scale: u8, right: i128, right_scale: u8, to: Shape) -> Option<i128> {
    let scale = left_scale.max(right_scale);
    match (rescale(left, left_scale, scale), rescale(right, right_scale, scale)) {
        (Some(left), Some(right)) => convert(left.checked_rem(right)?, scale, to),
        _ => narrow(raise(left, scale - left_scale).checked_rem(raise(right, scale - right_scale))?, scale, to),
    }
}

#[inline]
pub fn compare(left: i128, left_scale: u8, right: i128, right_scale: u8) -> Ordering {
    let scale = left_scale.max(right_scale);
    // A side that overflows when it is scaled up is further from zero than the other can be.
    match (rescale(left, left_scale, scale), rescale(right, right_scale, scale)) {
        (Some(left), Some(right)) => left.cmp(&right),
        (None, _) => left.cmp(&0),
        (_, None) => 0.cmp(&right),
    }
}

/// As in Flink, a compact decimal is divided as a double, and a wider one is rounded only once.
pub fn to_f64(value: i128, shape: Shape) -> f64 {
    let both_exact = value.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && shape.scale <= 22;
    if shape.precision <= COMPACT_PRECISION || both_exact {
        value as i64 as f64 / pow10(shape.scale) as f64
    } else {
        text::nearest_double(value, shape.scale)
    }
}

/// Rounds the digits that the double prints as. `None` for NaN and the infinities too.
pub fn from_f64(value: f64, to: Shape) -> Option<i128> {
    text::parse_decimal(zmij::Buffer::new().format(value), to).flatten()
}

#[inline]
fn product(left: i128, right: i128) -> Option<i128> {
    match (i64::try_from(left), i64::try_from(right)) {
        (Ok(left), Ok(right)) => Some(i128::from(left) * i128::from(right)),
        _ => left.checked_mul(right),
    }
}

fn wide(value: i128) -> i256 {
    i256::from_i128(value)
}

fn raise(value: i128, digits: u8) -> i256 {
    wide(value).wrapping_mul(wide(pow10(digits)))
}

fn wide_pow10(exponent: u8) -> i256 {
    raise(pow10(exponent / 2), exponent - exponent / 2)
}

#[cold]
fn narrow(value: i256, scale: u8, to: Shape) -> Option<i128> {
    if scale <= to.scale {
        return convert(value.to_i128()?, scale, to);
    }
    let unit = wide_pow10(scale - to.scale);
    let half = unit.wrapping_div(wide(2)).wrapping_mul(value.signum());
    to.admit(value.checked_add(half)?.wrapping_div(unit).to_i128()?)
}

/// Flink rounds a quotient twice: to 38 significant digits, and then to its scale. So a fraction
/// that falls short of a half only beyond those digits still rounds away from zero.
#[cold]
fn divide_wide(dividend: i256, divisor: i256) -> Option<i128> {
    let bottom = divisor.checked_abs()?;
    let (quotient, remainder) = dividend.checked_abs()?.checked_div_rem(bottom)?;
    let quotient = quotient.to_i128().filter(|quotient| fits(*quotient, MAX_PRECISION))?;
    let spare = MAX_PRECISION - quotient.checked_ilog10().map_or(0, |log| log as u8 + 1);
    let shortfall = bottom.wrapping_sub(remainder).wrapping_sub(remainder);
    let forgiven = if spare == 0 { i256::ZERO } else { bottom.wrapping_div(wide(pow10(spare))) };
    let size = quotient + i128::from(shortfall <= forgiven);
    Some(if dividend.is_negative() == divisor.is_negative() { size } else { -size })
}

#[cfg(test)]
mod tests {
    use super::*;

    type Operation = fn(i128, u8, i128, u8, Shape) -> Option<i128>;

    fn read(number: &str) -> (i128, u8) {
        (number.replace('.', "").parse().unwrap(), number.split_once('.').map_or(0, |(_, tail)| tail.len() as u8))
    }

    #[track_caller]
    fn check(left: &str, operation: Operation, right: &str, scale: u8, expected: Option<&str>) {
        let ((left, left_scale), (right, right_scale)) = (read(left), read(right));
        let result = operation(left, left_scale, right, right_scale, Shape { precision: 38, scale });
        assert_eq!(result.map(|value| (value, scale)), expected.map(read));
    }

    #[test]
    fn results_are_exact_past_128_bits() {
        let big = "12345678901234567890.500000000000000000";
        check(big, multiply, "99999999.99", 9, Some("1234567890000000000037654321.095000000"));
        check(big, multiply, big, 6, None);
        check(big, divide, "-3", 18, Some("-4115226300411522630.166666666666666667"));
        check(big, add, "0.00000050000000000000000000000000000000", 6, Some("12345678901234567890.500001"));
        check(big, remainder, "0.20000000000000000000000000000000000000", 2, Some("0.10"));
        check("-2.55", divide, "0.007", 8, Some("-364.28571429"));
        check("0.5", subtract, "1.75", 1, Some("-1.3"));
    }

    #[test]
    fn a_quotient_is_first_rounded_to_38_digits() {
        check("11000000000000000000000000000000000005", divide, "11", 0, Some("1000000000000000000000000000000000001"));
        check("1100000000000000000000000000000000005", divide, "11", 0, Some("100000000000000000000000000000000000"));
    }

    #[test]
    fn no_value_panics() {
        let values = [i128::MIN, -1, 0, 1, i128::MAX];
        for operation in [add as Operation, subtract, multiply, divide, remainder] {
            for (left, right) in values.iter().flat_map(|left| values.map(|right| (*left, right))) {
                for [a, b, scale] in (0..8).map(|bits| [bits & 1, bits >> 1 & 1, bits >> 2].map(|bit| bit * 38)) {
                    let result = operation(left, a, right, b, Shape { precision: 38, scale });
                    assert!(result.is_none_or(|value| fits(value, 38)));
                }
            }
        }
    }

    #[test]
    fn rounding_is_half_away_from_zero() {
        let shape = Shape { precision: 5, scale: 2 };
        assert_eq!(from_f64(-1.005, shape), Some(-101));
        assert_eq!(from_f64(f64::NAN, shape), None);
        assert_eq!(round(1_500, 2, -1, shape), Some(2_000));
        assert_eq!(convert(999_995, 3, shape), None);
        assert_eq!(compare(pow10(37), 0, 1, 38), Ordering::Greater);
    }
}
