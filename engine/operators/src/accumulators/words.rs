//! Fixed-width accumulators: a row of words for each group, all zero when it is fresh.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Decimal128Array, Float32Array, Float64Array, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use fuseline_expr::arrays::from_integers;
use fuseline_expr::{AggregateCall, Chunk, Layout, Result, Type};
use fuseline_jit::{Accumulate, Options, Update, UpdateOp};
use fuseline_state::heap_bytes;

use super::layout::WordLayout;
use super::sums;

/// The word of a decimal sum that is set once it has overflowed.
const OVERFLOWED: usize = 2;

pub struct Words {
    layout: WordLayout,
    words: Vec<u64>,
    take_rows: Accumulate,
    take_cells: Accumulate,
}

impl Words {
    pub fn new(input: &[Type], layout: WordLayout, options: &Options) -> Result<Self> {
        Ok(Self {
            take_rows: Accumulate::new(input, &layout.updates, layout.stride, options)?,
            take_cells: Accumulate::new(&layout.types, &layout.merges(), layout.stride, options)?,
            words: Vec::new(),
            layout,
        })
    }

    pub fn grow(&mut self, limit: usize) {
        self.words.resize(self.words.len().max(limit * self.layout.stride), 0);
    }

    pub fn update(&mut self, chunk: &Chunk, groups: &[u32]) -> Result<()> {
        self.take_rows.run(chunk, groups, &mut self.words)
    }

    pub fn count(&self, cell: usize, group: u32) -> i64 {
        self.word(group, self.layout.updates[cell].word) as i64
    }

    pub fn result(&self, call: &AggregateCall, cells: &[usize], groups: &[u32]) -> ArrayRef {
        let first = self.column(cells[0], groups);
        match call.function {
            function if function.is_sum() => {
                let counts: Vec<_> = groups.iter().map(|group| self.count(cells[1], *group)).collect();
                sums::finish(call, &first, &counts)
            }
            _ => first,
        }
    }

    pub fn export(&self, cells: &[usize], groups: &[u32]) -> Vec<ArrayRef> {
        cells.iter().map(|cell| self.column(*cell, groups)).collect()
    }

    pub fn export_all(&self, groups: &[u32]) -> Vec<ArrayRef> {
        (0..self.cells()).map(|cell| self.column(cell, groups)).collect()
    }

    pub fn cells(&self) -> usize {
        self.layout.types.len()
    }

    pub fn cell_type(&self, cell: usize) -> DataType {
        self.layout.types[cell].arrow()
    }

    /// Adds exported columns to their cells. A cell that is named twice takes one of its columns.
    pub fn absorb(&mut self, parts: Vec<(usize, ArrayRef)>, groups: &[u32]) -> Result<()> {
        let mut columns = vec![None; self.layout.types.len()];
        for (cell, column) in parts {
            let Update { op, word, .. } = self.layout.updates[cell];
            if op == UpdateOp::Sum && column.null_count() > 0 && self.layout.types[cell].layout() == Layout::I128 {
                for (_, group) in groups.iter().enumerate().filter(|(row, _)| column.is_null(*row)) {
                    self.words[*group as usize * self.layout.stride + word + OVERFLOWED] = 1;
                }
            }
            columns[cell] = Some(column);
        }
        let or_nulls = |(column, ty): (Option<ArrayRef>, &Type)| {
            column.unwrap_or_else(|| new_null_array(&ty.arrow(), groups.len()))
        };
        let columns = columns.into_iter().zip(&self.layout.types).map(or_nulls).collect();
        self.take_cells.run(&Chunk::new(columns, groups.len()), groups, &mut self.words)
    }

    pub fn merge(&mut self, from: &[u32], to: &[u32]) -> Result<()> {
        self.absorb(self.export_all(from).into_iter().enumerate().collect(), to)
    }

    pub fn reset(&mut self, group: u32) {
        self.words[group as usize * self.layout.stride..][..self.layout.stride].fill(0);
    }

    pub fn bytes(&self) -> usize {
        heap_bytes(&self.words)
    }

    #[inline]
    fn word(&self, group: u32, at: usize) -> u64 {
        self.words[group as usize * self.layout.stride + at]
    }

    fn column(&self, cell: usize, groups: &[u32]) -> ArrayRef {
        let Update { op, word, .. } = self.layout.updates[cell];
        let layout = self.layout.types[cell].layout();
        let read = |at: usize| groups.iter().map(move |group| self.word(*group, at));
        let (value, nulls) = match op {
            UpdateOp::Min | UpdateOp::Max => {
                (word + 1, nulls_unless(groups.len(), |at| self.word(groups[at], word) != 0))
            }
            UpdateOp::Sum if layout == Layout::I128 => {
                (word, nulls_unless(groups.len(), |at| self.word(groups[at], word + OVERFLOWED) == 0))
            }
            UpdateOp::Count | UpdateOp::Sum => (word, None),
        };
        match layout {
            Layout::Bool => Arc::new(BooleanArray::new(read(value).map(|bits| bits != 0).collect(), nulls)),
            Layout::F32 => {
                Arc::new(Float32Array::new(read(value).map(|bits| f64::from_bits(bits) as f32).collect(), nulls))
            }
            Layout::F64 => Arc::new(Float64Array::new(read(value).map(f64::from_bits).collect(), nulls)),
            Layout::I128 => {
                let halves = read(value).zip(read(value + 1));
                let values = halves.map(|(low, high)| i128::from(high as i64) << 64 | i128::from(low));
                Arc::new(Decimal128Array::new(values.collect(), nulls))
            }
            _ => from_integers(read(value).map(|bits| bits as i64).collect(), nulls, layout),
        }
    }
}

pub fn nulls_unless(rows: usize, valid: impl FnMut(usize) -> bool) -> Option<NullBuffer> {
    Some(NullBuffer::new(arrow::buffer::BooleanBuffer::collect_bool(rows, valid)))
        .filter(|nulls| nulls.null_count() > 0)
}
