//! Runs the sqllogictest files under `conformance/cases`, whose answers came from Apache Flink.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;

use crate::support::{Finished, files_under, finish, fuseline, repository};

type Rows = Vec<Vec<String>>;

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

fn check_all(options: &[&str]) {
    let files = files_under(&repository().join("tests/conformance/cases"));
    let faults: Vec<String> = files.iter().flat_map(|file| check_file(file, options)).collect();
    assert!(!files.is_empty() && faults.is_empty(), "{}", faults.join("\n"));
}

/// Each statement runs in a process of its own, after the definitions that came before it.
fn check_file(file: &Path, options: &[&str]) -> Vec<String> {
    let scratch = tempfile::tempdir().unwrap();
    let text = std::fs::read_to_string(file).unwrap().replace("${__TEST_DIR__}", scratch.path().to_str().unwrap());
    let (mut definitions, mut faults) = (String::new(), Vec::new());
    for record in text.split("\n\n").filter_map(Record::parse) {
        if record.comments.contains(&"# serial") && options[0] != "-p1" {
            continue;
        }
        let mut command = fuseline(&["run", "--format=changelog", "-"]);
        command.args(options).current_dir(repository().join("tests/conformance"));
        let finished = finish(&mut command, format!("{definitions}{}\n;\n", record.sql));
        if let Some(definition) = record.definition().filter(|_| finished.status == Some(0)) {
            definitions += &format!("{definition}\n;\n");
        }
        if let Err(fault) = record.judge(&finished) {
            faults.push(format!("{}: {}\n  {fault}", file.display(), record.sql));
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
