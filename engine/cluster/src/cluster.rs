//! Runs the coordinators on a thread: gives them messages and the time, and carries out their commands.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};
use fuseline_expr::{Fault, Result, STACK_BYTES};
use fuseline_plan::JobGraph;
use fuseline_worker::protocol::{FromWorker, JobId, Registration, ToWorker, WorkerId};

use crate::JobHandle;
use crate::coordination::{Command, CoordinatorConfig, Coordinators, JobEvent, Millis, Step, Submission};

const TICK: Duration = Duration::from_millis(50);

/// A handle on running coordinators. Their thread ends with the last handle.
#[derive(Clone)]
pub struct Cluster {
    inputs: Sender<Input>,
}

type Input = Box<dyn FnOnce(&mut Driver, &mut Step) + Send>;

/// The way to one worker. Dropping it closes the connection.
pub(crate) type Outbox = Box<dyn Fn(ToWorker) + Send>;

/// One connection from a worker. A worker that connects again supersedes its earlier link.
pub(crate) struct WorkerLink {
    cluster: Cluster,
    worker: WorkerId,
    identity: Arc<()>,
}

struct Driver {
    coordinators: Coordinators,
    workers: HashMap<WorkerId, (Arc<()>, Outbox)>,
    followers: HashMap<JobId, Sender<JobEvent>>,
}

impl Cluster {
    pub fn start(config: CoordinatorConfig) -> Result<Self> {
        let (inputs, received) = unbounded();
        let driver =
            Driver { coordinators: Coordinators::new(config), workers: HashMap::new(), followers: HashMap::new() };
        let thread = std::thread::Builder::new().name("coordinators".into()).stack_size(STACK_BYTES);
        thread
            .spawn(move || driver.run(&received))
            .map_err(|error| Fault::environment(format!("cannot start a thread: {error}")))?;
        Ok(Self { inputs })
    }

    /// Lists the job's input, which may take a while, and starts the job.
    pub fn submit(&self, graph: JobGraph) -> Result<JobHandle> {
        let submission = Submission::prepare(graph)?;
        let id = JobId(fastrand::u128(..));
        let (follower, events) = unbounded();
        self.tell(move |driver, step| {
            driver.followers.insert(id, follower);
            driver.coordinators.submit(id, submission, step);
        });
        Ok(JobHandle::new(id, self.clone(), events))
    }

    pub fn cancel(&self, job: JobId) {
        self.tell(move |driver, step| driver.coordinators.cancel(job, step));
    }

    /// Looks at the coordinators between two of their steps.
    pub fn inspect<T: Send + 'static>(&self, look: impl FnOnce(&Coordinators) -> T + Send + 'static) -> Result<T> {
        let (answer, answered) = crossbeam_channel::bounded(1);
        self.tell(move |driver, _| drop(answer.send(look(&driver.coordinators))));
        answered.recv().map_err(|_| Fault::internal("the coordinators have stopped"))
    }

    pub(crate) fn send(&self, worker: WorkerId, message: ToWorker) {
        self.tell(move |_, step| step.commands.push(Command::Send(worker, message)));
    }

    pub(crate) fn attach(&self, registration: Registration, outbox: Outbox) -> WorkerLink {
        let link = WorkerLink { cluster: self.clone(), worker: registration.worker.clone(), identity: Arc::new(()) };
        let (worker, identity) = (link.worker.clone(), link.identity.clone());
        self.tell(move |driver, step| {
            driver.coordinators.lose_worker(&worker, "it connected anew", step);
            driver.carry_out(step);
            driver.workers.insert(worker.clone(), (identity, outbox));
            driver.coordinators.receive(&worker, FromWorker::Register(registration), step);
        });
        link
    }

    fn tell(&self, input: impl FnOnce(&mut Driver, &mut Step) + Send + 'static) {
        // If the thread has died, followers learn it from their closed channels.
        let _ = self.inputs.send(Box::new(input));
    }
}

impl WorkerLink {
    pub fn receive(&self, message: FromWorker) {
        self.tell(|coordinators, worker, step| coordinators.receive(worker, message, step));
    }

    /// `how` completes the sentence "the worker was lost: ...".
    pub fn close(&self, how: String) {
        self.tell(move |coordinators, worker, step| coordinators.lose_worker(worker, &how, step));
    }

    fn tell(&self, input: impl FnOnce(&mut Coordinators, &WorkerId, &mut Step) + Send + 'static) {
        let (worker, identity) = (self.worker.clone(), self.identity.clone());
        self.cluster.tell(move |driver, step| {
            if driver.workers.get(&worker).is_some_and(|(present, _)| Arc::ptr_eq(present, &identity)) {
                input(&mut driver.coordinators, &worker, step);
            }
        });
    }
}

impl Driver {
    fn run(mut self, inputs: &Receiver<Input>) {
        let epoch = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let started = Instant::now();
        let mut next_tick = started + TICK;
        loop {
            let input = inputs.recv_deadline(next_tick);
            let now = Instant::now();
            let mut step = Step::at((epoch + (now - started)).as_millis() as Millis);
            match input {
                Ok(input) => input(&mut self, &mut step),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if now >= next_tick {
                self.coordinators.tick(&mut step);
                next_tick = now + TICK;
            }
            self.carry_out(&mut step);
        }
    }

    fn carry_out(&mut self, step: &mut Step) {
        for command in step.commands.drain(..) {
            match command {
                Command::Send(worker, message) => {
                    if let Some((_, outbox)) = self.workers.get(&worker) {
                        outbox(message);
                    }
                }
                Command::Disconnect(worker) => drop(self.workers.remove(&worker)),
                Command::Notify(job, event) => {
                    let is_last = matches!(event, JobEvent::Ended(_));
                    if self.followers.get(&job).is_some_and(|follower| follower.send(event).is_err() || is_last) {
                        self.followers.remove(&job);
                    }
                }
            }
        }
    }
}
