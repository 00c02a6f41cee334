//! Drives the coordinators against model workers that do as they are told.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fuseline_expr::{Fault, FaultKind};
use fuseline_plan::{JobGraph, JobSettings, SubtaskId, Vertex};
use fuseline_worker::protocol::{Allocation, Registration, TaskMetrics, TaskReport, TaskState, WorkerReport};

use super::*;

#[derive(Default)]
struct ModelWorker {
    allocations: Vec<Allocation>,
    tasks: BTreeMap<TaskId, TaskState>,
    frozen: bool,
}

struct World {
    coordinators: Coordinators,
    workers: BTreeMap<WorkerId, ModelWorker>,
    notices: Vec<String>,
    now: Millis,
    /// Whether the message with this number, in either direction, vanishes.
    losses: fn(u64) -> bool,
    messages: u64,
}

fn worker(number: u32) -> WorkerId {
    WorkerId(format!("w{number}").into())
}

fn report(id: TaskId, state: TaskState, fault: Option<Fault>) -> TaskReport {
    TaskReport { id, state, fault, metrics: TaskMetrics::default() }
}

impl ModelWorker {
    fn obey(&mut self, message: ToWorker) -> Vec<FromWorker> {
        let mut enter = |id, state: TaskState| {
            let present = self.tasks.entry(id).or_insert(state);
            *present = if present.has_ended() { *present } else { state };
            FromWorker::Task(report(id, *present, None))
        };
        match message {
            ToWorker::Deploy(deployment) => {
                deployment.tasks.iter().map(|task| enter(task.id, TaskState::Running)).collect()
            }
            ToWorker::Cancel(tasks) => tasks.into_iter().map(|id| enter(id, TaskState::Canceled)).collect(),
            ToWorker::AllocateSlots(wanted) => {
                for allocation in &wanted {
                    let holder = self.allocations.iter().find(|held| held.slot == allocation.slot);
                    assert!(holder.is_none_or(|held| held == allocation), "a slot was given twice");
                    self.allocations.extend(holder.is_none().then_some(*allocation));
                }
                vec![FromWorker::OfferSlots(wanted)]
            }
            ToWorker::FreeSlots(ids) => {
                self.allocations.retain(|held| !ids.contains(&held.id));
                vec![FromWorker::SlotsFreed(ids)]
            }
            ToWorker::Heartbeat => {
                let tasks = self.tasks.iter().map(|(id, state)| report(*id, *state, None)).collect();
                vec![FromWorker::Heartbeat(WorkerReport { allocations: self.allocations.clone(), tasks })]
            }
            ToWorker::RowsTaken(_) => Vec::new(),
        }
    }
}

impl World {
    fn new(workers: u32, slots: u32, spread_slots: bool) -> Self {
        let (heartbeat_interval, heartbeat_timeout) = (Duration::from_secs(1), Duration::from_secs(10));
        let coordinators = Coordinators::new(CoordinatorConfig { heartbeat_interval, heartbeat_timeout, spread_slots });
        let mut world = Self {
            coordinators,
            workers: BTreeMap::new(),
            notices: Vec::new(),
            now: 0,
            losses: |_| false,
            messages: 0,
        };
        (0..workers).for_each(|number| world.add_worker(number, slots));
        world
    }

    fn add_worker(&mut self, number: u32, slots: u32) {
        self.workers.insert(worker(number), ModelWorker::default());
        let registration =
            Registration { worker: worker(number), slots, memory: 0, data_address: None, process_id: number };
        self.step(|coordinators, step| coordinators.receive(&worker(number), FromWorker::Register(registration), step));
    }

    /// Gives one input, and delivers messages until there are none.
    fn step(&mut self, input: impl FnOnce(&mut Coordinators, &mut Step)) {
        let mut step = Step::at(self.now);
        input(&mut self.coordinators, &mut step);
        while !step.commands.is_empty() {
            for command in std::mem::take(&mut step.commands) {
                match command {
                    Command::Send(id, message) if !self.workers[&id].frozen && self.arrives() => {
                        for answer in self.workers.get_mut(&id).unwrap().obey(message) {
                            if self.arrives() {
                                self.coordinators.receive(&id, answer, &mut step);
                            }
                        }
                    }
                    Command::Notify(_, JobEvent::Notice(notice)) => self.notices.push(notice),
                    _ => {}
                }
            }
        }
    }

    fn arrives(&mut self) -> bool {
        self.messages += 1;
        !(self.losses)(self.messages)
    }

    fn pass(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.now += 1_000;
            self.step(Coordinators::tick);
        }
    }

    /// Submits a job with one chain for each sharing group and parallelism.
    fn submit(&mut self, id: u128, chains: &[(&str, u32)]) {
        let vertex = |&(group, parallelism): &(&str, u32)| Vertex {
            operators: Vec::new(),
            parallelism,
            slot_sharing_group: group.into(),
            inputs: Vec::new(),
        };
        let graph =
            JobGraph { settings: JobSettings::default(), vertices: chains.iter().map(vertex).collect(), bounded: true };
        let submission = Submission { graph: Arc::new(graph), splits: vec![Vec::new(); chains.len()] };
        self.step(|coordinators, step| coordinators.submit(JobId(id), submission, step));
    }

    fn job(&self, id: u128) -> &JobManager {
        self.coordinators.dispatcher.job(JobId(id)).unwrap()
    }

    fn worker_of(&self, id: u128, vertex: usize, index: u32) -> WorkerId {
        self.job(id).location(SubtaskId { vertex, index }).unwrap().worker.clone()
    }

    fn free_slots(&self) -> u32 {
        self.coordinators.resources.supply().free
    }

    fn finish_tasks(&mut self) {
        self.workers
            .values_mut()
            .flat_map(|worker| worker.tasks.values_mut())
            .for_each(|state| *state = TaskState::Finished);
    }

    fn cause(&self, id: u128) -> String {
        self.job(id).outcome().fault.unwrap().message
    }
}

#[test]
fn a_job_takes_the_slots_of_its_groups_and_gives_them_back() {
    let mut world = World::new(3, 3, false);
    world.submit(1, &[("a", 1), ("a", 4), ("b", 2)]);
    assert_eq!((world.job(1).state(), world.free_slots()), (JobState::Running, 3));
    world.finish_tasks();
    world.pass(1);
    assert_eq!((world.job(1).state(), world.free_slots()), (JobState::Finished, 9));
}

#[test]
fn spread_slots_use_every_worker_and_keep_forward_edges_in_one() {
    let mut world = World::new(3, 4, true);
    world.submit(1, &[("a", 3), ("b", 3)]);
    for index in 0..3 {
        assert_eq!([world.worker_of(1, 0, index), world.worker_of(1, 1, index)], [worker(index), worker(index)]);
    }
}

#[test]
fn a_job_that_does_not_fit_holds_nothing_says_so_and_times_out() {
    let mut world = World::new(3, 3, false);
    world.submit(1, &[("a", 10)]);
    world.submit(2, &[("a", 2)]);
    assert_eq!((world.job(2).state(), world.free_slots()), (JobState::Running, 7));
    world.pass(300);
    assert_eq!(world.notices, ["waiting for slots, for up to 300s: the job needs 10 slots, and 7 of 9 are free"]);
    assert_eq!(world.cause(1), "no slots after 300s: the job needs 10 slots, and 7 of 9 are free");
}

#[test]
fn a_waiting_job_starts_when_another_is_canceled() {
    let mut world = World::new(1, 2, false);
    world.submit(1, &[("a", 2)]);
    world.submit(2, &[("a", 2)]);
    world.step(|coordinators, step| coordinators.cancel(JobId(1), step));
    assert_eq!((world.job(1).state(), world.job(2).state()), (JobState::Canceled, JobState::Running));
}

#[test]
fn a_lost_worker_is_the_cause_rather_than_the_broken_channel() {
    let mut world = World::new(2, 1, false);
    world.submit(1, &[("a", 2)]);
    world.workers.get_mut(&worker(1)).unwrap().frozen = true;
    let echo =
        report(world.job(1).executions[0][0].id, TaskState::Failed, Some(Fault::new(FaultKind::Peer, "channel broke")));
    world.step(|coordinators, step| coordinators.receive(&worker(0), FromWorker::Task(echo), step));
    assert_eq!(world.job(1).state(), JobState::Failing);
    world.step(|coordinators, step| coordinators.lose_worker(&worker(1), "its connection closed", step));
    assert_eq!(world.job(1).state(), JobState::Failed);
    assert_eq!(world.cause(1), "worker w1 (process 1) was lost: its connection closed");
}

#[test]
fn a_silent_worker_is_lost_but_a_pause_of_our_own_loses_none() {
    let mut world = World::new(2, 1, false);
    world.submit(1, &[("a", 2)]);
    world.now += 60_000;
    world.pass(1);
    assert_eq!(world.job(1).state(), JobState::Running);
    world.workers.get_mut(&worker(1)).unwrap().frozen = true;
    world.pass(11);
    assert!(world.cause(1).ends_with("it stopped answering heartbeats"));
}

#[test]
fn a_worker_that_is_lost_before_deployment_is_replaced() {
    let mut world = World::new(2, 1, false);
    world.workers.get_mut(&worker(1)).unwrap().frozen = true;
    world.submit(1, &[("a", 2)]);
    world.pass(12);
    assert_eq!((world.job(1).state(), world.free_slots()), (JobState::Created, 1));
    world.add_worker(2, 1);
    assert_eq!(world.job(1).state(), JobState::Running);
}

#[test]
fn lost_messages_only_delay_a_job() {
    let mut world = World::new(3, 2, false);
    world.losses = |number| fastrand::Rng::with_seed(number).u32(..4) == 0;
    for id in 1..20 {
        world.submit(id, &[("a", 5), ("b", 1)]);
        world.pass(20);
        world.finish_tasks();
        world.pass(20);
        assert_eq!((world.job(id).state(), world.free_slots()), (JobState::Finished, 6));
    }
}
