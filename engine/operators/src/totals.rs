//! Batch mode's GROUP BY, which emits each group once, at the end of its input.
//!
//! Grouping by every column, and emitting each group once for every row that is left in it, folds
//! a stream of changes into its final table.

use fuseline_expr::{Chunk, Result};
use fuseline_state::{Extent, Snapshot, StateTable};

use crate::groups::{Grouping, Groups};
use crate::watermark::{save_watermark, saved_watermarks};
use crate::{Environment, Operator, OperatorStats, Output};

pub struct Totals {
    groups: Groups,
    folds: bool,
    /// Whether it has yet to give the one row of an aggregate without keys, even of no rows.
    owes_row: bool,
    ids: Vec<u32>,
    batch_size: usize,
}

impl Totals {
    pub fn new(grouping: &Grouping, folds: bool, environment: &Environment) -> Result<Self> {
        let (groups, owes_row) = (Groups::new(grouping, environment)?, grouping.keys.is_empty() && !folds);
        Ok(Self { groups, folds, owes_row, ids: Vec::new(), batch_size: environment.batch_size() })
    }
}

impl Operator for Totals {
    fn process(&mut self, chunk: Chunk, _output: &mut dyn Output) -> Result<()> {
        self.groups.find(&chunk, None, &mut self.ids)?;
        self.groups.update(&chunk, &self.ids)?;
        if chunk.kinds.is_some() {
            self.ids.retain(|id| self.groups.accumulators.row_count(*id) == 0);
            self.ids.sort_unstable();
            self.ids.dedup();
            self.groups.remove(&self.ids);
        }
        self.groups.charge(0)
    }

    /// Time ends for what follows only once the rows are out.
    fn advance(&mut self, _watermark: i64, _output: &mut dyn Output) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self, output: &mut dyn Output) -> Result<()> {
        if std::mem::take(&mut self.owes_row) {
            self.groups.find(&Chunk::new(Vec::new(), 1), None, &mut self.ids)?;
        }
        let ids = self.groups.keys.ids();
        let copies = |id: u32| if self.folds { self.groups.accumulators.row_count(id).max(0) as usize } else { 1 };
        let mut rows = ids.iter().flat_map(|id| std::iter::repeat_n(*id, copies(*id))).peekable();
        while rows.peek().is_some() {
            output.chunk(self.groups.rows(&rows.by_ref().take(self.batch_size).collect::<Vec<_>>())?)?;
        }
        self.groups.remove(&ids);
        output.watermark(i64::MAX)
    }

    fn stats(&self) -> OperatorStats {
        OperatorStats { late_rows: 0, state_bytes: self.groups.charged() }
    }

    fn snapshot(&mut self, wanted: Extent) -> Result<Snapshot> {
        let mut snapshot = self.groups.snapshot(wanted, &|_, _, _| Vec::new())?;
        snapshot.tables.extend((!self.owes_row).then(|| save_watermark(i64::MAX)));
        Ok(snapshot)
    }

    fn restore(&mut self, tables: &[StateTable]) -> Result<()> {
        self.owes_row &= saved_watermarks(tables)?.is_empty();
        self.groups.restore(tables, &[], &mut |_| None)
    }
}
