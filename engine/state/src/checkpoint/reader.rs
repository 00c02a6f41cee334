//! Merges chains of files into the rows that one subtask restores.
//!
//! A chain is read from its newest file, and a row is kept unless a newer snapshot has written or
//! removed its key. Beside the result, that takes memory for one file and for the deltas' keys.

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::BooleanArray;
use fuseline_expr::Result;

use super::{OperatorState, Storage};
use crate::{KeyTable, StateTable, groups_of, key_groups};

/// The live rows of a subtask's key groups, from the states that all subtasks of one operator saved.
pub fn read_state(
    storage: &Storage,
    states: &[OperatorState],
    subtask: u32,
    max_parallelism: u32,
    parallelism: u32,
) -> Result<Vec<StateTable>> {
    let owned = groups_of(subtask, max_parallelism, parallelism);
    let mut tables = Vec::new();
    for state in states.iter().filter(|state| state.overlaps(&owned)) {
        let owns_all = owned.start <= state.key_groups.start && state.key_groups.end <= owned.end;
        let mut merge = Merge::default();
        let snapshots: Vec<_> = state.files.chunk_by(|one, next| one.checkpoint == next.checkpoint).collect();
        for (age, files) in snapshots.iter().rev().enumerate() {
            for file in *files {
                file.read(storage, |table| {
                    let table = if owns_all { table } else { owned_rows(table, &owned, max_parallelism)? };
                    tables.extend(merge.live_rows(table, age as u32, age + 1 == snapshots.len())?);
                    Ok(())
                })?;
            }
        }
    }
    Ok(tables)
}

fn owned_rows(table: StateTable, owned: &Range<u32>, max_parallelism: u32) -> Result<StateTable> {
    let Some(hashed) = table.hashed else { return Ok(table) };
    let mut groups = Vec::new();
    key_groups(&table.keys[..hashed], table.rows, max_parallelism, &mut groups);
    table.filter(&BooleanArray::new(groups.iter().map(|group| owned.contains(group)).collect(), None))
}

/// What the snapshots of a chain that were read so far have mentioned, by table.
#[derive(Default)]
struct Merge {
    tables: HashMap<String, Mentions>,
}

struct Mentions {
    /// The age of the newest snapshot that has the table. The newest of the chain has age 0.
    age: u32,
    keys: KeyTable,
    /// The age of the newest snapshot that has each key.
    ages: Vec<u32>,
}

impl Merge {
    fn live_rows(&mut self, table: StateTable, age: u32, is_base: bool) -> Result<Option<StateTable>> {
        // Keys are only compared here, and never decoded, so their types are not needed.
        let new = || Mentions { age, keys: KeyTable::new(&[]), ages: Vec::new() };
        let mentions = self.tables.entry(table.name.clone()).or_insert_with(new);
        if table.hashed.is_none() {
            return Ok((mentions.age == age).then_some(table));
        }
        let mut ids = Vec::new();
        let keep = if is_base {
            mentions.keys.lookup(&table.keys, table.rows, None, &mut ids);
            ids.iter().map(|id| *id == KeyTable::ABSENT).collect()
        } else {
            mentions.keys.intern(&table.keys, table.rows, None, &mut ids)?;
            mentions.ages.resize(mentions.keys.id_limit(), age);
            ids.iter().map(|id| mentions.ages[*id as usize] == age).collect()
        };
        if table.removes {
            return Ok(None);
        }
        Ok(Some(table.filter(&BooleanArray::new(keep, None))?).filter(|table| table.rows > 0))
    }
}
