//! Ways to start and stop workers on demand.

mod children;
mod command;
mod process;

use std::sync::Arc;

use fuseline_worker::Token;
use fuseline_worker::protocol::WorkerId;

pub use command::CommandProvider;
pub use process::ProcessProvider;

/// The variable from which every process reads the token. Arguments would show it to all users.
pub const TOKEN_VARIABLE: &str = "FUSELINE_TOKEN";

/// Runs on the coordinators' thread, so no method may wait. Dropping it waits, for a short while,
/// until what it has been told to stop is gone.
pub trait Provider: Send {
    /// Has a worker started that will register under this id.
    fn start(&mut self, worker: &WorkerId);

    /// Gives back whatever `start` took, whether the worker is idle, lost, or never came.
    fn stop(&mut self, worker: &WorkerId);

    /// The workers that it has since found will not come or stay, each with the reason.
    fn failures(&mut self) -> Vec<(WorkerId, String)>;
}

type Arguments = dyn Fn(&WorkerId) -> Vec<String> + Send + Sync;

/// How a worker is to be started, wherever that happens.
#[derive(Clone)]
pub struct WorkerLaunch {
    /// The arguments of the `fuseline` binary for the worker with this id.
    pub arguments: Arc<Arguments>,
    pub token: Token,
}
