//! Runs the sqllogictest files under `conformance/cases`, whose answers came from Apache Flink.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;

use crate::support::{Finished, files_under, finish, fuseline, repository};

type Rows = Vec<Vec<String>>;

/// For a case whose answer depends on the order of its rows.
const SERIAL: &str = "SET 'parallelism.default' = '1'; SET 'execution.checkpointing.drill-parallelism' = '1';\n";

#[test]
fn compiled() {
    check_all(&["-p1"]);
}

#[test]
fn on_kernels_in_tiny_batches() {
    check_all(&["-p1", "-Dpipeline.jit=false", "-Dpipeline.batch-size=2"]);
}

#[test]
fn across_worker_processes() {
    check_all(&["-p3", "--workers=2"]);
}

#[test]
fn restored_in_mid_input_at_a_higher_parallelism() {
    let options = ["-p1", "-Dpipeline.batch-size=1", "-Dexecution.checkpointing.drill-parallelism=3"];
    // Each statement has a place of its own, which does not move when other cases are added.
    check_restored(&options, |sql| 2 + sql.len() % 7);
}

#[test]
fn restored_after_the_first_row_at_a_lower_parallelism() {
    check_restored(&["-p3", "-Dexecution.checkpointing.drill-parallelism=2"], |_| 1);
}

fn check_all(options: &[&str]) {
    check_each(options, &|_| Vec::new());
}

/// Stops each job with a savepoint once its sources have read `rows_before` rows, and goes on from that.
fn check_restored(options: &[&str], rows_before: fn(&str) -> usize) {
    let saved = tempfile::tempdir().unwrap();
    let queries = check_each(options, &|sql| {
        vec![
            format!("-Dexecution.checkpointing.drill-after-rows={}", rows_before(sql)),
            format!("-Dexecution.checkpointing.savepoint-dir={}", saved.path().display()),
        ]
    });
    // Some inputs end before that row. If most did, this mode would test nothing.
    let manifests = files_under(saved.path()).into_iter().filter(|file| file.ends_with("_metadata"));
    let in_mid_input = manifests.filter(|file| std::fs::read_to_string(file).unwrap().contains("\"split\"")).count();
    let is_enough = 2 * in_mid_input > queries || selection().is_some();
    assert!(is_enough, "only {in_mid_input} of {queries} queries were saved with input left");
}

/// A part of the paths of the only files to run.
fn selection() -> Option<String> {
    std::env::var("FUSELINE_CASES").ok()
}

/// Gives further options for a statement.
type OwnOptions<'a> = &'a dyn Fn(&str) -> Vec<String>;

/// Returns the number of queries that gave rows.
fn check_each(options: &[&str], own_options: OwnOptions) -> usize {
    let mut files = files_under(&repository().join("tests/conformance/cases"));
    files.retain(|file| selection().is_none_or(|part| file.to_string_lossy().contains(&part)));
    let mut queries = 0;
    let faults: Vec<_> = files.iter().flat_map(|file| check_file(file, options, own_options, &mut queries)).collect();
    assert!(!files.is_empty() && faults.is_empty(), "{}", faults.join("\n"));
    queries
}

/// Each statement runs in a process of its own, after the definitions that came before it.
fn check_file(file: &Path, options: &[&str], own_options: OwnOptions, queries: &mut usize) -> Vec<String> {
    let scratch = tempfile::tempdir().unwrap();
    let text = std::fs::read_to_string(file).unwrap().replace("${__TEST_DIR__}", scratch.path().to_str().unwrap());
    let (mut definitions, mut faults) = (String::new(), Vec::new());
    for record in text.split("\n\n").filter_map(Record::parse) {
        let mut command = fuseline(&["run", "--format=changelog", "-"]);
        let own_options = own_options(&record.sql);
        *queries += usize::from(!record.expected.is_empty());
        command.args(options).args(&own_options).current_dir(repository().join("tests/conformance"));
        let serial = if record.comments.contains(&"# serial") { SERIAL } else { "" };
        let finished = finish(&mut command, format!("{definitions}{serial}{}\n;\n", record.sql));
        if let Some(definition) = record.definition().filter(|_| finished.status == Some(0)) {
            definitions += &format!("{definition}\n;\n");
        }
        if let Err(fault) = record.judge(&finished) {
            faults.push(format!("{} {}: {}\n  {fault}", file.display(), own_options.join(" "), record.sql));
        }
    }
    faults
}

struct Record<'a> {
    comments: Vec<&'a str>,
    header: Vec<&'a str>,
    sql: String,
    expected: Rows,
}

impl<'a> Record<'a> {
    fn parse(block: &'a str) -> Option<Self> {
        let mut lines = block.trim_matches('\n').lines().peekable();
        let comments = std::iter::from_fn(|| lines.next_if(|line| line.starts_with('#'))).collect();
        let header = lines.next()?.split(' ').collect();
        let sql = lines.by_ref().take_while(|line| *line != "----").collect::<Vec<_>>().join("\n");
        let expected = lines.map(|line| line.split('\t').map(String::from).collect()).collect();
        (!sql.is_empty()).then_some(Self { comments, header, sql, expected })
    }

    /// What later statements must be preceded by.
    fn definition(&self) -> Option<String> {
        let verb = self.sql.split_whitespace().next()?.to_uppercase();
        if !["CREATE", "DROP", "ALTER", "SET", "RESET", "USE"].contains(&verb.as_str()) {
            return None;
        }
        // CREATE TABLE AS must not fill its table again.
        let filling = Regex::new(r"(?is)^(CREATE\s+TABLE\b.*?\)\s*AS)\s+(SELECT\b.*)").unwrap();
        Some(filling.replace(&self.sql, "$1 SELECT * FROM ($2\n) WHERE FALSE").into_owned())
    }

    fn judge(&self, finished: &Finished) -> Result<(), String> {
        match (&self.header[..], finished.status) {
            ([_, "error", cause @ ..], Some(1)) => self.names_its_cause(&finished.stderr, &cause.join(" ")),
            (["statement", "ok"], Some(0)) => Ok(()),
            (["query", kinds, ..], Some(0)) if *kinds != "error" => {
                let actual = self.final_table(&finished.stdout)?;
                let same_row = |(left, right): (&Vec<String>, &Vec<String>)| {
                    left.len() == right.len() && kinds.chars().zip(left.iter().zip(right)).all(same_cell)
                };
                let same = actual.len() == self.expected.len() && actual.iter().zip(&self.expected).all(same_row);
                same.then_some(()).ok_or_else(|| format!("expected {:?}, got {actual:?}", self.expected))
            }
            (_, status) => Err(format!("ended with {status:?}: {}", finished.stderr)),
        }
    }

    /// The message must say it in its own words, and not only quote the statement.
    fn names_its_cause(&self, message: &str, cause: &str) -> Result<(), String> {
        let quoted = self.sql.lines().filter(|line| line.split_whitespace().count() > 2);
        let own_words = quoted.fold(message.to_string(), |words, line| words.replace(line.trim(), ""));
        Regex::new(cause)
            .unwrap()
            .is_match(&own_words)
            .then_some(())
            .ok_or_else(|| format!("no /{cause}/ in {message}"))
    }

    fn final_table(&self, changelog: &str) -> Result<Rows, String> {
        let shown = |cell| match cell {
            r"\N" => "NULL".to_string(),
            "" => "(empty)".to_string(),
            text => text.to_string(),
        };
        let (mut table, mut emitted) = (BTreeMap::<Vec<String>, usize>::new(), Some(Vec::new()));
        for line in changelog.split_terminator('\n').skip(1) {
            let (kind, row) = (&line[..2], line.split('\t').skip(1).map(shown).collect::<Vec<_>>());
            if kind != "+I" && self.comments.contains(&"# append-only") {
                return Err(format!("{kind} in an append-only result"));
            }
            emitted = emitted.filter(|_| kind == "+I");
            emitted.iter_mut().for_each(|rows| rows.push(row.clone()));
            let copies = table.entry(row).or_default();
            let change = if kind.starts_with('+') { 1 } else { -1 };
            *copies =
                copies.checked_add_signed(change).ok_or_else(|| format!("retracts a row that is not there: {line}"))?;
        }
        let sorted = || table.into_iter().flat_map(|(row, copies)| std::iter::repeat_n(row, copies)).collect();
        Ok(emitted.filter(|_| self.header.contains(&"nosort")).unwrap_or_else(sorted))
    }
}

fn same_cell((kind, (left, right)): (char, (&String, &String))) -> bool {
    match (kind, left.parse::<f64>(), right.parse::<f64>()) {
        _ if left == right => true,
        ('R', Ok(left), Ok(right)) => (left - right).abs() <= (1e-9 * left.abs().max(right.abs())).max(1e-12),
        _ => false,
    }
}
