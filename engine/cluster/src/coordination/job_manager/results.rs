//! Passes a SELECT's rows to the client, and the client's credit back to the tasks.

use fuseline_worker::protocol::{TaskId, ToWorker};

use super::JobManager;
use crate::coordination::{JobEvent, Step};

impl JobManager {
    pub(in crate::coordination) fn rows_arrived(&mut self, task: TaskId, after: u64, chunk: Vec<u8>, step: &mut Step) {
        if self.live(task).is_none() {
            return;
        }
        if self.checkpoints.is_periodic() {
            self.rows.hold(task, after, chunk);
        } else if !self.is_stopping(task.subtask) {
            self.has_shown_rows = true;
            step.notify(self.id, JobEvent::Rows { task, chunk });
        }
    }

    pub(in crate::coordination) fn rows_taken(&mut self, task: TaskId, bytes: usize, step: &mut Step) {
        if self.checkpoints.is_periodic() { self.rows.taken(bytes) } else { self.credit(task, step) }
    }

    pub(super) fn release_rows(&mut self, checkpoint: u64, step: &mut Step) {
        for (task, chunk) in self.rows.release(checkpoint) {
            step.notify(self.id, JobEvent::Rows { task, chunk });
        }
    }

    pub(super) fn give_credit(&mut self, step: &mut Step) {
        self.rows.take_credits(self.checkpoints.under_way()).into_iter().for_each(|task| self.credit(task, step));
    }

    fn credit(&self, task: TaskId, step: &mut Step) {
        if let Some(slot) = self.live(task).and_then(|_| self.location(task.subtask)) {
            step.send(&slot.worker, ToWorker::RowsTaken(task));
        }
    }
}
