//! Builds a column of strings or bytes that points into the block they were read from.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, ByteView, GenericByteViewArray, make_view};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::ByteViewType;

use super::scan;

/// Values of up to this length lie in the view itself.
const INLINE_BYTES: usize = 12;
const IN_BLOCK: u32 = 0;
const IN_COPIES: u32 = 1;

/// Invariant: each view is well formed, and spells exactly one `T::Native` that was pushed.
pub struct Views<T> {
    views: Vec<u128>,
    block: Buffer,
    /// Whether any view points into `block`. If none does, the array need not keep it alive.
    borrows: bool,
    /// The long values that do not lie in `block`, such as those that had escapes.
    copies: Vec<u8>,
    of: PhantomData<T>,
}

impl<T: ByteViewType> Views<T> {
    pub fn new(block: Buffer, capacity: usize) -> Self {
        Self { views: Vec::with_capacity(capacity), block, borrows: false, copies: Vec::new(), of: PhantomData }
    }

    #[inline(always)]
    pub fn push(&mut self, value: &T::Native) {
        let value: &[u8] = value.as_ref();
        let (length, offset) = (value.len(), value.as_ptr().addr().wrapping_sub(self.block.as_ptr().addr()));
        if offset >= self.block.len() || length > self.block.len() - offset {
            return self.push_copy(value);
        }
        let head = u128::from_le_bytes(scan::load(&self.block, offset));
        let inline = (head & scan::low_bytes(length)) << 32;
        let pointer = u128::from(head as u32) << 32 | u128::from(IN_BLOCK) << 64 | (offset as u128) << 96;
        self.borrows |= length > INLINE_BYTES;
        self.views.push(length as u128 | if length > INLINE_BYTES { pointer } else { inline });
    }

    fn push_copy(&mut self, value: &[u8]) {
        assert!(self.copies.len() + value.len() <= i32::MAX as usize, "a batch is far smaller than 2 GiB");
        self.views.push(make_view(value, IN_COPIES, self.copies.len() as u32));
        if value.len() > INLINE_BYTES {
            self.copies.extend_from_slice(value);
        }
    }

    pub fn value(&self, row: usize) -> Vec<u8> {
        let view = ByteView::from(self.views[row]);
        let (length, offset) = (view.length as usize, view.offset as usize);
        match view.buffer_index {
            _ if length <= INLINE_BYTES => self.views[row].to_le_bytes()[4..][..length].to_vec(),
            IN_BLOCK => self.block[offset..][..length].to_vec(),
            _ => self.copies[offset..][..length].to_vec(),
        }
    }

    /// Drops values, or adds empty ones.
    pub fn resize(&mut self, length: usize) {
        self.views.resize(length, 0);
    }

    pub fn finish(&mut self, nulls: Option<NullBuffer>) -> ArrayRef {
        let Self { views, block, borrows, copies, .. } = std::mem::replace(self, Self::new(Buffer::default(), 0));
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == views.len()) && block.len() <= i32::MAX as usize);
        let buffers = match (borrows, copies.is_empty()) {
            (false, true) => vec![],
            (true, true) => vec![block],
            (_, false) => vec![if borrows { block } else { Buffer::default() }, Buffer::from_vec(copies)],
        };
        // SAFETY: by the invariant the views are in bounds, and hold UTF-8 where `T` asks for it.
        // The null buffer has just been found to be of their length.
        Arc::new(unsafe { GenericByteViewArray::<T>::new_unchecked(views.into(), buffers.into(), nulls) })
    }
}
