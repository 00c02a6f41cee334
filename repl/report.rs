//! Everything that goes to standard error: errors, notices, and what a job dropped.

use std::io::{IsTerminal, Write, stderr};

use fuseline_cluster::coordination::Loss;
use fuseline_frontend::{Settings, Severity, Sources};
use fuseline_plan::Diagnostic;
use fuseline_web::diagnosis::{self, Finding};
use fuseline_worker::RECENT_LOG;
use tracing::Level;
use tracing_subscriber::fmt::writer::{MakeWriter, MakeWriterExt};

pub fn line(text: &str) {
    let _screen = crate::output::make_way_for(text);
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(stderr().lock(), "{text}");
}

/// Starts the log of a server's process.
pub fn start_log(settings: &Settings) {
    log_to((|| &RECENT_LOG).and(stderr), settings);
}

/// Starts a log that only the dashboard shows, in a process whose standard error is not its own.
pub fn start_silent_log(settings: &Settings) {
    log_to(|| &RECENT_LOG, settings);
}

fn log_to(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static, settings: &Settings) {
    tracing_subscriber::fmt()
        .with_max_level(settings.text("env.log.level").parse().unwrap_or(Level::INFO))
        .with_target(false)
        .with_writer(writer)
        .log_internal_errors(false)
        .init();
}

pub fn render(sources: &Sources, diagnostic: &Diagnostic, severity: Severity) -> String {
    let colour = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    sources.render(diagnostic, severity, colour)
}

/// Renders an error that has no place in a script.
pub fn error(diagnostic: &Diagnostic) -> String {
    render(&Sources::default(), diagnostic, Severity::Error)
}

pub fn notice(diagnostic: &Diagnostic) {
    line(&render(&Sources::default(), diagnostic, Severity::Notice));
}

/// A result that leaves rows out must never pass for a whole one.
pub fn losses(losses: &[Loss]) {
    losses.iter().flat_map(diagnosis::losses).for_each(finding);
}

pub fn finding(finding: Finding) {
    notice(&Diagnostic::new(finding.message).help(finding.advice));
}

pub fn resumable(path: &str) {
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-:".contains(c));
    let argument = if is_plain { path.into() } else { format!("'{}'", path.replace('\'', r"'\''")) };
    let help = format!("to resume, run the script again with: -s {argument}");
    notice(&Diagnostic::new("the job's state is saved").help(help));
}
