//! The lookup join: each row meets a table that was loaded before the first one came.
//!
//! The table is no part of a snapshot. A restored job loads it again.

use fuseline_expr::{Chunk, Fault, Field, Result};
use fuseline_jit::Pipeline;
use fuseline_plan::{Join, Side};
use fuseline_state::{KeyTable, Reservation};

use super::alone::Alone;
use super::matcher::{Matcher, Meeting};
use super::stored::{NONE, Stored};
use super::{find_keys, key_table, keys_of};
use crate::groups::types_of;
use crate::{Environment, Operator, OperatorStats, Output, SplitClock};

pub struct LookupJoin {
    plan: Join,
    /// Appends the table's event time, if that is a computed column.
    clock: Option<SplitClock>,
    steps: Option<Pipeline>,
    keys: KeyTable,
    rows: Stored,
    matcher: Matcher,
    key_ids: Vec<u32>,
    reservation: Reservation,
}

impl LookupJoin {
    pub fn new(plan: &Join, left: &[Field], environment: &Environment) -> Result<Self> {
        let table = plan.lookup_table().ok_or_else(|| Fault::internal("a lookup join has no table"))?;
        let computed_time = table.source.event_time.as_ref().filter(|time| time.computed.is_some());
        let steps: Vec<_> = table.steps.iter().collect();
        let pipeline = || Pipeline::new(&types_of(&table.read), &steps, &environment.options());
        Ok(Self {
            plan: plan.clone(),
            clock: computed_time.map(|time| SplitClock::new(time, &environment.context)).transpose()?,
            steps: (!steps.is_empty()).then(pipeline).transpose()?,
            keys: key_table(plan, left),
            rows: Stored::appending(&types_of(&table.columns), plan.key_columns(Side::Right)),
            matcher: Matcher::new(plan, left.len(), environment)?,
            key_ids: Vec::new(),
            reservation: environment.budget.reserve(),
        })
    }
}

impl Operator for LookupJoin {
    fn load(&mut self, mut chunk: Chunk) -> Result<()> {
        if let Some(clock) = &mut self.clock {
            chunk = clock.stamp(chunk)?;
        }
        if let Some(steps) = &mut self.steps {
            chunk = steps.run(chunk)?;
        }
        if chunk.rows == 0 {
            return Ok(());
        }
        self.keys.intern(&keys_of(&self.plan, Side::Right, &chunk.columns), chunk.rows, None, &mut self.key_ids)?;
        self.rows.admit(&chunk, &self.key_ids)?;
        self.reservation.resize(self.keys.bytes() + self.rows.bytes())
    }

    fn process(&mut self, chunk: Chunk, output: &mut dyn Output) -> Result<()> {
        find_keys(&self.plan, &chunk, &mut self.keys, &mut self.key_ids);
        let alone = Alone::of(self.plan.kind, Side::Left);
        let meeting = Meeting { side: Side::Left, chunk: &chunk, partners: &self.rows, alone, output };
        self.matcher.run(meeting, |row, found| {
            let mut id = self.rows.first(self.key_ids[row]);
            while id != NONE {
                found.push(id);
                id = self.rows.after(id);
            }
        })
    }

    fn stats(&self) -> OperatorStats {
        OperatorStats { state_bytes: self.reservation.bytes(), ..OperatorStats::default() }
    }
}
