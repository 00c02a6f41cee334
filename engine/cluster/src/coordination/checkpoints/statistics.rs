//! What a job's checkpoints and savepoints came to, for people and for the REST API.

use std::collections::VecDeque;

use crate::coordination::Millis;

const HISTORY: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct CheckpointStatistics {
    /// The numbers of checkpoints and savepoints that ended so, and of starts from one.
    pub completed: u64,
    pub failed: u64,
    pub restored: u64,
    /// The latest few, from the latest back.
    pub history: VecDeque<CheckpointRecord>,
    pub latest_completed: Option<CheckpointRecord>,
    pub latest_savepoint: Option<CheckpointRecord>,
    pub latest_failed: Option<CheckpointRecord>,
    pub latest_restored: Option<RestoreRecord>,
}

#[derive(Clone, Debug)]
pub struct CheckpointRecord {
    pub id: u64,
    pub is_savepoint: bool,
    pub status: CheckpointStatus,
    pub triggered_at: Millis,
    pub ended_at: Option<Millis>,
    pub subtasks: usize,
    pub acknowledged: usize,
    /// The size of all its state, and of the part that no earlier checkpoint had written.
    pub state_bytes: u64,
    pub written_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckpointStatus {
    InProgress,
    /// With its location.
    Completed(String),
    /// With the reason.
    Failed(String),
}

#[derive(Clone, Debug)]
pub struct RestoreRecord {
    pub id: u64,
    pub is_savepoint: bool,
    pub location: String,
    pub at: Millis,
}

impl CheckpointStatistics {
    pub fn in_progress(&self) -> Option<&CheckpointRecord> {
        self.history.front().filter(|record| record.status == CheckpointStatus::InProgress)
    }

    pub(super) fn begin(&mut self, id: u64, is_savepoint: bool, subtasks: usize, now: Millis) {
        self.history.truncate(HISTORY - 1);
        self.history.push_front(CheckpointRecord {
            id,
            is_savepoint,
            status: CheckpointStatus::InProgress,
            triggered_at: now,
            ended_at: None,
            subtasks,
            acknowledged: 0,
            state_bytes: 0,
            written_bytes: 0,
        });
    }

    pub(super) fn acknowledge(&mut self, state_bytes: u64, written_bytes: u64) {
        if let Some(record) = self.history.front_mut() {
            record.acknowledged += 1;
            record.state_bytes += state_bytes;
            record.written_bytes += written_bytes;
        }
    }

    /// Ends the one in progress, with its location or the reason for its failure.
    pub(super) fn end(&mut self, outcome: Result<String, String>, now: Millis) {
        let Some(record) = self.history.front_mut() else { return };
        let (count, latest) = match (&outcome, record.is_savepoint) {
            (Ok(_), false) => (&mut self.completed, &mut self.latest_completed),
            (Ok(_), true) => (&mut self.completed, &mut self.latest_savepoint),
            (Err(_), _) => (&mut self.failed, &mut self.latest_failed),
        };
        record.status = outcome.map_or_else(CheckpointStatus::Failed, CheckpointStatus::Completed);
        record.ended_at = Some(now);
        *count += 1;
        *latest = Some(record.clone());
    }

    pub(super) fn restore(&mut self, record: RestoreRecord) {
        self.restored += 1;
        self.latest_restored = Some(record);
    }
}
