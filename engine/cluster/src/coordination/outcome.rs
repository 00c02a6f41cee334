//! How far a job has come, how it ended, and what it dropped on the way.

use fuseline_expr::Fault;
use fuseline_plan::{JobOperator, JoinTime, Operation, Phase, Timing, VertexId};
use fuseline_worker::protocol::{OperatorMetrics, SlotLocation, TaskId, TaskState};
use serde::{Deserialize, Serialize};

use super::{JobManager, JobState, Millis};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub state: JobState,
    pub fault: Option<Fault>,
    pub losses: Vec<Loss>,
    /// The savepoint that the job stopped with, or the checkpoint that it has kept.
    pub resume_from: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub state: JobState,
    /// By all sources together.
    pub rows_read: u64,
    pub finished_subtasks: usize,
    pub subtasks: usize,
}

/// The cause of a job's restart or failure.
#[derive(Clone, Debug)]
pub struct Failure {
    pub fault: Fault,
    pub at: Millis,
    /// The attempt that failed, if one did, and the slot that it had then.
    pub place: Option<(TaskId, SlotLocation)>,
}

/// An operator that dropped rows or fields, with its totals over all subtasks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loss {
    pub operator: String,
    pub totals: OperatorMetrics,
    pub lateness: Lateness,
}

/// What it means for a row to be late at an operator.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Lateness {
    WindowClosed,
    /// The operator takes rows in the order of their time, and has moved on.
    OutOfOrder,
    PartnersGone,
    VersionGone,
}

impl Lateness {
    fn at(operation: &Operation) -> Self {
        match operation {
            Operation::Join(join) if matches!(join.time, Some(JoinTime::Interval(_))) => Self::PartnersGone,
            Operation::Join(join) if join.is_temporal() => Self::VersionGone,
            Operation::Ordered(ordered) if ordered.timing != Timing::WindowEnd => Self::OutOfOrder,
            Operation::Pattern(_) | Operation::Process(_) => Self::OutOfOrder,
            _ => Self::WindowClosed,
        }
    }
}

pub(super) fn add_losses(totals: &mut OperatorMetrics, more: &OperatorMetrics) {
    totals.rows_in += more.rows_in;
    totals.late_rows += more.late_rows;
    totals.unreadable_rows += more.unreadable_rows;
    totals.unreadable_fields += more.unreadable_fields;
    totals.first_unreadable = totals.first_unreadable.take().or_else(|| more.first_unreadable.clone());
}

impl JobManager {
    pub fn progress(&self) -> Progress {
        let all = || self.executions.iter().flatten();
        Progress {
            state: self.state(),
            rows_read: self
                .sources()
                .filter_map(|source| source.metrics.operators.first())
                .map(|head| head.rows_in)
                .sum(),
            finished_subtasks: all().filter(|execution| execution.state() == TaskState::Finished).count(),
            subtasks: all().count(),
        }
    }

    pub fn outcome(&self) -> Outcome {
        let fault = self.failure.as_ref().map(|failure| failure.fault.clone());
        Outcome { state: self.state(), fault, losses: self.losses(), resume_from: self.resume_from.clone() }
    }

    fn losses(&self) -> Vec<Loss> {
        let mut losses = Vec::new();
        for (id, (vertex, executions)) in self.graph.vertices.iter().zip(&self.executions).enumerate() {
            for (at, operator) in vertex.operators.iter().enumerate() {
                let mut totals = OperatorMetrics::default();
                let counts = executions.iter().flat_map(|each| [&each.dropped_before, &each.metrics.operators]);
                counts.filter_map(|operators| operators.get(at)).for_each(|more| add_losses(&mut totals, more));
                if totals.late_rows + totals.unreadable_rows + totals.unreadable_fields > 0 {
                    let name = self.final_phase(id, at).unwrap_or(operator).name.clone();
                    losses.push(Loss { operator: name, totals, lateness: Lateness::at(&operator.operation) });
                }
            }
        }
        losses
    }

    /// The window aggregate for which an operator does the first half of the work, if it does.
    fn final_phase(&self, vertex: VertexId, at: usize) -> Option<&JobOperator> {
        let readers = self.graph.vertices.iter().filter_map(|reader| {
            let reads = reader.inputs.iter().any(|edge| (edge.from, edge.from_operator) == (vertex, at));
            reader.operators.first().filter(|_| reads)
        });
        let chained = self.graph.vertices[vertex].operators.iter().filter(|child| child.parent == Some(at));
        readers
            .chain(chained)
            .find(|it| matches!(&it.operation, Operation::WindowAggregate(plan) if plan.phase == Phase::Final))
    }
}
