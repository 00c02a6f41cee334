//! Builds a column of strings or bytes that points into the block they were read from.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{ArrayRef, ByteView, GenericByteViewArray, make_view};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ByteViewType, StringViewType};

use super::scan;
use super::tile::{Span, Tile, extend_while};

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
        self.borrows |= length > INLINE_BYTES;
        self.views.push(view_in_block(scan::load(&self.block, offset), length, offset));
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

impl Views<StringViewType> {
    /// Pushes the texts up to the first NULL, and gives their number. The tile must be of this block.
    #[inline]
    pub fn extend(&mut self, tile: Tile, spans: &[Span]) -> usize {
        let base = tile.rest.as_ptr().addr().wrapping_sub(self.block.as_ptr().addr());
        assert_eq!(base.checked_add(tile.rest.len()), Some(self.block.len()), "the tile is of another block");
        let count = extend_while(
            &mut self.views,
            spans,
            #[inline(always)]
            move |span| {
                let (start, length) = (usize::from(span.start), tile.text(span)?.len());
                Some(view_in_block(tile.load(start), length, base + start))
            },
        );
        self.borrows = self.borrows || spans[..count].iter().any(|span| usize::from(span.length) > INLINE_BYTES);
        count
    }
}

/// The view of the `length` bytes at `offset`, which start as `head` does.
#[inline(always)]
fn view_in_block(head: [u8; 16], length: usize, offset: usize) -> u128 {
    let head = u128::from_le_bytes(head) & scan::low_bytes(length);
    let pointer = u64::from(IN_BLOCK) | (offset as u64) << 32;
    let high = std::hint::select_unpredictable(length > INLINE_BYTES, pointer, (head >> 32) as u64);
    u128::from(high) << 64 | u128::from(length as u64 | (head as u64) << 32)
}
