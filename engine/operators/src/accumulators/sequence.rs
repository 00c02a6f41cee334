//! Calls that keep a group's values in their order of arrival.
//!
//! Each value is stored behind a number that orders arrivals, so the slices of a window can be
//! merged. As in Flink, a retraction takes out the earliest value that equals it.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::max;
use arrow::datatypes::{DataType, Int64Type};
use fuseline_expr::{AggregateCall, AggregateFunction, Chunk, Fault, Result};
use fuseline_state::Extent;

use super::sorted::Sorted;
use super::{Accumulator, Entries, weights};

/// The length of an encoded arrival: a mark that it is not NULL, and the number.
const ARRIVAL_BYTES: usize = 1 + size_of::<i64>();

pub struct Sequence {
    /// Rows of an arrival and a value. Only with DISTINCT does one count more than once.
    entries: Sorted,
    /// The group, the value and the arrival of each, if values must be found again.
    by_value: Option<BTreeSet<Box<[u8]>>>,
    /// Later than the arrival of every entry.
    next_arrival: i64,
}

impl Sequence {
    pub fn new(call: &AggregateCall, input_updates: bool) -> Result<Self> {
        let entries = Sorted::new(call, &[DataType::Int64, call.arguments[0].ty.arrow()])?;
        Ok(Self { entries, by_value: (input_updates || call.distinct).then(BTreeSet::new), next_arrival: 0 })
    }

    fn add(&mut self, columns: &[ArrayRef], weights: impl Iterator<Item = i64>, groups: &[u32]) -> Result<()> {
        let latest = max(columns[0].as_primitive::<Int64Type>());
        self.next_arrival = self.next_arrival.max(latest.map_or(0, |latest| latest.saturating_add(1)));
        for ((row, mut weight), group) in self.entries.ranking.encode(columns)?.iter().zip(weights).zip(groups) {
            let (group, (arrival, value)) = (&group.to_be_bytes()[..], row.data().split_at(ARRIVAL_BYTES));
            if let Some(by_value) = &mut self.by_value {
                if (weight < 0 || self.entries.call.distinct)
                    && let Some(earliest) = earliest(by_value, &[group, value].concat())
                {
                    let key = [group, &earliest, value].concat();
                    if weight > 0 && arrival < &earliest[..] {
                        weight += self.entries.remove(&key);
                    } else if self.entries.count(&key, weight) {
                        continue;
                    }
                    by_value.remove(&[group, value, &earliest].concat()[..]);
                }
                by_value.extend((weight > 0).then(|| [group, value, arrival].concat().into()));
            }
            self.entries.count(&[group, row.data()].concat(), weight);
        }
        Ok(())
    }
}

/// The first arrival of a group's value. No encoded value starts with another.
fn earliest(by_value: &BTreeSet<Box<[u8]>>, prefix: &[u8]) -> Option<[u8; ARRIVAL_BYTES]> {
    let next = by_value.range::<[u8], _>((Bound::Included(prefix), Bound::Unbounded)).next()?;
    next.strip_prefix(prefix)?.try_into().ok()
}

impl Accumulator for Sequence {
    fn grow(&mut self, _limit: usize) {}

    fn update(&mut self, arguments: &Chunk, groups: &[u32]) -> Result<()> {
        let arrivals = Int64Array::from_iter_values(self.next_arrival..self.next_arrival + arguments.rows as i64);
        self.add(&[Arc::new(arrivals), arguments.columns[0].clone()], weights(arguments), groups)
    }

    fn results(&self, groups: &[u32]) -> Result<ArrayRef> {
        let values = || groups.iter().map(|group| self.entries.values(*group).map(|(value, _)| value));
        let picked: Vec<_> = match self.entries.call.function {
            AggregateFunction::SingleValue if values().any(|mut values| values.nth(1).is_some()) => {
                return Err(Fault::input("SINGLE_VALUE was given more than one row")
                    .advise("pick one with an aggregate such as MAX"));
            }
            AggregateFunction::FirstValue | AggregateFunction::SingleValue => {
                values().map(|mut it| it.next()).collect()
            }
            AggregateFunction::LastValue => values().map(|mut values| values.next_back()).collect(),
            _ => return self.entries.results(groups),
        };
        Ok(self.entries.ranking.decode(picked.into_iter())?.remove(1))
    }

    fn export(&self, groups: &[u32]) -> Result<Entries> {
        self.entries.export(groups)
    }

    fn save_entries(&mut self, extent: Extent, save: &mut dyn FnMut(Entries) -> Result<()>) -> Result<u64> {
        self.entries.save_entries(extent, save)
    }

    fn absorb(&mut self, columns: &[ArrayRef], groups: &[u32]) -> Result<()> {
        self.add(&columns[..2], columns[2].as_primitive::<Int64Type>().values().iter().copied(), groups)
    }

    fn reset(&mut self, group: u32) {
        if let Some(by_value) = &mut self.by_value {
            for (arrival, value) in self.entries.values(group).map(|(row, _)| row.split_at(ARRIVAL_BYTES)) {
                by_value.remove(&[&group.to_be_bytes(), value, arrival].concat()[..]);
            }
        }
        self.entries.reset(group);
    }

    /// The index holds the same bytes again.
    fn bytes(&self) -> usize {
        self.entries.bytes() * (1 + usize::from(self.by_value.is_some()))
    }
}
