//! The datagen source: rows that are counted or drawn at random, at a set rate.
//!
//! Rows are numbered from 0, and subtasks take turns at the numbers. A sequence's value follows from
//! its row's number, so a split needs to remember only the next one.

mod field;
mod numbers;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use fuseline_expr::{Chunk, Field, Result, Zone};
use fuseline_plan::{Source, SourceTraits, Table};

use crate::format::column::Column;
use crate::format::time::TimestampStyle;
use crate::options::{Checked, Options};
use crate::registry::physical_fields;
use crate::source::Readable;
use crate::split::{Place, RowNumbers};
use crate::{IoContext, Read, Skipped, Split, SplitReader};
use field::{Draw, Generator};
use numbers::Numbers;

/// A chunk has fewer rows if they would be larger than this.
const CHUNK_BYTES: u64 = 4 << 20;
/// A reader that is ahead of its rate sleeps at least this long, so that chunks have several rows.
const SHORTEST_SLEEP: Duration = Duration::from_millis(5);

struct Datagen {
    fields: Vec<(Field, Generator)>,
    rows: Option<u64>,
    rows_per_second: u64,
    parallelism: Option<u32>,
}

pub(crate) fn source(table: &Table, options: &Options) -> Checked<Box<dyn Readable>> {
    let mut fields = Vec::new();
    for field in physical_fields(table)? {
        let generator = Generator::configure(&format!("fields.{}", field.name), &field.ty, options)?;
        fields.push((field, generator));
    }
    let sequences = fields.iter().filter_map(|(_, generator)| generator.rows());
    Ok(Box::new(Datagen {
        rows: sequences.chain(options.count("number-of-rows", 0)?).min(),
        rows_per_second: options.count("rows-per-second", 1)?.unwrap_or(10_000),
        parallelism: options.count("scan.parallelism", 1)?,
        fields,
    }))
}

impl Readable for Datagen {
    fn traits(&self) -> SourceTraits {
        SourceTraits {
            bounded: self.rows.is_some(),
            updates: false,
            serial: false,
            resumes: true,
            parallelism: self.parallelism,
        }
    }

    fn splits(&self, _: &Source, parallelism: usize) -> Result<Vec<Place>> {
        let (step, end) = (parallelism as u64, self.rows);
        Ok((0..step).map(|next| Place::Generated(vec![RowNumbers { next, step, end }])).collect())
    }

    fn open(&self, source: &Source, place: &Place, io: &IoContext) -> Result<Box<dyn SplitReader>> {
        let Place::Generated(series) = place else { return Err(place.foreign()) };
        // The table may have been shortened since the split was saved.
        let shorten =
            |numbers: &RowNumbers| RowNumbers { end: numbers.end.into_iter().chain(self.rows).min(), ..*numbers };
        let read = || source.read.iter().map(|at| &self.fields[*at]);
        let row_bytes = read().map(|(_, generator)| generator.bytes()).sum::<u64>().max(1);
        Ok(Box::new(Generating {
            columns: read()
                .map(|(field, generator)| (Column::new(field, TimestampStyle::Sql), generator.clone()))
                .collect(),
            numbers: Numbers::new(series.iter().map(shorten)),
            pace: Pace::new(self.rows_per_second, series),
            opened: Instant::now(),
            batch_size: (io.batch_size as u64).min(CHUNK_BYTES / row_bytes).max(1),
            random: fastrand::Rng::with_seed(fastrand::u64(..) ^ u64::from(io.subtask)),
            zone: io.context.zone.clone(),
        }))
    }
}

/// Says when a split's rows are due, so that all splits together keep the source's rate.
struct Pace {
    /// Seconds between two rows of this split.
    interval: f64,
    /// When the next row is due, in seconds since the split was opened.
    due: f64,
}

impl Pace {
    fn new(rows_per_second: u64, series: &[RowNumbers]) -> Self {
        let (rate, share) = (rows_per_second as f64, series.iter().map(RowNumbers::share).sum::<f64>());
        let turn = series.iter().map(|numbers| numbers.next % numbers.step).min().unwrap_or(0);
        Self { interval: 1.0 / (rate * share), due: turn as f64 / rate }
    }

    /// Takes the rows that are due at `now`, up to `most`.
    fn take(&mut self, now: f64, most: u64) -> u64 {
        // After a stall, no more than a second's rows are made up for.
        self.due = self.due.max(now - 1.0);
        let rows = if now < self.due { 0 } else { most.min(((now - self.due) / self.interval + 1.0) as u64) };
        self.due += rows as f64 * self.interval;
        rows
    }
}

struct Generating {
    columns: Vec<(Column, Generator)>,
    numbers: Numbers,
    pace: Pace,
    opened: Instant,
    batch_size: u64,
    random: fastrand::Rng,
    zone: Zone,
}

impl SplitReader for Generating {
    fn read(&mut self, wait: Duration) -> Result<Read> {
        if self.numbers.is_empty() {
            return Ok(Read::End);
        }
        let early = Duration::from_secs_f64((self.pace.due - self.opened.elapsed().as_secs_f64()).max(0.0));
        if !early.is_zero() && !wait.is_zero() {
            std::thread::sleep(early.max(SHORTEST_SLEEP).min(wait));
        }
        let numbers = self.numbers.take(self.pace.take(self.opened.elapsed().as_secs_f64(), self.batch_size) as usize);
        if numbers.is_empty() {
            return Ok(Read::Pending);
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let mut draw = Draw { random: &mut self.random, now, wall: self.zone.to_wall(now), text: String::new() };
        let mut columns = Vec::new();
        for (column, generator) in &mut self.columns {
            column.begin(&Default::default(), numbers.len());
            numbers.iter().for_each(|number| generator.push(*number, &mut draw, column));
            columns.push(column.finish()?);
        }
        Ok(Read::Rows(Chunk::new(columns, numbers.len())))
    }

    fn position(&self) -> Split {
        Split(Place::Generated(self.numbers.rest()))
    }

    fn skipped(&self) -> Skipped {
        Skipped::default()
    }
}
