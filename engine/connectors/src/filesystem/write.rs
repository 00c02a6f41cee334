//! Writes rows to hidden files, one for each partition, which a commit renames.
//!
//! Rows are held in memory by partition, and a file has a descriptor only while they are appended to
//! it. So any number of partitions costs one descriptor, and memory for only the rows that are held.
//!
//! Invariant: a name is used once, by one writer. Bytes that a commit names are never changed or
//! removed by the writer, as a checkpoint may count on them.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use arrow::compute::partition;
use foldhash::HashMap;
use fuseline_expr::{Chunk, Fault, Result};
use walkdir::WalkDir;

use super::{Files, Home, io_fault};
use crate::commit::sync;
use crate::format::cells::Cells;
use crate::{Close, Commit, IoContext, Prepared, SinkWriter};

/// How much is held for one file, and for all of them.
const HELD_PER_FILE: usize = 256 << 10;
const HELD_IN_ALL: usize = 16 << 20;

pub struct FileWriter {
    files: Arc<Files>,
    names: Names,
    /// The file that takes each partition's rows, by the partition's folders.
    open: HashMap<Vec<u8>, Part>,
    /// The files that were closed since the last `prepare`.
    closed: Vec<Part>,
    held: usize,
    /// When the open files' times were last looked at.
    checked: Instant,
}

struct Names {
    root: PathBuf,
    /// Starts the name of each file. No other writer, of this job or another, has the same.
    prefix: String,
    job: u128,
    used: u64,
}

struct Part {
    hidden: PathBuf,
    visible: PathBuf,
    held: Vec<u8>,
    written: u64,
    /// How much of it a commit has named.
    prepared: u64,
    first_row: Instant,
    last_row: Instant,
}

/// Follows the visible name in that of a hidden file, so that a job can find what it has left behind.
fn hidden_mark(job: u128) -> String {
    format!(".{job:032x}.inprogress")
}

impl Names {
    /// The time comes first, so that a restored job's files sort after those that it wrote before.
    fn new(root: PathBuf, io: &IoContext) -> Self {
        let millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        // Its keys come from the system, whereas two processes may seed a plain generator alike.
        let random = RandomState::new().hash_one(millis);
        Self { root, prefix: format!("part-{millis:012x}{random:016x}-{}", io.subtask), job: io.job, used: 0 }
    }

    fn start_part(&mut self, folders: &[u8], now: Instant) -> Part {
        let folder = self.root.join(String::from_utf8_lossy(folders).as_ref());
        let name = format!("{}-{:06}", self.prefix, self.used);
        self.used += 1;
        let (hidden, visible) = (folder.join(format!(".{name}{}", hidden_mark(self.job))), folder.join(name));
        Part { hidden, visible, held: Vec::new(), written: 0, prepared: 0, first_row: now, last_row: now }
    }
}

impl Part {
    /// Moves what is held to the file.
    fn append(&mut self) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let append = || -> io::Result<()> {
            let is_new = self.written == 0;
            if let (true, Some(folder)) = (is_new, self.hidden.parent()) {
                fs::create_dir_all(folder)?;
            }
            OpenOptions::new().append(true).create_new(is_new).open(&self.hidden)?.write_all(&self.held)
        };
        append().map_err(|error| io_fault("write", &self.hidden, error))?;
        self.written += std::mem::take(&mut self.held).len() as u64;
        Ok(())
    }

    /// Names the bytes so far, and notes what must be synced for them to last.
    fn prepare(&mut self, root: &Path, unsynced: &mut BTreeSet<PathBuf>) -> Commit {
        if self.prepared == 0 {
            unsynced.extend(self.hidden.ancestors().take_while(|path| path.starts_with(root)).map(Path::to_owned));
        } else if self.prepared < self.written {
            unsynced.insert(self.hidden.clone());
        }
        self.prepared = self.written;
        Commit { hidden: self.hidden.clone(), visible: self.visible.clone(), length: Some(self.written) }
    }
}

impl FileWriter {
    pub fn open(files: Files, io: &IoContext) -> Result<Self> {
        let root = files.root()?;
        if root.is_file() {
            return Err(Fault::input(format!("cannot write to {}: it is a file", root.display()))
                .advise("a sink's path names a folder, to which each run adds files"));
        }
        let missing = root.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&root).map_err(|error| io_fault("create the folder", &root, error))?;
        root.ancestors().skip(1).take(missing).try_for_each(sync)?;
        let (names, open) = (Names::new(root, io), HashMap::default());
        Ok(Self { files: Arc::new(files), names, open, closed: Vec::new(), held: 0, checked: Instant::now() })
    }

    fn write_run(
        &mut self,
        folders: &[u8],
        (columns, kinds): (&[Cells], Option<&[u8]>),
        rows: Range<usize>,
        now: Instant,
    ) -> Result<()> {
        let part = match self.open.get_mut(folders) {
            Some(part) => part,
            None => self.open.entry(folders.to_vec()).or_insert(self.names.start_part(folders, now)),
        };
        part.last_row = now;
        self.held -= part.held.len();
        self.files.format.encode_changes(columns, kinds, rows, &mut part.held)?;
        let is_full = part.written + part.held.len() as u64 >= self.files.rolling.bytes;
        if is_full || part.held.len() >= HELD_PER_FILE {
            part.append()?;
        }
        self.held += part.held.len();
        if is_full {
            self.closed.extend(self.open.remove(folders));
        }
        if self.held >= HELD_IN_ALL { self.append_all() } else { Ok(()) }
    }

    fn append_all(&mut self) -> Result<()> {
        self.held = 0;
        self.open.values_mut().chain(&mut self.closed).try_for_each(Part::append)
    }

    /// This needs no timer: that a file was closed shows only at the next row or the next checkpoint.
    fn close_expired(&mut self, now: Instant) {
        let policy = self.files.rolling;
        if now - self.checked >= policy.check_interval {
            self.checked = now;
            let expired = self.open.extract_if(|_, part| policy.has_expired(now - part.first_row, now - part.last_row));
            self.closed.extend(expired.map(|(_, part)| part));
        }
    }

    pub(super) fn write_at(&mut self, chunk: &Chunk, now: Instant) -> Result<()> {
        if chunk.rows == 0 {
            return Ok(());
        }
        self.close_expired(now);
        let files = Arc::clone(&self.files);
        let Files { stored, partitioning, homes, .. } = &*files;
        let in_records =
            homes.iter().zip(&chunk.columns).filter(|(home, _)| matches!(home, Home::Record(at) if *at < stored.len()));
        let columns = Cells::of(stored, in_records.map(|(_, array)| array));
        let changes = (&columns[..], chunk.kinds.as_deref());
        if partitioning.keys.is_empty() {
            return self.write_run(&[], changes, 0..chunk.rows, now);
        }
        let arrays: Vec<_> = partitioning.positions.iter().map(|at| chunk.columns[*at].clone()).collect();
        let (keys, mut folders) = (Cells::of(&partitioning.keys, &arrays), Vec::new());
        for run in partition(&arrays)?.ranges() {
            folders.clear();
            partitioning.write_folders(&mut folders, &keys, run.start);
            self.write_run(&folders, changes, run, now)?;
        }
        Ok(())
    }

    pub(super) fn prepare_at(&mut self, close: Close, now: Instant) -> Result<Prepared> {
        self.append_all()?;
        self.close_expired(now);
        if close == Close::All || !self.files.rolling.spans_checkpoints {
            self.closed.extend(self.open.drain().map(|(_, part)| part));
        }
        let mut unsynced = BTreeSet::new();
        let mut prepare = |part: &mut Part| part.prepare(&self.names.root, &mut unsynced);
        let commits = self.closed.drain(..).map(|mut part| Commit { length: None, ..prepare(&mut part) }).collect();
        let recovery = self.open.values_mut().map(prepare).collect();
        Ok(Prepared { commits, recovery, unsynced })
    }
}

impl SinkWriter for FileWriter {
    fn write(&mut self, chunk: &Chunk) -> Result<()> {
        self.write_at(chunk, Instant::now())
    }

    fn prepare(&mut self, close: Close) -> Result<Prepared> {
        self.prepare_at(close, Instant::now())
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        for part in self.open.values().chain(&self.closed).filter(|part| part.prepared == 0) {
            // It may never have been made, and one that stays behind is hidden from readers.
            fs::remove_file(&part.hidden).ok();
        }
    }
}

/// Removes a job's hidden files from under `root`, but for those that `keep` names.
pub fn discard(root: &Path, job: u128, keep: &[Commit]) -> Result<()> {
    let (mark, kept) = (hidden_mark(job), keep.iter().map(|commit| commit.hidden.as_path()).collect::<BTreeSet<_>>());
    // A folder that cannot be listed is not one that the job wrote to.
    for entry in WalkDir::new(root).follow_links(true).into_iter().flatten() {
        let name = entry.file_name().to_string_lossy();
        if name.starts_with(".part-") && name.contains(&mark) && !kept.contains(entry.path()) {
            let removed = fs::remove_file(entry.path()).err().filter(|error| error.kind() != io::ErrorKind::NotFound);
            removed.map_or(Ok(()), |error| Err(io_fault("remove", entry.path(), error)))?;
        }
    }
    Ok(())
}
