//! How other threads wake a task, or stop it.
//!
//! A task that waits for input or for credit waits here, so stopping it wakes it wherever it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use fuseline_expr::{Fault, FaultKind, Result};
use parking_lot::{Condvar, Mutex};

use crate::meter::{Activity, Meter};

pub struct Control {
    /// Whether there is a fault. Readers and writers watch it too.
    stopped: Arc<AtomicBool>,
    state: Mutex<State>,
    changed: Condvar,
    pub meter: Meter,
}

#[derive(Default)]
struct State {
    woken: bool,
    fault: Option<Fault>,
}

impl Control {
    pub fn new(operators: usize) -> Arc<Self> {
        let meter = Meter::new(operators);
        Arc::new(Self { stopped: Arc::default(), state: Mutex::default(), changed: Condvar::new(), meter })
    }

    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        self.stopped.clone()
    }

    /// Makes every later [`check`](Self::check) fail. The first fault stands.
    pub fn stop(&self, fault: Fault) {
        self.state.lock().fault.get_or_insert(fault);
        self.stopped.store(true, Ordering::Release);
        self.wake();
    }

    pub fn cancel(&self) {
        self.stop(Fault::new(FaultKind::Canceled, "the task was canceled"));
    }

    pub fn check(&self) -> Result<()> {
        if !self.stopped.load(Ordering::Acquire) {
            return Ok(());
        }
        self.state.lock().fault.clone().map_or(Ok(()), Err)
    }

    /// Ends the task's current wait or, if it is not waiting, its next.
    pub fn wake(&self) {
        self.state.lock().woken = true;
        self.changed.notify_one();
    }

    /// Sleeps until the task is woken, which may be for another reason than the caller's.
    pub fn wait(&self, activity: Activity, until: Option<Instant>) -> Result<()> {
        self.check()?;
        self.meter.during(activity, || {
            let mut state = self.state.lock();
            match until {
                _ if state.woken => {}
                Some(until) => _ = self.changed.wait_until(&mut state, until),
                None => self.changed.wait(&mut state),
            }
            state.woken = false;
        });
        self.check()
    }
}
