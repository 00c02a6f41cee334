//! The life of a TaskManager in a process of its own.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use fuseline_expr::{Fault, Result};
use fuseline_worker::protocol::WorkerId;
use fuseline_worker::{TaskManager, TaskManagerConfig};
use tokio::sync::mpsc::unbounded_channel;

use crate::rpc::{self, Connection};

/// Works for the run that started this process, until its connection closes. The system closes it
/// however that run ends, so no worker is left behind.
pub fn serve_parent(parent: SocketAddr, token: &str, id: &str, slots: u32, memory: u64) -> Result<()> {
    let runtime = rpc::runtime()?;
    let config =
        TaskManagerConfig { id: WorkerId(id.into()), slots, memory, data_bind: Some((Ipv4Addr::LOCALHOST, 0).into()) };
    let worker = TaskManager::start(config, Some(runtime.handle().clone()))?;
    let connection = runtime.block_on(Connection::open(parent, token));
    let connection =
        connection.map_err(|error| Fault::environment(format!("cannot reach the run at {parent}: {error}")))?;
    let (outbox, outgoing) = unbounded_channel();
    worker.connect(Arc::new(move |message| drop(outbox.send(message))));
    // A closed connection is the usual way to end, so how it closed does not matter.
    let _ = runtime.block_on(connection.exchange(outgoing, |message| worker.handle(message)));
    worker.shutdown();
    runtime.shutdown_background();
    Ok(())
}
