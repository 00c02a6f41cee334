//! What a failure can do to the rows of each source and sink.

use fuseline_plan::{JobOperator, Operation, Sink};

use super::Plan;

pub struct Guarantee<'a> {
    pub operator: &'a str,
    /// `exactly-once`, `at-least-once` or `at-most-once`.
    pub level: &'static str,
    pub reason: &'static str,
}

const EXACTLY_ONCE: &str = "exactly-once";

impl<'a> Plan<'a> {
    /// What holds in a job that takes checkpoints.
    pub(super) fn guarantees(&self) -> Vec<Guarantee<'a>> {
        self.job.vertices.iter().flat_map(|vertex| &vertex.operators).filter_map(|each| self.guarantee(each)).collect()
    }

    fn guarantee(&self, operator: &'a JobOperator) -> Option<Guarantee<'a>> {
        let (level, reason) = match &operator.operation {
            Operation::Source(source) if !self.connectors.source(&source.table).ok()?.resumes => {
                ("at-most-once", "it cannot read again what came after the checkpoint")
            }
            Operation::Source(_) | Operation::Values(_) => (EXACTLY_ONCE, "it resumes at the checkpoint's position"),
            Operation::Sink(Sink::Table(table)) if self.connectors.sink(table).ok()?.transactional => {
                (EXACTLY_ONCE, "its output shows once a checkpoint is complete")
            }
            Operation::Sink(Sink::Table(_)) => ("at-least-once", "it takes again the rows after the checkpoint"),
            Operation::Sink(Sink::Collect) => (EXACTLY_ONCE, "its rows are printed once a checkpoint is complete"),
            _ => return None,
        };
        Some(Guarantee { operator: &operator.name, level, reason })
    }
}
