//! Follows a job to its end: prints its rows, tells of its progress, and cancels it on Ctrl-C.

use std::io::{IsTerminal, Write, stderr};
use std::time::Duration;

use fuseline_cluster::JobHandle;
use fuseline_cluster::api::JobUpdate;
use fuseline_cluster::coordination::{JobState, Outcome, Progress};
use fuseline_plan::Diagnostic;
use fuseline_worker::wire;

use crate::interrupt::Interrupt;
use crate::output::ResultPrinter;
use crate::report;
use crate::stop::Stop;

/// How soon Ctrl-C is noticed.
const INTERRUPT_POLL: Duration = Duration::from_millis(20);

pub struct Follower<'a> {
    pub printer: Option<ResultPrinter>,
    pub interrupt: &'a Interrupt,
}

impl Follower<'_> {
    /// Whatever goes wrong here, the job is canceled and waited for, so that it leaves no
    /// half-written file. A job that is `remote` is also named, and tells of its progress.
    pub fn follow(mut self, job: &JobHandle, remote: bool) -> Result<(), Stop> {
        let mut status = remote.then(|| Status::of(job, self.printer.is_none()));
        let mut stop = self.printer.as_mut().and_then(|printer| printer.begin().err());
        let mut canceled = false;
        let outcome = loop {
            if self.interrupt.is_raised() {
                stop.get_or_insert(Stop::Interrupted);
            }
            if stop.is_some() && !std::mem::replace(&mut canceled, true) {
                self.printer = None;
                // A refusal means that the job has just ended, and a lost cluster shows in the updates.
                let _ = job.cancel();
            }
            let Some(update) = job.next(INTERRUPT_POLL)? else { continue };
            status.iter_mut().for_each(Status::erase);
            match (update, &mut self.printer) {
                (JobUpdate::Ended(outcome), _) => break outcome,
                (JobUpdate::Notice(notice), _) => report::notice(&Diagnostic::new(notice)),
                (JobUpdate::Progress(progress), _) => status.iter_mut().for_each(|status| status.show(&progress)),
                (JobUpdate::Rows(rows), Some(printer)) => {
                    stop = wire::decode(&rows).map_err(Stop::from).and_then(|chunk| printer.rows(&chunk)).err();
                }
                _ => {}
            }
        };
        self.conclude(stop, outcome, remote.then(|| format!("job {}", job.id)))
    }

    fn conclude(self, stop: Option<Stop>, outcome: Outcome, name: Option<String>) -> Result<(), Stop> {
        let result = match (stop, outcome.fault) {
            (Some(Stop::OutputClosed), _) => return Err(Stop::OutputClosed),
            (Some(stop), _) => Err(stop),
            // On a cluster it is a worker's output that has closed, and ours is as good as ever.
            (None, Some(fault)) if name.is_some() => {
                Err(Diagnostic { help: fault.advice, ..Diagnostic::new(fault.message) }.into())
            }
            (None, Some(fault)) => Err(fault.into()),
            (None, None) if outcome.state == JobState::Canceled => {
                Err(Stop::failed("the job was canceled by someone else"))
            }
            (None, None) => self.printer.map_or(Ok(()), ResultPrinter::finish),
        };
        if !matches!(result, Err(Stop::OutputClosed)) {
            report::losses(&outcome.losses);
            name.inspect(|name| report::line(&format!("{name} is {}", outcome.state)));
        }
        result
    }
}

/// A line on standard error that is rewritten in place or, off a terminal, repeated now and then.
struct Status {
    in_place: bool,
    shown: bool,
    updates: u64,
}

impl Status {
    const UPDATES_PER_LINE: u64 = 10;

    fn of(job: &JobHandle, prints_nothing: bool) -> Self {
        report::line(&format!("job {} was submitted", job.id));
        Self { in_place: stderr().is_terminal() && prints_nothing, shown: false, updates: 0 }
    }

    fn show(&mut self, Progress { state, rows_read, finished_subtasks, subtasks }: &Progress) {
        let line = format!(
            "{state}: {} read, {finished_subtasks} of {subtasks} subtasks finished",
            report::count(*rows_read, "row")
        );
        self.updates += 1;
        if self.in_place {
            self.shown = write!(stderr(), "{line}").is_ok();
        } else if !stderr().is_terminal() && self.updates % Self::UPDATES_PER_LINE == 3 {
            report::line(&line);
        }
    }

    fn erase(&mut self) {
        self.shown = self.shown && write!(stderr(), "\r\x1b[K").is_err();
    }
}
