//! Says which state has not been written for `table.exec.state.ttl`, by the machine's clock.
//!
//! It keeps a time for each dense id, such as a key's or a row's, and finds the old ones in a scan.
//! An operator calls [`Expiry::touch`] for what it writes and [`Expiry::forget`] for what it frees,
//! gives [`Expiry::deadline`] as its own, and in `tick` frees what [`Expiry::expired`] gives.
//! Without a time to live, every call returns at once and nothing is kept.

use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use fuseline_expr::Result;

use crate::{StateTable, heap_bytes};

/// The saved column.
const WRITTEN: &str = "written";
/// The time of an id that is not in use.
const NEVER: i64 = i64::MAX;
/// Scans are an eighth of the time to live apart, but at most this far.
const LONGEST_PAUSE_MS: i64 = 1_000;
/// Each so many ids put the next scan off by a millisecond, which keeps scans to about 2% of a core.
const IDS_PER_PAUSE_MS: usize = 20_000;

pub struct Expiry {
    ttl_ms: Option<i64>,
    /// By id, in milliseconds since the epoch.
    written: Vec<i64>,
    next_scan: Option<i64>,
}

impl Expiry {
    pub fn new(ttl_ms: Option<i64>) -> Self {
        Self { ttl_ms, written: Vec::new(), next_scan: None }
    }

    pub fn is_on(&self) -> bool {
        self.ttl_ms.is_some()
    }

    /// Starts the time to live of these ids anew.
    pub fn touch(&mut self, ids: &[u32]) {
        if self.is_on() {
            let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
            ids.iter().for_each(|id| self.set(*id, now));
        }
    }

    /// For an id that has been freed, and so must not expire.
    #[inline]
    pub fn forget(&mut self, id: u32) {
        if let Some(written) = self.written.get_mut(id as usize) {
            *written = NEVER;
        }
    }

    /// When [`Self::expired`] should next be asked.
    pub fn deadline(&self) -> Option<i64> {
        self.next_scan
    }

    /// The ids whose time is up, in ascending order. They are forgotten.
    pub fn expired(&mut self, now_ms: i64) -> Vec<u32> {
        let Some(ttl) = self.ttl_ms else { return Vec::new() };
        let (mut ids, mut oldest, limit) = (Vec::new(), NEVER, now_ms.saturating_sub(ttl));
        for (id, written) in (0..).zip(&mut self.written) {
            if *written <= limit {
                *written = NEVER;
                ids.push(id);
            }
            oldest = oldest.min(*written);
        }
        let pause = (ttl / 8).clamp(1, LONGEST_PAUSE_MS).max((self.written.len() / IDS_PER_PAUSE_MS) as i64);
        self.next_scan = (oldest < NEVER).then(|| self.end_of(oldest).max(now_ms.saturating_add(pause)));
        ids
    }

    /// The column to save beside the values of these ids, if there is a time to live.
    pub fn column(&self, ids: &[u32]) -> Option<(String, ArrayRef)> {
        let written = |id: &u32| self.written.get(*id as usize).copied().unwrap_or(NEVER);
        self.is_on().then(|| (WRITTEN.into(), Arc::new(Int64Array::from_iter_values(ids.iter().map(written))) as _))
    }

    /// Takes back the times of a table's rows, which now have these ids. Rows saved without one start now.
    pub fn restore(&mut self, table: &StateTable, ids: &[u32]) -> Result<()> {
        match table.value(WRITTEN, &DataType::Int64)?.filter(|_| self.is_on()) {
            Some(saved) => {
                for (id, time) in ids.iter().zip(saved.as_primitive::<Int64Type>().values()) {
                    self.set(*id, *time);
                    self.next_scan = self.next_scan.min(Some(self.end_of(*time)));
                }
            }
            None => self.touch(ids),
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        heap_bytes(&self.written)
    }

    #[inline]
    fn set(&mut self, id: u32, time: i64) {
        if self.written.len() <= id as usize {
            self.written.resize(id as usize + 1, NEVER);
        }
        self.written[id as usize] = time;
        self.next_scan = self.next_scan.or(Some(self.end_of(time)));
    }

    fn end_of(&self, written: i64) -> i64 {
        written.saturating_add(self.ttl_ms.unwrap_or(NEVER))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ids_that_were_left_alone_expire_even_across_a_restore() {
        let mut before = Expiry::new(Some(800));
        [(0, 100), (1, 100), (2, 100), (5, 150), (1, 600)].into_iter().for_each(|(id, time)| before.set(id, time));
        before.forget(2);
        let table = StateTable::keyed("t", 3, Vec::new(), 0, before.column(&[1, 0, 5]).into_iter().collect());
        let mut after = Expiry::new(Some(800));
        after.restore(&table, &[1, 0, 5]).unwrap();
        for mut expiry in [before, after] {
            let scans = std::iter::from_fn(|| expiry.deadline().map(|due| (due, expiry.expired(due))));
            assert_eq!(scans.collect::<Vec<_>>(), [(900, vec![0]), (1_000, vec![5]), (1_400, vec![1])]);
        }
    }

    #[test]
    fn without_a_time_to_live_nothing_is_kept() {
        let mut expiry = Expiry::new(None);
        expiry.touch(&[7]);
        assert_eq!((expiry.deadline(), expiry.bytes(), expiry.column(&[7]).is_some()), (None, 0, false));
    }
}
