//! Reads a part of a file, and adds the columns that its path and metadata give.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read as _, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::take;
use fuseline_expr::{Chunk, Fault, Field, Result};
use fuseline_plan::Source;
use xxhash_rust::xxh3::xxh3_64;

use super::{FilePart, Files, Home, field, io_fault};
use crate::format::column::Column;
use crate::format::plain::Plain;
use crate::format::stream::{Input, RecordStream, count_lines};
use crate::split::Place;
use crate::{Read, Skipped, Split, SplitReader};

/// Enough for some thousand rows a chunk, and little enough to stay in the processor's cache.
const BLOCK_BYTES: u64 = 1 << 20;
/// How much of a file its checksum covers. It is part of the stored format.
const HEAD_BYTES: u64 = 4 << 10;

pub struct FileReader {
    part: FilePart,
    records: RecordStream,
    /// For each column that is read, its one value repeated, unless it comes from the records.
    constants: Vec<Option<ArrayRef>>,
}

impl FileReader {
    pub fn open(files: &Files, source: &Source, part: &FilePart, batch_size: usize) -> Result<Self> {
        let (input, metadata) = FileInput::open(part)?;
        let part = &input.rest.clone();
        let (mut decoded, mut constants) = (Vec::new(), Vec::new());
        for &at in &source.read {
            let field = field(&source.table.columns[at]);
            let text = match files.homes[at] {
                Home::Record(position) => {
                    decoded.push(position);
                    constants.push(None);
                    continue;
                }
                Home::Partition => files.partitioning.value(&part.path, &field.name),
                Home::Metadata(key) => Ok(Plain::EXACT.text(&key.of(&part.path, &metadata))),
            };
            constants.push(Some(text.and_then(|text| constant(&field, text)).map_err(|fault| fault.at(&part.path))?));
        }
        let block_bytes = BLOCK_BYTES.min(part.end.saturating_sub(part.start) + 1) as usize;
        let decoder = files.format.decoder(&decoded);
        let records = RecordStream::new(Box::new(input), decoder, part.start, block_bytes, batch_size);
        Ok(Self { part: part.clone(), records, constants })
    }

    fn with_constants(&mut self, mut chunk: Chunk) -> Result<Chunk> {
        for (at, constant) in self.constants.iter_mut().enumerate() {
            let Some(constant) = constant else { continue };
            if constant.len() < chunk.rows {
                *constant = take(constant, &UInt32Array::from_value(0, chunk.rows), None)?;
            }
            chunk.columns.insert(at, constant.slice(0, chunk.rows));
        }
        Ok(chunk)
    }
}

fn constant(field: &Field, text: Option<String>) -> Result<ArrayRef> {
    let mut column = Column::new(field, Plain::EXACT.timestamps);
    let pushed = match &text {
        Some(text) => column.parse(text),
        None => column.push_null(),
    };
    pushed.map_err(|misfit| misfit.explain(&column, &text.unwrap_or_default()))?;
    column.finish()
}

impl SplitReader for FileReader {
    fn read(&mut self, wait: Duration) -> Result<Read> {
        match self.records.read(wait)? {
            Read::Rows(chunk) => self.with_constants(chunk).map(Read::Rows),
            other => Ok(other),
        }
    }

    fn position(&self) -> Split {
        Split(Place::File(FilePart { start: self.records.offset(), ..self.part.clone() }))
    }

    fn skipped(&self) -> Skipped {
        self.records.skipped()
    }
}

struct FileInput {
    file: File,
    /// What is still to be read.
    rest: FilePart,
}

impl FileInput {
    fn open(part: &FilePart) -> Result<(Self, fs::Metadata)> {
        let open = || {
            let mut file = File::open(&part.path)?;
            let mut head = Vec::new();
            file.by_ref().take(part.end.min(HEAD_BYTES)).read_to_end(&mut head)?;
            file.seek(SeekFrom::Start(part.start))?;
            io::Result::Ok((file.metadata()?, file, xxh3_64(&head)))
        };
        let (metadata, file, head) = open().map_err(|error| match error.kind() {
            ErrorKind::NotFound => changed(part, "is gone, but has not been read to its end"),
            _ => io_fault("read", Path::new(&part.path), error),
        })?;
        if metadata.len() < part.end {
            return Err(changed(part, &format!("has shrunk to {} bytes from at least {}", metadata.len(), part.end)));
        }
        if part.head.is_some_and(|saved| saved != head) {
            return Err(changed(part, "has been replaced since a part of it was read"));
        }
        Ok((Self { file, rest: FilePart { head: Some(head), ..part.clone() } }, metadata))
    }

    fn fault(&self, error: io::Error) -> Fault {
        io_fault("read", Path::new(&self.rest.path), error)
    }
}

/// A restart would find the same, so this is a fault of the input.
fn changed(part: &FilePart, how: &str) -> Fault {
    Fault::input(format!("{} {how}", part.path))
        .advise("put it back as it was: input files must not change until a job, restored or not, has read them")
}

impl Input for FileInput {
    fn read(&mut self, into: &mut [u8], _: Duration) -> Result<Option<usize>> {
        let count = self.rest.end.saturating_sub(self.rest.start).min(into.len() as u64);
        self.file.read_exact(&mut into[..count as usize]).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => changed(&self.rest, "shrank while it was read"),
            _ => self.fault(error),
        })?;
        self.rest.start += count;
        Ok(Some(count as usize))
    }

    fn name(&self) -> &str {
        &self.rest.path
    }

    fn lines_read(&self) -> Result<u64> {
        let count = || {
            let mut before = BufReader::with_capacity(256 << 10, File::open(&self.rest.path)?.take(self.rest.start));
            let mut lines = 0;
            while let bytes @ [_, ..] = before.fill_buf()? {
                lines += count_lines(bytes);
                let length = bytes.len();
                before.consume(length);
            }
            Ok(lines)
        };
        count().map_err(|error| self.fault(error))
    }
}
