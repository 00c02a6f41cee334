//! Reads one subtask's splits of a table.
//!
//! Invariant: the watermark is the least of the splits'. One that is not yet open holds time back,
//! and one that has ended does not.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use fuseline_connectors::{IoContext, Read, Skipped, SplitReader, SplitState, open_split};
use fuseline_expr::{Chunk, Result};
use fuseline_operators::{Output, SplitClock};
use fuseline_plan::Source;

use crate::input::{Input, Progress};
use crate::meter::{Activity, Meter};

/// Each costs a descriptor and a read buffer.
const MAX_OPEN_SPLITS: usize = 16;
/// A reader cannot be woken, so this is how long a cancel or a trigger may go unnoticed.
const LONGEST_WAIT: Duration = Duration::from_millis(25);

pub struct Splits<'a> {
    source: &'a Source,
    io: &'a IoContext,
    meter: &'a Meter,
    /// The next to be opened is last: the lowest watermark, and of those the one that was dealt first.
    unopened: Vec<SplitState>,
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
    pub fn new(source: &'a Source, splits: &[SplitState], io: &'a IoContext, meter: &'a Meter) -> Self {
        let mut unopened: Vec<_> = splits.iter().rev().cloned().collect();
        // The table may have lost its watermark since the splits were saved.
        unopened.iter_mut().filter(|_| source.event_time.is_none()).for_each(|state| state.watermark = None);
        unopened.sort_by_key(|state| Reverse(state.watermark));
        Self { source, io, meter, unopened, open: Vec::new(), dry: false }
    }

    fn open(&self, state: &SplitState) -> Result<OpenSplit> {
        let time = self.source.event_time.as_ref();
        let mut clock = time.map(|time| SplitClock::new(time, &self.io.context)).transpose()?;
        if let Some((clock, watermark)) = clock.as_mut().zip(state.watermark) {
            clock.resume(watermark);
        }
        Ok(OpenSplit { reader: open_split(self.source, &state.split, self.io)?, clock, counted: Skipped::default() })
    }

    fn enqueue(&mut self, split: OpenSplit) {
        self.open.insert(self.open.partition_point(|other| other.watermark() <= split.watermark()), split);
    }

    /// The least watermark of the splits that are not open.
    fn next_watermark(&self) -> Option<i64> {
        self.unopened.last().map(|next| next.watermark.unwrap_or(i64::MIN))
    }

    /// Opens the next split if it is the furthest behind, or if the others have nothing. So without
    /// event time, files are read one after another.
    fn open_next(&mut self) -> Result<()> {
        let Some(next) = self.next_watermark() else { return Ok(()) };
        let wanted = self.dry || self.open.first().is_none_or(|lowest| lowest.watermark() > next);
        if let Some(state) = self.unopened.pop_if(|_| wanted && self.open.len() < MAX_OPEN_SPLITS) {
            self.enqueue(self.open(&state)?);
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
            self.enqueue(split);
            output.chunk(chunk)?;
        }
        if let Some(lowest) = self.open.first().map(OpenSplit::watermark).into_iter().chain(self.next_watermark()).min()
        {
            output.watermark(lowest)?;
        }
        Ok(Progress::Fed)
    }

    fn is_dry(&self) -> bool {
        self.dry
    }

    fn splits(&self) -> Vec<SplitState> {
        let open = self.open.iter().map(|open| SplitState {
            split: open.reader.position(),
            watermark: Some(open.watermark()).filter(|watermark| *watermark > i64::MIN),
        });
        open.chain(self.unopened.iter().rev().cloned()).filter(|state| !state.split.is_spent()).collect()
    }
}
