//! Merges series of row numbers into one that rises.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::split::RowNumbers;

pub struct Numbers {
    /// Those that are not spent. They are ordered by their next number.
    series: BinaryHeap<Reverse<RowNumbers>>,
    taken: Vec<u64>,
}

impl Numbers {
    pub fn new(series: impl Iterator<Item = RowNumbers>) -> Self {
        Self { series: series.filter(|numbers| !numbers.is_spent()).map(Reverse).collect(), taken: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    /// The next numbers, up to `most` of them.
    pub fn take(&mut self, most: usize) -> &[u64] {
        self.taken.clear();
        while self.taken.len() < most
            && let Some(Reverse(mut lowest)) = self.series.pop()
        {
            let RowNumbers { next, step, end } = lowest;
            let rival = self.series.peek().map_or(u64::MAX, |Reverse(rival)| rival.next + 1);
            let count =
                (end.unwrap_or(u64::MAX).min(rival) - next).div_ceil(step).min((most - self.taken.len()) as u64);
            self.taken.extend((0..count).map(|row| next + row * step));
            lowest.next = next.saturating_add(count.saturating_mul(step));
            self.series.extend((!lowest.is_spent()).then_some(Reverse(lowest)));
        }
        &self.taken
    }

    pub fn rest(&self) -> Vec<RowNumbers> {
        self.series.iter().map(|Reverse(numbers)| *numbers).collect()
    }
}
