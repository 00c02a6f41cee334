//! Whole lines of input, in a buffer that string columns can point into.
//!
//! Invariant: a block is valid UTF-8. Bytes that were not have been replaced, and are remembered so
//! that the records which held them can be refused.

use std::borrow::Cow;
use std::ops::Range;

use arrow::buffer::Buffer;

pub struct Block {
    buffer: Buffer,
    /// The position and the original value of each replaced byte, in order.
    flaws: Vec<(u32, u8)>,
    /// Where the input's first record starts, if it is in this block.
    pub first_record: Option<usize>,
}

impl Block {
    /// Takes the first `length` bytes of `bytes`.
    pub fn new(mut bytes: Vec<u8>, length: usize) -> Self {
        let mut flaws = Vec::new();
        if simdutf8::basic::from_utf8(&bytes[..length]).is_err() {
            let mut at = 0;
            for piece in bytes[..length].utf8_chunks() {
                at += piece.valid().len();
                flaws.extend((at as u32..).zip(piece.invalid().iter().copied()));
                at += piece.invalid().len();
            }
            flaws.iter().for_each(|(at, _)| bytes[*at as usize] = b'?');
        }
        Self { buffer: Buffer::from_vec(bytes).slice_with_length(0, length), flaws, first_record: None }
    }

    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    #[inline]
    pub fn text(&self) -> &str {
        // SAFETY: `new` has checked these bytes and replaced every invalid one, and a buffer never changes.
        unsafe { std::str::from_utf8_unchecked(&self.buffer) }
    }

    /// The bytes of `range` that were not UTF-8.
    #[inline]
    pub fn flaws(&self, range: Range<usize>) -> &[(u32, u8)] {
        if self.flaws.is_empty() {
            return &[];
        }
        let before = |limit: usize| self.flaws.partition_point(|(at, _)| (*at as usize) < limit);
        &self.flaws[before(range.start)..before(range.end)]
    }

    /// The bytes of `range` as they were read.
    pub fn original(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        let mut bytes = Cow::Borrowed(&self.buffer[range.clone()]);
        for (at, byte) in self.flaws(range.clone()) {
            bytes.to_mut()[*at as usize - range.start] = *byte;
        }
        bytes
    }
}
