//! MIN and MAX over rows that can be retracted: every value is kept, with its count, in order.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use fuseline_expr::{AggregateCall, AggregateFunction, Chunk, Result};

use super::ordered::Ranking;
use super::{Accumulator, Entries, weights};

/// About what an entry costs beside its key's bytes: its share of a node, and an allocation.
const ENTRY_BYTES: usize = 48;

pub struct Extremes {
    ranking: Ranking,
    /// Keyed by the group, highest byte first, and the value. Every count is positive.
    counts: BTreeMap<Box<[u8]>, i64>,
    bytes: usize,
}

impl Extremes {
    pub fn new(call: &AggregateCall) -> Result<Self> {
        let ranking = Ranking::new(&[call.ty.arrow()], call.function == AggregateFunction::Max)?;
        Ok(Self { ranking, counts: BTreeMap::new(), bytes: 0 })
    }

    /// A group's values and their counts, the winner first.
    fn values(&self, group: u32) -> impl Iterator<Item = (&[u8], i64)> {
        let prefix = group.to_be_bytes();
        let from_group = self.counts.range::<[u8], _>((Bound::Included(&prefix[..]), Bound::Unbounded));
        from_group.map_while(move |(key, count)| Some((key.strip_prefix(&prefix)?, *count)))
    }

    fn add(&mut self, values: &ArrayRef, weights: impl Iterator<Item = i64>, groups: &[u32]) -> Result<()> {
        let encoded = self.ranking.encode(std::slice::from_ref(values))?;
        let mut key = Vec::new();
        for (row, weight) in weights.enumerate().filter(|(row, _)| values.is_valid(*row)) {
            key.clear();
            key.extend_from_slice(&groups[row].to_be_bytes());
            key.extend_from_slice(encoded.row(row).data());
            match self.counts.get_mut(&key[..]) {
                Some(count) if *count + weight > 0 => *count += weight,
                Some(_) => self.remove(&key),
                None if weight > 0 => {
                    self.counts.insert(key[..].into(), weight);
                    self.bytes += key.len() + ENTRY_BYTES;
                }
                None => {}
            }
        }
        Ok(())
    }

    fn remove(&mut self, key: &[u8]) {
        self.counts.remove(key);
        self.bytes -= key.len() + ENTRY_BYTES;
    }
}

impl Accumulator for Extremes {
    fn grow(&mut self, _limit: usize) {}

    fn update(&mut self, arguments: &Chunk, groups: &[u32]) -> Result<()> {
        self.add(&arguments.columns[0], weights(arguments), groups)
    }

    fn results(&self, groups: &[u32]) -> Result<ArrayRef> {
        let winners = groups.iter().map(|group| self.values(*group).next().map(|(value, _)| value));
        Ok(self.ranking.decode(winners)?.remove(0))
    }

    fn export(&self, groups: &[u32]) -> Result<Entries> {
        let entries = (0..).zip(groups).flat_map(|(at, group)| self.values(*group).map(move |entry| (at, entry)));
        let (owners, (values, counts)): (_, (Vec<_>, Vec<_>)) = entries.unzip();
        let keys = self.ranking.decode(values.into_iter().map(Some))?;
        Ok(Entries { owners, keys, values: vec![Arc::new(Int64Array::from(counts))] })
    }

    fn absorb(&mut self, columns: &[ArrayRef], groups: &[u32]) -> Result<()> {
        self.add(&columns[0], columns[1].as_primitive::<Int64Type>().values().iter().copied(), groups)
    }

    fn reset(&mut self, group: u32) {
        let keys: Vec<_> = self.values(group).map(|(value, _)| [&group.to_be_bytes(), value].concat()).collect();
        keys.iter().for_each(|key| self.remove(key));
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}
