//! Compiled code against vector kernels, on a chain that is fed from memory, and the time to compile it.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, Int64Array};
use fuseline_connectors::BuiltIn;
use fuseline_expr::{Chunk, Context, Result};
use fuseline_frontend::{Action, Language, Session, Settings};
use fuseline_operators::{Environment, Operator, Output, stages};
use fuseline_plan::JobGraph;
use fuseline_state::MemoryBudget;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BATCH_ROWS: usize = 4_096;
const BATCHES: usize = 64;
const ROUNDS: usize = 30;

const TABLE: &str = "CREATE TABLE t (k BIGINT, a BIGINT, b BIGINT, c BIGINT) WITH ('connector' = 'datagen');";

const CASES: [(&str, &str); 2] = [
    (
        "Arithmetic: a filter and three expressions",
        "SELECT k, (a * 3 + b) % 1000 - c / 7, a * 0.908 + b * 1.25,
           CASE WHEN a > b THEN (a - b) * c WHEN a > c THEN (a - c) * b ELSE a + b + c END
         FROM t WHERE a % 10 <> 3 AND b * 2 + c > 1000",
    ),
    (
        "Aggregate: 16 accumulators, 100 groups",
        "SELECT k, COUNT(*), SUM(a), MIN(a), MAX(a), AVG(a), SUM(b), MIN(b), MAX(b), SUM(c), MIN(c), MAX(c),
           COUNT(*) FILTER (WHERE a < 1000), COUNT(*) FILTER (WHERE a >= 1000 AND b < 500000),
           SUM(b) FILTER (WHERE c > 500000), SUM(a * b), MAX(a - c)
         FROM t GROUP BY k",
    ),
];

/// Hands what it is given to the first of some operators, each of which feeds the next.
struct Chain<'a>(&'a mut [Box<dyn Operator>]);

impl Output for Chain<'_> {
    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        let Some((first, rest)) = self.0.split_first_mut() else {
            black_box(chunk);
            return Ok(());
        };
        first.process(chunk, &mut Chain(rest))
    }

    fn watermark(&mut self, _: i64) -> Result<()> {
        Ok(())
    }
}

fn plan(query: &str, jit: bool) -> JobGraph {
    let text = format!("SET 'parallelism.default' = '1'; SET 'pipeline.jit' = '{jit}'; {TABLE} {query};");
    let mut session = Session::new(Settings::default(), Arc::new(BuiltIn));
    let mut script = session.open("benchmark", &text, Language::Sql);
    let Ok(Some(Action::Run(job))) = session.next(&mut script) else { panic!("no job in {text}") };
    fuseline_planner::plan(&job.graph, &job.settings, &BuiltIn).expect("the query has a plan")
}

/// The operators of a job whose chains follow each other in a line.
fn operators(job: &JobGraph) -> Vec<Box<dyn Operator>> {
    let environment =
        Environment { settings: job.settings.clone(), context: Context::default(), budget: MemoryBudget::new(1 << 30) };
    let chains = (0..job.vertices.len()).map(|vertex| stages(job, vertex, &environment).expect("the chain builds"));
    chains.flatten().filter_map(|stage| stage.operator).collect()
}

fn best_of(mut measure: impl FnMut() -> Duration) -> Duration {
    (0..ROUNDS).map(|_| measure()).min().unwrap_or_default()
}

fn feed(operators: &mut [Box<dyn Operator>], chunks: &[Chunk]) -> Duration {
    let started = Instant::now();
    chunks.iter().try_for_each(|chunk| Chain(operators).chunk(chunk.clone())).expect("no row fails");
    started.elapsed()
}

fn main() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut column = |limit: i64| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(std::iter::repeat_with(|| random.i64(0..limit)).take(BATCH_ROWS)))
    };
    let chunks: Vec<_> = (0..BATCHES)
        .map(|_| Chunk::new([100, 1_000_000, 1_000_000, 1_000_000].map(&mut column).into(), BATCH_ROWS))
        .collect();

    println!("| Chain | Compiled, ns a row | Kernels, ns a row | Ratio | First row, with compiling, ms |");
    println!("| --- | --- | --- | --- | --- |");
    for (name, query) in CASES {
        let [compiled, kernels] = [true, false].map(|jit| {
            let mut operators = operators(&plan(query, jit));
            best_of(|| feed(&mut operators, &chunks)).as_nanos() as f64 / (BATCHES * BATCH_ROWS) as f64
        });
        let job = plan(query, true);
        let first = best_of(|| feed(&mut operators(&job), &[chunks[0].slice(0, 1)])).as_secs_f64() * 1e3;
        println!("| {name} | {compiled:.1} | {kernels:.1} | {:.1} | {first:.2} |", kernels / compiled);
    }
}
