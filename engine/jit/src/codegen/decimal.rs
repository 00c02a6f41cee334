//! Decimal arithmetic, in 64 bits up to 18 digits and in 128 beyond.
//!
//! The types bound every intermediate value, so an operation is either exact in registers or is
//! left to the kernels, which can take 256 bits.

use cranelift::codegen::ir::Type;
use cranelift::codegen::ir::condcodes::IntCC;
use cranelift::codegen::ir::types::{I64, I128};
use fuseline_expr::ArithmeticOp;
use fuseline_expr::decimal::{COMPACT_PRECISION, MAX_PRECISION, Shape, pow10};

use super::ir::Reg;
use super::scalar::Scalar;

/// The most digits that one round of long division drops: its remainder must fit 31 bits.
const DIGITS_PER_DIVISION: u8 = 9;

pub(super) fn register_for(digits: u8) -> Type {
    if digits <= COMPACT_PRECISION { I64 } else { I128 }
}

/// Whether an integer has at most so many digits.
pub(super) fn fits(value: Reg, digits: u8) -> Reg {
    let largest = pow10(digits) - 1;
    (value + largest).compare(IntCC::UnsignedLessThanOrEqual, largest.wrapping_mul(2))
}

/// The narrowest shape that holds the values of both.
fn common(left: Shape, right: Shape) -> Shape {
    let scale = left.scale.max(right.scale);
    Shape { precision: left.integer_digits().max(right.integer_digits()) + scale, scale }
}

pub(super) fn can_align(left: Shape, right: Shape) -> bool {
    common(left, right).precision <= MAX_PRECISION
}

/// The shape of a result before it is converted to `to`, if registers can compute it.
pub(super) fn working_shape(op: ArithmeticOp, left: Shape, right: Shape, to: Shape) -> Option<Shape> {
    let both = common(left, right);
    match op {
        ArithmeticOp::Add | ArithmeticOp::Subtract => {
            // A sum of 39 digits may wrap, but only to a value that has 39 too, and so is NULL.
            let exact = both.precision + u8::from(to.scale < both.scale) <= MAX_PRECISION;
            exact.then_some(Shape { precision: both.precision + 1, ..both })
        }
        ArithmeticOp::Multiply => {
            let precision = left.precision + right.precision;
            (precision <= MAX_PRECISION).then_some(Shape { precision, scale: left.scale + right.scale })
        }
        ArithmeticOp::Divide => {
            let precision = left.precision + (to.scale + right.scale).checked_sub(left.scale)?;
            (precision.max(right.precision) <= COMPACT_PRECISION).then_some(Shape { precision, scale: to.scale })
        }
        ArithmeticOp::Remainder => (both.precision <= COMPACT_PRECISION).then_some(both),
    }
}

/// A decimal or an integer, with the bound on its digits.
#[derive(Clone, Copy)]
pub(super) struct Exact<'a> {
    pub value: Reg<'a>,
    pub shape: Shape,
}

impl<'a> Exact<'a> {
    /// Gives the result in the [`working_shape`]. A divisor of zero gives any value.
    pub fn apply(self, op: ArithmeticOp, right: Self, shape: Shape) -> Self {
        let ty = register_for(shape.precision);
        let value = match op {
            ArithmeticOp::Add => self.at_scale(shape.scale, ty) + right.at_scale(shape.scale, ty),
            ArithmeticOp::Subtract => self.at_scale(shape.scale, ty) - right.at_scale(shape.scale, ty),
            ArithmeticOp::Multiply => self.value.resize(ty) * right.value.resize(ty),
            ArithmeticOp::Divide => {
                let (dividend, divisor) = (self.at_scale(shape.scale + right.shape.scale, ty), right.value);
                let size = positive(magnitude(divisor));
                ((magnitude(dividend) + (size >> 1)) / size).negate_if((dividend ^ divisor).below(0))
            }
            ArithmeticOp::Remainder => {
                self.at_scale(shape.scale, ty) % positive(magnitude(right.at_scale(shape.scale, ty)))
            }
        };
        Self { value, shape }
    }

    /// Both at one scale, provided that they [`can_align`].
    pub fn align(self, other: Self) -> (Reg<'a>, Reg<'a>) {
        let Shape { precision, scale } = common(self.shape, other.shape);
        (self.at_scale(scale, register_for(precision)), other.at_scale(scale, register_for(precision)))
    }

    /// Rounds half away from zero. NULL if the result does not fit.
    pub fn convert(self, to: Shape) -> Scalar<'a> {
        let rounded = if to.scale < self.shape.scale { self.round(to.scale) } else { self };
        let room = to.integer_digits() + rounded.shape.scale;
        Scalar {
            value: rounded.at_scale(to.scale, register_for(to.precision)),
            valid: (rounded.shape.precision > room).then(|| fits(rounded.value, room)),
        }
    }

    /// The integer part.
    pub fn truncate(self) -> Reg<'a> {
        match self.shape.scale {
            0 => self.value,
            scale => drop_digits(magnitude(self.value), scale).negate_if(self.value.below(0)),
        }
    }

    fn round(self, scale: u8) -> Self {
        let dropped = self.shape.scale - scale;
        let value = self.value.resize(register_for(self.shape.precision));
        let size = drop_digits(magnitude(value) + pow10(dropped) / 2, dropped);
        let shape = Shape { precision: self.shape.precision - dropped + 1, scale };
        Self { value: size.negate_if(self.value.below(0)), shape }
    }

    /// At a scale that is not below its own.
    fn at_scale(self, scale: u8, ty: Type) -> Reg<'a> {
        match scale - self.shape.scale {
            0 => self.value.resize(ty),
            digits => self.value.resize(ty) * pow10(digits),
        }
    }
}

fn magnitude(value: Reg) -> Reg {
    value.negate_if(value.below(0))
}

/// Makes a magnitude safe to divide by, even if it comes from beneath a NULL.
fn positive(size: Reg) -> Reg {
    size.compare(IntCC::SignedGreaterThan, 0).choose(size, 1)
}

/// Divides a magnitude by a power of ten. Cranelift cannot divide 128 bits, so that is done by hand.
fn drop_digits(size: Reg, mut digits: u8) -> Reg {
    if size.ty() == I64 {
        return size / pow10(digits);
    }
    let (mut low, mut high) = size.split();
    while digits > 0 {
        let now = digits.min(DIGITS_PER_DIVISION);
        let unit = pow10(now);
        let upper = ((high % unit) << 32) | ((low >> 32) & 0xffff_ffff);
        let lower = ((upper % unit) << 32) | (low & 0xffff_ffff);
        (low, high) = (((upper / unit) << 32) | (lower / unit), high / unit);
        digits -= now;
    }
    low.concat(high)
}
