//! Lists a table's files, and cuts the large ones.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;

use fuseline_expr::spelling::nearest;
use fuseline_expr::{Fault, Result};
use walkdir::{DirEntry, WalkDir};

use super::{FilePart, Files, io_fault};
use crate::format::MAX_RECORD_BYTES;

/// A smaller part would not repay the search for its start.
pub const SMALLEST_PART: u64 = 16 << 20;
/// How much is read to find a record's start: first a little, then enough for any record to end.
const SEARCH_BYTES: [usize; 2] = [64 << 10, MAX_RECORD_BYTES + 1];

impl Files {
    /// Every file that has any bytes, whole, in the order of their paths.
    pub(super) fn list(&self) -> Result<Vec<FilePart>> {
        let root = self.root()?;
        let is_visible = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0 || !name.starts_with(['.', '_']) || self.partitioning.is_folder(&name)
        };
        let mut parts = Vec::new();
        for entry in WalkDir::new(&root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible) {
            let entry = entry.map_err(|error| unlistable(&root, error))?;
            let metadata = entry.metadata().map_err(|error| unlistable(&root, error))?;
            let path = entry.path().to_string_lossy();
            if metadata.is_dir() || self.pattern.as_ref().is_some_and(|pattern| !pattern.is_match(&path)) {
                continue;
            }
            if !metadata.is_file() {
                return Err(Fault::input(format!("{path} is not a regular file"))
                    .advise("save the data to a file first, or read it with the socket connector"));
            }
            if entry.path().to_str().is_none() {
                return Err(Fault::input(format!("the name of {path} is not UTF-8")).advise("rename it"));
            }
            parts.extend((metadata.len() > 0).then(|| FilePart {
                path: path.into(),
                start: 0,
                end: metadata.len(),
                head: None,
            }));
        }
        Ok(parts)
    }

    /// Cuts each file that is larger than a subtask's share into parts of at least `smallest` bytes.
    pub(super) fn cut(&self, files: Vec<FilePart>, parallelism: usize, smallest: u64) -> Result<Vec<FilePart>> {
        let share = files.iter().map(|file| file.end).sum::<u64>().div_ceil(parallelism as u64).max(1);
        let mut parts = Vec::new();
        for mut rest in files {
            let (size, path) = (rest.end, rest.path.clone());
            // Rounding to the nearest leaves alone a file that is only just over its share.
            let count = ((size + share * 3 / 4) / share).min(size / smallest);
            for near in (1..count).map(|part| size / count * part) {
                let found =
                    self.record_start(&rest, near).map_err(|error| io_fault("read", Path::new(&path), error))?;
                if let Some(cut) = found.filter(|cut| rest.start < *cut && *cut < size) {
                    parts.push(FilePart { end: cut, ..rest.clone() });
                    rest.start = cut;
                }
            }
            parts.push(rest);
        }
        Ok(parts)
    }

    /// The start of a record not far after `near`, if one can be told for sure.
    fn record_start(&self, part: &FilePart, mut near: u64) -> io::Result<Option<u64>> {
        let mut file = File::open(&part.path)?;
        let mut read = |from: u64, length: usize| {
            let mut bytes = Vec::with_capacity(length.min((part.end - from) as usize));
            file.seek(SeekFrom::Start(from))?;
            file.by_ref().take((length as u64).min(part.end - from)).read_to_end(&mut bytes).map(|_| bytes)
        };
        for length in SEARCH_BYTES {
            let Some(line_break) = memchr::memchr(b'\n', &read(near, length)?) else { continue };
            near += line_break as u64;
            let mut lines = read(near, length)?;
            let at_end = near + lines.len() as u64 >= part.end;
            if at_end {
                lines.push(b'\n');
            }
            let Some(last) = memchr::memrchr(b'\n', &lines) else { break };
            if let Some(start) = self.format.record_start(&lines[..=last], at_end || length > MAX_RECORD_BYTES) {
                return Ok(Some(near + start as u64));
            }
        }
        Ok(None)
    }
}

fn unlistable(root: &Path, error: walkdir::Error) -> Fault {
    let path = error.path().unwrap_or(root).to_owned();
    match error.into_io_error() {
        Some(error) if error.kind() == ErrorKind::NotFound => missing(&path),
        Some(error) => io_fault("read", &path, error),
        None => {
            Fault::input(format!("the link {} leads back to a folder above it", path.display())).advise("remove it")
        }
    }
}

fn missing(path: &Path) -> Fault {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let siblings = path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let siblings: Vec<_> = siblings.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let advice = match nearest(&name, siblings.iter().map(String::as_str).filter(|sibling| *sibling != name)) {
        _ if name.contains('*') => "name the folder, and choose its files with 'source.path.regex-pattern'".into(),
        Some(sibling) => format!("did you mean {sibling}?"),
        None => "check the path; a relative one starts at the folder in which fuseline runs".into(),
    };
    Fault::input(format!("there is no file or folder {}", path.display())).advise(advice)
}
