//! GROUP BY a session window.
//!
//! A row is hashed once, to its key, whose [`Sessions`] give its group. A group's scope is a number
//! that tells it from the other sessions of its key, and names it in snapshots.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::{DataType, Int64Type};
use fuseline_expr::{Chunk, Result};
use fuseline_plan::{self as plan, WindowTime};
use fuseline_state::{Extent, KeyTable, Snapshot, StateTable, heap_bytes};

use super::grid::{bound_columns, check_length, check_time};
use super::sessions::{NONE, Sessions};
use super::wall_clock::WallClock;
use crate::groups::{Grouping, Groups};
use crate::watermark::{event_times, save_watermark, saved_watermarks};
use crate::{Environment, Operator, OperatorStats, Output};

const TABLE: &str = "sessions";
const BOUNDS: [&str; 2] = ["start", "end"];

pub struct SessionAggregate {
    gap: i64,
    /// `None` for processing time.
    column: Option<usize>,
    clock: WallClock,
    keys: KeyTable,
    /// For each key, the scope of its next session.
    next_scopes: Vec<u32>,
    sessions: Sessions,
    groups: Groups,
    /// The session of each group.
    owners: Vec<u32>,
    /// On the wall clock. Every session that it has closed has been emitted.
    watermark: i64,
    late_rows: u64,
    batch_size: usize,
}

impl SessionAggregate {
    pub fn new(gap: i64, plan: &plan::WindowAggregate, grouping: &Grouping, environment: &Environment) -> Result<Self> {
        let key_types: Vec<_> = grouping.keys.iter().map(|key| grouping.input[*key].ty.clone()).collect();
        Ok(Self {
            gap: check_length(gap)?,
            column: if let WindowTime::Event(column) = plan.time { Some(column) } else { None },
            clock: WallClock::new(plan.instants, &environment.context.zone),
            keys: KeyTable::new(&key_types),
            next_scopes: Vec::new(),
            sessions: Sessions::default(),
            groups: Groups::new(grouping, environment)?,
            owners: Vec::new(),
            watermark: i64::MIN,
            late_rows: 0,
            batch_size: environment.batch_size(),
        })
    }

    fn key_ids(&mut self, columns: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        self.keys.intern(columns, rows, None, &mut ids)?;
        self.sessions.grow(self.keys.id_limit());
        self.next_scopes.resize(self.keys.id_limit(), 0);
        Ok(ids)
    }

    /// Each row's session, or [`NONE`] if it is late.
    fn place(&mut self, chunk: &Chunk, keys: &[u32]) -> Result<Vec<u32>> {
        let times = self.column.map(|column| event_times(&chunk.columns[column])).transpose()?;
        // The system's clock can be set back, but that reopens no session.
        let now = self.clock.now().max(self.watermark.saturating_add(2));
        let met = chunk.watermarks.as_ref().filter(|_| times.is_some());
        let weight = |group: u32| if group == NONE { 0 } else { self.groups.accumulators.row_count(group) };
        let mut placed = Vec::with_capacity(keys.len());
        for (row, key) in keys.iter().enumerate() {
            let time = check_time(times.map_or(now, |times| self.clock.to_wall(times[row])))?;
            let watermark = met.map_or(self.watermark, |met| self.clock.watermark(met[row]).max(self.watermark));
            placed.push(self.sessions.place(*key, (time, time + self.gap), watermark, weight));
        }
        Ok(placed)
    }

    /// Gives groups to the sessions that are new, in the order of their first rows.
    fn open_groups(&mut self, key_columns: &[ArrayRef], placed: &[u32]) -> Result<()> {
        let (mut rows, mut scopes, mut groups) = (Vec::new(), Vec::new(), Vec::new());
        for (row, id) in (0..).zip(placed) {
            if let Some(session) = self.sessions.all.get_mut(*id as usize).filter(|session| session.group == NONE) {
                let next = &mut self.next_scopes[session.key as usize];
                scopes.push(std::mem::replace(next, next.wrapping_add(1)));
                rows.push(row);
                // Any but NONE will do until the keys are interned.
                session.group = 0;
            }
        }
        let rows = UInt32Array::from(rows);
        self.groups.keys.intern(&take_arrays(key_columns, &rows, None)?, rows.len(), Some(&scopes), &mut groups)?;
        self.groups.accumulators.grow(self.groups.keys.id_limit());
        rows.values().iter().zip(groups).for_each(|(row, group)| self.bind(placed[*row as usize], group));
        Ok(())
    }

    fn bind(&mut self, session: u32, group: u32) {
        self.owners.resize(self.owners.len().max(group as usize + 1), NONE);
        self.owners[group as usize] = session;
        self.sessions.all[session as usize].group = group;
    }

    fn merge_groups(&mut self, absorbed: &[u32]) -> Result<()> {
        let group = |id: u32| self.sessions.all[id as usize].group;
        let pairs = absorbed.iter().map(|id| (group(*id), group(self.sessions.survivor(*id))));
        let (from, to): (Vec<_>, Vec<_>) = pairs.filter(|(from, _)| *from != NONE).unzip();
        if !from.is_empty() {
            self.groups.accumulators.merge(&from, &to)?;
            self.groups.remove(&from);
        }
        Ok(())
    }

    fn forget_if_idle(&mut self, key: u32) {
        if !self.sessions.has_any(key) {
            self.keys.remove(key);
            self.next_scopes[key as usize] = 0;
        }
    }

    /// Moves the watermark, and emits the sessions that it closes.
    fn close(&mut self, watermark: i64, output: &mut dyn Output) -> Result<()> {
        self.watermark = self.watermark.max(watermark);
        loop {
            let due = std::iter::from_fn(|| self.sessions.pop_closed(self.watermark));
            let mut closed: Vec<_> = due.take(self.batch_size).collect();
            if closed.is_empty() {
                return self.charge();
            }
            closed.iter().for_each(|session| self.forget_if_idle(session.key));
            let spent: Vec<_> = closed.iter().map(|session| session.group).collect();
            closed.retain(|session| self.groups.accumulators.row_count(session.group) > 0);
            let (groups, starts, ends): (Vec<_>, _, _) = closed.iter().map(|it| (it.group, it.start, it.end)).collect();
            let mut chunk = self.groups.rows(&groups)?;
            chunk.columns.extend(bound_columns(starts, ends, &self.clock));
            output.chunk(chunk)?;
            self.groups.remove(&spent);
        }
    }

    fn charge(&mut self) -> Result<()> {
        let ids = heap_bytes(&self.next_scopes) + heap_bytes(&self.owners);
        self.groups.charge(self.keys.bytes() + self.sessions.bytes() + ids)
    }
}

impl Operator for SessionAggregate {
    fn process(&mut self, mut chunk: Chunk, _output: &mut dyn Output) -> Result<()> {
        let key_columns = self.groups.key_columns(&chunk);
        let keys = self.key_ids(&key_columns, chunk.rows)?;
        let mut ids = self.place(&chunk, &keys)?;
        let absorbed = self.sessions.take_absorbed();
        if !absorbed.is_empty() {
            ids.iter_mut().filter(|id| **id != NONE).for_each(|id| *id = self.sessions.survivor(*id));
        }
        self.open_groups(&key_columns, &ids)?;
        self.merge_groups(&absorbed)?;
        if ids.contains(&NONE) {
            keys.iter().for_each(|key| self.forget_if_idle(*key));
            chunk = chunk.filter(&BooleanArray::new(ids.iter().map(|id| *id != NONE).collect(), None))?;
            ids.retain(|id| *id != NONE);
            self.late_rows += (keys.len() - ids.len()) as u64;
        }
        ids.iter_mut().for_each(|id| *id = self.sessions.all[*id as usize].group);
        self.groups.keys.touch(&ids);
        self.groups.update(&chunk, &ids)?;
        self.charge()
    }

    fn advance(&mut self, watermark: i64, output: &mut dyn Output) -> Result<()> {
        if self.column.is_some() {
            self.close(self.clock.watermark(watermark), output)?;
        }
        output.watermark(watermark)
    }

    fn deadline(&self) -> Option<i64> {
        self.sessions.next_end().filter(|_| self.column.is_none()).map(|end| self.clock.closing_time(end))
    }

    fn tick(&mut self, now_ms: i64, output: &mut dyn Output) -> Result<()> {
        self.close(self.clock.watermark(now_ms - 1), output)
    }

    fn finish(&mut self, output: &mut dyn Output) -> Result<()> {
        self.close(i64::MAX, output)
    }

    fn awaited(&self) -> Option<i64> {
        self.sessions.next_end().map(|end| self.clock.closing_time(end) - 1)
    }

    fn stats(&self) -> OperatorStats {
        OperatorStats { late_rows: self.late_rows, state_bytes: self.groups.charged() }
    }

    fn snapshot(&mut self, wanted: Extent) -> Result<Snapshot> {
        let table = &self.groups.keys;
        let keys = |ids: &[u32], removed| Ok([table.columns(ids)?, scope_column(table, ids, removed)].concat());
        let bounds = |ids: &[u32]| {
            let sessions = ids.iter().map(|id| self.sessions.all[self.owners[*id as usize] as usize]);
            let columns: (Vec<_>, Vec<_>) = sessions.map(|session| (session.start, session.end)).unzip();
            let named = BOUNDS.into_iter().zip(<[_; 2]>::from(columns));
            Ok(named.map(|(name, times)| (name.into(), Arc::new(Int64Array::from(times)) as ArrayRef)).collect())
        };
        let tables = table.changes(table.extent(wanted)).tables(TABLE, table.types().len(), &keys, &bounds)?;
        let mut snapshot = self.groups.snapshot(wanted, &scope_column)?;
        snapshot.live_rows += self.groups.keys.len() as u64;
        snapshot.tables.extend(tables.into_iter().chain([save_watermark(self.watermark)]));
        Ok(snapshot)
    }

    fn restore(&mut self, tables: &[StateTable]) -> Result<()> {
        self.watermark = saved_watermarks(tables)?.into_iter().max().unwrap_or(i64::MIN);
        self.groups.restore(tables, &[DataType::Int64], &mut |columns| Some(scopes_in(&columns[0])))?;
        let (mut saved, mut groups) = (Vec::new(), Vec::new());
        for table in tables.iter().filter(|table| table.name == TABLE) {
            table.check_keys(&[self.keys.types(), &[DataType::Int64]].concat())?;
            let (key_columns, scopes) = table.keys.split_at(self.keys.types().len());
            let (keys, scopes) = (self.key_ids(key_columns, table.rows)?, scopes_in(&scopes[0]));
            self.groups.keys.intern(key_columns, table.rows, Some(&scopes), &mut groups)?;
            let [starts, ends] = BOUNDS.map(|name| event_times(table.required(name, &DataType::Int64)?));
            let (starts, ends) = (starts?, ends?);
            for (row, key) in keys.into_iter().enumerate() {
                let next = &mut self.next_scopes[key as usize];
                *next = scopes[row].wrapping_add(1).max(*next);
                saved.push((ends[row], starts[row], key, groups[row]));
            }
        }
        self.groups.accumulators.grow(self.groups.keys.id_limit());
        // Where sessions touch, the one that ends first had closed.
        saved.sort_unstable();
        for (end, start, key, group) in saved.into_iter().rev() {
            let session = self.sessions.restore(key, start, end);
            self.bind(session, group);
        }
        self.charge()
    }
}

fn scope_column(groups: &KeyTable, ids: &[u32], _removed: bool) -> Vec<ArrayRef> {
    vec![Arc::new(Int64Array::from_iter_values(ids.iter().map(|id| i64::from(groups.scope(*id)))))]
}

fn scopes_in(column: &ArrayRef) -> Vec<u32> {
    column.as_primitive::<Int64Type>().values().iter().map(|scope| *scope as u32).collect()
}
