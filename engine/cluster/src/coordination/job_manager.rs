//! The JobManager: takes one job and each of its subtasks through Flink's states.
//!
//! Invariant: a subtask's state only moves forward within an attempt, so a late or repeated report
//! changes nothing. The job ends only when all its subtasks have.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fuseline_connectors::SplitState;
use fuseline_expr::{Fault, FaultKind, Result};
use fuseline_plan::{ExecutionGraph, JobGraph, Operation, SubtaskId};
use fuseline_worker::protocol::{
    AllocationId, Deployment, JobId, Registration, SlotLocation, TaskId, TaskReport, TaskSpec, TaskState, ToWorker,
    WorkerId,
};
use serde::{Deserialize, Serialize};

use super::resource_manager::Supply;
use super::{Execution, Failure, JobEvent, Millis, Step};

/// How long an order goes unanswered before it is given again.
const REPEAT_AFTER: Duration = Duration::from_secs(1);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// How long a job waits for slots before it says so.
const QUIET_WAIT: Duration = Duration::from_secs(1);
/// How long a task may take to stop. One that is stuck, say on a full pipe, keeps its slot but no
/// longer holds up the job's end.
const CANCEL_PATIENCE: Duration = Duration::from_secs(3);

/// A job graph with its input listed, which is all that a JobManager needs.
pub struct Submission {
    pub graph: Arc<JobGraph>,
    /// By vertex and subtask; empty for a vertex that is no source.
    pub splits: Vec<Vec<Vec<SplitState>>>,
}

impl Submission {
    /// Lists the files of the job's sources, so that every subtask works from one view of them.
    pub fn prepare(graph: JobGraph) -> Result<Self> {
        let splits = graph.vertices.iter().map(|vertex| match vertex.operators.first().map(|head| &head.operation) {
            Some(Operation::Source(source)) => fuseline_connectors::splits(source, vertex.parallelism),
            _ => Ok(Vec::new()),
        });
        Ok(Self { splits: splits.collect::<Result<_>>()?, graph: Arc::new(graph) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum JobState {
    /// Waiting for slots.
    Created,
    Running,
    Failing,
    Cancelling,
    Finished,
    Canceled,
    Failed,
}

impl JobState {
    pub fn has_ended(self) -> bool {
        self >= Self::Finished
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

pub struct JobManager {
    pub id: JobId,
    pub graph: Arc<JobGraph>,
    /// By vertex and subtask.
    pub executions: Vec<Vec<Execution>>,
    /// The states that the job has been in, with the time at which it entered each.
    pub history: Vec<(JobState, Millis)>,
    pub failure: Option<Failure>,
    layout: ExecutionGraph,
    splits: Vec<Vec<Vec<SplitState>>>,
    /// Empty until the ResourceManager has granted them.
    slots: Arc<Vec<SlotLocation>>,
    awaited_offers: BTreeSet<AllocationId>,
    must_request_slots: bool,
    /// Once it has said that it waits for slots, whether that named a trouble with starting workers.
    said_it_waits: Option<bool>,
    last_progress: Millis,
    unended_tasks: usize,
    last_orders: Millis,
}

impl JobManager {
    pub(super) fn new(id: JobId, Submission { graph, splits }: Submission, now: Millis) -> Self {
        let layout = ExecutionGraph::expand(&graph);
        let mut executions = vec![Vec::new(); graph.vertices.len()];
        for subtask in layout.subtasks() {
            executions[subtask.id.vertex]
                .push(Execution::scheduled(TaskId { job: id, subtask: subtask.id, attempt: 0 }, now));
        }
        Self {
            id,
            graph,
            unended_tasks: executions.iter().map(Vec::len).sum(),
            executions,
            history: vec![(JobState::Created, now)],
            failure: None,
            layout,
            splits,
            slots: Arc::default(),
            awaited_offers: BTreeSet::new(),
            must_request_slots: true,
            said_it_waits: None,
            last_progress: 0,
            last_orders: now,
        }
    }

    pub fn state(&self) -> JobState {
        self.latest_state().0
    }

    pub fn location(&self, subtask: SubtaskId) -> Option<&SlotLocation> {
        self.slots.get(self.layout.slot_of(subtask) as usize)
    }

    fn latest_state(&self) -> (JobState, Millis) {
        self.history.last().copied().unwrap_or((JobState::Created, 0))
    }

    fn enter(&mut self, state: JobState, now: Millis) {
        let cause = self.failure.as_ref().map(|failure| failure.fault.message.as_str());
        tracing::info!(job = %self.id, name = self.graph.settings.name, cause, "the job is {state}");
        self.history.push((state, now));
    }

    /// How many slots to ask for, in place of any that it holds. Says so once.
    pub(super) fn take_slot_request(&mut self) -> Option<u32> {
        std::mem::take(&mut self.must_request_slots).then(|| self.graph.slots())
    }

    /// Takes slots that come worker by worker. The sharing groups take turns, so that a forward edge
    /// from one group to another stays within a process where there is room.
    pub(super) fn slots_granted(&mut self, granted: Vec<SlotLocation>) {
        let turns = self.graph.slots_by_group().into_values().flat_map(|slots| 0..slots);
        let mut numbers: Vec<(u32, usize)> = turns.zip(0..).collect();
        numbers.sort_unstable();
        let mut slots: Vec<_> = numbers.into_iter().map(|(_, number)| number).zip(granted).collect();
        slots.sort_unstable_by_key(|(number, _)| *number);
        self.awaited_offers = slots.iter().map(|(_, slot)| slot.allocation.id).collect();
        self.slots = Arc::new(slots.into_iter().map(|(_, slot)| slot).collect());
    }

    pub(super) fn slot_offered(&mut self, allocation: AllocationId, step: &mut Step) {
        if self.awaited_offers.remove(&allocation) && self.awaited_offers.is_empty() {
            self.enter(JobState::Running, step.now);
            self.move_tasks(step.now, |_| Some(TaskState::Deploying));
            self.give_orders(step);
        }
    }

    pub(super) fn task_reported(&mut self, report: TaskReport, step: &mut Step) {
        let SubtaskId { vertex, index } = report.id.subtask;
        let execution = self.executions.get_mut(vertex).and_then(|subtasks| subtasks.get_mut(index as usize));
        let Some(execution) = execution.filter(|execution| execution.id == report.id) else { return };
        let before = execution.state();
        if before.has_ended() || before < TaskState::Deploying {
            return;
        }
        execution.measure(report.metrics);
        if report.state <= before {
            return;
        }
        execution.history.push((report.state, step.now));
        self.unended_tasks -= usize::from(report.state.has_ended());
        let unasked = report.state == TaskState::Canceled && before != TaskState::Canceling;
        if report.state == TaskState::Failed || unasked {
            let fault = report.fault.unwrap_or_else(|| Fault::new(FaultKind::Peer, "a worker stopped a task unasked"));
            self.fail(fault, Some(report.id.subtask), step);
        }
        self.end_if_done(step.now);
    }

    pub(super) fn worker_lost(&mut self, worker: &Registration, how: &str, step: &mut Step) {
        if self.state() == JobState::Created {
            self.slots = Arc::default();
            self.awaited_offers.clear();
            self.must_request_slots = true;
            return;
        }
        let (before, slots, layout) = (self.unended_tasks, self.slots.clone(), self.layout.clone());
        let ran_there = |subtask| slots[layout.slot_of(subtask) as usize].worker == worker.worker;
        self.move_tasks(step.now, |execution| ran_there(execution.id.subtask).then_some(TaskState::Failed));
        // Rows of its finished tasks may still have been on their way, so it can explain a broken channel.
        if self.unended_tasks < before || self.state() == JobState::Failing {
            let fault =
                Fault::environment(format!("worker {} (process {}) was lost: {how}", worker.worker, worker.process_id));
            self.fail(
                fault.advise("see whether it was killed or ran out of memory, and run the job again"),
                None,
                step,
            );
        }
        self.end_if_done(step.now);
    }

    pub(super) fn cancel(&mut self, step: &mut Step) {
        if self.state() <= JobState::Running {
            self.stop_tasks(JobState::Cancelling, step);
        }
    }

    pub(super) fn tick(&mut self, supply: Supply, trouble: Option<&str>, step: &mut Step) {
        if step.has_passed(PROGRESS_INTERVAL, self.last_progress) {
            self.last_progress = step.now;
            step.notify(self.id, JobEvent::Progress(self.progress()));
        }
        let (state, since) = self.latest_state();
        match state {
            JobState::Created => self.wait_for_slots(supply, trouble, since, step),
            JobState::Failing | JobState::Cancelling if step.has_passed(CANCEL_PATIENCE, since) => {
                self.move_tasks(step.now, |_| Some(TaskState::Canceled));
                self.end_if_done(step.now);
            }
            _ if step.has_passed(REPEAT_AFTER, self.last_orders) => self.give_orders(step),
            _ => {}
        }
    }

    fn wait_for_slots(&mut self, supply: Supply, trouble: Option<&str>, since: Millis, step: &mut Step) {
        let timeout = self.graph.settings.slot_request_timeout;
        let shortage = || {
            let trouble = trouble.map_or(String::new(), |trouble| format!("; {trouble}"));
            format!("slots needed: {}, slots free: {} of {}{trouble}", self.graph.slots(), supply.free, supply.total)
        };
        let quiet = QUIET_WAIT.min(timeout / 2);
        if step.has_passed(timeout, since) {
            let fault = Fault::environment(format!("the job got no slots within {timeout:?} ({})", shortage()));
            self.fail(
                fault.advise("start more workers, lower the parallelism, or raise 'slot.request.timeout'"),
                None,
                step,
            );
        } else if self.said_it_waits < Some(trouble.is_some()) && self.slots.is_empty() && step.has_passed(quiet, since)
        {
            let notice = format!("waiting up to {timeout:?} for slots ({})", shortage());
            tracing::info!(job = %self.id, "{notice}");
            step.notify(self.id, JobEvent::Notice(notice));
            self.said_it_waits = Some(trouble.is_some());
        }
    }

    /// Keeps the first cause, unless that was only the echo of a failure elsewhere.
    fn fail(&mut self, fault: Fault, subtask: Option<SubtaskId>, step: &mut Step) {
        if self.state() == JobState::Cancelling {
            return;
        }
        let is_echo = |fault: &Fault| matches!(fault.kind, FaultKind::Peer | FaultKind::Canceled);
        if self.failure.as_ref().is_none_or(|known| is_echo(&known.fault) && !is_echo(&fault)) {
            self.failure = Some(Failure { fault, at: step.now, subtask });
        }
        if self.state() <= JobState::Running {
            self.stop_tasks(JobState::Failing, step);
        }
    }

    fn stop_tasks(&mut self, state: JobState, step: &mut Step) {
        let deployed = self.state() == JobState::Running;
        self.enter(state, step.now);
        self.awaited_offers.clear();
        self.move_tasks(step.now, |_| Some(if deployed { TaskState::Canceling } else { TaskState::Canceled }));
        self.give_orders(step);
        self.end_if_done(step.now);
    }

    /// Moves each subtask that has not ended to the state that `next` gives it, if any.
    fn move_tasks(&mut self, now: Millis, next: impl Fn(&Execution) -> Option<TaskState>) {
        for execution in self.executions.iter_mut().flatten().filter(|execution| !execution.state().has_ended()) {
            if let Some(state) = next(execution) {
                execution.history.push((state, now));
                self.unended_tasks -= usize::from(state.has_ended());
            }
        }
    }

    /// Tells the workers of every subtask that is yet to be deployed or to be canceled.
    fn give_orders(&mut self, step: &mut Step) {
        self.last_orders = step.now;
        for (worker, tasks) in self.by_worker(TaskState::Deploying) {
            let tasks = tasks
                .into_iter()
                .map(|id| TaskSpec { id, splits: self.splits_of(id.subtask), restore: None })
                .collect();
            step.send(
                worker,
                ToWorker::Deploy(Deployment { graph: self.graph.clone(), slots: self.slots.clone(), tasks }),
            );
        }
        for (worker, tasks) in self.by_worker(TaskState::Canceling) {
            step.send(worker, ToWorker::Cancel(tasks));
        }
    }

    fn by_worker(&self, state: TaskState) -> BTreeMap<&WorkerId, Vec<TaskId>> {
        let mut tasks: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for execution in self.executions.iter().flatten().filter(|execution| execution.state() == state) {
            if let Some(slot) = self.location(execution.id.subtask) {
                tasks.entry(&slot.worker).or_default().push(execution.id);
            }
        }
        tasks
    }

    fn splits_of(&self, subtask: SubtaskId) -> Vec<SplitState> {
        self.splits[subtask.vertex].get(subtask.index as usize).cloned().unwrap_or_default()
    }

    fn end_if_done(&mut self, now: Millis) {
        let end = match self.state() {
            _ if self.unended_tasks > 0 => return,
            JobState::Running => JobState::Finished,
            JobState::Failing => JobState::Failed,
            JobState::Cancelling => JobState::Canceled,
            _ => return,
        };
        self.enter(end, now);
        self.splits = Vec::new();
    }
}
