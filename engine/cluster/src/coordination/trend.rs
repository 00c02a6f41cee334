//! How a subtask's figures have moved: when each last changed, and what the last period added.
//!
//! Times are on the task's own clock, so a late heartbeat does not look like a silent task.

use fuseline_worker::protocol::{OperatorMetrics, TaskMetrics};

#[derive(Clone, Debug, Default)]
pub(super) struct Trend {
    /// When it began to run.
    pub began: u64,
    pub operators: Vec<OperatorTrend>,
    /// The last whole period. Each is as long as the job's patience.
    pub period: Option<Period>,
    period_start: Option<TaskMetrics>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct OperatorTrend {
    pub first_row: Option<u64>,
    pub last_row: u64,
    pub watermark_moved: u64,
    pub state_grew: u64,
    /// When the first period ended, and its state then. What fills at the start is no growth.
    pub settled: Option<(u64, u64)>,
    pub first_awaited: Option<i64>,
    /// In the last period, its share of the time, and the event time that passed in a unit of it.
    pub share: f64,
    pub pace: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Period {
    pub rows_in: u64,
    /// Shares of its time.
    pub busy: f64,
    pub backpressured: f64,
    pub idle: f64,
}

impl Trend {
    /// Takes two successive reports of a task that runs.
    pub fn follow(&mut self, before: &TaskMetrics, after: &TaskMetrics, patience_ms: u64) {
        let now = after.age_ms();
        if self.period_start.is_none() {
            let fresh = OperatorTrend { last_row: now, watermark_moved: now, ..OperatorTrend::default() };
            (self.began, self.operators) = (now, vec![fresh; after.operators.len()]);
        }
        let nothing = OperatorMetrics::default();
        for (at, (trend, after)) in self.operators.iter_mut().zip(&after.operators).enumerate() {
            trend.follow(before.operators.get(at).unwrap_or(&nothing), after, now);
        }
        let start = self.period_start.get_or_insert_with(|| after.clone());
        let length = now.saturating_sub(start.age_ms());
        if length < patience_ms {
            return;
        }
        let share = |from: u64, to: u64| to.saturating_sub(from) as f64 / length as f64;
        self.period = Some(Period {
            rows_in: after.rows_in.saturating_sub(start.rows_in),
            busy: share(start.busy_ms, after.busy_ms),
            backpressured: share(start.backpressured_ms, after.backpressured_ms),
            idle: share(start.idle_ms, after.idle_ms),
        });
        for (trend, (from, to)) in self.operators.iter_mut().zip(start.operators.iter().zip(&after.operators)) {
            trend.share = share(from.busy_ns, to.busy_ns) / 1e6;
            let passed = from.watermark.zip(to.watermark).map_or(0, |(from, to)| to.abs_diff(from));
            trend.pace = share(0, passed);
            trend.settled.get_or_insert((now, to.state_bytes));
        }
        *start = after.clone();
    }
}

impl OperatorTrend {
    fn follow(&mut self, before: &OperatorMetrics, after: &OperatorMetrics, now: u64) {
        if after.rows_in > 0 {
            self.first_row.get_or_insert(now);
        }
        for (has_risen, time) in [
            (after.rows_in > before.rows_in, &mut self.last_row),
            (after.watermark > before.watermark, &mut self.watermark_moved),
            (after.peak_state_bytes > before.peak_state_bytes, &mut self.state_grew),
        ] {
            if has_risen {
                *time = now;
            }
        }
        self.first_awaited = self.first_awaited.or(after.awaited);
    }
}
