//! The loops and the handling of NULLs that the kernels share.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, StructArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{nullif, take};
use arrow::datatypes::ArrowPrimitiveType;

use crate::Result;
use crate::functions::Operand;

/// An operand as an array of `rows` values.
pub(super) fn spread(operand: Operand, rows: usize) -> Result<ArrayRef> {
    if operand.array.len() == rows {
        return Ok(operand.array);
    }
    Ok(take(&operand.array, &UInt32Array::from(vec![0; rows]), None)?)
}

pub(super) fn values<T: ArrowPrimitiveType>(array: &dyn Array) -> &[T::Native] {
    array.as_primitive::<T>().values()
}

/// An operand's NULLs, over `rows` rows.
pub(super) fn nulls(operand: &Operand, rows: usize) -> Option<NullBuffer> {
    let nulls = operand.array.nulls().filter(|nulls| nulls.null_count() > 0)?;
    Some(if operand.constant { NullBuffer::new_null(rows) } else { nulls.clone() })
}

pub(super) fn either_null(left: &Operand, right: &Operand, rows: usize) -> Option<NullBuffer> {
    NullBuffer::union(nulls(left, rows).as_ref(), nulls(right, rows).as_ref())
}

/// The rows that are not NULL.
pub(super) fn valid(nulls: Option<&NullBuffer>, rows: usize) -> BooleanBuffer {
    nulls.map_or_else(|| BooleanBuffer::new_set(rows), |nulls| nulls.inner().clone())
}

/// The place of a row among values of which there may be one for all rows.
#[inline]
pub(super) fn place(row: usize, values: usize) -> usize {
    if values == 1 { 0 } else { row }
}

/// Combines two sides, either of which may be one value for all rows, in loops that vectorise.
#[inline]
pub(super) fn zip<T: Copy, R>(left: &[T], right: &[T], combine: impl Fn(T, T) -> R) -> Vec<R> {
    match (left, right) {
        (_, &[right]) => left.iter().map(|left| combine(*left, right)).collect(),
        (&[left], _) => right.iter().map(|right| combine(left, *right)).collect(),
        _ => left.iter().zip(right).map(|(left, right)| combine(*left, *right)).collect(),
    }
}

/// Computes the rows that are not NULL. A row for which `compute` gives `None` becomes NULL, or is
/// handed to `missing`, which may fail.
#[inline]
pub(super) fn partial<R: Default + Clone>(
    rows: usize,
    nulls: Option<&NullBuffer>,
    mut compute: impl FnMut(usize) -> Option<R>,
    missing: &dyn Fn(usize) -> Result<()>,
) -> Result<(Vec<R>, Option<NullBuffer>)> {
    let mut results = vec![R::default(); rows];
    let mut kept: Option<Vec<bool>> = None;
    for (row, result) in results.iter_mut().enumerate() {
        if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            continue;
        }
        match compute(row) {
            Some(value) => *result = value,
            None => {
                missing(row)?;
                kept.get_or_insert_with(|| vec![true; rows])[row] = false;
            }
        }
    }
    Ok((results, NullBuffer::union(nulls, kept.map(NullBuffer::from).as_ref())))
}

pub(super) fn booleans(values: BooleanBuffer, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(BooleanArray::new(values, nulls))
}

/// A column of a struct, NULL also where the struct is.
pub(super) fn field(row: &StructArray, position: usize) -> Result<ArrayRef> {
    Ok(match row.nulls() {
        Some(nulls) => nullif(row.column(position), &BooleanArray::new(!nulls.inner(), None))?,
        None => row.column(position).clone(),
    })
}

/// A string of characters or of bytes, as bytes.
pub(super) fn as_bytes(array: &dyn Array) -> BinaryViewArray {
    match array.as_string_view_opt() {
        Some(texts) => texts.clone().to_binary_view(),
        None => array.as_binary_view().clone(),
    }
}
