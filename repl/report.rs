//! Everything that goes to standard error: errors, notices, and what a job dropped.

use std::io::{IsTerminal, Write, stderr};

use fuseline_cluster::coordination::{Lateness, Loss};
use fuseline_frontend::{Severity, Sources};
use fuseline_plan::Diagnostic;

pub fn line(text: &str) {
    let _screen = crate::output::make_way_for(text);
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(stderr().lock(), "{text}");
}

/// Starts the log of a server's process. `detail` is the most that is logged.
pub fn start_log(detail: tracing::Level) {
    tracing_subscriber::fmt()
        .with_max_level(detail)
        .with_target(false)
        .with_writer(stderr)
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
    for Loss { operator, totals, lateness } in losses {
        if totals.late_rows > 0 {
            let rows = count(totals.late_rows, "late row");
            let message = match lateness {
                Lateness::WindowClosed => format!("{operator} dropped {rows} that came after the window had closed"),
                Lateness::OutOfOrder => format!("{operator} dropped {rows} that the watermark had passed"),
                Lateness::PartnersGone => format!("{operator} got {rows}, whose matches may no longer have been kept"),
                Lateness::VersionGone => format!("{operator} got {rows}, whose version was no longer kept"),
            };
            notice(
                &Diagnostic::new(message)
                    .help("to keep such rows, lengthen the watermark's delay or sort the input by time"),
            );
        }
        let dropped = (totals.unreadable_rows > 0)
            .then(|| format!("dropped {}", count(totals.unreadable_rows, "unreadable row")));
        let nulled = (totals.unreadable_fields > 0)
            .then(|| format!("read {} as NULL", count(totals.unreadable_fields, "unreadable field")));
        let deeds: Vec<String> = dropped.into_iter().chain(nulled).collect();
        if !deeds.is_empty() {
            let help = totals.first_unreadable.as_ref().map(|first| format!("the first: {first}"));
            notice(&Diagnostic { help, ..Diagnostic::new(format!("{operator} {}", deeds.join(" and "))) });
        }
    }
}

pub fn resumable(path: &str) {
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-:".contains(c));
    let argument = if is_plain { path.into() } else { format!("'{}'", path.replace('\'', r"'\''")) };
    let help = format!("to resume, run the script again with: -s {argument}");
    notice(&Diagnostic::new("the job's state is saved").help(help));
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
