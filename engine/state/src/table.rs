//! The logical form of state: what operators snapshot and restore, whatever their layout in memory.

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use arrow::datatypes::DataType;
use fuseline_expr::{Fault, Result};

use crate::{key_groups, owner_of};

/// Rows of one named part of an operator's state. A snapshot may hold several pieces of one name.
#[derive(Clone, Debug)]
pub struct StateTable {
    /// Says what the table means, and not where its operator keeps it.
    pub name: String,
    /// Each row's key group, or [`Self::EVERY_GROUP`].
    pub key_groups: Vec<u32>,
    /// Identify a row. They start with the operator's key, from which the key group is computed.
    pub keys: Vec<ArrayRef>,
    pub values: Vec<ArrayRef>,
    /// In a delta, the rows that remove their key. A full snapshot has none.
    pub deleted: Option<BooleanBuffer>,
}

impl StateTable {
    /// Marks a row that belongs to no key, such as a watermark. Every subtask restores it.
    pub const EVERY_GROUP: u32 = u32::MAX;

    /// A table whose first `hashed` key columns decide the key group.
    pub fn keyed(name: &str, keys: Vec<ArrayRef>, hashed: usize, values: Vec<ArrayRef>, max_parallelism: u32) -> Self {
        let rows = keys.iter().chain(&values).next().map_or(0, |column| column.len());
        let mut groups = Vec::new();
        key_groups(&keys[..hashed], rows, max_parallelism, &mut groups);
        Self { name: name.into(), key_groups: groups, keys, values, deleted: None }
    }

    /// A table of one column that every subtask restores.
    pub fn unkeyed(name: &str, values: ArrayRef) -> Self {
        let key_groups = vec![Self::EVERY_GROUP; values.len()];
        Self { name: name.into(), key_groups, keys: Vec::new(), values: vec![values], deleted: None }
    }

    pub fn rows(&self) -> usize {
        self.key_groups.len()
    }

    /// The rows that one subtask restores.
    pub fn owned_by(&self, subtask: u32, max_parallelism: u32, parallelism: u32) -> Result<Self> {
        let owned = |group: u32| group == Self::EVERY_GROUP || owner_of(group, max_parallelism, parallelism) == subtask;
        let keep = BooleanArray::new(self.key_groups.iter().map(|group| owned(*group)).collect(), None);
        let kept = |columns: &[ArrayRef]| columns.iter().map(|column| filter(column, &keep)).collect::<Result<_, _>>();
        let rows = || keep.values().set_indices();
        Ok(Self {
            name: self.name.clone(),
            key_groups: rows().map(|row| self.key_groups[row]).collect(),
            keys: kept(&self.keys)?,
            values: kept(&self.values)?,
            deleted: self.deleted.as_ref().map(|deleted| rows().map(|row| deleted.value(row)).collect()),
        })
    }

    /// Refuses a table that an operator with these columns cannot restore.
    pub fn check(&self, keys: &[DataType], values: &[DataType]) -> Result<()> {
        let fits = |columns: &[ArrayRef], types: &[DataType]| {
            columns.iter().map(|column| column.data_type()).eq(types)
                && columns.iter().all(|column| column.len() == self.rows())
        };
        if self.deleted.is_some() {
            Err(Fault::internal(format!("the deltas of `{}` were not applied before it was restored", self.name)))
        } else if fits(&self.keys, keys) && fits(&self.values, values) {
            Ok(())
        } else {
            Err(Fault::input(format!("the saved state `{}` has other types than the query needs", self.name))
                .advise("restore it with the query that saved it"))
        }
    }
}
