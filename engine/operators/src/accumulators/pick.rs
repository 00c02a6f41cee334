//! Calls that keep one winning row for each group, over rows that are never retracted.
//!
//! Where the order of arrival settles a tie, it is stored with the row. So the winners of two
//! slices of a window can be merged, whichever slice got its row first.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::max;
use arrow::datatypes::{DataType, Int64Type};
use fuseline_expr::{AggregateCall, AggregateFunction, Chunk, Result};
use fuseline_state::heap_bytes;

use super::ordered::Ranking;
use super::{Accumulator, Entries};

pub struct Pick {
    function: AggregateFunction,
    ranking: Ranking,
    /// Empty for a group that has had no row.
    winners: Vec<Box<[u8]>>,
    winner_bytes: usize,
    /// Later than the arrival of every stored row.
    next_arrival: i64,
}

impl Pick {
    pub fn new(call: &AggregateCall) -> Result<Self> {
        let arguments: Vec<_> = call.arguments.iter().map(|argument| argument.ty.arrow()).collect();
        let types = stored(call.function, &arguments, || DataType::Int64);
        use AggregateFunction::{LastValue, Max, MaxBy};
        let ranking = Ranking::new(&types, matches!(call.function, Max | MaxBy | LastValue))?;
        Ok(Self { function: call.function, ranking, winners: Vec::new(), winner_bytes: 0, next_arrival: 0 })
    }

    fn winner(&self, group: u32) -> Option<&[u8]> {
        Some(&*self.winners[group as usize]).filter(|winner| !winner.is_empty())
    }
}

/// The columns of a stored row. The result is the last, and the arrival, if any, is next to it.
fn stored<T: Clone>(function: AggregateFunction, arguments: &[T], arrival: impl FnOnce() -> T) -> Vec<T> {
    match function {
        AggregateFunction::Min | AggregateFunction::Max => arguments.to_vec(),
        _ => arguments[1..].iter().cloned().chain([arrival(), arguments[0].clone()]).collect(),
    }
}

impl Accumulator for Pick {
    fn grow(&mut self, limit: usize) {
        self.winners.resize(self.winners.len().max(limit), Box::default());
    }

    fn update(&mut self, arguments: &Chunk, groups: &[u32]) -> Result<()> {
        let arrivals = self.next_arrival..self.next_arrival + arguments.rows as i64;
        self.absorb(
            &stored(self.function, &arguments.columns, || Arc::new(Int64Array::from_iter_values(arrivals))),
            groups,
        )
    }

    fn results(&self, groups: &[u32]) -> Result<ArrayRef> {
        let columns = self.save_columns(groups)?;
        Ok(columns[columns.len() - 1].clone())
    }

    fn export(&self, groups: &[u32]) -> Result<Entries> {
        let owners: Vec<_> = (0..).zip(groups).filter_map(|(at, group)| self.winner(*group).map(|_| at)).collect();
        let values = self.ranking.decode(owners.iter().map(|at| self.winner(groups[*at as usize])))?;
        Ok(Entries { owners, keys: Vec::new(), values })
    }

    fn absorb(&mut self, columns: &[ArrayRef], groups: &[u32]) -> Result<()> {
        if let [.., arrivals, _] = columns {
            let latest = max(arrivals.as_primitive::<Int64Type>());
            self.next_arrival = self.next_arrival.max(latest.map_or(0, |latest| latest.saturating_add(1)));
        }
        for (row, group) in self.ranking.encode(columns)?.iter().zip(groups) {
            let winner = &mut self.winners[*group as usize];
            if winner.is_empty() || row.data() < &**winner {
                self.winner_bytes = self.winner_bytes + row.data().len() - winner.len();
                if winner.len() == row.data().len() {
                    winner.copy_from_slice(row.data())
                } else {
                    *winner = row.data().into()
                }
            }
        }
        Ok(())
    }

    /// A group without a winner has a row of NULLs, which loses to any other.
    fn save_columns(&self, groups: &[u32]) -> Result<Vec<ArrayRef>> {
        self.ranking.decode(groups.iter().map(|group| self.winner(*group)))
    }

    fn reset(&mut self, group: u32) {
        self.winner_bytes -= std::mem::take(&mut self.winners[group as usize]).len();
    }

    fn bytes(&self) -> usize {
        heap_bytes(&self.winners) + self.winner_bytes
    }
}
