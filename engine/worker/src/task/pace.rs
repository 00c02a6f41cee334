//! Makes a source wait while it is far ahead of the others of its group in event time.
//!
//! Invariant: a source says where it stands before it waits, and waits only for a lower watermark
//! than that. So the slowest never waits. Waiting is between chunks, where barriers still enter.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use fuseline_expr::Result;
use fuseline_operators::Output;
use fuseline_plan::Table;

use super::Task;
use super::source::Splits;
use crate::input::{Input, Progress};
use crate::meter::Activity;
use crate::protocol::{CROWDED_BYTES, FromWorker, SplitState};

/// The lead is counted in rows, so it suits any density of event times. It is long enough for the
/// news of the slowest to arrive while a source runs at full speed.
const STRIDE_ROWS: u64 = 1 << 15;
const LEAD_STRIDES: usize = 4;
/// How often a source that is slower than a stride in this time says where it stands.
const REPORT_SPACING: Duration = Duration::from_millis(10);

pub struct Paced<'a> {
    splits: Splits<'a>,
    task: &'a Task,
    max_drift: Option<i64>,
    /// Whether others need its watermark even while there is little state.
    always_reports: bool,
    /// The watermark after each of the last strides, the oldest first.
    strides: VecDeque<i64>,
    next_stride: u64,
    reported: (i64, Instant),
    waiting: bool,
}

impl<'a> Paced<'a> {
    /// The splits as they are, if the task has no other to keep pace with.
    pub fn wrap(splits: Splits<'a>, table: &Table, task: &'a Task) -> Box<dyn Input + 'a> {
        let vertex = task.assignment.id.subtask.vertex;
        let groups = task.assignment.graph.pace_groups();
        let Some(group) = groups.iter().find(|group| group.sources.contains(&vertex)) else { return Box::new(splits) };
        Box::new(Self {
            splits,
            task,
            max_drift: table.max_drift(),
            always_reports: group.limits_drift,
            strides: vec![i64::MIN; LEAD_STRIDES + 1].into(),
            next_stride: STRIDE_ROWS,
            reported: (i64::MIN, Instant::now()),
            waiting: false,
        })
    }

    /// Says where it stands if that is due, and whether it must wait.
    fn compare(&mut self) -> bool {
        let assignment = &self.task.assignment;
        let (pace, is_idle) = (assignment.control.pace(), self.splits.is_idle());
        let crowded = pace.crowded || assignment.budget.used() >= CROWDED_BYTES.min(assignment.budget.limit() / 8);
        let watermark = self.splits.watermark();
        let ends_stride = self.splits.rows() >= self.next_stride;
        if ends_stride {
            self.next_stride = self.splits.rows() + STRIDE_ROWS;
            self.strides.pop_front();
            self.strides.push_back(watermark);
        }
        let drifts = self.max_drift.is_some_and(|drift| watermark > pace.slowest.saturating_add(drift));
        let waits = !is_idle && (drifts || (crowded && self.strides[0] > pace.slowest));
        let watermark = if is_idle { i64::MAX } else { watermark };
        let is_news = (crowded || self.always_reports) && watermark != self.reported.0;
        if is_news && (waits || ends_stride || self.reported.1.elapsed() >= REPORT_SPACING) {
            self.reported = (watermark, Instant::now());
            self.task.table.lock().send(FromWorker::Reached { task: assignment.id, watermark, crowded });
        }
        waits
    }
}

impl Input for Paced<'_> {
    fn feed(&mut self, output: &mut dyn Output, until: Option<Instant>) -> Result<Progress> {
        let was_waiting = self.waiting;
        self.waiting = self.compare();
        if !self.waiting {
            return self.splits.feed(output, until);
        }
        // The first time, the task must get to flush what it holds.
        if was_waiting {
            self.task.assignment.control.wait(Activity::Backpressured, until)?;
        }
        Ok(Progress::Waited)
    }

    fn is_dry(&self) -> bool {
        self.waiting || self.splits.is_dry()
    }

    fn is_idle(&self) -> bool {
        self.splits.is_idle()
    }

    fn splits(&self) -> Vec<SplitState> {
        self.splits.splits()
    }
}
