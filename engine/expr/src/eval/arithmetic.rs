//! Arithmetic as Java does it: integers wrap, and only exact numbers cannot be divided by zero.
//!
//! A decimal that overflows is NULL. A timestamp finer than milliseconds that overflows is an error.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::numeric::neg_wrapping;
use arrow::datatypes::{ArrowNativeTypeOp, ArrowPrimitiveType, Decimal128Type, Float32Type, Float64Type};

use super::loops::{either_null, partial, place, values, zip};
use crate::arrays::{from_integers, integers, primitive};
use crate::decimal::{self, Shape};
use crate::functions::Operand;
use crate::{ArithmeticOp, Fault, Layout, Result, TypeKind};

/// `kinds` are those of the left side, the right side and the result.
pub(super) fn apply(
    op: ArithmeticOp,
    left: &Operand,
    right: &Operand,
    kinds: &[TypeKind; 3],
    rows: usize,
) -> Result<ArrayRef> {
    let nulls = either_null(left, right, rows);
    let (left, right) = (left.array.as_ref(), right.array.as_ref());
    match (kinds[2].layout(), kinds.each_ref().map(Shape::of)) {
        (Layout::F32, _) => Ok(on_reals::<Float32Type>(op, left, right, nulls)),
        (Layout::F64, _) => Ok(on_reals::<Float64Type>(op, left, right, nulls)),
        (Layout::I128, [Some(a), Some(b), Some(to)]) => on_decimals(
            op,
            (values::<Decimal128Type>(left), a.scale),
            (values::<Decimal128Type>(right), b.scale),
            to,
            nulls,
        ),
        _ => on_integers(op, &integers(left), &integers(right), &kinds[2], nulls),
    }
}

pub(super) fn negate(array: &ArrayRef, layout: Layout) -> Result<ArrayRef> {
    if layout != Layout::I128 {
        return Ok(neg_wrapping(array)?);
    }
    let negated = values::<Decimal128Type>(array).iter().map(|value| value.wrapping_neg());
    Ok(primitive::<Decimal128Type>(negated.collect(), array.nulls().cloned()))
}

fn on_reals<T: ArrowPrimitiveType>(
    op: ArithmeticOp,
    left: &dyn Array,
    right: &dyn Array,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let (left, right) = (values::<T>(left), values::<T>(right));
    let results = match op {
        ArithmeticOp::Add => zip(left, right, T::Native::add_wrapping),
        ArithmeticOp::Subtract => zip(left, right, T::Native::sub_wrapping),
        ArithmeticOp::Multiply => zip(left, right, T::Native::mul_wrapping),
        ArithmeticOp::Divide => zip(left, right, T::Native::div_wrapping),
        ArithmeticOp::Remainder => zip(left, right, T::Native::mod_wrapping),
    };
    primitive::<T>(results, nulls)
}

/// Works in 64 bits: cutting the result to a narrower type wraps just as that type would have.
fn on_integers(
    op: ArithmeticOp,
    left: &[i64],
    right: &[i64],
    kind: &TypeKind,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let checked = |compute: fn(i64, i64) -> Option<i64>, fault: &dyn Fn() -> Fault| {
        let row = |row| compute(left[place(row, left.len())], right[place(row, right.len())]);
        partial(left.len().max(right.len()), nulls.as_ref(), row, &|_| Err(fault())).map(|(results, _)| results)
    };
    let out_of_range = || Fault::timestamp_out_of_range(kind);
    let results = match op {
        ArithmeticOp::Add if kind.is_finer_than_millis() => checked(i64::checked_add, &out_of_range)?,
        ArithmeticOp::Subtract if kind.is_finer_than_millis() => checked(i64::checked_sub, &out_of_range)?,
        ArithmeticOp::Add => zip(left, right, i64::wrapping_add),
        ArithmeticOp::Subtract => zip(left, right, i64::wrapping_sub),
        ArithmeticOp::Multiply => zip(left, right, i64::wrapping_mul),
        ArithmeticOp::Divide | ArithmeticOp::Remainder => {
            if right.contains(&0) {
                checked(|_, divisor| (divisor != 0).then_some(0), &Fault::division_by_zero)?;
            }
            // Any zero that is left lies beneath a NULL.
            let safe = |divisor: i64| divisor | i64::from(divisor == 0);
            match op {
                ArithmeticOp::Divide => zip(left, right, |left, right| left.wrapping_div(safe(right))),
                _ => zip(left, right, |left, right| left.wrapping_rem(safe(right))),
            }
        }
    };
    Ok(from_integers(results, nulls, kind.layout()))
}

fn on_decimals(
    op: ArithmeticOp,
    (left, left_scale): (&[i128], u8),
    (right, right_scale): (&[i128], u8),
    to: Shape,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let compute = |row| {
        let (left, right) = (left[place(row, left.len())], right[place(row, right.len())]);
        match op {
            ArithmeticOp::Add => decimal::add(left, left_scale, right, right_scale, to),
            ArithmeticOp::Subtract => decimal::subtract(left, left_scale, right, right_scale, to),
            ArithmeticOp::Multiply => decimal::multiply(left, left_scale, right, right_scale, to),
            ArithmeticOp::Divide => decimal::divide(left, left_scale, right, right_scale, to),
            ArithmeticOp::Remainder => decimal::remainder(left, left_scale, right, right_scale, to),
        }
    };
    let divides = matches!(op, ArithmeticOp::Divide | ArithmeticOp::Remainder);
    let missing =
        |row| if divides && right[place(row, right.len())] == 0 { Err(Fault::division_by_zero()) } else { Ok(()) };
    let (results, nulls) = partial(left.len().max(right.len()), nulls.as_ref(), compute, &missing)?;
    Ok(primitive::<Decimal128Type>(results, nulls))
}
