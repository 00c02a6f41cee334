//! The rows of a SELECT, on their way from the tasks to the client.
//!
//! Invariant: in a job with checkpoints, the client gets a row only once a checkpoint after it is
//! complete, so a restart repeats none. A task must get credit for rows that are held, or no barrier
//! could follow them. It goes without while the client lags, or when it has passed the barrier.

use fuseline_worker::protocol::TaskId;

/// Beyond this, held rows call for an early checkpoint, and rows that the client has yet to take slow the job.
const PILE_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct HeldRows {
    held: Vec<Held>,
    held_bytes: usize,
    untaken_bytes: usize,
    /// One for each chunk that its task has had no credit for, with the barrier before the chunk.
    owed: Vec<(TaskId, u64)>,
}

struct Held {
    task: TaskId,
    after: u64,
    chunk: Vec<u8>,
}

impl HeldRows {
    pub fn hold(&mut self, task: TaskId, after: u64, chunk: Vec<u8>) {
        self.held_bytes += chunk.len();
        self.held.push(Held { task, after, chunk });
        self.owed.push((task, after));
    }

    pub fn pile_up(&self) -> bool {
        self.held_bytes > PILE_BYTES
    }

    /// The chunks that a complete checkpoint covers, in their order.
    pub fn release(&mut self, checkpoint: u64) -> Vec<(TaskId, Vec<u8>)> {
        let covered = self.held.extract_if(.., |held| held.after < checkpoint);
        let released: Vec<_> = covered.map(|held| (held.task, held.chunk)).collect();
        let bytes: usize = released.iter().map(|(_, chunk)| chunk.len()).sum();
        self.held_bytes -= bytes;
        self.untaken_bytes += bytes;
        released
    }

    pub fn taken(&mut self, bytes: usize) {
        self.untaken_bytes = self.untaken_bytes.saturating_sub(bytes);
    }

    /// Forgets the rows of attempts that are over, as the next attempts will make them again.
    pub fn discard(&mut self, is_over: impl Fn(TaskId) -> bool) {
        self.held.retain(|held| !is_over(held.task));
        self.held_bytes = self.held.iter().map(|held| held.chunk.len()).sum();
    }

    /// The tasks that may each send one more chunk, given the checkpoint that is under way.
    pub fn take_credits(&mut self, under_way: Option<u64>) -> Vec<TaskId> {
        if self.untaken_bytes > PILE_BYTES {
            return Vec::new();
        }
        let waits_from = under_way.filter(|_| self.pile_up()).unwrap_or(u64::MAX);
        self.owed.extract_if(.., |(_, after)| *after < waits_from).map(|(task, _)| task).collect()
    }
}

#[cfg(test)]
mod tests {
    use fuseline_plan::SubtaskId;
    use fuseline_worker::protocol::JobId;

    use super::*;

    fn task(index: u32) -> TaskId {
        TaskId { job: JobId(1), subtask: SubtaskId { vertex: 0, index }, attempt: 0 }
    }

    #[test]
    fn rows_leave_with_the_checkpoint_after_them_unless_their_task_restarts() {
        let mut rows = HeldRows::default();
        [(0, 0), (1, 0), (0, 1), (1, 1)]
            .into_iter()
            .for_each(|(at, after)| rows.hold(task(at), after, vec![after as u8]));
        assert_eq!(rows.release(1), [(task(0), vec![0]), (task(1), vec![0])]);
        rows.discard(|id| id == task(0));
        assert_eq!(rows.release(3), [(task(1), vec![1])]);
    }

    #[test]
    fn a_pile_slows_only_tasks_that_the_checkpoint_does_not_wait_for() {
        let mut rows = HeldRows::default();
        rows.hold(task(0), 0, vec![0; PILE_BYTES + 1]);
        rows.hold(task(1), 1, vec![0]);
        assert_eq!(rows.take_credits(Some(1)), [task(0)]);
        rows.release(1);
        assert_eq!(rows.take_credits(None), []);
        rows.taken(PILE_BYTES + 1);
        assert_eq!(rows.take_credits(None), [task(1)]);
    }
}
