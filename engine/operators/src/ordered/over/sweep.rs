//! Moves frames along their rows. Each step adds the rows that enter and retracts those that leave,
//! so a frame costs the same whatever its length.
//!
//! A lane is one frame's steps, in a group of the accumulators. All lanes take a step together, so
//! that the accumulators see batches.

use std::cmp::Reverse;
use std::ops::Range;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::concat;
use fuseline_expr::{Chunk, Result, RowKind};

use crate::accumulators::Accumulators;

/// The fewest steps that are worth a lane of their own.
const SHORTEST_PIECE: usize = 16;

pub struct Step {
    pub enter: Range<u32>,
    pub leave: Range<u32>,
}

#[derive(Clone)]
struct Lane {
    /// `None` for one that starts empty and is not kept.
    group: Option<u32>,
    steps: Range<usize>,
}

#[derive(Default)]
pub struct Sweep {
    steps: Vec<Step>,
    lanes: Vec<Lane>,
}

/// Steps that are taken in one call.
#[derive(Default)]
struct Batch {
    rows: Vec<u32>,
    kinds: Vec<u8>,
    groups: Vec<u32>,
}

impl Sweep {
    pub fn start_lane(&mut self, group: Option<u32>) {
        self.lanes.push(Lane { group, steps: self.steps.len()..self.steps.len() });
    }

    /// Adds a step to the latest lane.
    pub fn push(&mut self, step: Step) {
        self.steps.push(step);
        if let Some(lane) = self.lanes.last_mut() {
            lane.steps.end += 1;
        }
    }

    pub fn latest_step(&self) -> u32 {
        self.steps.len().saturating_sub(1) as u32
    }

    /// Gives the results, and where each step's are among them. `merges` says that a group
    /// is cheap to copy.
    pub fn run(
        self,
        rows: &Chunk,
        state: &mut Accumulators,
        first_free: u32,
        merges: bool,
    ) -> Result<(Vec<ArrayRef>, Vec<u32>)> {
        let mut free = first_free..u32::MAX;
        let with_group = |lane: &Lane| (lane.group.or_else(|| free.next()).unwrap_or(0), lane.steps.clone());
        let mut lanes: Vec<_> = self.lanes.iter().map(with_group).collect();
        state.grow(free.start as usize);
        if merges {
            self.cut_long_lanes(&mut lanes, rows, state, &mut free)?;
        }
        lanes.sort_by_key(|(_, steps)| Reverse(steps.len()));
        let (mut turns, mut places, mut done) = (Vec::new(), vec![0; self.steps.len()], 0);
        for turn in 0..lanes.first().map_or(0, |(_, steps)| steps.len()) {
            let (mut batch, mut groups) = (Batch::default(), Vec::new());
            for (group, steps) in lanes.iter().take_while(|(_, steps)| steps.len() > turn) {
                batch.add(&self.steps[steps.start + turn], *group);
                groups.push(*group);
                places[steps.start + turn] = done;
                done += 1;
            }
            batch.apply(rows, state)?;
            turns.push(state.results(&groups)?);
        }
        state.reset(&(first_free..free.start).collect::<Vec<_>>());
        let column = |call: usize| concat(&turns.iter().map(|turn| turn[call].as_ref()).collect::<Vec<_>>());
        Ok(((0..turns.first().map_or(0, Vec::len)).map(column).collect::<Result<_, _>>()?, places))
    }

    /// A lane of n steps would take n turns. Cut into pieces that each know the state they start
    /// from, it takes about the root of that. Its last piece keeps its group.
    fn cut_long_lanes(
        &self,
        lanes: &mut Vec<(u32, Range<usize>)>,
        rows: &Chunk,
        state: &mut Accumulators,
        free: &mut Range<u32>,
    ) -> Result<()> {
        let longest = lanes.iter().map(|(_, steps)| steps.len()).max().unwrap_or(0);
        let length = longest.isqrt().max(SHORTEST_PIECE);
        let mut long: Vec<_> = (0..lanes.len()).collect();
        loop {
            long.retain(|lane| lanes[*lane].1.len() > length);
            if long.is_empty() {
                return Ok(());
            }
            let (mut batch, mut from, mut to) = (Batch::default(), Vec::new(), Vec::new());
            for lane in &long {
                let (group, start) = (lanes[*lane].0, lanes[*lane].1.start);
                self.steps[start..start + length].iter().for_each(|step| batch.add(step, group));
                lanes[*lane].1.start += length;
                lanes.push((free.start, start..start + length));
                from.push(group);
                to.extend(free.next());
            }
            state.grow(free.start as usize);
            state.merge(&from, &to)?;
            batch.apply(rows, state)?;
        }
    }
}

impl Batch {
    fn add(&mut self, step: &Step, group: u32) {
        for (rows, kind) in [(&step.enter, RowKind::Insert), (&step.leave, RowKind::Delete)] {
            self.rows.extend(rows.clone());
            self.kinds.resize(self.rows.len(), kind as u8);
        }
        self.groups.resize(self.rows.len(), group);
    }

    fn apply(self, rows: &Chunk, state: &mut Accumulators) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let kinds = self.kinds.contains(&(RowKind::Delete as u8)).then(|| self.kinds.into());
        state.update(&Chunk { kinds, ..rows.take(&UInt32Array::from(self.rows))? }, &self.groups)
    }
}
