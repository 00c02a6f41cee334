//! Carries out a script's statements: plans each job, runs it, and prints what it gives.

use std::sync::Arc;
use std::time::Duration;

use fuseline_cluster::coordination::JobState;
use fuseline_cluster::{JobHandle, JobUpdate, LocalCluster};
use fuseline_connectors::BuiltIn;
use fuseline_frontend::{Action, Job, Script, Session, Settings, Severity};
use fuseline_plan::{Diagnostic, ExplainDetail, JobGraph};

use crate::cli::ExecutionArgs;
use crate::interrupt::Interrupt;
use crate::output::{self, Format, ResultPrinter};
use crate::script::ScriptText;
use crate::stop::Stop;
use crate::{configuration, report};

/// How soon Ctrl-C is noticed.
const INTERRUPT_POLL: Duration = Duration::from_millis(20);

pub struct Runner {
    pub interrupt: Interrupt,
    session: Session,
    workers: Option<u32>,
    format: Format,
}

impl Runner {
    pub fn new(arguments: &ExecutionArgs, interrupt: Interrupt) -> Result<Self, Stop> {
        let session = Session::new(configuration::submitted_settings(&arguments.settings)?, Arc::new(BuiltIn));
        Ok(Self { interrupt, session, workers: arguments.workers, format: arguments.format })
    }

    /// Lets a statement leave work for later ones, as a lone `let` does.
    pub fn make_interactive(&mut self) {
        self.session.make_interactive();
    }

    pub fn run(&mut self, text: &ScriptText) -> Result<(), Stop> {
        let mut script = self.session.open(&text.name, &text.text, text.language);
        while let Some(action) = next_action(&mut self.session, &mut script)? {
            match action {
                _ if self.interrupt.is_raised() => return Err(Stop::Interrupted),
                Action::Run(job) => self.run_job(&job).inspect_err(|_| {
                    job.creates.iter().for_each(|table| self.session.forget_table(table));
                })?,
                Action::Explain(job, detail) => explain(&self.session, &job, &detail)?,
                Action::Show { columns, rows } => output::print_listing(self.format, &columns, &rows)?,
            }
        }
        Ok(())
    }

    fn run_job(&self, job: &Job) -> Result<(), Stop> {
        let graph = plan(&self.session, job)?;
        let printer = ResultPrinter::for_job(&graph, self.format)?;
        let (_cluster, handle) =
            LocalCluster::run(graph, &configuration::local_cluster(self.session.settings(), self.workers))?;
        self.follow(&handle, printer)
    }

    /// Prints a job's rows until it ends. Whatever goes wrong here, the job is canceled and waited
    /// for, so that it leaves no half-written file.
    fn follow(&self, job: &JobHandle, mut printer: Option<ResultPrinter>) -> Result<(), Stop> {
        let mut stop = printer.as_mut().and_then(|printer| printer.begin().err());
        let outcome = loop {
            if self.interrupt.is_raised() {
                stop.get_or_insert(Stop::Interrupted);
            }
            if stop.is_some() {
                printer = None;
                job.cancel();
            }
            match (job.next(INTERRUPT_POLL)?, &mut printer) {
                (Some(JobUpdate::Ended(outcome)), _) => break outcome,
                (Some(JobUpdate::Notice(notice)), _) => report::notice(&Diagnostic::new(notice)),
                (Some(JobUpdate::Rows(chunk)), Some(printer)) => stop = printer.rows(&chunk).err(),
                _ => {}
            }
        };
        let result = match (stop, outcome.fault) {
            (Some(stop), _) => Err(stop),
            (None, Some(fault)) => Err(fault.into()),
            (None, None) if outcome.state == JobState::Canceled => Err(Stop::failed("the job was canceled")),
            (None, None) => printer.map_or(Ok(()), ResultPrinter::finish),
        };
        if !matches!(result, Err(Stop::OutputClosed)) {
            report::losses(&outcome.losses);
        }
        result
    }
}

pub fn explain_last_job(settings: Settings, text: &ScriptText, detail: &ExplainDetail) -> Result<(), Stop> {
    let mut session = Session::new(settings, Arc::new(BuiltIn));
    let mut script = session.open(&text.name, &text.text, text.language);
    let mut last = None;
    while let Some(action) = next_action(&mut session, &mut script)? {
        if let Action::Run(job) | Action::Explain(job, _) = action {
            last = Some(job);
        }
    }
    let no_job =
        || Diagnostic::new(format!("{} has no job to explain", text.name)).help("end it with a SELECT or an INSERT");
    explain(&session, &last.ok_or_else(no_job)?, detail)
}

fn next_action(session: &mut Session, script: &mut Script) -> Result<Option<Action>, Stop> {
    let action = session.next(script);
    for notice in session.take_notices() {
        report::line(&report::render(session.sources(), &notice, Severity::Notice));
    }
    action.map_err(|error| refusal(session, &error))
}

fn plan(session: &Session, job: &Job) -> Result<JobGraph, Stop> {
    fuseline_planner::plan(&job.graph, &job.settings, &BuiltIn).map_err(|error| refusal(session, &error))
}

fn explain(session: &Session, job: &Job, detail: &ExplainDetail) -> Result<(), Stop> {
    let graph = plan(session, job)?;
    let compilations = fuseline_operators::describe(&graph, detail.ir);
    output::print_text(&fuseline_planner::explain(&job.graph, &graph, &compilations, detail))
}

fn refusal(session: &Session, error: &Diagnostic) -> Stop {
    Stop::Failed(report::render(session.sources(), error, Severity::Error))
}
