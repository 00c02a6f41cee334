//! Scripts in, and the shape of their last job or their first mistake out.

use std::sync::Arc;

use fuseline_expr::STACK_BYTES;
use fuseline_plan::{Connectors, NodeKind, OptionError, SinkTraits, SourceTraits, Table};

use crate::{Action, Job, Language, Session, Settings, is_complete};

mod graphs;
mod limits;
mod mistakes;

const TABLES: &str = "
    CREATE TABLE t (id INT, name STRING, tags ARRAY<STRING>, ts TIMESTAMP(3), WATERMARK FOR ts AS ts);
    CREATE TABLE plain (id INT, ts TIMESTAMP(3), pt AS PROCTIME());
    CREATE TABLE target (id BIGINT, name STRING) PARTITIONED BY (name);";

/// Takes every option but `colour`.
struct Lenient;

fn check_options(table: &Table) -> Result<(), OptionError> {
    let error = OptionError { key: Some("colour".into()), message: "unknown option".into(), advice: None };
    if table.options.contains_key("colour") { Err(error) } else { Ok(()) }
}

impl Connectors for Lenient {
    fn source(&self, table: &Table) -> Result<SourceTraits, OptionError> {
        check_options(table).map(|()| SourceTraits { bounded: true, updates: false, serial: false, parallelism: None })
    }

    fn sink(&self, table: &Table) -> Result<SinkTraits, OptionError> {
        check_options(table).map(|()| SinkTraits { takes_updates: true, parallelism: None })
    }
}

/// A line for each action, and `[text at fault] message; help` for the first mistake.
fn outcome(text: &str) -> String {
    let run = || {
        let mut session = Session::new(Settings::default(), Arc::new(Lenient));
        let mut tables = session.open("tables", TABLES, Language::Sql);
        assert!(session.next(&mut tables).unwrap().is_none());
        let mut script = session.open("script", text, Language::Sql);
        let mut lines = Vec::new();
        loop {
            match session.next(&mut script) {
                Ok(Some(Action::Jobs(command))) => panic!("{command:?} needs a cluster"),
                Ok(None) => break,
                Ok(Some(Action::Run(job) | Action::Explain(job, _))) => lines.push(shape(&job)),
                Ok(Some(Action::Show { rows, .. })) => {
                    lines.extend(rows.into_iter().map(|row| row.into_iter().flatten().collect::<Vec<_>>().join(" | ")));
                }
                Err(error) => {
                    let fault = error.span.map_or("nowhere", |span| session.sources().text(span));
                    lines.push(format!("[{fault}] {}; {}", error.message, error.help.unwrap_or_default()));
                    break;
                }
            }
        }
        lines.join("\n")
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run).unwrap().join().unwrap()
    })
}

/// The kinds of the nodes, and the columns of the last.
fn shape(job: &Job) -> String {
    let kind = |kind: &NodeKind| match kind {
        NodeKind::Operation(operation) => format!("{operation:?}").split('(').next().unwrap().to_owned(),
        other => format!("{other:?}"),
    };
    let kinds: Vec<_> = job.graph.nodes.iter().map(|node| kind(&node.kind)).collect();
    let columns = job.graph.nodes.last().unwrap().columns.iter();
    let columns: Vec<_> = columns.map(|field| format!("{} {}", field.name, field.ty.kind)).collect();
    format!("{} ({})", kinds.join(" "), columns.join(", "))
}

/// Each outcome must hold the pieces of its pattern, which `…` separates, in order.
fn check(cases: &[(&str, &str)]) {
    let mut failures = String::new();
    for (script, pattern) in cases {
        let outcome = outcome(script);
        let rest = pattern.split('…').try_fold(outcome.as_str(), |rest, piece| Some(rest.split_once(piece)?.1));
        if rest.is_none() {
            failures += &format!("\n{script:.200}\n  expected {pattern}\n  got      {outcome:.400}");
        }
    }
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn a_statement_is_complete_at_a_semicolon_that_ends_it() {
    for text in ["SELECT 1;", "SELECT 1; -- done", "EXECUTE STATEMENT SET BEGIN INSERT INTO a SELECT 1; END;"] {
        assert!(is_complete(text), "{text}");
    }
    let open_set = "EXECUTE STATEMENT SET BEGIN INSERT INTO a SELECT CASE WHEN TRUE THEN 1 END;";
    for text in ["", "SELECT 1", "SELECT ';", "SELECT 1 -- ;", "SELECT /* ;", "SELECT `;", open_set] {
        assert!(!is_complete(text), "{text}");
    }
}

#[test]
fn a_language_is_guessed_from_its_tokens() {
    for text in ["let a = b;", "sequence(1, 2);", "words |> print();"] {
        assert_eq!(Language::guess(text), Language::Flow, "{text}");
    }
    assert_eq!(Language::guess("SELECT '|>' -- |>"), Language::Sql);
}
