//! The cluster of a local run: the same coordinators, with workers in this process or as its children.
//!
//! Workers are started for each job, with just its slots, since slots split a worker's memory.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use fuseline_expr::{Fault, Result};
use fuseline_plan::JobGraph;
use fuseline_worker::protocol::{FromWorker, WorkerId};
use fuseline_worker::{TaskManager, TaskManagerConfig};
use tokio::runtime::Runtime;

use crate::cluster::WorkerLink;
use crate::coordination::CoordinatorConfig;
use crate::{Cluster, JobHandle, rpc};

/// How long a worker process may take to register, and then to end by itself.
const START_PATIENCE: Duration = Duration::from_secs(60);
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(1);

pub struct LocalConfig {
    pub coordinator: CoordinatorConfig,
    /// Bytes, for all workers together.
    pub memory: u64,
    /// How many worker processes to start. With none, tasks run in this process.
    pub processes: u32,
    /// Makes the command that ends up in [`serve_parent`](crate::serve_parent) with these arguments.
    pub command: fn(&WorkerCommand) -> io::Result<Command>,
}

pub struct WorkerCommand<'a> {
    pub parent: SocketAddr,
    pub token: &'a str,
    pub id: &'a str,
    pub slots: u32,
    pub memory: u64,
}

/// Runs one job. Dropping it ends the workers, and waits for them.
pub struct LocalCluster {
    cluster: Cluster,
    embedded: Option<(Arc<TaskManager>, Arc<OnceLock<WorkerLink>>)>,
    network: Option<Runtime>,
    children: Vec<Child>,
}

impl LocalCluster {
    pub fn run(graph: JobGraph, config: &LocalConfig) -> Result<(Self, JobHandle)> {
        let cluster = Cluster::start(config.coordinator.clone())?;
        let mut local = Self { cluster, embedded: None, network: None, children: Vec::new() };
        if config.processes == 0 {
            local.embed(graph.slots(), config.memory)?;
        } else {
            local.spawn(graph.slots().div_ceil(config.processes), config)?;
        }
        let job = local.cluster.submit(graph)?;
        Ok((local, job))
    }

    fn embed(&mut self, slots: u32, memory: u64) -> Result<()> {
        let config = TaskManagerConfig { id: WorkerId("local".into()), slots, memory, data_bind: None };
        let worker = Arc::new(TaskManager::start(config, None)?);
        let link = Arc::new(OnceLock::new());
        let (cluster, target, way_back) = (self.cluster.clone(), Arc::downgrade(&worker), link.clone());
        worker.connect(Arc::new(move |message| match message {
            FromWorker::Register(registration) => {
                let target = target.clone();
                let outbox = move |message| target.upgrade().map_or((), |worker| worker.handle(message));
                way_back.get_or_init(|| cluster.attach(registration, Box::new(outbox)));
            }
            message => way_back.get().map_or((), |link: &WorkerLink| link.receive(message)),
        }));
        self.embedded = Some((worker, link));
        Ok(())
    }

    fn spawn(&mut self, slots: u32, config: &LocalConfig) -> Result<()> {
        let cannot = |error: io::Error| Fault::environment(format!("cannot start the worker processes: {error}"));
        let network = self.network.insert(rpc::runtime()?);
        let listener = network.block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).map_err(cannot)?;
        let parent = listener.local_addr().map_err(cannot)?;
        // Other users of the machine can reach loopback, and must not join the run.
        let token = format!("{:032x}", fastrand::u128(..));
        network.spawn(rpc::serve(listener, self.cluster.clone(), token.clone()));
        for number in 1..=config.processes {
            let (id, memory) = (format!("worker-{number}"), config.memory / u64::from(config.processes));
            let mut command =
                (config.command)(&WorkerCommand { parent, token: &token, id: &id, slots, memory }).map_err(cannot)?;
            self.children.push(command.stdin(Stdio::null()).spawn().map_err(cannot)?);
        }
        self.await_registrations()
    }

    /// The job must not start before the last worker has registered, or it would not be spread.
    fn await_registrations(&mut self) -> Result<()> {
        let started = Instant::now();
        while self.cluster.inspect(|coordinators| coordinators.resources.workers().count())? < self.children.len() {
            if let Some(status) = self.children.iter_mut().find_map(|child| child.try_wait().ok().flatten()) {
                return Err(Fault::environment(format!("a worker process was lost as it started ({status})")));
            }
            if started.elapsed() > START_PATIENCE {
                return Err(Fault::environment(format!(
                    "the worker processes did not register within {START_PATIENCE:?}"
                )));
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }
}

impl Drop for LocalCluster {
    fn drop(&mut self) {
        if let Some((worker, link)) = self.embedded.take() {
            link.get().inspect(|link| link.close("the run is over".into()));
            worker.shutdown();
        }
        // This closes the connections, which tells the children to end.
        drop(self.network.take());
        let asked = Instant::now();
        for child in &mut self.children {
            while matches!(child.try_wait(), Ok(None)) && asked.elapsed() < EXIT_PATIENCE {
                std::thread::sleep(POLL);
            }
            // Both fail only if the child is already gone.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
