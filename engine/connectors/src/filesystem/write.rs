//! Writes rows to hidden files, one for each partition, which a commit renames.
//!
//! Rows are held in memory by partition, and a file is open only while they are appended to it. So
//! any number of partitions costs one file descriptor, and memory for only the rows that are held.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::compute::partition;
use foldhash::HashMap;
use fuseline_expr::{Chunk, Fault, Result};

use super::{Files, Home, io_fault};
use crate::format::cells::Cells;
use crate::{Commit, SinkWriter};

/// How much is held for one file, and for all of them.
const HELD_PER_FILE: usize = 256 << 10;
const HELD_IN_ALL: usize = 16 << 20;

pub struct FileWriter {
    files: Arc<Files>,
    root: PathBuf,
    /// Starts the name of each file. No other writer, of this job or another, has the same.
    prefix: String,
    /// Every file since the last `prepare`.
    parts: Vec<Part>,
    prepared: usize,
    /// The position in `parts` of the file that takes each partition's rows, by the partition's folders.
    current: HashMap<Vec<u8>, usize>,
    held: usize,
}

struct Part {
    names: Commit,
    held: Vec<u8>,
    written: u64,
}

impl Part {
    fn append(&mut self, durably: bool) -> Result<()> {
        let hidden = &self.names.hidden;
        let append = || -> io::Result<()> {
            let is_new = self.written == 0;
            if let (true, Some(folder)) = (is_new, hidden.parent()) {
                fs::create_dir_all(folder)?;
            }
            let mut file = OpenOptions::new().append(true).create_new(is_new).open(hidden)?;
            file.write_all(&self.held)?;
            if durably { file.sync_data() } else { Ok(()) }
        };
        append().map_err(|error| io_fault("write", hidden, error))?;
        self.written += std::mem::take(&mut self.held).len() as u64;
        Ok(())
    }
}

impl FileWriter {
    pub fn open(files: Files, subtask: u32) -> Result<Self> {
        let root = files.root()?;
        if root.is_file() {
            return Err(Fault::input(format!("cannot write to {}: it is a file", root.display()))
                .advise("a sink's path names a folder, to which each run adds files"));
        }
        fs::create_dir_all(&root).map_err(|error| io_fault("create the folder", &root, error))?;
        // The generator's seed differs only by time and thread, which two processes may share.
        let prefix = format!("part-{:016x}{:08x}-{subtask}", fastrand::u64(..), std::process::id());
        Ok(Self {
            files: Arc::new(files),
            root,
            prefix,
            parts: Vec::new(),
            prepared: 0,
            current: HashMap::default(),
            held: 0,
        })
    }

    fn write_run(&mut self, folders: &[u8], columns: &[Cells], rows: Range<usize>) -> Result<()> {
        let at = self.current.get(folders).copied().unwrap_or_else(|| self.start_part(folders));
        let part = &mut self.parts[at];
        self.held -= part.held.len();
        self.files.format.encode(columns, rows, &mut part.held)?;
        let is_full = part.written + part.held.len() as u64 >= self.files.roll_bytes;
        if is_full || part.held.len() >= HELD_PER_FILE {
            part.append(false)?;
        }
        self.held += part.held.len();
        if is_full {
            self.current.remove(folders);
        }
        if self.held >= HELD_IN_ALL {
            self.held = 0;
            self.parts.iter_mut().filter(|part| !part.held.is_empty()).try_for_each(|part| part.append(false))?;
        }
        Ok(())
    }

    fn start_part(&mut self, folders: &[u8]) -> usize {
        let folder = self.root.join(String::from_utf8_lossy(folders).as_ref());
        let name = format!("{}-{}", self.prefix, self.prepared + self.parts.len());
        let names = Commit { hidden: folder.join(format!(".{name}.inprogress")), visible: folder.join(name) };
        self.current.insert(folders.to_vec(), self.parts.len());
        self.parts.push(Part { names, held: Vec::new(), written: 0 });
        self.parts.len() - 1
    }
}

impl SinkWriter for FileWriter {
    fn write(&mut self, chunk: &Chunk) -> Result<()> {
        if chunk.rows == 0 {
            return Ok(());
        }
        let files = Arc::clone(&self.files);
        let Files { stored, partitioning, homes, .. } = &*files;
        let in_records = homes.iter().zip(&chunk.columns).filter(|(home, _)| matches!(home, Home::Record(_)));
        let columns = Cells::of(stored, in_records.map(|(_, array)| array));
        if partitioning.keys.is_empty() {
            return self.write_run(&[], &columns, 0..chunk.rows);
        }
        let arrays: Vec<_> = partitioning.positions.iter().map(|at| chunk.columns[*at].clone()).collect();
        let (keys, mut folders) = (Cells::of(&partitioning.keys, &arrays), Vec::new());
        for run in partition(&arrays)?.ranges() {
            folders.clear();
            partitioning.write_folders(&mut folders, &keys, run.start);
            self.write_run(&folders, &columns, run)?;
        }
        Ok(())
    }

    /// Nobody can see the rows before a commit, so there is no hurry to write them.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<Commit>> {
        self.parts.iter_mut().try_for_each(|part| part.append(true))?;
        self.current.clear();
        self.held = 0;
        self.prepared += self.parts.len();
        Ok(self.parts.drain(..).map(|part| part.names).collect())
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        for part in &self.parts {
            // It may never have been made, and one that stays behind is hidden from readers.
            fs::remove_file(&part.names.hidden).ok();
        }
    }
}
