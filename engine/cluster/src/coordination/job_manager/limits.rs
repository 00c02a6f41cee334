//! Ends the sources whose rows can reach no sink, as each way there has a LIMIT that is reached.

use fuseline_plan::Operation;
use fuseline_worker::protocol::{TaskState, ToWorker};

use super::JobManager;
use crate::coordination::Step;

impl JobManager {
    /// Each heartbeat reports the LIMIT again, so a lost order is repeated.
    pub(super) fn end_unwanted_sources(&self, step: &mut Step) {
        // The restore drill stops the sources itself.
        if self.graph.settings.pause_after_rows.is_some() {
            return;
        }
        let mut is_wanted: Vec<_> = self.graph.vertices.iter().map(|it| vec![false; it.operators.len()]).collect();
        for (id, vertex) in self.graph.vertices.iter().enumerate().rev() {
            for (at, operator) in vertex.operators.iter().enumerate().rev() {
                let mut counts = self.executions[id].iter().map(|execution| execution.metrics.operators.get(at));
                let is_sated = counts.all(|counts| counts.is_some_and(|counts| counts.sated));
                let takes_rows = !is_sated && (is_wanted[id][at] || matches!(operator.operation, Operation::Sink(_)));
                is_wanted[id][at] = takes_rows;
                operator.parent.into_iter().for_each(|parent| is_wanted[id][parent] |= takes_rows);
            }
            let takes_rows = is_wanted[id][0];
            vertex.inputs.iter().for_each(|edge| is_wanted[edge.from][edge.from_operator] |= takes_rows);
        }
        let running = self.sources().filter(|source| source.state() == TaskState::Running);
        let unwanted = running.map(|source| source.id.subtask).filter(|source| !is_wanted[source.vertex][0]);
        self.order(unwanted.collect(), step, ToWorker::EndInput);
    }
}
