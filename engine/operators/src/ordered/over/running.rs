//! OVER for rows that come in order, and whose results only look back. Each partition keeps the
//! aggregates of its latest frame, and the rows that have yet to enter or leave it.

use std::ops::Range;

use fuseline_expr::{AggregateCall, Chunk, Result, Value};
use fuseline_plan::{Clock, Over, OverCall};

use super::sweep::Step;
use super::{Calls, Sheet, Target};
use crate::Environment;
use crate::groups::Groups;
use crate::ordered::Layout;
use crate::ordered::store::Store;

/// How far a partition has come. Positions count all rows that it has ever had.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// The position of the first row that has not been emitted, and of the first that is still stored.
    pub emitted: i64,
    pub stored: i64,
    /// The rows that the aggregates hold.
    pub frame_start: i64,
    pub frame_end: i64,
    pub dense_rank: i64,
    /// The time of the latest row that has been emitted.
    pub time: i64,
}

pub struct RunningOver {
    calls: Calls,
    has_peers: bool,
    /// Scratch space: the frame of each row, and where each LAG's rows are.
    frames: Vec<Range<i64>>,
    lags: Vec<i64>,
}

impl RunningOver {
    pub fn new(layout: &Layout, over: &Over, environment: &Environment) -> Result<Self> {
        let (calls, has_peers) = (Calls::new(layout, over, environment)?, layout.plan.clock == Some(Clock::Event));
        Ok(Self { calls, has_peers, frames: Vec::new(), lags: Vec::new() })
    }

    /// The aggregates, the position of each among the calls, and whether they get retractions.
    pub fn aggregates(&self) -> (&[AggregateCall], impl Iterator<Item = usize>, bool) {
        let calls = self.calls.over.calls.iter().enumerate();
        let positions = calls.filter(|(_, call)| matches!(call, OverCall::Aggregate(_))).map(|(at, _)| at);
        (&self.calls.aggregates, positions, self.calls.slides)
    }

    /// Asks for the results of a partition's next `count` rows, and gives the position of the first
    /// row that later ones may need.
    pub fn plan(
        &mut self,
        sheet: &mut Sheet,
        (store, partition): (&Store, u32),
        time_of: impl Fn(u32) -> i64,
        progress: &mut Progress,
        count: i64,
    ) -> i64 {
        let (Progress { emitted, stored, .. }, end) = (*progress, progress.emitted + count);
        // Each of these gives what to add to a position to find its row on the sheet.
        let load = |ids: &mut Vec<u32>, rows: Range<i64>| {
            let offset = ids.len() as i64 - rows.start;
            store.list(partition, (rows.start - stored) as usize..(rows.end - stored) as usize, ids);
            offset
        };
        let reach = self.calls.over.frame.rows().filter(|_| self.calls.is_short).map_or(0, |(start, _)| start);
        let first = emitted.saturating_add(reach).max(stored);
        let own = load(&mut sheet.ids, first..end);
        let find = |ids: &mut Vec<u32>, rows: Range<i64>| if rows.start >= first { own } else { load(ids, rows) };

        self.lags.clear();
        for offset in &self.calls.offsets {
            self.lags.push(find(&mut sheet.ids, (emitted + offset).max(0)..(end + offset).max(0)));
        }
        let (mut peers, first_target) = (emitted..emitted, sheet.targets.len());
        self.frames.clear();
        for position in emitted..end {
            let id = |position: i64| sheet.ids[(position + own) as usize];
            if position == peers.end {
                let is_peer = |at: &i64| self.has_peers && store.forest.compare_keys(id(position), id(*at)).is_eq();
                peers = position..position + 1 + (position + 1..end).take_while(is_peer).count() as i64;
                progress.dense_rank += 1;
            }
            let edge = |distance: &Option<Value>, is_end: bool| match *distance {
                Some(Value::Int(rows)) if self.calls.over.frame.in_rows => (position + rows + i64::from(is_end)).max(0),
                Some(Value::Int(0)) if is_end => peers.end,
                Some(Value::Int(0)) => peers.start,
                Some(Value::Int(millis)) => {
                    let limit = time_of(id(position)).saturating_add(millis + i64::from(is_end));
                    stored + store.forest.count_while(store.root(partition), |row| time_of(row) < limit) as i64
                }
                _ => 0,
            };
            self.frames.push(edge(&self.calls.over.frame.start, false)..edge(&self.calls.over.frame.end, true));
            sheet.targets.push(Target {
                at: (position + own) as u32,
                step: 0,
                shifted: sheet.shifted.len(),
                position,
                peers: peers.clone(),
                dense_rank: progress.dense_rank,
                partition_rows: 0,
            });
            let lagged = self.calls.offsets.iter().zip(&self.lags);
            sheet.shifted.extend(lagged.map(|(lag, at)| (position + lag >= 0).then(|| (position + lag + at) as u32)));
        }

        let needed = (end + self.calls.offsets.iter().copied().min().unwrap_or(0)).max(stored);
        let Some(last) = self.frames.last().filter(|_| !self.calls.aggregates.is_empty()) else { return needed };
        let rows = |start: i64, end: i64, offset: i64| (start + offset) as u32..(end + offset) as u32;
        let targets = sheet.targets[first_target..].iter_mut().zip(&self.frames);
        if self.calls.is_short {
            for (target, frame) in targets {
                sheet.sweep.start_lane(None);
                sheet.sweep.push(Step { enter: rows(frame.start, frame.end, own), leave: 0..0 });
                target.step = sheet.sweep.latest_step();
            }
            return needed.min(last.start);
        }
        let entering = find(&mut sheet.ids, progress.frame_end..last.end);
        let leaving = if self.calls.slides { find(&mut sheet.ids, progress.frame_start..last.start) } else { 0 };
        sheet.sweep.start_lane(Some(partition));
        for (at, (target, frame)) in targets.enumerate() {
            if at == 0 || *frame != self.frames[at - 1] {
                let enter = rows(progress.frame_end, frame.end, entering);
                sheet.sweep.push(Step { enter, leave: rows(progress.frame_start, frame.start, leaving) });
                (progress.frame_start, progress.frame_end) = (frame.start, frame.end);
            }
            target.step = sheet.sweep.latest_step();
        }
        needed.min(if self.calls.slides { last.start } else { last.end })
    }

    pub fn compute(&mut self, sheet: &mut Sheet, store: &Store, groups: &mut Groups) -> Result<Chunk> {
        let first_free = groups.keys.id_limit() as u32;
        self.calls.compute(sheet, &store.columns(&sheet.ids)?, &mut groups.accumulators, first_free)
    }
}
