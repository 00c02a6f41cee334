//! One subtask on its thread, from opening its channels to reporting its end.

mod chain;
mod driver;
mod ports;
mod sink;
mod source;

use std::sync::Arc;

use fuseline_connectors::{IoContext, Split};
use fuseline_expr::{Context, Fault, FaultKind, Result, Zone};
use fuseline_operators::{Environment, stages};
use fuseline_plan::{ExecutionGraph, JobGraph, Operation, Vertex};
use fuseline_state::MemoryBudget;
use parking_lot::Mutex;

use self::chain::{Chain, Tracker};
use self::ports::Ports;
use self::source::{Splits, Values};
use crate::control::Control;
use crate::exchange::{EdgeWriter, Exchange, Gate};
use crate::input::Input;
use crate::panics;
use crate::protocol::{SlotLocation, TaskId};
use crate::slots::SlotTable;

/// What a task is to do, and what its slot gives it.
pub struct Assignment {
    pub id: TaskId,
    pub graph: Arc<JobGraph>,
    pub execution: Arc<ExecutionGraph>,
    pub slots: Arc<Vec<SlotLocation>>,
    pub splits: Vec<Split>,
    pub budget: MemoryBudget,
    pub control: Arc<Control>,
}

impl Assignment {
    fn vertex(&self) -> &Vertex {
        &self.graph.vertices[self.id.subtask.vertex]
    }
}

pub struct Task {
    pub assignment: Assignment,
    pub exchange: Arc<Exchange>,
    pub table: Arc<Mutex<SlotTable>>,
}

impl Task {
    /// The number comes first, as the system keeps only the start of a thread's name.
    pub fn name(&self) -> String {
        let vertex = self.assignment.vertex();
        format!("{}/{} {}", self.assignment.id.subtask.index + 1, vertex.parallelism, vertex.name())
    }

    /// State and unfinished files are gone before the end is reported. The channels close after it,
    /// so that a fault is heard before the faults that it causes in other tasks.
    pub fn run(self) {
        let tracker = Tracker::new(&self.assignment.control);
        let mut ports = None;
        let outcome =
            panics::catch(|| self.work(ports.insert(Ports::open(&self.assignment, &self.exchange)?), &tracker));
        let outcome = outcome.map_err(|fault| self.explain(fault, &tracker));
        self.table.lock().end(self.assignment.id, outcome);
    }

    fn work(&self, ports: &Ports, tracker: &Tracker) -> Result<()> {
        let Assignment { id, graph, control, .. } = &self.assignment;
        let io = IoContext {
            subtask: id.subtask.index,
            parallelism: self.assignment.vertex().parallelism,
            batch_size: graph.settings.batch_size.max(1),
            context: Context { zone: Zone::parse(&graph.settings.time_zone)? },
            canceled: control.stop_flag(),
        };
        let mut chain = self.chain(ports, &io, tracker)?;
        let mut input = self.input(ports, &io)?;
        self.table.lock().running(*id);
        // Between calls of the stages, it is the head that reads.
        tracker.within(&[0], || driver::drive(&mut *input, &mut chain, control, graph.settings.buffer_timeout))
    }

    fn chain<'a>(&'a self, ports: &'a Ports, io: &IoContext, tracker: &'a Tracker) -> Result<Chain<'a>> {
        let Assignment { id, graph, budget, .. } = &self.assignment;
        let environment =
            Environment { settings: graph.settings.clone(), context: io.context.clone(), budget: budget.clone() };
        let mut chain = Chain::new(tracker, io.batch_size);
        for stage in stages(graph, id.subtask.vertex, &environment)? {
            let operators = stage.operators;
            let edges = ports.outputs.iter().filter(|output| operators.last() == Some(&output.edge.from_operator));
            let writers = edges
                .map(|output| {
                    EdgeWriter::new(
                        &output.senders,
                        &output.edge.partitioning,
                        io.subtask,
                        &graph.settings,
                        &io.context,
                    )
                })
                .collect::<Result<_>>()?;
            let operator = match &self.assignment.vertex().operators[operators[0]].operation {
                Operation::Sink(sink) => Some(tracker.within(&operators, || sink::open(sink, self, io))?),
                _ => stage.operator.map(|operator| operator as _),
            };
            chain.add(stage.parent, operators, operator, writers);
        }
        Ok(chain)
    }

    fn input<'a>(&'a self, ports: &'a Ports, io: &'a IoContext) -> Result<Box<dyn Input + 'a>> {
        let Assignment { id, graph, splits, control, .. } = &self.assignment;
        let head = &self.assignment.vertex().operators[0];
        Ok(match &head.operation {
            Operation::Source(source) => Box::new(Splits::new(source, splits, io, &control.meter)),
            Operation::Values(rows) => Box::new(Values::new(if io.subtask == 0 { rows } else { &[] }, &head.columns)),
            _ => {
                let columns = graph.input_columns(id.subtask.vertex, 0);
                Box::new(Gate::new(&ports.inbox, &ports.subscriptions, columns, io.batch_size, control))
            }
        })
    }

    /// Names the operator that was at work, if the fault is its own.
    fn explain(&self, fault: Fault, tracker: &Tracker) -> Fault {
        let name = |at: usize| &self.assignment.vertex().operators[at].name;
        match (fault.kind, tracker.at_work()) {
            // A reader or a writer knows only that it was stopped, and not why.
            (FaultKind::Canceled, _) => self.assignment.control.check().err().unwrap_or(fault),
            (FaultKind::Peer | FaultKind::OutputClosed, _) | (_, None) => fault,
            (_, Some((first, last))) if first == last => fault.at(name(first)),
            (_, Some((first, last))) => fault.at(format!("{} to {}", name(first), name(last))),
        }
    }
}
