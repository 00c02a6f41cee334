//! A model task: it aligns barriers, holds some rows as state, and writes files, as a real one does.

use std::collections::VecDeque;

use fastrand::Rng;
use fuseline_connectors::{Commit, Split};
use fuseline_expr::{Fault, FaultKind};
use fuseline_plan::{JobGraph, SubtaskId};
use fuseline_state::checkpoint::{OperatorState, StateFile};
use fuseline_worker::protocol::{
    Barrier, BarrierKind, FromWorker, TaskId, TaskReport, TaskSnapshot, TaskSpec, TaskState,
};

use super::jobs::{Row, rows_of};
use super::storage::ModelStorage;
use crate::coordination::tests::report;

pub enum Event {
    Row(Row),
    Barrier(Barrier),
    End,
    Broken,
}

/// Rows between tasks keep their order, as they do on a real connection.
#[derive(Default)]
pub struct Channels {
    ends: Vec<(TaskId, SubtaskId)>,
    queues: Vec<VecDeque<Event>>,
}

impl Channels {
    fn between(&mut self, sender: TaskId, receiver: SubtaskId) -> usize {
        self.ends.iter().rposition(|ends| *ends == (sender, receiver)).unwrap_or_else(|| {
            self.ends.push((sender, receiver));
            self.queues.push(VecDeque::new());
            self.ends.len() - 1
        })
    }
}

/// What tasks share.
pub struct Surroundings<'a> {
    pub channels: &'a mut Channels,
    pub storage: &'a mut ModelStorage,
    pub rng: &'a mut Rng,
    pub is_faulty: bool,
    /// For the jobmanager.
    pub messages: Vec<FromWorker>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Open,
    /// It has delivered the barrier that is being aligned.
    Blocked,
    Ended,
}

pub struct ModelTask {
    pub report: TaskReport,
    inputs: Vec<(usize, Flow)>,
    /// The channels of each edge. A sink has none.
    outputs: Vec<Vec<usize>>,
    is_select: bool,
    is_periodic: bool,
    was_finished: bool,
    /// In a source.
    next_row: usize,
    held: Vec<Row>,
    pending: Option<Barrier>,
    /// The latest barriers that it has been told to give up, and that it has answered.
    aborted: u64,
    answered: u64,
    answer: Option<Result<TaskSnapshot, Fault>>,
    stop: Option<Barrier>,
    open_file: Option<usize>,
    uncommitted: Vec<(u64, usize, Commit)>,
}

impl ModelTask {
    pub fn start(spec: TaskSpec, graph: &JobGraph, around: &mut Surroundings) -> Self {
        let (id, SubtaskId { vertex: own, index }) = (spec.id, spec.id.subtask);
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for (to, edge) in
            graph.vertices.iter().enumerate().flat_map(|(to, it)| it.inputs.iter().map(move |edge| (to, edge)))
        {
            let peers = |far: usize| {
                let peers = edge.partitioning.strategy().peers(
                    index,
                    graph.vertices[own].parallelism,
                    graph.vertices[far].parallelism,
                );
                peers.map(move |index| SubtaskId { vertex: far, index })
            };
            if to == own {
                let channels =
                    peers(edge.from).map(|subtask| around.channels.between(TaskId { subtask, ..id }, id.subtask));
                inputs.extend(channels.map(|channel| (channel, Flow::Open)));
            } else if edge.from == own {
                outputs.push(peers(to).map(|receiver| around.channels.between(id, receiver)).collect());
            }
        }
        let files = spec
            .restore
            .iter()
            .flat_map(|it| it.states.iter().map(|state| (it.folder.clone(), state.files[0].name.clone())));
        let states: Option<Vec<_>> = files.map(|file| around.storage.states.get(&file)).collect();
        let mut task = Self {
            report: report(id, TaskState::Running, None),
            inputs,
            outputs,
            is_select: graph.result().is_some(),
            is_periodic: graph.settings.checkpoints.interval.is_some(),
            was_finished: spec.restore.as_ref().is_some_and(|restore| !restore.finished.is_empty()),
            next_row: spec.splits.first().and_then(|state| state.split.next_value()).unwrap_or(0),
            held: states.iter().flatten().flat_map(|(_, rows)| rows).copied().collect(),
            pending: None,
            aborted: 0,
            answered: 0,
            answer: None,
            stop: None,
            open_file: None,
            uncommitted: Vec::new(),
        };
        if states.is_none() {
            // Only an attempt that has been given up may find this. Any other fails its job, and the test.
            task.end(TaskState::Failed, Some(Fault::internal("a state file is gone")), around);
        }
        task
    }

    pub fn trigger(&mut self, barrier: &Barrier) {
        if barrier.id > self.aborted.max(self.answered)
            && self.pending.as_ref().is_none_or(|pending| pending.id < barrier.id)
        {
            self.pending = Some(barrier.clone());
            self.unblock();
        }
    }

    pub fn abort(&mut self, checkpoint: u64) {
        self.aborted = self.aborted.max(checkpoint);
        if self.pending.take_if(|pending| pending.id <= checkpoint).is_some() {
            self.unblock();
        }
    }

    fn unblock(&mut self) {
        self.inputs.iter_mut().filter(|(_, flow)| *flow == Flow::Blocked).for_each(|(_, flow)| *flow = Flow::Open);
    }

    pub fn end(&mut self, state: TaskState, fault: Option<Fault>, around: &mut Surroundings) {
        if !self.report.state.has_ended() {
            (self.report.state, self.report.fault) = (state, fault);
            around.messages.push(FromWorker::Task(self.report.clone()));
            self.broadcast(around, || if state == TaskState::Finished { Event::End } else { Event::Broken });
        }
    }

    /// Its process is gone, and with it the rows that were on their way.
    pub fn vanish(&self, channels: &mut Channels) {
        for channel in self.outputs.iter().flatten() {
            channels.queues[*channel] = [Event::Broken].into();
        }
    }

    pub fn work(&mut self, around: &mut Surroundings) {
        if let Some(stop) = self.stop.take_if(|stop| self.aborted >= stop.id)
            && stop.kind == (BarrierKind::Stop { drain: true })
        {
            self.end(TaskState::Failed, Some(Fault::environment("it was drained in vain")), around);
        }
        (0..self.inputs.len()).for_each(|input| self.read(input, around));
        if self.report.state.has_ended() {
            return;
        }
        let has_ended = self.inputs.iter().all(|(_, flow)| *flow == Flow::Ended);
        let has_rows = self.inputs.is_empty() && !self.was_finished && self.next_row < rows_of(self.report.id.subtask);
        if let Some(barrier) = self.pending.take_if(|_| self.inputs.iter().all(|(_, flow)| *flow != Flow::Open)) {
            self.answer(barrier, around);
        } else if has_rows && self.stop.is_none() {
            let SubtaskId { vertex, index } = self.report.id.subtask;
            self.next_row += 1;
            self.take([vertex as u8, index as u8, self.next_row as u8 - 1], around);
        } else if has_ended && self.stop.is_none() {
            self.finish(around);
        }
    }

    fn read(&mut self, input: usize, around: &mut Surroundings) {
        while self.inputs[input].1 == Flow::Open && !self.report.state.has_ended() && around.rng.u8(..8) > 0 {
            match around.channels.queues[self.inputs[input].0].pop_front() {
                None => return,
                Some(Event::Row(row)) => self.take(row, around),
                Some(Event::End) => self.inputs[input].1 = Flow::Ended,
                Some(Event::Broken) => {
                    self.end(TaskState::Failed, Some(Fault::new(FaultKind::Peer, "a channel broke")), around);
                }
                Some(Event::Barrier(barrier)) => {
                    self.trigger(&barrier);
                    if self.pending.as_ref() == Some(&barrier) {
                        self.inputs[input].1 = Flow::Blocked;
                    }
                }
            }
        }
    }

    fn take(&mut self, row: Row, around: &mut Surroundings) {
        self.held.extend((!self.was_finished).then_some(row));
        if around.rng.u8(..3) > 0 {
            self.emit_held(around);
        }
    }

    fn emit_held(&mut self, around: &mut Surroundings) {
        let task = self.report.id;
        for row in self.held.drain(..) {
            for edge in &self.outputs {
                around.channels.queues[edge[around.rng.usize(..edge.len())]].push_back(Event::Row(row));
            }
            if self.outputs.is_empty() && self.is_select {
                around.messages.push(FromWorker::Rows { task, chunk: row.into(), after: self.answered });
            } else if self.outputs.is_empty() {
                let file = *self.open_file.get_or_insert_with(|| around.storage.create_file(task.job));
                around.storage.files[file].hidden.iter_mut().for_each(|rows| rows.push((task.subtask.vertex, row)));
            }
        }
    }

    fn broadcast(&self, around: &mut Surroundings, event: impl Fn() -> Event) {
        self.outputs.iter().flatten().for_each(|channel| around.channels.queues[*channel].push_back(event()));
    }

    fn answer(&mut self, barrier: Barrier, around: &mut Surroundings) {
        if barrier.kind == (BarrierKind::Stop { drain: true }) {
            self.emit_held(around);
        }
        self.answered = barrier.id;
        self.unblock();
        self.broadcast(around, || Event::Barrier(barrier.clone()));
        self.uncommitted.retain(|(checkpoint, ..)| *checkpoint > barrier.completed);
        if barrier.kind != BarrierKind::Checkpoint || around.rng.bool() {
            self.close_file(barrier.id, around);
        }
        let snapshot = TaskSnapshot {
            splits: self.inputs.is_empty().then(|| Split::values(self.next_row).into()).into_iter().collect(),
            states: self.write_state(&barrier, around).into_iter().collect(),
            recovery: self.open_file.map(|file| around.storage.prepare(file, true)).into_iter().collect(),
            ..self.snapshot()
        };
        let fails = around.is_faulty && around.rng.u8(..40) == 0;
        self.answer = Some(if fails { Err(Fault::environment("the disk is full")) } else { Ok(snapshot) });
        around.messages.extend(self.answer_to(barrier.id));
        self.stop = matches!(barrier.kind, BarrierKind::Stop { .. }).then_some(barrier);
    }

    pub fn answer_to(&self, checkpoint: u64) -> Option<FromWorker> {
        let outcome = self.answer.clone().filter(|_| self.answered == checkpoint)?;
        Some(FromWorker::Snapshot { task: self.report.id, checkpoint, outcome })
    }

    fn write_state(&self, barrier: &Barrier, around: &mut Surroundings) -> Option<OperatorState> {
        let name = (!self.held.is_empty()).then(|| around.rng.u64(..).to_string())?;
        around.storage.states.insert((barrier.folder.clone(), name.clone()), (barrier.id, self.held.clone()));
        let files = vec![StateFile { name, checkpoint: barrier.id, bytes: 1, checksum: String::new() }];
        Some(OperatorState { uid: String::new(), files, key_groups: 0..1 })
    }

    fn close_file(&mut self, checkpoint: u64, around: &mut Surroundings) {
        self.uncommitted
            .extend(self.open_file.take().map(|file| (checkpoint, file, around.storage.prepare(file, false))));
    }

    fn snapshot(&self) -> TaskSnapshot {
        let commits = self.uncommitted.iter().map(|(.., commit)| commit.clone()).collect();
        TaskSnapshot { commits, last_barrier: self.answered, ..TaskSnapshot::default() }
    }

    fn finish(&mut self, around: &mut Surroundings) {
        self.emit_held(around);
        self.close_file(u64::MAX, around);
        self.uncommitted.iter().for_each(|(_, file, _)| around.storage.files[*file].is_free = !self.is_periodic);
        self.report.last_snapshot = Some(TaskSnapshot { finished: true, ..self.snapshot() });
        self.end(TaskState::Finished, None, around);
    }
}
