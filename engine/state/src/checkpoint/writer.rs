//! Writes one operator's snapshots as a chain of files: a base, and deltas on top of it.
//!
//! Invariant: the chain holds every snapshot since the last full one, whether or not their
//! checkpoints completed. So each snapshot that is taken must be written, in order.

use std::ops::Range;

use arrow::array::Array;
use fuseline_expr::{Fault, Result};
use serde::{Deserialize, Serialize};

use super::file::FileBuilder;
use super::{StateFile, Storage};
use crate::{Extent, Snapshot, StateTable, groups_of};

/// A file is closed at this size, which bounds the memory that writing and reading it take.
const FILE_BYTES: usize = 32 << 20;
/// Bounds the manifest's size and the files that a restore opens.
const MAX_DELTAS: usize = 256;
/// So few stale rows are never worth a new base.
const TOLERATED_STALE_ROWS: u64 = 1 << 12;

/// One subtask's state of one operator. Its fields are part of the manifest's format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperatorState {
    pub uid: String,
    /// The base, and then the deltas from the oldest.
    pub files: Vec<StateFile>,
    /// A subtask needs the files if it owns any of these.
    pub key_groups: Range<u32>,
}

impl OperatorState {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }

    /// The bytes that one checkpoint added.
    pub fn bytes_written_by(&self, checkpoint: u64) -> u64 {
        self.files.iter().filter(|file| file.checkpoint == checkpoint).map(|file| file.bytes).sum()
    }

    pub fn overlaps(&self, key_groups: &Range<u32>) -> bool {
        self.key_groups.start < key_groups.end && key_groups.start < self.key_groups.end
    }
}

pub struct StateWriter {
    uid: String,
    key_groups: Range<u32>,
    max_parallelism: u32,
    /// `None` before the first write, and after one that failed.
    chain: Option<Chain>,
}

#[derive(Default)]
struct Chain {
    folder: String,
    files: Vec<StateFile>,
    deltas: usize,
    /// Keyed rows and tombstones in all the files.
    stored_rows: u64,
    live_rows: u64,
}

impl StateWriter {
    pub fn new(uid: &str, subtask: u32, max_parallelism: u32, parallelism: u32) -> Self {
        let key_groups = groups_of(subtask, max_parallelism, parallelism);
        Self { uid: uid.into(), key_groups, max_parallelism, chain: None }
    }

    /// What the next snapshot should hold, if it is for the data folder at this location.
    ///
    /// A new base is due once most stored rows are stale, so it costs no more than the deltas did.
    pub fn wanted(&self, folder: &str) -> Extent {
        let extends = |chain: &Chain| {
            chain.deltas < MAX_DELTAS
                && chain.stored_rows <= 2 * chain.live_rows + TOLERATED_STALE_ROWS
                && Storage::open(folder).is_ok_and(|storage| storage.location() == chain.folder)
        };
        if self.chain.as_ref().is_some_and(extends) { Extent::Changes } else { Extent::Full }
    }

    /// Breaks the chain. For a snapshot that was taken and will not be written.
    pub fn skip(&mut self) {
        self.chain = None;
    }

    pub fn write(&mut self, storage: &Storage, checkpoint: u64, snapshot: Snapshot) -> Result<OperatorState> {
        let mut chain = match (snapshot.extent, self.chain.take()) {
            (Extent::Full, _) => Chain { folder: storage.location().into(), ..Chain::default() },
            (Extent::Changes, Some(chain)) if chain.folder == storage.location() => chain,
            _ => return Err(Fault::environment("the earlier snapshot that this one builds on was not written")),
        };
        chain.stored_rows += snapshot.tables.iter().map(StateTable::keyed_rows).sum::<u64>();
        chain.live_rows = snapshot.live_rows;
        let files = write_files(storage, checkpoint, snapshot.tables)?;
        chain.deltas += usize::from(snapshot.extent == Extent::Changes && !files.is_empty());
        chain.files.extend(files);
        let key_groups = if chain.stored_rows == 0 { 0..self.max_parallelism } else { self.key_groups.clone() };
        Ok(OperatorState { uid: self.uid.clone(), files: self.chain.insert(chain).files.clone(), key_groups })
    }
}

fn write_files(storage: &Storage, checkpoint: u64, mut tables: Vec<StateTable>) -> Result<Vec<StateFile>> {
    tables.retain(|table| table.rows > 0);
    // Making room at once spares the copies of a growing buffer.
    let capacity = tables.iter().map(about_bytes).sum::<usize>().min(FILE_BYTES + FILE_BYTES / 4);
    let (mut files, mut tables) = (Vec::new(), tables.into_iter().peekable());
    while tables.peek().is_some() {
        let mut file = FileBuilder::with_capacity(capacity);
        while let Some(table) = tables.next_if(|_| file.bytes() < FILE_BYTES) {
            file.push(table)?;
        }
        files.push(file.store(storage, checkpoint)?);
    }
    Ok(files)
}

fn about_bytes(table: &StateTable) -> usize {
    let columns = table.keys.iter().chain(table.values.iter().map(|(_, column)| column));
    columns.map(|column| column.get_array_memory_size() + table.rows / 8 + 512).sum()
}
