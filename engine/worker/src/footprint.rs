//! How much memory a chunk keeps alive, and how to make that less.
//!
//! A string is a view into the buffer that it was read from, so one row can pin a megabyte.

use arrow::array::{Array, AsArray, GenericByteViewArray};
use arrow::buffer::Buffer;
use arrow::datatypes::{ByteViewType, DataType};
use fuseline_expr::{Chunk, Result};

/// Roughly what an array costs beside its values.
const ARRAY_BYTES: usize = 128;
/// A chunk is worth copying if it pins this many times what it uses, and more than [`SLACK_BYTES`].
const SPARSE: usize = 4;
const SLACK_BYTES: usize = 4 << 10;

/// A chunk with the bytes that it keeps alive.
#[derive(Clone)]
pub struct Weighed {
    pub chunk: Chunk,
    pub bytes: usize,
}

impl Weighed {
    /// Weighs a chunk that is to wait somewhere, after compacting it if most of what it pins is unused.
    pub fn new(chunk: Chunk) -> Result<Self> {
        let footprint = Footprint::of(&chunk);
        if footprint.pinned <= footprint.used.saturating_mul(SPARSE).max(SLACK_BYTES) {
            return Ok(Self { chunk, bytes: footprint.pinned });
        }
        let chunk = compact(&chunk)?;
        Ok(Self { bytes: Footprint::of(&chunk).pinned, chunk })
    }
}

#[derive(Default)]
struct Footprint {
    used: usize,
    pinned: usize,
    /// The address and size of each allocation that views point into. Columns often share them.
    allocations: Vec<(usize, usize)>,
}

impl Footprint {
    fn of(chunk: &Chunk) -> Self {
        let mut footprint = Self::default();
        let row_bytes = usize::from(chunk.kinds.is_some()) + 8 * usize::from(chunk.watermarks.is_some());
        footprint.add_bytes(ARRAY_BYTES + chunk.rows * row_bytes);
        chunk.columns.iter().for_each(|column| footprint.add(column));
        footprint.allocations.sort_unstable();
        footprint.allocations.dedup();
        footprint.pinned += footprint.allocations.iter().map(|(_, bytes)| bytes).sum::<usize>();
        footprint
    }

    fn add_bytes(&mut self, bytes: usize) {
        self.used += bytes;
        self.pinned += bytes;
    }

    fn add(&mut self, array: &dyn Array) {
        self.add_bytes(ARRAY_BYTES);
        match array.data_type() {
            DataType::Utf8View => self.add_views(array.as_string_view()),
            DataType::BinaryView => self.add_views(array.as_binary_view()),
            DataType::List(_) => {
                self.add_bytes(array.len() * size_of::<i32>());
                self.add(&fuseline_state::list_items(array.as_list()));
            }
            DataType::Struct(_) => array.as_struct().columns().iter().for_each(|field| self.add(field)),
            other => self.add_bytes(array.len() * other.primitive_width().unwrap_or(1)),
        }
    }

    fn add_views<T: ByteViewType>(&mut self, array: &GenericByteViewArray<T>) {
        self.add_bytes(array.len() * size_of::<u128>());
        if !array.data_buffers().is_empty() {
            self.used += array.total_buffer_bytes_used();
            let allocation = |buffer: &Buffer| (buffer.data_ptr().addr().get(), buffer.capacity().max(buffer.len()));
            self.allocations.extend(array.data_buffers().iter().map(allocation));
        }
    }
}

/// The same rows, with no bytes in their string buffers but their own.
pub fn compact(chunk: &Chunk) -> Result<Chunk> {
    Ok(chunk.with_columns(chunk.columns.iter().map(fuseline_state::compact).collect::<Result<_>>()?))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, StringViewArray};

    use super::*;

    #[test]
    fn shared_buffers_count_once_and_a_lone_row_lets_go_of_them() {
        let text: ArrayRef = Arc::new(StringViewArray::from_iter_values((0..1000).map(|n| format!("{n:01000}"))).gc());
        let chunk = Chunk::new(vec![text.clone(), text], 1000);
        assert!((1_000_000..1_100_000).contains(&Weighed::new(chunk.clone()).unwrap().bytes));
        assert!(Weighed::new(chunk.slice(0, 500)).unwrap().bytes > 1_000_000);

        let lone = Weighed::new(chunk.slice(7, 1)).unwrap();
        assert!(lone.bytes < 3_000);
        assert_eq!(lone.chunk.columns, chunk.slice(7, 1).columns);
    }
}
