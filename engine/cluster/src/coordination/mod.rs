//! The coordinators, as synchronous state machines.
//!
//! A job is submitted to the [`Dispatcher`], which starts a [`JobManager`] for it. That asks the
//! [`ResourceManager`] for slots, which has workers reserve them and offer them to the job. With all
//! its slots offered, the JobManager deploys the tasks and follows them to their end.
//!
//! Invariant: a slot serves one job at a time, and a job holds all its slots or none. Messages may
//! be lost, repeated or late, so whatever is not answered is said again.

mod dispatcher;
mod execution;
mod job_manager;
mod outcome;
mod resource_manager;
mod scaling;
#[cfg(test)]
mod tests;

use std::time::Duration;

use fuseline_worker::protocol::{FromWorker, JobId, TaskId, ToWorker, WorkerId};

pub use dispatcher::Dispatcher;
pub use execution::{Execution, Load};
pub use job_manager::{JobManager, JobState, Submission};
pub use outcome::{Failure, Loss, Outcome, Progress};
pub use resource_manager::{ResourceManager, Supply, Worker};
pub use scaling::Scaling;

/// Milliseconds since the epoch, by a clock that never goes back.
pub type Millis = u64;

#[derive(Clone, Debug)]
pub struct CoordinatorConfig {
    pub heartbeat_interval: Duration,
    pub heartbeat_timeout: Duration,
    /// Whether a job's slots are dealt over all workers, rather than packed into few.
    pub spread_slots: bool,
    /// How many ended jobs are remembered.
    pub history: usize,
    /// Present if workers are started on demand.
    pub scaling: Option<Scaling>,
}

/// What the coordinators want done.
#[derive(Debug)]
pub enum Command {
    Send(WorkerId, ToWorker),
    /// Close the connection to a worker that has been given up.
    Disconnect(WorkerId),
    StartWorker(WorkerId),
    StopWorker(WorkerId),
    /// Tell whoever follows the job.
    Notify(JobId, JobEvent),
}

#[derive(Debug)]
pub enum JobEvent {
    Notice(String),
    Progress(Progress),
    /// Part of a SELECT's result. The worker sends more once it has [`ToWorker::RowsTaken`].
    Rows {
        worker: WorkerId,
        task: TaskId,
        chunk: Vec<u8>,
    },
    Ended(Outcome),
}

/// The time of one input to the coordinators, and the commands that it causes.
#[derive(Debug, Default)]
pub struct Step {
    pub now: Millis,
    pub commands: Vec<Command>,
}

impl Step {
    pub fn at(now: Millis) -> Self {
        Self { now, commands: Vec::new() }
    }

    fn send(&mut self, worker: &WorkerId, message: ToWorker) {
        self.commands.push(Command::Send(worker.clone(), message));
    }

    fn notify(&mut self, job: JobId, event: JobEvent) {
        self.commands.push(Command::Notify(job, event));
    }

    fn has_passed(&self, wait: Duration, since: Millis) -> bool {
        u128::from(self.now.saturating_sub(since)) >= wait.as_millis()
    }
}

/// Routes each input to the coordinator that it is for.
pub struct Coordinators {
    pub dispatcher: Dispatcher,
    pub resources: ResourceManager,
}

impl Coordinators {
    pub fn new(config: CoordinatorConfig) -> Self {
        Self { dispatcher: Dispatcher::new(config.history), resources: ResourceManager::new(config) }
    }

    pub fn submit(&mut self, id: JobId, submission: Submission, step: &mut Step) {
        self.dispatcher.start(id, submission, step);
        self.with_job(id, step, |_, _| ());
        self.grant_slots(step);
    }

    pub fn cancel(&mut self, id: JobId, step: &mut Step) {
        self.with_job(id, step, JobManager::cancel);
        self.grant_slots(step);
    }

    pub fn receive(&mut self, from: &WorkerId, message: FromWorker, step: &mut Step) {
        if !self.resources.heard_from(from, step.now) && !matches!(message, FromWorker::Register(_)) {
            return;
        }
        match message {
            FromWorker::Register(registration) => self.resources.register(registration, step.now),
            FromWorker::OfferSlots(allocations) => {
                for allocation in allocations {
                    self.with_job(allocation.job, step, |job, step| job.slot_offered(allocation.id, step));
                }
            }
            FromWorker::SlotsFreed(allocations) => self.resources.freed(from, &allocations),
            FromWorker::Task(report) => self.with_job(report.id.job, step, |job, step| job.task_reported(report, step)),
            FromWorker::Rows { task, chunk, .. } => {
                step.notify(task.job, JobEvent::Rows { worker: from.clone(), task, chunk });
            }
            FromWorker::Printed(_) | FromWorker::Snapshot { .. } => {}
            FromWorker::Heartbeat(report) => {
                self.resources.reconcile(from, &report, step);
                self.receive(from, FromWorker::OfferSlots(report.allocations), step);
                report.tasks.into_iter().for_each(|task| self.receive(from, FromWorker::Task(task), step));
            }
        }
        self.grant_slots(step);
    }

    /// `how` completes the sentence "the worker was lost: ...".
    pub fn lose_worker(&mut self, worker: &WorkerId, how: &str, step: &mut Step) {
        let Some(lost) = self.resources.remove(worker, &mut step.commands) else { return };
        tracing::warn!(%worker, "lost a worker: {how}");
        for id in lost.jobs() {
            self.with_job(id, step, |job, step| job.worker_lost(&lost.registration, how, step));
        }
        self.grant_slots(step);
    }

    pub fn tick(&mut self, step: &mut Step) {
        for worker in self.resources.tick(step) {
            self.lose_worker(&worker, "it stopped answering heartbeats", step);
        }
        let (supply, trouble) = (self.resources.supply(), self.resources.trouble());
        for id in self.dispatcher.running_ids() {
            self.with_job(id, step, |job, step| job.tick(supply, trouble.as_deref(), step));
        }
        self.grant_slots(step);
        self.resources.scale(step);
    }

    /// Gives a running job one input, and then brings its slots into line with its state.
    fn with_job(&mut self, id: JobId, step: &mut Step, input: impl FnOnce(&mut JobManager, &mut Step)) {
        let Some(job) = self.dispatcher.running_mut(id) else { return };
        input(job, step);
        if let Some(slots) = job.take_slot_request() {
            self.resources.release(id, step);
            self.resources.request(id, slots);
        } else if job.state().has_ended() {
            self.resources.release(id, step);
            self.dispatcher.retire(id, step);
        }
    }

    fn grant_slots(&mut self, step: &mut Step) {
        for (id, slots) in self.resources.grant(step) {
            self.with_job(id, step, |job, _| job.slots_granted(slots));
        }
    }
}
