//! Ctrl-C, as a flag that the client looks at while it follows a job.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::SIGINT;
use signal_hook::flag;

use crate::stop::Stop;

#[derive(Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// For the shell, which outlives any number of them.
    pub fn cancels_only() -> Result<Self, Stop> {
        let interrupt = Self::default();
        flag::register(SIGINT, interrupt.0.clone()).map_err(cannot_catch)?;
        Ok(interrupt)
    }

    /// For a script: the first Ctrl-C cancels its job in good order, and a second does not wait.
    pub fn ends_the_process(&self) -> Result<(), Stop> {
        flag::register_conditional_shutdown(SIGINT, 130, self.0.clone()).map_err(cannot_catch)?;
        flag::register(SIGINT, self.0.clone()).map(drop).map_err(cannot_catch)
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn clear(&self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

fn cannot_catch(error: std::io::Error) -> Stop {
    Stop::failed(format!("cannot catch Ctrl-C: {error}"))
}
