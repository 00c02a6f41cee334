//! Random queries over random changelogs must leave the table that a naive evaluator computes.
//!
//! Each piece of a query is made together with a closure that gives its value over the final tables.
//! `DIFFERENTIAL_SEEDS=500..2000` runs other seeds.

mod expressions;
mod queries;
mod tables;

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;

use crate::support::run;

const SEEDS: Range<u64> = 0..150;

/// The columns `a`, `b` and `s` of every table and query. The last is text, a digit after a `v`.
type Row = [Option<i64>; 3];

const COLUMNS: [&str; 3] = ["a", "b", "s"];

/// Takes the current row of each alias that is in scope.
type Meaning<T> = Rc<dyn Fn(&[Row]) -> T>;

#[derive(Clone)]
struct Piece<T> {
    sql: String,
    value: Meaning<T>,
}

fn piece<T>(sql: String, value: impl Fn(&[Row]) -> T + 'static) -> Piece<T> {
    Piece { sql, value: Rc::new(value) }
}

/// The aliases `r0`, `r1` and so on that are in scope. Those before `first` may not be read.
#[derive(Clone, Copy)]
struct Scope {
    first: usize,
    end: usize,
}

impl Scope {
    fn and(self, aliases: usize) -> Self {
        Self { end: self.end + aliases, ..self }
    }

    fn sealed(self) -> Self {
        Self { first: self.end, ..self }
    }
}

struct Generator {
    rng: Rng,
    tables: Vec<Vec<Row>>,
    /// How many more joins and subqueries there may be, which bounds the size of the result.
    joins: usize,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.rng.u8(..times) == 0
    }

    fn may_join(&mut self) -> bool {
        self.joins.checked_sub(1).map(|left| self.joins = left).is_some()
    }
}

#[test]
fn random_queries_agree_with_a_naive_evaluator() {
    let seeds = std::env::var("DIFFERENTIAL_SEEDS").map_or(SEEDS, |range| {
        let (start, end) = range.split_once("..").unwrap();
        start.parse().unwrap()..end.parse().unwrap()
    });
    let mut failures: Vec<String> = seeds.filter_map(|seed| check(seed).err()).collect();
    failures.sort_by_key(String::len);
    assert!(failures.is_empty(), "{} seeds failed:\n\n{}", failures.len(), failures.join("\n\n"));
}

fn check(seed: u64) -> Result<(), String> {
    let (mut rng, folder) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
    let tables: Vec<_> = (0..3).map(|at| tables::random(&mut rng, at, folder.path())).collect();
    let rows = tables.iter().map(|table| table.rows.clone()).collect();
    let mut generator = Generator { joins: rng.usize(1..=4), rng, tables: rows };
    let settings = [
        ("parallelism.default", generator.pick(&["1", "2", "3"])),
        ("pipeline.batch-size", generator.pick(&["1", "2", "5", "4096"])),
        ("pipeline.jit", generator.pick(&["true", "false"])),
    ];
    let depth = generator.rng.usize(1..=3);
    let query = generator.query(Scope { first: 0, end: 0 }, depth);
    let settings = settings.map(|(key, value)| format!("SET '{key}' = '{value}';\n")).concat();
    let definitions: String = tables.iter().map(|table| table.definition.as_str()).collect();
    let script = format!("{settings}{definitions}{};", query.sql);

    let finished = run(&["--format=changelog"], &script);
    let actual = if finished.status == Some(0) { final_table(&finished.stdout) } else { Err(finished.stderr) };
    let mut expected = (query.value)(&[]);
    expected.sort_unstable();
    let fault = match actual {
        Ok(actual) if actual == expected => return Ok(()),
        Ok(actual) => format!("expected {expected:?}\ngot      {actual:?}"),
        Err(error) => error,
    };
    Err(format!("seed {seed}, whose files are kept in {}:\n{script}\n{fault}", folder.keep().display()))
}

/// In order.
fn final_table(changelog: &str) -> Result<Vec<Row>, String> {
    let mut copies = BTreeMap::<Row, usize>::new();
    for line in changelog.lines().skip(1) {
        let cells: Vec<_> = line.split('\t').collect();
        let row = [1, 2, 3].map(|at| (cells[at] != r"\N").then(|| cells[at].trim_start_matches('v').parse().unwrap()));
        let count = copies.entry(row).or_default();
        let change = if line.starts_with('+') { 1 } else { -1 };
        *count = count.checked_add_signed(change).ok_or_else(|| format!("retracts a row that is not there: {line}"))?;
    }
    Ok(copies.into_iter().flat_map(|(row, count)| std::iter::repeat_n(row, count)).collect())
}
