//! From a script's statements to job graphs and their explanations, with nothing run.

use std::collections::BTreeSet;
use std::sync::Arc;

use fuseline_connectors::BuiltIn;
use fuseline_expr::Fault;
use fuseline_frontend::{Action, Job, Language, Script, Session, Settings, Severity};
use fuseline_plan::{Diagnostic, ExplainDetail, JobGraph, JobSettings, Operation, Sink};
use fuseline_planner::{Analysis, Plan};
use fuseline_web::{ScriptLanguage, ScriptRequest};

use crate::script::ScriptText;
use crate::stop::Stop;
use crate::{output, report, restore};

pub fn session(settings: Settings) -> Session {
    Session::new(settings, Arc::new(BuiltIn))
}

pub fn next_action(session: &mut Session, script: &mut Script) -> Result<Option<Action>, Stop> {
    let action = session.next(script);
    for notice in session.take_notices() {
        report::line(&report::render(session.sources(), &notice, Severity::Notice));
    }
    action.map_err(|error| refusal(session, &error))
}

pub fn plan(session: &Session, job: &Job, settings: &JobSettings) -> Result<JobGraph, Stop> {
    job_graph(job, settings).map_err(|error| refusal(session, &error))
}

fn job_graph(job: &Job, settings: &JobSettings) -> Result<JobGraph, Diagnostic> {
    fuseline_planner::plan(&job.graph, &restore::anchored_settings(settings)?, &BuiltIn)
}

/// Makes paths mean on any worker what they mean here, and names a job that has no name as Flink does.
pub fn for_cluster(mut graph: JobGraph) -> Result<JobGraph, Fault> {
    graph.tables_mut().try_for_each(fuseline_connectors::anchor_paths)?;
    if graph.settings.name == JobSettings::default().name {
        let operators = graph.vertices.iter().flat_map(|vertex| &vertex.operators);
        let sinks = operators.filter_map(|operator| match &operator.operation {
            Operation::Sink(Sink::Table(table)) => Some(table.name.as_str()),
            _ => None,
        });
        let sinks: Vec<_> = BTreeSet::from_iter(sinks).into_iter().collect();
        graph.settings.name =
            if sinks.is_empty() { "collect".into() } else { format!("insert-into_{}", sinks.join(",")) };
    }
    Ok(graph)
}

pub fn explain(session: &Session, job: &Job, detail: &ExplainDetail) -> Result<(), Stop> {
    print_plan(job, &plan(session, job, &job.settings)?, detail, None)
}

pub fn print_plan(
    job: &Job,
    graph: &JobGraph,
    detail: &ExplainDetail,
    analysis: Option<&Analysis>,
) -> Result<(), Stop> {
    let compilations = fuseline_operators::describe(graph, detail.ir);
    let state = restore::remarks(graph)?;
    let plan = Plan {
        logical: &job.graph,
        job: graph,
        compilations: &compilations,
        connectors: &BuiltIn,
        state: state.as_deref(),
        analysis,
    };
    output::print_text(&fuseline_planner::explain(&plan, detail))
}

pub fn explain_last_job(settings: Settings, text: &ScriptText, detail: &ExplainDetail) -> Result<(), Stop> {
    let mut session = session(settings);
    let job = last_job(&mut session, text)?;
    explain(&session, &job, detail)
}

/// Reads a script to its end, and runs none of its jobs.
pub fn last_job(session: &mut Session, text: &ScriptText) -> Result<Job, Stop> {
    let mut script = session.open(&text.name, &text.text, text.language);
    let mut last = None;
    while let Some(action) = next_action(session, &mut script)? {
        if let Action::Run(job) | Action::Explain(job, _) = action {
            last = Some(job);
        }
    }
    let no_job =
        || Diagnostic::new(format!("{} has no job to explain", text.name)).help("end it with a SELECT or an INSERT");
    Ok(last.ok_or_else(no_job)?)
}

/// The job of a script that came by REST, or the report on what is wrong with it.
pub fn only_job(mut settings: Settings, request: &ScriptRequest) -> Result<JobGraph, String> {
    if let Some(parallelism) = request.parallelism {
        let refused = |error: Diagnostic| format!("{}; {}", error.message, error.help.unwrap_or_default());
        settings.set("parallelism.default", &parallelism.to_string()).map_err(refused)?;
    }
    let language = match request.lang {
        Some(ScriptLanguage::Sql) => Language::Sql,
        Some(ScriptLanguage::Flow) => Language::Flow,
        None => Language::guess(&request.script),
    };
    let mut session = session(settings.settled());
    let mut script = session.open("<script>", &request.script, language);
    let planned = sole_job(&mut session, &mut script).and_then(|job| job_graph(&job, &job.settings));
    session.take_notices().iter().for_each(|notice| tracing::info!(notice = notice.message, "a script was submitted"));
    let graph = planned.map_err(|error| session.sources().render(&error, Severity::Error, false))?;
    for_cluster(graph).map_err(|fault| fault.to_string())
}

fn sole_job(session: &mut Session, script: &mut Script) -> Result<Job, Diagnostic> {
    let mut only = None;
    while let Some(action) = session.next(script)? {
        match action {
            Action::Run(job) if only.is_none() => only = Some(job),
            Action::Run(_) => {
                let help = "put the INSERTs in one EXECUTE STATEMENT SET, or submit the script with `fuseline run -m`";
                return Err(Diagnostic::new("the script has more than one job").help(help));
            }
            _ => {
                return Err(
                    Diagnostic::new("SHOW, DESCRIBE, EXPLAIN and STOP JOB need a client").help("use `fuseline -m URL`")
                );
            }
        }
    }
    only.ok_or_else(|| {
        Diagnostic::new("the script has no job").help("end it with an INSERT, or a pipeline with a sink")
    })
}

pub fn refusal(session: &Session, error: &Diagnostic) -> Stop {
    Stop::Failed(report::render(session.sources(), error, Severity::Error))
}
