//! What befalls the simulated cluster, besides bad messages and bad writes.

use fuseline_expr::Fault;
use fuseline_worker::protocol::TaskState;

use super::jobs::Job;
use super::world::{Delivery, World, coordinators};
use crate::coordination::{SavepointRequest, Then, Work};

impl World {
    pub fn disturb(&mut self) {
        let worker = self.rng.choice(0..self.workers.len());
        let job = self.rng.usize(..self.jobs.len());
        match (self.rng.u8(..100), worker) {
            (0..2, Some(worker)) => self.crash_worker(worker),
            (2..4, Some(worker)) => self.workers[worker].frozen_until = self.now + self.rng.u64(..5_000),
            (4..7, Some(worker)) => self.fail_task(worker),
            (7..13, _) => self.ask_for_savepoint(job),
            (13, _) => self.cancel(job),
            (14..16, _) => self.crash_jobmanager(),
            _ => {}
        }
    }

    fn crash_worker(&mut self, at: usize) {
        let worker = self.workers.remove(at);
        self.log(format_args!("{} crashes", worker.id));
        worker.tasks.iter().for_each(|(_, task)| task.vanish(&mut self.channels));
        self.after(0..500, Delivery::ConnectionClosed(worker.id));
    }

    fn fail_task(&mut self, at: usize) {
        self.with_worker(at, |worker, around| {
            if let Some((_, task)) = around.rng.choice(&mut worker.tasks) {
                task.end(TaskState::Failed, Some(Fault::environment("a read has failed")), around);
            }
        });
    }

    fn ask_for_savepoint(&mut self, job: usize) {
        let Some(id) = self.jobs[job].running else { return };
        let (stop, drain) = (Then::Stop { drain: false }, Then::Stop { drain: true });
        let then = [Then::Continue, Then::Continue, Then::Cancel, stop, drain][self.rng.usize(..5)];
        self.log(format_args!("{id} is asked for a savepoint, and then to {then:?}"));
        // A job that is ending refuses.
        self.step(|all, step| drop(all.savepoint(id, SavepointRequest { id: None, folder: None, then }, step)));
    }

    fn cancel(&mut self, job: usize) {
        if let Some(id) = self.jobs[job].running.filter(|_| self.jobs[job].is_periodic()) {
            self.log(format_args!("{id} is canceled"));
            self.step(|all, step| all.cancel(id, step));
        }
    }

    /// Each job is resumed from what is newest in its folder. Its workers go on for a while.
    fn crash_jobmanager(&mut self) {
        // A job that is clearing up has done its work, and may have nothing left to resume from.
        let is_clearing =
            |it: &Delivery| matches!(it, Delivery::Work(_, Work::RemoveCheckpoints | Work::Discard { .. }));
        if !self.jobs.iter().all(Job::survives_a_crash) || self.in_flight.values().any(is_clearing) {
            return;
        }
        self.log(format_args!("the jobmanager crashes"));
        let crashed = std::mem::replace(&mut self.coordinators, coordinators(&mut self.rng));
        crashed.resources.workers().for_each(|worker| self.disconnect(&worker.registration.worker));
        for (_, delivery) in self.in_flight.extract_if(.., |_, delivery| matches!(delivery, Delivery::Work(..))) {
            if let (Delivery::Work(job, work), true) = (delivery, self.rng.bool()) {
                self.storage.perform(job, work, false);
            }
        }
        for number in 0..self.jobs.len() {
            if let Job { running: Some(id), origin, .. } = &self.jobs[number] {
                self.submit(number, self.storage.newest_of(*id).or(origin.clone()));
            }
        }
    }
}
