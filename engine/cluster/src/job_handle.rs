//! A client's hold on the job that it submitted.

use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use fuseline_expr::{Chunk, Fault, Result};
use fuseline_worker::protocol::{JobId, ToWorker};
use fuseline_worker::wire;

use crate::Cluster;
use crate::coordination::{JobEvent, Outcome};

/// Dropping it cancels the job.
pub struct JobHandle {
    id: JobId,
    cluster: Cluster,
    events: Receiver<JobEvent>,
}

pub enum JobUpdate {
    Notice(String),
    Rows(Chunk),
    /// The last update.
    Ended(Outcome),
}

impl JobHandle {
    pub(crate) fn new(id: JobId, cluster: Cluster, events: Receiver<JobEvent>) -> Self {
        Self { id, cluster, events }
    }

    /// The next update, or `None` if none comes within `wait`. Workers send only a few chunks ahead
    /// of this call, so a slow reader slows the job.
    pub fn next(&self, wait: Duration) -> Result<Option<JobUpdate>> {
        Ok(Some(match self.events.recv_timeout(wait) {
            Ok(JobEvent::Notice(notice)) => JobUpdate::Notice(notice),
            Ok(JobEvent::Rows { worker, task, chunk }) => {
                self.cluster.send(worker, ToWorker::RowsTaken(task));
                JobUpdate::Rows(wire::decode(&chunk)?)
            }
            Ok(JobEvent::Ended(outcome)) => JobUpdate::Ended(outcome),
            Err(RecvTimeoutError::Timeout) => return Ok(None),
            Err(RecvTimeoutError::Disconnected) => return Err(Fault::internal("the coordinators have stopped")),
        }))
    }

    pub fn cancel(&self) {
        self.cluster.cancel(self.id);
    }
}

impl Drop for JobHandle {
    fn drop(&mut self) {
        self.cancel();
    }
}
