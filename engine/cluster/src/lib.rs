//! Dispatcher, JobManager and ResourceManager, and what connects them to workers and clients.
//!
//! The three are synchronous state machines under [`coordination`]: messages and ticks in, commands
//! out. They touch no clock, thread or socket; [`Cluster`] does that for them.

mod cluster;
pub mod coordination;
mod job_handle;
mod local;
mod machine;
mod rpc;
mod worker_process;

pub use cluster::Cluster;
pub use job_handle::{JobHandle, JobUpdate};
pub use local::{LocalCluster, LocalConfig, WorkerCommand};
pub use machine::default_memory;
pub use worker_process::serve_parent;
