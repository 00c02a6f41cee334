//! Typed access to operands, and the loops that kernels share.
//!
//! A loop calls its closure only for rows in which no operand is NULL; the other rows give NULL.

use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray, StringViewArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, Int64Type};

use super::{Kernel, Operand};
use crate::{Chunk, Context, Evaluator, Expr, Result};

/// The strings of an operand.
#[derive(Clone, Copy)]
pub(super) struct Texts<'a> {
    pub array: &'a StringViewArray,
    mask: usize,
}

impl<'a> Texts<'a> {
    #[inline]
    pub fn at(&self, row: usize) -> &'a str {
        self.array.value(row & self.mask)
    }

    pub fn is_valid(&self, row: usize) -> bool {
        self.array.is_valid(row & self.mask)
    }

    #[inline]
    pub fn view(&self, row: usize) -> u128 {
        self.array.views()[row & self.mask]
    }
}

/// The fixed-width values of an operand.
#[derive(Clone, Copy)]
pub(super) struct Numbers<'a, T> {
    values: &'a [T],
    mask: usize,
}

impl<T: Copy> Numbers<'_, T> {
    #[inline]
    pub fn at(&self, row: usize) -> T {
        self.values[row & self.mask]
    }
}

impl Operand {
    /// Sends every row of a constant to row 0, without a branch.
    fn mask(&self) -> usize {
        if self.constant { 0 } else { usize::MAX }
    }

    /// The place of a row in the array.
    pub(super) fn index(&self, row: usize) -> usize {
        row & self.mask()
    }

    pub(super) fn texts(&self) -> Texts<'_> {
        Texts { array: self.array.as_string_view(), mask: self.mask() }
    }

    pub(super) fn numbers<T: ArrowPrimitiveType>(&self) -> Numbers<'_, T::Native> {
        Numbers { values: self.array.as_primitive::<T>().values(), mask: self.mask() }
    }

    pub(super) fn integers(&self) -> Numbers<'_, i64> {
        self.numbers::<Int64Type>()
    }

    pub(super) fn bytes(&self, row: usize) -> &[u8] {
        self.array.as_binary_view().value(self.index(row))
    }

    pub(super) fn truth(&self, row: usize) -> bool {
        self.array.as_boolean().value(self.index(row))
    }

    /// The operand with a value for each row.
    pub(super) fn expanded(&self, rows: usize) -> Result<ArrayRef> {
        if !self.constant {
            return Ok(self.array.clone());
        }
        Ok(take(&self.array, &UInt32Array::from(vec![0; rows]), None)?)
    }
}

/// A kernel from a closure that holds what was prepared.
pub(super) fn with_operands(
    kernel: impl FnMut(&[Operand], usize) -> Result<ArrayRef> + Send + 'static,
) -> Result<Box<dyn Kernel>> {
    Ok(Box::new(kernel))
}

/// A kernel that evaluates an expression whose columns are the operands.
pub(crate) fn evaluating(expr: &Expr, context: &Context) -> Result<Box<dyn Kernel>> {
    let mut evaluator = Evaluator::new(expr, context)?;
    with_operands(move |operands, rows| {
        let columns = operands.iter().map(|operand| operand.expanded(rows)).collect::<Result<_>>()?;
        evaluator.evaluate(&Chunk::new(columns, rows))
    })
}

/// The rows in which no operand is NULL; absent if that is all of them.
fn valid_rows(operands: &[Operand], rows: usize) -> Option<NullBuffer> {
    let mut valid = None;
    for operand in operands.iter().filter(|operand| operand.array.null_count() > 0) {
        if operand.constant {
            return Some(NullBuffer::new_null(rows));
        }
        valid = NullBuffer::union(valid.as_ref(), operand.array.nulls());
    }
    valid
}

/// Calls `each` for every row, with whether its operands are all there. `each` says if its result is.
#[inline]
pub(super) fn for_rows(
    operands: &[Operand],
    rows: usize,
    mut each: impl FnMut(usize, bool) -> Result<bool>,
) -> Result<Option<NullBuffer>> {
    let valid = valid_rows(operands, rows);
    let mut words = Vec::with_capacity(rows.div_ceil(64));
    for first in (0..rows).step_by(64) {
        let mut word = 0_u64;
        for row in first..rows.min(first + 64) {
            word |= u64::from(each(row, valid.as_ref().is_none_or(|valid| valid.is_valid(row)))?) << (row - first);
        }
        words.push(word.to_le());
    }
    let nulls = NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(words), 0, rows));
    Ok((nulls.null_count() > 0).then_some(nulls))
}

pub(super) fn map_numbers<T: ArrowPrimitiveType>(
    operands: &[Operand],
    rows: usize,
    mut compute: impl FnMut(usize) -> Result<Option<T::Native>>,
) -> Result<ArrayRef> {
    let mut values = Vec::with_capacity(rows);
    let nulls = for_rows(operands, rows, |row, valid| {
        let value = if valid { compute(row)? } else { None };
        values.push(value.unwrap_or_default());
        Ok(value.is_some())
    })?;
    Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls)))
}

pub(super) fn map_booleans(
    operands: &[Operand],
    rows: usize,
    mut test: impl FnMut(usize) -> Result<bool>,
) -> Result<ArrayRef> {
    let mut values = BooleanBufferBuilder::new(rows);
    let nulls = for_rows(operands, rows, |row, valid| {
        values.append(valid && test(row)?);
        Ok(valid)
    })?;
    Ok(Arc::new(BooleanArray::new(values.finish(), nulls)))
}
