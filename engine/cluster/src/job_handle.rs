//! A client's hold on the job that it submitted, here or to a standing cluster.

use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use fuseline_expr::{Fault, Result};
use fuseline_worker::protocol::JobId;

use crate::api::JobUpdate;

pub struct JobHandle {
    pub id: JobId,
    next: Box<dyn Fn(Duration) -> Result<Option<JobUpdate>>>,
    end: Box<dyn Fn(End) -> Result<()>>,
}

pub(crate) enum End {
    Cancel,
    Stop,
}

impl JobHandle {
    pub(crate) fn new<Event: 'static>(
        id: JobId,
        events: Receiver<Event>,
        take: impl Fn(Event) -> Result<JobUpdate> + 'static,
        end: impl Fn(End) -> Result<()> + 'static,
    ) -> Self {
        let next = move |wait| match events.recv_timeout(wait) {
            Ok(event) => take(event).map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Fault::internal("a job's updates stopped before it ended")),
        };
        Self { id, next: Box::new(next), end: Box::new(end) }
    }

    /// The next update, or `None` if none comes within `wait`. Workers send only a few chunks ahead
    /// of this call, so a slow reader slows the job.
    pub fn next(&self, wait: Duration) -> Result<Option<JobUpdate>> {
        (self.next)(wait)
    }

    pub fn cancel(&self) -> Result<()> {
        (self.end)(End::Cancel)
    }

    /// Has the job end with a savepoint in its `savepoint_folder`. The outcome names the savepoint,
    /// or else [`JobUpdate::StopFailed`] comes.
    pub fn stop(&self) -> Result<()> {
        (self.end)(End::Stop)
    }
}
