//! Computes the calls of an OVER. An operator says on a [`Sheet`] which rows each result needs, and
//! [`Calls`] computes them all at once.

mod frames;
mod running;
mod sweep;
mod updating;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, UInt32Array};
use arrow::compute::{interleave, take};
use fuseline_expr::{AggregateCall, Chunk, Fault, Result};
use fuseline_jit::Pipeline;
use fuseline_plan::{Calc, Over, OverCall, Ranking};

pub use self::frames::WholeOver;
pub use self::running::{Progress, RunningOver};
use self::sweep::Sweep;
pub use self::updating::UpdatingOver;
use super::store::Store;
use super::{Layout, integers};
use crate::Environment;
use crate::accumulators::Accumulators;

/// The longest frame that is aggregated anew for each row, which is cheaper than retracting from it.
const SHORT_FRAME: i64 = 16;

#[derive(Default)]
pub struct Sheet {
    /// The rows to read. All other positions on the sheet are positions in here.
    pub ids: Vec<u32>,
    /// Runs of consecutive rows that have yet to be framed, each with those that need results.
    runs: Vec<[Range<usize>; 2]>,
    pub targets: Vec<Target>,
    /// For each target, the row that each LAG or LEAD reads.
    shifted: Vec<Option<u32>>,
    sweep: Sweep,
}

/// A row that gets results.
pub struct Target {
    pub at: u32,
    /// The step of the sweep that gives its aggregates.
    step: u32,
    /// Where its part of [`Sheet::shifted`] starts.
    shifted: usize,
    /// How many rows of its partition come before it, before its peers, and up to its last peer.
    position: i64,
    peers: Range<i64>,
    dense_rank: i64,
    partition_rows: i64,
}

impl Sheet {
    pub fn add_whole(&mut self, store: &Store, partition: u32) {
        self.add_run(store, partition, 0..store.len(partition), 0..store.len(partition));
    }

    /// Asks for the results at the `wanted` positions, which depend only on the `rows` around them.
    fn add_run(&mut self, store: &Store, partition: u32, rows: Range<usize>, wanted: Range<usize>) {
        let start = self.ids.len();
        store.list(partition, rows.clone(), &mut self.ids);
        self.runs.push([start..self.ids.len(), start + wanted.start - rows.start..start + wanted.end - rows.start]);
    }
}

struct Calls {
    over: Over,
    aggregates: Vec<AggregateCall>,
    /// The offset of each LAG and LEAD, and what gives all their values and all their defaults.
    offsets: Vec<i64>,
    values: Pipeline,
    defaults: Pipeline,
    is_short: bool,
    /// Whether rows are retracted from the aggregates.
    slides: bool,
}

impl Calls {
    fn new(layout: &Layout, over: &Over, environment: &Environment) -> Result<Self> {
        let (mut aggregates, mut offsets, mut values, mut defaults) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for call in &over.calls {
            match call {
                OverCall::Aggregate(call) => aggregates.push(call.clone()),
                OverCall::Shift { offset, value, default } => {
                    offsets.push(*offset);
                    values.push(value.clone());
                    defaults.push(default.clone());
                }
                _ => {}
            }
        }
        let pipeline =
            |projection| Pipeline::new(&layout.input, &[&Calc { filter: None, projection }], &environment.options());
        let is_short =
            matches!(over.frame.rows(), Some((start, end)) if end.max(0).saturating_sub(start.min(0)) < SHORT_FRAME);
        Ok(Self {
            over: over.clone(),
            aggregates,
            offsets,
            values: pipeline(values)?,
            defaults: pipeline(defaults)?,
            is_short,
            slides: over.frame.start.is_some() && !is_short,
        })
    }

    /// The targets with their results. The groups from `first_free` on are empty, before and after.
    fn compute(&mut self, sheet: &mut Sheet, rows: &Chunk, state: &mut Accumulators, first_free: u32) -> Result<Chunk> {
        let targets = &sheet.targets;
        let mut result = rows.take(&targets.iter().map(|target| target.at).collect())?;
        if targets.is_empty() {
            return Ok(result);
        }
        let mut aggregates = Vec::new();
        if !self.aggregates.is_empty() {
            let is_small = |call: &AggregateCall| call.partial_types(self.slides && !call.sums_floats()).is_some();
            let merges = self.aggregates.iter().all(is_small);
            let (columns, places) = std::mem::take(&mut sheet.sweep).run(rows, state, first_free, merges)?;
            let picked = UInt32Array::from_iter_values(targets.iter().map(|target| places[target.step as usize]));
            aggregates = columns.iter().map(|column| take(column, &picked, None)).collect::<Result<_, _>>()?;
        }
        let (mut aggregates, mut shifts) = (aggregates.into_iter(), self.shifts(sheet, rows, &result)?.into_iter());
        let whole = |of: &dyn Fn(&Target) -> i64| Some(integers(targets.iter().map(of)));
        let share = |of: &dyn Fn(&Target) -> (i64, i64)| {
            let shares = targets.iter().map(of).map(|(part, all)| part as f64 / all.max(1) as f64);
            Some(Arc::new(Float64Array::from_iter_values(shares)) as ArrayRef)
        };
        for call in &self.over.calls {
            let column = match call {
                OverCall::Aggregate(_) => aggregates.next(),
                OverCall::Shift { .. } => shifts.next(),
                OverCall::Ranking(Ranking::RowNumber) => whole(&|row| row.position + 1),
                OverCall::Ranking(Ranking::Rank) => whole(&|row| row.peers.start + 1),
                OverCall::Ranking(Ranking::DenseRank) => whole(&|row| row.dense_rank),
                OverCall::PercentRank => share(&|row| (row.peers.start, row.partition_rows - 1)),
                OverCall::CumeDist => share(&|row| (row.peers.end, row.partition_rows)),
                OverCall::Ntile(tiles) => whole(&|row| tile(row, *tiles as i64)),
            };
            result.columns.push(column.ok_or_else(|| Fault::internal("an OVER call has no result"))?);
        }
        Ok(result)
    }

    fn shifts(&mut self, sheet: &Sheet, rows: &Chunk, targets: &Chunk) -> Result<Vec<ArrayRef>> {
        if self.offsets.is_empty() {
            return Ok(Vec::new());
        }
        let (values, defaults) = (self.values.run(rows.clone())?, self.defaults.run(targets.clone())?);
        let column = |call: usize| {
            let source = |(at, target): (usize, &Target)| {
                sheet.shifted[target.shifted + call].map_or((1, at), |row| (0, row as usize))
            };
            let sources: Vec<_> = sheet.targets.iter().enumerate().map(source).collect();
            Ok(interleave(&[&values.columns[call], &defaults.columns[call]], &sources)?)
        };
        (0..self.offsets.len()).map(column).collect()
    }
}

/// The first tiles take the rows that are left over.
fn tile(row: &Target, tiles: i64) -> i64 {
    let (size, larger) = (row.partition_rows / tiles, row.partition_rows % tiles);
    1 + if row.position < larger * (size + 1) { row.position / (size + 1) } else { (row.position - larger) / size }
}
