//! Aggregates a key's rows, so many at a time. Those that never fill a window give nothing.
//!
//! Between chunks every group is in scope 0. Within one, a key's later windows have the next scopes.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use fuseline_expr::{Chunk, Result};
use fuseline_state::{Expiry, Extent, Snapshot, StateTable};

use crate::groups::{Grouping, Groups, Touched};
use crate::{Environment, Operator, OperatorStats, Output};

pub struct CountAggregate {
    size: i64,
    groups: Groups,
    touched: Touched,
}

impl CountAggregate {
    pub fn new(size: i64, grouping: &Grouping, environment: &Environment) -> Result<Self> {
        let mut groups = Groups::new(grouping, environment)?;
        groups.expiry = Expiry::new(environment.settings.state_ttl_ms);
        Ok(Self { size: size.max(1), groups, touched: Touched::default() })
    }
}

impl Operator for CountAggregate {
    fn process(&mut self, chunk: Chunk, output: &mut dyn Output) -> Result<()> {
        let mut ids = Vec::new();
        self.groups.find(&chunk, None, &mut ids)?;
        self.touched.collect(&ids, self.groups.keys.id_limit());
        let mut counts: Vec<_> = self.touched.ids.iter().map(|id| self.groups.accumulators.row_count(*id)).collect();
        let (mut scopes, mut last_rows) = (Vec::with_capacity(chunk.rows), Vec::new());
        for (row, id) in ids.iter().enumerate() {
            let count = &mut counts[self.touched.position(*id)];
            scopes.push((*count / self.size) as u32);
            *count += 1;
            last_rows.extend((*count % self.size == 0).then_some(row));
        }
        if scopes.iter().any(|scope| *scope > 0) {
            self.groups.find(&chunk, Some(&scopes), &mut ids)?;
        }
        self.groups.update(&chunk, &ids)?;
        self.groups.expiry.touch(&ids);

        let full: Vec<_> = last_rows.iter().map(|row| ids[*row]).collect();
        if !full.is_empty() {
            let mut results = self.groups.rows(&full)?;
            let zeros: ArrayRef = Arc::new(Int64Array::from(vec![0; full.len()]));
            results.columns.extend([zeros.clone(), zeros.clone(), zeros]);
            output.chunk(results)?;

            self.touched.collect(&ids, self.groups.keys.id_limit());
            let is_begun =
                |id: &u32| self.groups.keys.scope(*id) > 0 && self.groups.accumulators.row_count(*id) < self.size;
            let begun: Vec<_> = self.touched.ids.iter().copied().filter(is_begun).collect();
            self.groups.remove(&full);
            let moved = self.groups.merge_into(&begun, 0)?;
            self.groups.expiry.touch(&moved);
            self.groups.remove(&begun);
        }
        self.groups.charge(self.touched.bytes())
    }

    fn deadline(&self) -> Option<i64> {
        self.groups.expiry.deadline()
    }

    fn tick(&mut self, now_ms: i64, _output: &mut dyn Output) -> Result<()> {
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
