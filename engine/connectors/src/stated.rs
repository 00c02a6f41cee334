//! The rows that a test states for a table, which are read in place of its connector's.
//!
//! They travel in an option that every connector refuses, so no script can set it.

use std::time::Duration;

use fuseline_expr::{Chunk, Fault, Result, RowKind, Type, Value};
use fuseline_plan::{Source, Table};

use crate::{IoContext, Read, Skipped, Split, SplitReader};

pub const STATED_ROWS: &str = "stated rows";

type Change = (RowKind, Vec<Value>);

/// Makes a table read these rows, which have all of its columns, in order and as one split.
pub fn state_rows(table: &mut Table, rows: &[Change]) -> Result<()> {
    table.options.insert(STATED_ROWS.into(), serde_json::to_string(rows).map_err(garbled)?);
    Ok(())
}

pub(crate) fn open(source: &Source, stated: &str, split: &Split, io: &IoContext) -> Result<Box<dyn SplitReader>> {
    Ok(Box::new(Stated {
        rows: serde_json::from_str(stated).map_err(garbled)?,
        columns: source.read.iter().map(|at| (*at, source.table.columns[*at].ty.clone())).collect(),
        next: split.next_value().ok_or_else(|| split.0.foreign())?,
        batch_size: io.batch_size,
    }))
}

fn garbled(error: serde_json::Error) -> Fault {
    Fault::input(format!("the rows of a test cannot be passed to its job: {error}"))
}

struct Stated {
    rows: Vec<Change>,
    /// Those that are read, each with its position in a row.
    columns: Vec<(usize, Type)>,
    next: usize,
    batch_size: usize,
}

impl SplitReader for Stated {
    fn read(&mut self, _: Duration) -> Result<Read> {
        let Some(rows) = self.rows.get(self.next..).and_then(|rest| rest.chunks(self.batch_size).next()) else {
            return Ok(Read::End);
        };
        self.next += rows.len();
        let column = |(at, ty): &(usize, Type)| {
            let values: Vec<_> = rows.iter().map(|(_, row)| row.get(*at).cloned().unwrap_or(Value::Null)).collect();
            Value::to_array(&values, ty)
        };
        let mut chunk = Chunk::new(self.columns.iter().map(column).collect(), rows.len());
        if rows.iter().any(|(kind, _)| *kind != RowKind::Insert) {
            chunk.kinds = Some(rows.iter().map(|(kind, _)| *kind as u8).collect());
        }
        Ok(Read::Rows(chunk))
    }

    fn position(&self) -> Split {
        Split::values(self.next)
    }

    fn skipped(&self) -> Skipped {
        Skipped::default()
    }
}
