//! GROUP BY without a window.
//!
//! Invariant: what has been emitted adds up to one row for each group that has rows. A chunk changes
//! that row at most once, and the two halves of an update are adjacent in one chunk.

use arrow::array::{ArrayRef, BooleanArray, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, interleave, take_arrays};
use fuseline_expr::{Chunk, Result, RowKind};
use fuseline_plan::Phase;
use fuseline_state::{Expiry, Extent, Snapshot, StateTable};

use crate::groups::{Grouping, Groups, Touched};
use crate::{Environment, Operator, OperatorStats, Output};

pub struct Aggregate {
    groups: Groups,
    ids: Vec<u32>,
    touched: Touched,
    batch_size: usize,
}

/// The touched groups at one moment.
struct Results {
    row_counts: Vec<i64>,
    columns: Vec<ArrayRef>,
}

impl Aggregate {
    pub fn new(grouping: &Grouping, environment: &Environment) -> Result<Self> {
        let mut groups = Groups::new(grouping, environment)?;
        groups.expiry = Expiry::new(environment.settings.state_ttl_ms.filter(|_| grouping.phase != Phase::Partial));
        Ok(Self { groups, ids: Vec::new(), touched: Touched::default(), batch_size: environment.batch_size() })
    }

    fn results(&self) -> Result<Results> {
        let (accumulators, ids) = (&self.groups.accumulators, &self.touched.ids);
        let row_counts = ids.iter().map(|id| accumulators.row_count(*id)).collect();
        Ok(Results { row_counts, columns: accumulators.results(ids)? })
    }

    /// As in Flink, a retraction from a group that has no rows is ignored.
    fn update(&mut self, chunk: &Chunk, row_counts: &[i64]) -> Result<()> {
        if chunk.kinds.is_none() {
            return self.groups.update(chunk, &self.ids);
        }
        let mut row_counts = row_counts.to_vec();
        let counts = |(row, id): (usize, &u32)| {
            let count = &mut row_counts[self.touched.position(*id)];
            let next = *count + if chunk.kind(row).retracts() { -1 } else { 1 };
            *count = next.max(0);
            next >= 0
        };
        let keep = BooleanArray::new(self.ids.iter().enumerate().map(counts).collect(), None);
        let ids: Vec<_> = keep.values().set_indices().map(|row| self.ids[row]).collect();
        self.groups.update(&chunk.filter(&keep)?, &ids)
    }

    fn changes(&self, input: &Chunk, old: &Results, new: &Results) -> Result<Chunk> {
        let pairs = || old.columns.iter().zip(&new.columns);
        let comparators = pairs().map(|(old, new)| make_comparator(old, new, SortOptions::default()));
        let comparators = comparators.collect::<Result<Vec<_>, _>>()?;
        let (mut kinds, mut sources, mut key_rows) = (Vec::new(), Vec::new(), Vec::new());
        for (at, first_row) in self.touched.first_rows.iter().enumerate() {
            let changes: &[RowKind] = match (old.row_counts[at] > 0, new.row_counts[at] > 0) {
                (false, true) => &[RowKind::Insert],
                (true, false) => &[RowKind::Delete],
                // As in Flink, a result that stays the same is sent again to keep the state after it alive.
                (true, true)
                    if self.groups.expiry.is_on() || comparators.iter().any(|compare| compare(at, at).is_ne()) =>
                {
                    &[RowKind::UpdateBefore, RowKind::UpdateAfter]
                }
                _ => &[],
            };
            for kind in changes {
                kinds.push(*kind as u8);
                sources.push((usize::from(kind.retracts()), at));
                key_rows.push(*first_row);
            }
        }
        let mut columns = take_arrays(&self.groups.key_columns(input), &UInt32Array::from(key_rows), None)?;
        for (old, new) in pairs() {
            columns.push(interleave(&[new, old], &sources)?);
        }
        let only_inserts = kinds.iter().all(|kind| *kind == RowKind::Insert as u8);
        Ok(Chunk { kinds: (!only_inserts).then(|| kinds.into()), ..Chunk::new(columns, sources.len()) })
    }

    fn emit(&self, changes: &Chunk, output: &mut dyn Output) -> Result<()> {
        let mut start = 0;
        while start < changes.rows {
            let mut rows = self.batch_size.min(changes.rows - start);
            if changes.kind(start + rows - 1) == RowKind::UpdateBefore {
                rows = if rows == 1 { 2 } else { rows - 1 };
            }
            output.chunk(changes.slice(start, rows))?;
            start += rows;
        }
        Ok(())
    }
}

impl Operator for Aggregate {
    fn process(&mut self, chunk: Chunk, output: &mut dyn Output) -> Result<()> {
        self.groups.find(&chunk, None, &mut self.ids)?;
        if self.groups.phase == Phase::Partial {
            self.groups.update(&chunk, &self.ids)?;
            self.groups.charge(0)?;
            return if self.groups.is_full() { self.flush(output) } else { Ok(()) };
        }
        self.touched.collect(&self.ids, self.groups.keys.id_limit());
        self.groups.expiry.touch(&self.touched.ids);
        let old = self.results()?;
        self.update(&chunk, &old.row_counts)?;
        let new = self.results()?;
        let counted = self.touched.ids.iter().zip(&new.row_counts);
        self.groups.remove(&counted.filter(|(_, rows)| **rows <= 0).map(|(id, _)| *id).collect::<Vec<_>>());
        self.groups.charge(self.touched.bytes())?;
        self.emit(&self.changes(&chunk, &old, &new)?, output)
    }

    /// The result has no event time, so only the end of time must wait for the partial rows.
    fn advance(&mut self, watermark: i64, output: &mut dyn Output) -> Result<()> {
        if watermark == i64::MAX {
            self.flush(output)?;
        }
        output.watermark(watermark)
    }

    fn flush(&mut self, output: &mut dyn Output) -> Result<()> {
        if self.groups.phase == Phase::Partial {
            let ids = self.groups.keys.ids();
            ids.chunks(self.batch_size).try_for_each(|ids| output.chunk(self.groups.rows(ids)?))?;
            self.groups.remove(&ids);
        }
        Ok(())
    }

    fn deadline(&self) -> Option<i64> {
        self.groups.expiry.deadline()
    }

    fn tick(&mut self, now_ms: i64, _: &mut dyn Output) -> Result<()> {
        self.groups.expire(now_ms, self.touched.bytes())
    }

    fn stats(&self) -> OperatorStats {
        OperatorStats { late_rows: 0, state_bytes: self.groups.charged() }
    }

    fn snapshot(&mut self, wanted: Extent) -> Result<Snapshot> {
        self.groups.snapshot(wanted, &|_, _, _| Vec::new())
    }

    fn restore(&mut self, tables: &[StateTable]) -> Result<()> {
        self.groups.restore(tables, &[], &mut |_| None)
    }
}
