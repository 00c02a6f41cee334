//! Calls that keep every value of a group, with its count, in order: MIN and MAX over rows that can
//! be retracted, PERCENTILE, COLLECT and JSON_OBJECTAGG.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use fuseline_expr::{AggregateCall, AggregateFunction, Chunk, Fault, Result};
use fuseline_state::{Extent, PIECE_ROWS};

use super::ordered::Ranking;
use super::{Accumulator, Entries, gathered, weights};

/// About what an entry costs beside its key's bytes: its share of a node, and an allocation.
const ENTRY_BYTES: usize = 48;

pub struct Sorted {
    pub call: AggregateCall,
    pub ranking: Ranking,
    /// Keyed by the group, highest byte first, and the value. Every count is positive.
    counts: BTreeMap<Box<[u8]>, Count>,
    /// The keys whose counts have changed since the last snapshot, if there has been one.
    changed: Option<BTreeSet<Box<[u8]>>>,
    /// The saved keys that have been removed since then.
    removed: Vec<Box<[u8]>>,
    bytes: usize,
}

struct Count {
    rows: i64,
    saved: bool,
}

impl Sorted {
    /// Its values are rows of `types`.
    pub fn new(call: &AggregateCall, types: &[DataType]) -> Result<Self> {
        let ranking = Ranking::new(types, call.function == AggregateFunction::Max)?;
        Ok(Self { call: call.clone(), ranking, counts: BTreeMap::new(), changed: None, removed: Vec::new(), bytes: 0 })
    }

    /// A group's encoded values and their counts, the winner first.
    pub fn values(&self, group: u32) -> impl DoubleEndedIterator<Item = (&[u8], i64)> {
        let (from, to) = (group.to_be_bytes(), (group + 1).to_be_bytes());
        let entries = self.counts.range::<[u8], _>((Bound::Included(&from[..]), Bound::Excluded(&to[..])));
        entries.map(|(key, count)| (&key[size_of::<u32>()..], count.rows))
    }

    fn add(&mut self, columns: &[ArrayRef], weights: impl Iterator<Item = i64>, groups: &[u32]) -> Result<()> {
        let mut key = Vec::new();
        for ((value, weight), group) in self.ranking.encode(columns)?.iter().zip(weights).zip(groups) {
            key.clear();
            key.extend_from_slice(&group.to_be_bytes());
            key.extend_from_slice(value.data());
            self.count(&key, weight);
        }
        Ok(())
    }

    /// Changes the count of a group's value, and says whether the group then holds it.
    pub fn count(&mut self, key: &[u8], weight: i64) -> bool {
        match self.counts.get_mut(key) {
            Some(count) if count.rows.saturating_add(weight) > 0 => count.rows = count.rows.saturating_add(weight),
            None if weight > 0 => {
                self.counts.insert(key.into(), Count { rows: weight, saved: false });
                self.bytes += key.len() + ENTRY_BYTES;
            }
            _ => {
                self.remove(key);
                return false;
            }
        }
        if let Some(changed) = self.changed.as_mut().filter(|changed| !changed.contains(key)) {
            changed.insert(key.into());
        }
        true
    }

    /// Gives the count that the value had.
    pub fn remove(&mut self, key: &[u8]) -> i64 {
        let Some((key, count)) = self.counts.remove_entry(key) else { return 0 };
        self.bytes -= key.len() + ENTRY_BYTES;
        if let Some(changed) = &mut self.changed {
            changed.remove(&key);
        }
        self.removed.extend(count.saved.then_some(key));
        count.rows
    }
}

/// The groups and values of some keys, with their counts unless they are tombstones.
fn entries(ranking: &Ranking, keys: &[&[u8]], counts: Option<&[i64]>) -> Result<Entries> {
    let parts = || keys.iter().filter_map(|key| key.split_first_chunk());
    Ok(Entries {
        owners: parts().map(|(group, _)| u32::from_be_bytes(*group)).collect(),
        keys: ranking.decode(parts().map(|(_, value)| Some(value)))?,
        values: counts.into_iter().map(|counts| Arc::new(Int64Array::from(counts.to_vec())) as ArrayRef).collect(),
    })
}

impl Accumulator for Sorted {
    fn grow(&mut self, _limit: usize) {}

    fn update(&mut self, arguments: &Chunk, groups: &[u32]) -> Result<()> {
        let (columns, signs) = (&arguments.columns, weights(arguments));
        match self.call.function {
            AggregateFunction::Percentile => {
                let given = columns[2].as_primitive::<Int64Type>().values();
                self.add(&columns[..1], signs.zip(given).map(|(sign, weight)| sign * weight.max(&0)), groups)
            }
            AggregateFunction::JsonObjectAgg if columns[0].null_count() > 0 => {
                Err(Fault::input("a key of JSON_OBJECTAGG is NULL").advise("filter out such rows, or use COALESCE"))
            }
            _ => self.add(columns, signs, groups),
        }
    }

    fn results(&self, groups: &[u32]) -> Result<ArrayRef> {
        if !matches!(self.call.function, AggregateFunction::Min | AggregateFunction::Max) {
            return gathered::finish(&self.call, groups.len(), &self.export(groups)?);
        }
        let winners = groups.iter().map(|group| self.values(*group).next().map(|(value, _)| value));
        Ok(self.ranking.decode(winners)?.remove(0))
    }

    fn export(&self, groups: &[u32]) -> Result<Entries> {
        let entries = (0..).zip(groups).flat_map(|(at, group)| self.values(*group).map(move |entry| (at, entry)));
        let (owners, (values, counts)): (_, (Vec<_>, Vec<_>)) = entries.unzip();
        let keys = self.ranking.decode(values.into_iter().map(Some))?;
        Ok(Entries { owners, keys, values: vec![Arc::new(Int64Array::from(counts))] })
    }

    fn save_entries(&mut self, extent: Extent, save: &mut dyn FnMut(Entries) -> Result<()>) -> Result<u64> {
        let (changed, removed) = (self.changed.replace(BTreeSet::new()), std::mem::take(&mut self.removed));
        let changed = changed.filter(|_| extent == Extent::Changes);
        let mut counts = Vec::new();
        let mut take = |count: &mut Count| {
            count.saved = true;
            counts.push(count.rows);
        };
        let written: Vec<_> = if let Some(changed) = &changed {
            let removed: Vec<_> = removed.iter().map(|key| &**key).collect();
            removed.chunks(PIECE_ROWS).try_for_each(|keys| save(entries(&self.ranking, keys, None)?))?;
            changed.iter().for_each(|key| self.counts.get_mut(key).into_iter().for_each(&mut take));
            changed.iter().map(|key| &**key).collect()
        } else {
            self.counts.values_mut().for_each(take);
            self.counts.keys().map(|key| &**key).collect()
        };
        for (keys, counts) in written.chunks(PIECE_ROWS).zip(counts.chunks(PIECE_ROWS)) {
            save(entries(&self.ranking, keys, Some(counts))?)?;
        }
        Ok(self.counts.len() as u64)
    }

    fn absorb(&mut self, columns: &[ArrayRef], groups: &[u32]) -> Result<()> {
        let (values, counts) = columns.split_at(columns.len() - 1);
        self.add(values, counts[0].as_primitive::<Int64Type>().values().iter().copied(), groups)
    }

    fn reset(&mut self, group: u32) {
        let keys: Vec<_> = self.values(group).map(|(value, _)| [&group.to_be_bytes(), value].concat()).collect();
        for key in keys {
            self.remove(&key);
        }
    }

    fn bytes(&self) -> usize {
        self.bytes + (self.changed.as_ref().map_or(0, BTreeSet::len) + self.removed.len()) * ENTRY_BYTES
    }
}
