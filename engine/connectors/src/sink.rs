//! Writing a table, in two phases: a writer prepares its output, and a commit makes it visible.

use std::fs;
use std::path::PathBuf;

use fuseline_expr::{Chunk, Fault, Result};
use fuseline_plan::{SinkTraits, Table};
use serde::{Deserialize, Serialize};

use crate::IoContext;
use crate::registry::{as_fault, writable};

/// Dropping a writer discards whatever it has not prepared.
pub trait SinkWriter: Send {
    /// Takes rows with all the columns of the table.
    fn write(&mut self, chunk: &Chunk) -> Result<()>;

    /// Hands on what is held only for efficiency.
    fn flush(&mut self) -> Result<()>;

    /// Makes the rows so far durable, and says how to make them visible. Writing may go on after it.
    fn prepare(&mut self) -> Result<Vec<Commit>>;
}

/// Output that is complete but still hidden.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub(crate) hidden: PathBuf,
    pub(crate) visible: PathBuf,
}

/// Makes prepared output visible. Doing so again changes nothing.
pub fn commit(commits: &[Commit]) -> Result<()> {
    for Commit { hidden, visible } in commits {
        match fs::rename(hidden, visible) {
            Err(error) if !visible.exists() => {
                return Err(Fault::environment(format!("cannot publish {}: {error}", hidden.display())));
            }
            _ => {}
        }
    }
    Ok(())
}

/// A table whose options are fit for writing.
pub(crate) trait Writable {
    fn traits(&self) -> SinkTraits;

    fn open(&self, table: &Table, io: &IoContext) -> Result<Box<dyn SinkWriter>>;
}

pub fn open_sink(table: &Table, io: &IoContext) -> Result<Box<dyn SinkWriter>> {
    let writer = writable(table).map_err(as_fault)?.open(table, io)?;
    Ok(Box::new(NotNullGuard { table: table.clone(), writer }))
}

/// Keeps NULLs out of a table's NOT NULL columns.
struct NotNullGuard {
    table: Table,
    writer: Box<dyn SinkWriter>,
}

impl SinkWriter for NotNullGuard {
    fn write(&mut self, chunk: &Chunk) -> Result<()> {
        let mut columns = self.table.columns.iter().zip(&chunk.columns);
        if let Some((column, _)) = columns.find(|(column, array)| !column.ty.nullable && array.null_count() > 0) {
            let (column, table) = (&column.name, &self.table.name);
            return Err(Fault::input(format!("a NULL was written to the NOT NULL column `{column}` of `{table}`"))
                .advise("filter such rows out, or give them a value with COALESCE"));
        }
        self.writer.write(chunk)
    }

    fn flush(&mut self) -> Result<()> {
        self.writer.flush()
    }

    fn prepare(&mut self) -> Result<Vec<Commit>> {
        self.writer.prepare()
    }
}
