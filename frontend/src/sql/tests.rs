//! Scripts in, and the shape of their last job or their first mistake out.

use fuseline_expr::STACK_BYTES;
use fuseline_plan::NodeKind;

use crate::testing::session;
use crate::{Action, Job, Language, is_complete};

mod graphs;
mod limits;
mod mistakes;

const TABLES: &str = "
    CREATE TABLE t (id INT, name STRING, tags ARRAY<STRING>, ts TIMESTAMP(3), WATERMARK FOR ts AS ts);
    CREATE TABLE plain (id INT, ts TIMESTAMP(3), pt AS PROCTIME());
    CREATE TABLE target (id BIGINT, name STRING) PARTITIONED BY (name);";

/// A line for each action, and `[text at fault] message; help` for the first mistake.
fn outcome(text: &str) -> String {
    let run = || {
        let mut session = session();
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

#[test]
fn a_setting_needs_no_quotes() {
    check(&[
        ("SET parallelism.default=3; SET", "parallelism.default | 3"),
        ("SET table.local-time-zone = Asia/Tokyo; SET", "table.local-time-zone | Asia/Tokyo"),
        ("SET heartbeat.timeout = 30s; SET heartbeat.interval = '2 s'; SET", "| 2 s…| 30s"),
        ("SET heartbeat.timeout = 30 s", "[s]"),
        ("SET heartbeat.timeout =", "expected a value"),
    ]);
}

#[test]
fn a_comment_hides_one_line_only() {
    check(&[("-- one\rSELECT 1;\r", "[--]…lone CR"), ("-- one\r\nSELECT 1; -- two\r", "Sink")]);
}
