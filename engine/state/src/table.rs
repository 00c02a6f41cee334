//! The logical form of state: what operators snapshot and restore, whatever their layout in memory.

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::FilterBuilder;
use arrow::datatypes::DataType;
use fuseline_expr::{Fault, Result};

/// The most rows that an operator should put in one piece of a table.
pub const PIECE_ROWS: usize = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Full,
    /// What has changed since the operator's last snapshot.
    Changes,
}

/// One operator's state in one subtask.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub tables: Vec<StateTable>,
    pub extent: Extent,
    /// The keyed rows that a full snapshot would have.
    pub live_rows: u64,
}

impl Snapshot {
    pub fn full(tables: Vec<StateTable>) -> Self {
        let live_rows = tables.iter().map(StateTable::keyed_rows).sum();
        Self { tables, extent: Extent::Full, live_rows }
    }
}

/// Rows of one named part of an operator's state. A snapshot may hold several pieces of one name.
#[derive(Clone, Debug)]
pub struct StateTable {
    /// Says what the table means, and not where its operator keeps it.
    pub name: String,
    pub rows: usize,
    /// Identify a row, which replaces any row with the same keys in an earlier snapshot.
    pub keys: Vec<ArrayRef>,
    /// How many of the keys, from the first, decide the key group. `None` if the rows belong to no
    /// key, as a watermark does: such a table is whole in every snapshot.
    pub hashed: Option<usize>,
    /// Found by name, so that an edited query can have more or fewer. An array that is here twice
    /// is stored once.
    pub values: Vec<(String, ArrayRef)>,
    /// Whether the rows are tombstones, which remove their keys from earlier snapshots.
    pub removes: bool,
}

impl StateTable {
    pub fn keyed(name: &str, rows: usize, keys: Vec<ArrayRef>, hashed: usize, values: Vec<(String, ArrayRef)>) -> Self {
        Self { name: name.into(), rows, keys, hashed: Some(hashed), values, removes: false }
    }

    pub fn tombstones(name: &str, rows: usize, keys: Vec<ArrayRef>, hashed: usize) -> Self {
        Self { removes: true, ..Self::keyed(name, rows, keys, hashed, Vec::new()) }
    }

    /// A table of one column, which has the table's name. It goes to each subtask that takes over
    /// any of this one's key groups and, if the operator has no keyed rows, to all.
    pub fn unkeyed(name: &str, column: ArrayRef) -> Self {
        let (rows, values) = (column.len(), vec![(name.into(), column)]);
        Self { name: name.into(), rows, keys: Vec::new(), hashed: None, values, removes: false }
    }

    /// Refuses a table that an operator with these keys cannot restore.
    pub fn check_keys(&self, types: &[DataType]) -> Result<()> {
        if self.removes {
            return Err(Fault::internal(format!("the deltas of `{}` were not applied before its restore", self.name)));
        }
        if self.keys.iter().map(|key| key.data_type()).eq(types) { Ok(()) } else { Err(self.misfit()) }
    }

    /// A column, if it was saved. One of another type is refused.
    pub fn value(&self, name: &str, ty: &DataType) -> Result<Option<&ArrayRef>> {
        match self.values.iter().find(|(saved, _)| saved == name) {
            Some((_, column)) if column.data_type() != ty => Err(self.misfit()),
            found => Ok(found.map(|(_, column)| column)),
        }
    }

    /// A column that must have been saved.
    pub fn required(&self, name: &str, ty: &DataType) -> Result<&ArrayRef> {
        self.value(name, ty)?.ok_or_else(|| self.misfit())
    }

    pub(crate) fn keyed_rows(&self) -> u64 {
        self.hashed.map_or(0, |_| self.rows as u64)
    }

    /// The rows that `keep` marks, without the text of the others.
    pub(crate) fn filter(mut self, keep: &BooleanArray) -> Result<Self> {
        let predicate = FilterBuilder::new(keep).optimize().build();
        if predicate.count() < self.rows {
            self.rows = predicate.count();
            for column in self.keys.iter_mut().chain(self.values.iter_mut().map(|(_, column)| column)) {
                *column = crate::compact(&predicate.filter(column)?)?;
            }
        }
        Ok(self)
    }

    fn misfit(&self) -> Fault {
        Fault::input(format!("the saved state `{}` has other columns than the query needs", self.name))
            .advise("restore it with the query that saved it")
    }
}
