//! A task's metrics: written by its thread once a chunk, and read at each heartbeat.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::protocol::{OperatorMetrics, TaskMetrics};

#[derive(Clone, Copy)]
pub enum Activity {
    Busy,
    Backpressured,
    Idle,
    Ended,
}

pub struct Meter(Mutex<Readings>);

struct Readings {
    metrics: TaskMetrics,
    /// By [`Activity`].
    spent: [Duration; 4],
    activity: Activity,
    /// The operator whose time it is while the task is busy.
    operator: Option<usize>,
    since: Instant,
}

impl Meter {
    pub fn new(operators: usize) -> Self {
        let metrics = TaskMetrics { operators: vec![OperatorMetrics::default(); operators], ..TaskMetrics::default() };
        Self(Mutex::new(Readings {
            metrics,
            spent: Default::default(),
            activity: Activity::Busy,
            operator: None,
            since: Instant::now(),
        }))
    }

    pub fn record(&self, change: impl FnOnce(&mut TaskMetrics)) {
        change(&mut self.0.lock().metrics);
    }

    pub fn stop(&self) {
        self.enter(Activity::Ended);
    }

    fn enter(&self, activity: Activity) {
        let mut readings = self.0.lock();
        readings.settle();
        readings.activity = activity;
    }

    pub fn work_on(&self, operator: Option<usize>) {
        let mut readings = self.0.lock();
        readings.settle();
        readings.operator = operator;
    }

    /// Counts the time that `wait` takes as `activity`.
    pub fn during<T>(&self, activity: Activity, wait: impl FnOnce() -> T) -> T {
        self.enter(activity);
        let result = wait();
        self.enter(Activity::Busy);
        result
    }

    /// The times include a wait that has not ended, so a stalled task shows as one.
    pub fn read(&self) -> TaskMetrics {
        let mut readings = self.0.lock();
        readings.settle();
        let [busy_ms, backpressured_ms, idle_ms, _] = readings.spent.map(|spent| spent.as_millis() as u64);
        TaskMetrics { busy_ms, backpressured_ms, idle_ms, ..readings.metrics.clone() }
    }
}

impl Readings {
    fn settle(&mut self) {
        let now = Instant::now();
        self.spent[self.activity as usize] += now - self.since;
        if let (Activity::Busy, Some(operator)) = (self.activity, self.operator) {
            self.metrics.operators[operator].busy_ns += (now - self.since).as_nanos() as u64;
        }
        self.since = now;
    }
}
