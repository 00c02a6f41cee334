//! Joins small chunks into batches, in order.

use fuseline_expr::{Chunk, Result};

use crate::footprint::Weighed;

pub struct Batcher {
    batch_size: usize,
    byte_limit: usize,
    chunks: Vec<Chunk>,
    rows: usize,
    bytes: usize,
}

impl Batcher {
    pub fn new(batch_size: usize, byte_limit: usize) -> Self {
        Self { batch_size, byte_limit, chunks: Vec::new(), rows: 0, bytes: 0 }
    }

    /// Takes at most a batch of rows, and yields the batches that this completes.
    pub fn push(&mut self, rows: Weighed) -> Result<impl Iterator<Item = Weighed> + use<>> {
        let displaced = if self.rows + rows.chunk.rows > self.batch_size { self.take()? } else { None };
        self.rows += rows.chunk.rows;
        self.bytes += rows.bytes;
        self.chunks.push(rows.chunk);
        // Half a batch is not worth copying to make a whole one.
        let filled =
            if self.rows * 2 >= self.batch_size || self.bytes >= self.byte_limit { self.take()? } else { None };
        Ok(displaced.into_iter().chain(filled))
    }

    /// All that is held.
    pub fn take(&mut self) -> Result<Option<Weighed>> {
        if self.is_empty() {
            return Ok(None);
        }
        let batch = Weighed { chunk: Chunk::concat(&self.chunks)?, bytes: self.bytes };
        self.chunks.clear();
        (self.rows, self.bytes) = (0, 0);
        Ok(Some(batch))
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pushes chunks of these sizes, at a byte a row, and compares the batches with `expected`.
    fn check(byte_limit: usize, pushed: &[usize], expected: &[usize]) {
        let mut batcher = Batcher::new(10, byte_limit);
        let mut batches = Vec::new();
        for &rows in pushed {
            batches.extend(batcher.push(Weighed { chunk: Chunk::new(Vec::new(), rows), bytes: rows }).unwrap());
        }
        batches.extend(batcher.take().unwrap());
        assert_eq!(batches.iter().map(|batch| batch.chunk.rows).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn batches_fill_and_never_overflow() {
        check(100, &[1, 1, 2, 3, 1], &[7, 1]);
        check(100, &[4, 6, 4, 7, 10], &[10, 4, 7, 10]);
        check(2, &[1, 1, 1], &[2, 1]);
        check(100, &[], &[]);
    }
}
