//! Decides when to start workers and when to let them go.

use std::collections::BTreeMap;
use std::time::Duration;

use fuseline_worker::protocol::WorkerId;

use super::{Command, Millis, Step};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Scaling {
    /// The ids of the workers that are ours to stop begin with this, also after a restart.
    pub id_prefix: String,
    /// Makes this jobmanager's ids differ from those of the one before it.
    pub generation: u32,
    pub slots_per_worker: u32,
    /// No worker is started that would take the cluster beyond this.
    pub most_slots: u32,
    /// How long a worker may take to register.
    pub start_timeout: Duration,
    /// How long an unneeded worker is kept; for ever if `None`.
    pub idle_timeout: Option<Duration>,
}

pub(super) struct Scaler {
    pub config: Scaling,
    /// Those that have yet to register, with the time of asking.
    pub starting: BTreeMap<WorkerId, Millis>,
    /// Why the latest start failed, until one succeeds.
    pub trouble: Option<String>,
    started: u64,
    last_failure: Millis,
    pause: Duration,
}

impl Scaler {
    pub fn new(config: Scaling) -> Self {
        Self { config, starting: BTreeMap::new(), trouble: None, started: 0, last_failure: 0, pause: Duration::ZERO }
    }

    pub fn owns(&self, worker: &WorkerId) -> bool {
        worker.0.starts_with(&self.config.id_prefix)
    }

    /// How many more workers the limit allows a cluster of this size.
    fn room(&self, total_slots: u32) -> u32 {
        self.config.most_slots.saturating_sub(total_slots) / self.config.slots_per_worker
    }

    /// The most slots that a cluster of this size can grow to, as workers come whole.
    pub fn reach(&self, total_slots: u32) -> u32 {
        total_slots + self.room(total_slots) * self.config.slots_per_worker
    }

    /// Starts enough workers for the slots that are missing and not yet on their way.
    pub fn provide(&mut self, missing_slots: u32, total_slots: u32, step: &mut Step) {
        let overdue = self.starting.iter().filter(|(_, asked)| step.has_passed(self.config.start_timeout, **asked));
        for worker in overdue.map(|(worker, _)| worker.clone()).collect::<Vec<_>>() {
            self.failed(&worker, format!("it did not register within {:?}", self.config.start_timeout), step);
        }
        if !step.has_passed(self.pause, self.last_failure) {
            return;
        }
        let Scaling { slots_per_worker, generation, .. } = self.config;
        let wanted = missing_slots.div_ceil(slots_per_worker).min(self.room(total_slots));
        while self.starting.len() < wanted as usize {
            self.started += 1;
            self.start(WorkerId(format!("{}{generation:06x}-{}", self.config.id_prefix, self.started).into()), step);
        }
    }

    pub fn start(&mut self, worker: WorkerId, step: &mut Step) {
        tracing::info!(%worker, "starting a worker");
        self.starting.insert(worker.clone(), step.now);
        step.commands.push(Command::StartWorker(worker));
    }

    pub fn registered(&mut self, worker: &WorkerId) {
        if self.starting.remove(worker).is_some() {
            (self.trouble, self.pause) = (None, Duration::ZERO);
        }
    }

    /// Workers that are started together fail together, so the pause doubles once for them all.
    pub fn failed(&mut self, worker: &WorkerId, cause: String, step: &mut Step) {
        let Some(asked) = self.starting.remove(worker) else { return };
        tracing::warn!(%worker, "a worker did not start: {cause}");
        step.commands.push(Command::StopWorker(worker.clone()));
        if asked >= self.last_failure {
            self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
        (self.trouble, self.last_failure) = (Some(format!("worker {worker} did not start: {cause}")), step.now);
    }
}
