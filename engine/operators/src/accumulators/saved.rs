//! The stored form of accumulators, which `docs/state-format.md` specifies.
//!
//! A call with one value for each group has columns, `<id>.0` and up, in the table of the groups.
//! A call that keeps a count for each distinct value has a table of its own, named by its id.
//!
//! Invariant: calls share a cell only if they have seen the same rows. One that was added to a
//! restored job has not, so such a job gives every call cells of its own.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, new_null_array};
use arrow::datatypes::{DataType, Int64Type};
use fuseline_expr::{Fault, Result};
use fuseline_state::{Extent, StateTable};

use super::{Accumulators, Entries, State};

/// The id of the count of rows, which comes before the operator's calls.
pub const ROWS: &str = "rows";
/// The one value of a call's own table.
pub const COUNT: &str = "count";

impl Accumulators {
    /// The columns of every call for some groups. `ids` has [`ROWS`] and each call's id.
    pub fn save_columns(&self, ids: &[String], groups: &[u32]) -> Result<Vec<(String, ArrayRef)>> {
        let cells = self.words.export_all(groups);
        let mut named = Vec::new();
        for ((_, state), id) in self.calls.iter().zip(ids) {
            let columns = match state {
                State::Cells(own) => own.iter().map(|cell| cells[*cell].clone()).collect(),
                State::Own { accumulator, .. } => accumulator.save_columns(groups)?,
                State::Distinct { .. } => Vec::new(),
            };
            named.extend(columns.into_iter().enumerate().map(|(part, column)| (column_name(id, part), column)));
        }
        Ok(named)
    }

    /// Hands over the entries of the calls that have tables, with their ids. Gives the number alive.
    pub fn save_entries(
        &mut self,
        ids: &[String],
        extent: Extent,
        save: &mut dyn FnMut(&str, Entries) -> Result<()>,
    ) -> Result<u64> {
        let mut live = 0;
        for ((_, state), id) in self.calls.iter_mut().zip(ids) {
            live += match state {
                State::Cells(_) => 0,
                State::Own { accumulator, .. } => accumulator.save_entries(extent, &mut |entries| save(id, entries))?,
                State::Distinct { set, lane } => {
                    self.distinct[*set].save(*lane, extent, &mut |entries| save(id, entries))?
                }
            };
        }
        self.distinct.iter_mut().for_each(super::Distinct::mark_saved);
        Ok(live)
    }

    /// Readies new accumulators for a piece of the groups' table. Call it for all before restoring any.
    pub fn prepare_for(&mut self, ids: &[String], table: &StateTable) -> Result<()> {
        let mut firsts = vec![None; self.words.cells()];
        let mut alike = true;
        for (cell, column) in self.saved_cells(ids, table)? {
            alike &= match (*firsts[cell].get_or_insert(column), column) {
                (Some(first), Some(column)) => Arc::ptr_eq(first, column) || first == column,
                (first, column) => first.is_none() && column.is_none(),
            };
        }
        if !alike {
            let calls: Vec<_> = self.calls[1..].iter().map(|(call, _)| call.clone()).collect();
            *self = Self::build(&self.input, &calls, self.input_updates, &self.options, false)?;
        }
        Ok(())
    }

    /// Takes back what [`Self::save_columns`] gave. A call that has no columns there stays empty.
    pub fn restore_columns(&mut self, ids: &[String], table: &StateTable, groups: &[u32]) -> Result<()> {
        table.required(&column_name(ROWS, 0), &DataType::Int64)?;
        let cells = self.saved_cells(ids, table)?.into_iter();
        self.words.absorb(cells.filter_map(|(cell, column)| Some((cell, column?.clone()))).collect(), groups)?;
        for ((_, state), id) in self.calls.iter_mut().zip(ids) {
            let State::Own { accumulator, .. } = state else { continue };
            let saved = |(part, empty): (usize, &ArrayRef)| {
                let column = table.value(&column_name(id, part), empty.data_type())?.cloned();
                Ok(column.or_else(|| (part > 0).then(|| new_null_array(empty.data_type(), table.rows))))
            };
            let columns = accumulator.save_columns(&[])?.iter().enumerate().map(saved).collect::<Result<_>>()?;
            if let Some(columns) = Option::<Vec<_>>::filter(columns, |columns| !columns.is_empty()) {
                accumulator.absorb(&columns, groups)?;
            }
        }
        Ok(())
    }

    /// Takes back a piece of a call's own table, whose last keys are `keys`.
    pub fn restore_entries(
        &mut self,
        call: usize,
        table: &StateTable,
        keys: &[ArrayRef],
        groups: &[u32],
    ) -> Result<()> {
        let counts = table.required(COUNT, &DataType::Int64)?;
        match &mut self.calls[call].1 {
            State::Cells(_) => Err(other_form()),
            State::Own { accumulator, .. } => {
                accumulator.absorb(&[keys, std::slice::from_ref(counts)].concat(), groups)
            }
            State::Distinct { set, lane } => {
                self.distinct[*set].absorb(*lane, keys, counts.as_primitive::<Int64Type>().values(), groups)
            }
        }
    }

    /// The types of the keys that tell apart one group's entries of a call.
    pub fn entry_types(&self, call: usize) -> Result<Vec<DataType>> {
        Ok(match &self.calls[call].1 {
            State::Cells(_) => return Err(other_form()),
            State::Own { accumulator, .. } => {
                accumulator.export(&[])?.keys.iter().map(|key| key.data_type().clone()).collect()
            }
            State::Distinct { set, .. } => self.distinct[*set].types().to_vec(),
        })
    }

    /// Each cell of each call, and its column if it was saved.
    fn saved_cells<'a>(&self, ids: &[String], table: &'a StateTable) -> Result<Vec<(usize, Option<&'a ArrayRef>)>> {
        let mut saved = Vec::new();
        for ((_, state), id) in self.calls.iter().zip(ids) {
            let State::Cells(cells) = state else { continue };
            for (part, cell) in cells.iter().enumerate() {
                saved.push((*cell, table.value(&column_name(id, part), &self.words.cell_type(*cell))?));
            }
        }
        Ok(saved)
    }
}

fn other_form() -> Fault {
    Fault::input("a saved aggregate call has another form than the query needs")
        .advise("restore it with the query that saved it")
}

fn column_name(id: &str, part: usize) -> String {
    format!("{id}.{part}")
}
