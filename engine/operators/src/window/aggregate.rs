//! GROUP BY a tumbling, hopping or cumulating window.
//!
//! Invariant: a row counts in exactly those of its windows that were open at the watermark that it
//! met, or at the operator's own if that is ahead. That is settled as the row arrives, by the pane
//! that it is put in, so it owes nothing to where batches end.
//!
//! A partial row stands for a pane by the end of its slice and, if some of that slice's windows
//! were closed to it, by a watermark on the wall clock that closes just those.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use fuseline_expr::{Chunk, Result};
use fuseline_plan::{self as plan, Phase, WindowTime};
use fuseline_state::{Extent, Snapshot, StateTable};

use super::grid::{Grid, Windows, check_time};
use super::panes::Panes;
use super::wall_clock::WallClock;
use crate::groups::{Grouping, Groups};
use crate::watermark::{event_times, save_watermark, saved_watermarks};
use crate::{Environment, Operator, OperatorStats, Output};

/// The scope of a row that counts in no window.
const DROPPED: u32 = u32::MAX;

pub struct WindowAggregate {
    grid: Grid,
    time: WindowTime,
    clock: WallClock,
    groups: Groups,
    panes: Panes,
    /// On the wall clock. Every window that it has closed has been emitted.
    watermark: i64,
    /// The windows of each scope at the last snapshot.
    saved_panes: Vec<Windows>,
    late_rows: u64,
    ids: Vec<u32>,
    batch_size: usize,
}

impl WindowAggregate {
    pub fn new(plan: &plan::WindowAggregate, grouping: &Grouping, environment: &Environment) -> Result<Self> {
        Ok(Self {
            grid: Grid::new(plan.window)?,
            time: plan.time,
            clock: WallClock::new(plan.instants, &environment.context.zone),
            groups: Groups::new(grouping, environment)?,
            panes: Panes::default(),
            watermark: i64::MIN,
            saved_panes: Vec::new(),
            late_rows: 0,
            ids: Vec::new(),
            batch_size: environment.batch_size(),
        })
    }

    /// For each row, a time on the wall clock that has the row's windows.
    fn wall_times(&self, chunk: &Chunk) -> Result<Vec<i64>> {
        let last_millisecond =
            |end: usize| Ok(event_times(&chunk.columns[end])?.iter().map(|end| end.saturating_sub(1)).collect());
        match self.time {
            // The system's clock can be set back, but that reopens no window.
            WindowTime::Processing => Ok(vec![self.clock.now().max(self.watermark.saturating_add(2)); chunk.rows]),
            _ if self.groups.phase == Phase::Final => last_millisecond(chunk.columns.len() - 1),
            WindowTime::Assigned { end } => last_millisecond(end),
            WindowTime::Event(column) => {
                Ok(event_times(&chunk.columns[column])?.iter().map(|time| self.clock.to_wall(*time)).collect())
            }
        }
    }

    /// The scope of each row's pane, or [`DROPPED`]. Counts the late rows.
    fn scopes(&mut self, chunk: &Chunk) -> Result<Vec<u32>> {
        let is_final = self.groups.phase == Phase::Final;
        let met = chunk.watermarks.as_ref().filter(|_| self.time != WindowTime::Processing);
        let row_counts = is_final.then(|| self.groups.partial_columns(chunk)[0].as_primitive::<Int64Type>());
        // Rows come in runs of one slice, so the last answers are kept.
        let (mut windows, mut slice) = (Windows { first: 1, last: 0 }, 0..0);
        let mut pane = (windows, DROPPED);
        let mut scopes = Vec::with_capacity(chunk.rows);
        for (row, time) in self.wall_times(chunk)?.into_iter().enumerate() {
            if !slice.contains(&time) {
                (windows, slice) = match self.time {
                    WindowTime::Assigned { .. } => {
                        (Windows { first: check_time(time)? + 1, last: time + 1 }, time..time + 1)
                    }
                    WindowTime::Event(_) | WindowTime::Processing => self.grid.locate(time)?,
                };
            }
            let met = met.map_or(i64::MIN, |met| if is_final { met[row] } else { self.clock.watermark(met[row]) });
            let open =
                if windows.is_empty() { windows } else { self.grid.still_open(windows, met.max(self.watermark)) };
            if open != pane.0 {
                pane = (open, if open.is_empty() { DROPPED } else { self.panes.scope_of(open) });
            }
            if open.is_empty() && !windows.is_empty() {
                self.late_rows += row_counts.map_or(1, |counts| counts.value(row) as u64);
            }
            scopes.push(pane.1);
        }
        Ok(scopes)
    }

    /// Moves the watermark, and emits the windows that it closes.
    fn close(&mut self, watermark: i64, output: &mut dyn Output) -> Result<()> {
        self.watermark = self.watermark.max(watermark);
        let (mut due, mut rows) = (Vec::new(), 0);
        while let Some(end) = self.panes.next_end().filter(|end| end - 1 <= self.watermark) {
            if self.groups.phase == Phase::Partial {
                return self.flush(output);
            }
            if self.grid.cumulates {
                self.emit_step(end, output)?;
                continue;
            }
            let scope = self.gather(end)?;
            due.push((end, scope));
            rows += self.panes.members(scope).len();
            if rows >= self.batch_size {
                self.emit(&std::mem::take(&mut due), output)?;
                rows = 0;
            }
        }
        self.emit(&due, output)
    }

    /// Gives a scope with the groups of the earliest window, and moves its panes on to their next.
    fn gather(&mut self, end: i64) -> Result<u32> {
        let panes = self.panes.take(end);
        if let [(windows, scope)] = panes[..]
            && windows.last == end
        {
            return Ok(scope);
        }
        let window = self.panes.new_scope();
        for (windows, scope) in panes {
            self.merge(scope, window)?;
            if windows.last > end {
                // A pane is saved under its windows, so one that moves on has changed in every row.
                self.groups.keys.forget_changes();
                let next = self.panes.reopen(Windows { first: end + self.grid.slide, ..windows }, scope);
                if next == scope {
                    continue;
                }
                self.merge(scope, next)?;
            }
            self.groups.remove(&self.panes.release(scope));
        }
        self.groups.charge(self.panes.bytes())?;
        Ok(window)
    }

    /// Emits a cumulating window, whose pane then takes in the next step's. So a step costs what is
    /// new in it, and not all that has cumulated.
    fn emit_step(&mut self, end: i64, output: &mut dyn Output) -> Result<()> {
        for (windows, scope) in self.panes.take(end) {
            self.emit_groups(self.panes.members(scope).iter().map(|id| (*id, end)), output)?;
            let mut spent = Some(scope);
            if windows.last > end {
                self.groups.keys.forget_changes();
                spent = self.panes.replace(Windows { first: end + self.grid.slide, ..windows }, scope);
                spent.into_iter().try_for_each(|step| self.merge(step, scope))?;
            }
            spent.into_iter().for_each(|scope| self.groups.remove(&self.panes.release(scope)));
        }
        Ok(())
    }

    /// Emits groups, each with the end of its window, unless all their rows were retracted.
    fn emit_groups(&self, groups: impl Iterator<Item = (u32, i64)>, output: &mut dyn Output) -> Result<()> {
        let (ids, ends): (Vec<_>, Vec<_>) =
            groups.filter(|(id, _)| self.groups.accumulators.row_count(*id) > 0).unzip();
        for (ids, ends) in ids.chunks(self.batch_size).zip(ends.chunks(self.batch_size)) {
            let mut chunk = self.groups.rows(ids)?;
            chunk.columns.extend(self.grid.columns(ends.to_vec(), &self.clock));
            output.chunk(chunk)?;
        }
        Ok(())
    }

    fn merge(&mut self, from: u32, to: u32) -> Result<()> {
        for group in self.groups.merge_into(self.panes.members(from), to)? {
            self.panes.list(to, group);
        }
        Ok(())
    }

    /// Emits and frees scopes, each with the end of its window.
    fn emit(&mut self, due: &[(i64, u32)], output: &mut dyn Output) -> Result<()> {
        let (mut ids, mut ends) = (Vec::new(), Vec::new());
        for (end, scope) in due {
            ids.extend(self.panes.release(*scope));
            ends.resize(ids.len(), *end);
        }
        self.emit_groups(ids.iter().copied().zip(ends), output)?;
        self.groups.remove(&ids);
        self.groups.charge(self.panes.bytes())
    }

    /// Every group, with the windows that it has yet to count in.
    fn open_groups(&self) -> (Vec<u32>, Vec<Windows>) {
        self.panes.iter().flat_map(|(windows, ids)| ids.iter().map(move |id| (*id, windows))).unzip()
    }

    fn partial_rows(&self, ids: &[u32], panes: &[Windows]) -> Result<Chunk> {
        let mut chunk = self.groups.rows(ids)?;
        if matches!(self.time, WindowTime::Assigned { .. }) {
            chunk.columns.push(column(panes, |windows| windows.last));
            return Ok(chunk);
        }
        chunk.columns.push(column(panes, |windows| self.grid.slice_end(windows)));
        let closed_end = |windows: &Windows| windows.first - self.grid.slide;
        if panes.iter().any(|windows| closed_end(windows) >= self.grid.slice_end(*windows)) {
            chunk.watermarks = Some(panes.iter().map(|windows| closed_end(windows) - 1).collect());
        }
        Ok(chunk)
    }
}

impl Operator for WindowAggregate {
    fn process(&mut self, mut chunk: Chunk, output: &mut dyn Output) -> Result<()> {
        let mut scopes = self.scopes(&chunk)?;
        if scopes.contains(&DROPPED) {
            chunk = chunk.filter(&BooleanArray::new(scopes.iter().map(|scope| *scope != DROPPED).collect(), None))?;
            scopes.retain(|scope| *scope != DROPPED);
        }
        self.groups.find(&chunk, Some(&scopes), &mut self.ids)?;
        scopes.iter().zip(&self.ids).for_each(|(scope, id)| self.panes.list(*scope, *id));
        self.groups.update(&chunk, &self.ids)?;
        self.groups.charge(self.panes.bytes())?;
        if self.groups.is_full() { self.flush(output) } else { Ok(()) }
    }

    fn advance(&mut self, watermark: i64, output: &mut dyn Output) -> Result<()> {
        if self.time != WindowTime::Processing {
            self.close(self.clock.watermark(watermark), output)?;
        }
        output.watermark(watermark)
    }

    fn flush(&mut self, output: &mut dyn Output) -> Result<()> {
        if self.groups.phase == Phase::Partial {
            let (ids, panes) = self.open_groups();
            for (ids, panes) in ids.chunks(self.batch_size).zip(panes.chunks(self.batch_size)) {
                output.chunk(self.partial_rows(ids, panes)?)?;
            }
            self.groups.remove(&ids);
            self.panes = Panes::default();
        }
        Ok(())
    }

    fn deadline(&self) -> Option<i64> {
        self.panes.next_end().filter(|_| self.time == WindowTime::Processing).map(|end| self.clock.closing_time(end))
    }

    fn tick(&mut self, now_ms: i64, output: &mut dyn Output) -> Result<()> {
        if self.deadline().is_some_and(|deadline| deadline <= now_ms) {
            self.close(self.clock.watermark(now_ms - 1), output)?;
        }
        Ok(())
    }

    fn finish(&mut self, output: &mut dyn Output) -> Result<()> {
        self.close(i64::MAX, output)
    }

    fn awaited(&self) -> Option<i64> {
        self.panes
            .next_end()
            .filter(|_| self.groups.phase != Phase::Partial)
            .map(|end| self.clock.closing_time(end) - 1)
    }

    fn stats(&self) -> OperatorStats {
        OperatorStats { late_rows: self.late_rows, state_bytes: self.groups.charged() }
    }

    fn snapshot(&mut self, wanted: Extent) -> Result<Snapshot> {
        let present = self.panes.windows_by_scope();
        let mut snapshot = self.groups.snapshot(wanted, &|keys, ids, removed| {
            let by_scope = if removed { &self.saved_panes } else { &present };
            let panes: Vec<_> = ids.iter().map(|id| by_scope[keys.scope(*id) as usize]).collect();
            vec![column(&panes, |windows| windows.first), column(&panes, |windows| windows.last)]
        })?;
        self.saved_panes = present;
        // The final phase judges lateness again, so a job need not keep its partial phase to be restored.
        snapshot.tables.extend((self.groups.phase != Phase::Partial).then(|| save_watermark(self.watermark)));
        Ok(snapshot)
    }

    fn restore(&mut self, tables: &[StateTable]) -> Result<()> {
        self.watermark = saved_watermarks(tables)?.into_iter().max().unwrap_or(i64::MIN);
        self.groups.restore(tables, &[DataType::Int64, DataType::Int64], &mut |columns| {
            let [firsts, lasts] = [0, 1].map(|at| columns[at].as_primitive::<Int64Type>().values().iter().copied());
            Some(firsts.zip(lasts).map(|(first, last)| self.panes.scope_of(Windows { first, last })).collect())
        })?;
        for id in self.groups.keys.ids() {
            self.panes.list(self.groups.keys.scope(id), id);
        }
        self.groups.charge(self.panes.bytes())
    }
}

fn column(panes: &[Windows], value: impl Fn(Windows) -> i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(panes.iter().copied().map(value)))
}
