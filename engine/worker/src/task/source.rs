//! The inputs that have no task before them: a table's splits, and constant rows.
//!
//! Invariant: the watermark is the least of the splits'. One that is not yet open holds time back,
//! and one that has ended does not.

use std::slice;
use std::time::{Duration, Instant};

use fuseline_connectors::{IoContext, Read, Skipped, Split, SplitReader, open_split};
use fuseline_expr::{Chunk, Field, Result, Value};
use fuseline_operators::{Output, SplitClock};
use fuseline_plan::Source;

use crate::input::{Input, Progress};
use crate::meter::{Activity, Meter};

/// Each costs a descriptor and a read buffer.
const MAX_OPEN_SPLITS: usize = 16;
/// A reader cannot be woken, so this is how long a cancel may go unnoticed.
const LONGEST_WAIT: Duration = Duration::from_millis(25);

pub struct Splits<'a> {
    source: &'a Source,
    io: &'a IoContext,
    meter: &'a Meter,
    unopened: slice::Iter<'a, Split>,
    /// Lowest watermark first. Equals take turns.
    open: Vec<OpenSplit>,
    /// Whether no split had rows when last asked.
    dry: bool,
}

struct OpenSplit {
    reader: Box<dyn SplitReader>,
    clock: Option<SplitClock>,
    /// What of the reader's skipped input is in the metrics.
    counted: Skipped,
}

impl OpenSplit {
    fn watermark(&self) -> i64 {
        self.clock.as_ref().map_or(i64::MIN, SplitClock::watermark)
    }

    fn read(&mut self, wait: Duration, meter: &Meter) -> Result<Read> {
        let read = self.reader.read(wait)?;
        let skipped = self.reader.skipped();
        if skipped != self.counted {
            meter.record(|metrics| {
                let source = &mut metrics.operators[0];
                source.unreadable_rows += skipped.rows - self.counted.rows;
                source.unreadable_fields += skipped.fields - self.counted.fields;
                source.first_unreadable = source.first_unreadable.take().or_else(|| skipped.first.clone());
            });
            self.counted = skipped;
        }
        match (read, &mut self.clock) {
            (Read::Rows(chunk), Some(clock)) => clock.stamp(chunk).map(Read::Rows),
            (read, _) => Ok(read),
        }
    }
}

impl<'a> Splits<'a> {
    pub fn new(source: &'a Source, splits: &'a [Split], io: &'a IoContext, meter: &'a Meter) -> Self {
        Self { source, io, meter, unopened: splits.iter(), open: Vec::new(), dry: false }
    }

    /// Opens the next split if it is the furthest behind, or if the others have nothing. So without
    /// event time, files are read one after another.
    fn open_next(&mut self) -> Result<()> {
        let wanted = self.dry || self.open.first().is_none_or(|lowest| lowest.watermark() > i64::MIN);
        if wanted
            && self.open.len() < MAX_OPEN_SPLITS
            && let Some(split) = self.unopened.next()
        {
            let clock = self.source.event_time.as_ref().map(|time| SplitClock::new(time, &self.io.context));
            let reader = open_split(self.source, split, self.io)?;
            self.open.insert(0, OpenSplit { reader, clock: clock.transpose()?, counted: Skipped::default() });
            self.dry = false;
        }
        Ok(())
    }

    /// Asks each split in turn, and takes out the first that has rows or has ended.
    fn read(&mut self, wait: Duration) -> Result<Option<(OpenSplit, Option<Chunk>)>> {
        for at in 0..self.open.len() {
            match self.open[at].read(wait, self.meter)? {
                Read::Rows(chunk) => return Ok(Some((self.open.remove(at), Some(chunk)))),
                Read::End => return Ok(Some((self.open.remove(at), None))),
                Read::Pending => {}
            }
        }
        Ok(None)
    }
}

impl Input for Splits<'_> {
    fn feed(&mut self, output: &mut dyn Output, until: Option<Instant>) -> Result<Progress> {
        self.open_next()?;
        if self.open.is_empty() {
            return Ok(Progress::Ended);
        }
        let read = if self.dry {
            let wait = until.map_or(LONGEST_WAIT, |until| until.saturating_duration_since(Instant::now()));
            self.meter.during(Activity::Idle, || self.read(wait.min(LONGEST_WAIT) / self.open.len() as u32))?
        } else {
            self.read(Duration::ZERO)?
        };
        self.dry = read.is_none();
        let Some((split, rows)) = read else { return Ok(Progress::Waited) };
        if let Some(chunk) = rows {
            self.open.insert(self.open.partition_point(|other| other.watermark() <= split.watermark()), split);
            output.chunk(chunk)?;
        }
        if let Some(lowest) = self.open.first().filter(|_| self.unopened.len() == 0) {
            output.watermark(lowest.watermark())?;
        }
        Ok(Progress::Fed)
    }

    fn is_dry(&self) -> bool {
        self.dry
    }
}

pub struct Values<'a> {
    rows: &'a [Vec<Value>],
    columns: &'a [Field],
}

impl<'a> Values<'a> {
    pub fn new(rows: &'a [Vec<Value>], columns: &'a [Field]) -> Self {
        Self { rows, columns }
    }
}

impl Input for Values<'_> {
    fn feed(&mut self, output: &mut dyn Output, _: Option<Instant>) -> Result<Progress> {
        let column = |(at, field): (usize, &Field)| {
            Value::to_array(&self.rows.iter().map(|row| row[at].clone()).collect::<Vec<_>>(), &field.ty)
        };
        output.chunk(Chunk::new(self.columns.iter().enumerate().map(column).collect(), self.rows.len()))?;
        Ok(Progress::Ended)
    }

    fn is_dry(&self) -> bool {
        false
    }
}
