//! Reads one subtask's splits of a table.
//!
//! Invariant: the watermark is the least of the splits'. One that is not yet open holds time back,
//! and one that has ended or is idle does not.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use fuseline_connectors::{IoContext, Read, Skipped, SplitReader, SplitState, open_split};
use fuseline_expr::{Chunk, Result};
use fuseline_operators::{Output, SplitClock};
use fuseline_plan::Source;

use super::headway::Headway;
use crate::input::{Input, Progress};
use crate::meter::{Activity, Meter};

/// Each costs a descriptor and a read buffer.
const MAX_OPEN_SPLITS: usize = 16;
/// A reader cannot be woken, so this is how long a cancel or a trigger may go unnoticed.
const LONGEST_WAIT: Duration = Duration::from_millis(25);

pub struct Reading {
    pub is_changelog: bool,
    pub idle_timeout: Option<Duration>,
}

pub struct Splits<'a> {
    /// Whether the job needs the watermark that each row met, even if none is late.
    notes_watermarks: bool,
    source: &'a Source,
    io: &'a IoContext,
    meter: &'a Meter,
    /// The next to be opened is last: the lowest watermark, and of those the one that was dealt first.
    unopened: Vec<SplitState>,
    /// Lowest watermark first. Equals take turns.
    open: Vec<OpenSplit>,
    /// Whether no split had rows when last asked.
    dry: bool,
    /// Whether each split is read to its end before the next, which may retract its rows.
    in_turn: bool,
    idle_timeout: Option<Duration>,
    /// Whether every split is idle.
    idle: bool,
    watermark: i64,
    rows: u64,
    headway: Headway,
}

struct OpenSplit {
    reader: Box<dyn SplitReader>,
    clock: Option<SplitClock>,
    /// What of the reader's skipped input is in the metrics.
    counted: Skipped,
    /// Since when it has been asked for rows in vain.
    silent_since: Option<Instant>,
}

impl OpenSplit {
    fn watermark(&self) -> i64 {
        self.clock.as_ref().map_or(i64::MIN, SplitClock::watermark)
    }

    fn read(&mut self, wait: Duration, meter: &Meter) -> Result<Read> {
        let read = self.reader.read(wait)?;
        self.silent_since = matches!(read, Read::Pending).then(|| self.silent_since.unwrap_or_else(Instant::now));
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
    pub fn new(
        source: &'a Source,
        splits: &[SplitState],
        reading: Reading,
        io: &'a IoContext,
        meter: &'a Meter,
    ) -> Self {
        let mut unopened: Vec<_> = splits.iter().rev().cloned().collect();
        // The table may have lost its watermark since the splits were saved.
        unopened.iter_mut().filter(|_| source.event_time.is_none()).for_each(|state| state.watermark = None);
        let in_turn = reading.is_changelog && splits.iter().all(|state| state.split.is_file());
        unopened.sort_by_key(|state| Reverse(state.watermark.filter(|_| !in_turn)));
        let (open, idle_timeout, watermark) = (Vec::new(), reading.idle_timeout, i64::MIN);
        Self {
            source,
            io,
            meter,
            unopened,
            open,
            dry: false,
            in_turn,
            idle_timeout,
            idle: false,
            watermark,
            rows: 0,
            headway: Headway::new(splits, meter),
            notes_watermarks: false,
        }
    }

    pub fn noting_watermarks(self, notes_watermarks: bool) -> Self {
        Self { notes_watermarks, ..self }
    }

    /// The highest that it has passed on.
    pub fn watermark(&self) -> i64 {
        self.watermark
    }

    /// How many it has read.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Passes on the least watermark of the splits that are not idle. Says whether there is news.
    fn move_time(&mut self, output: &mut dyn Output) -> Result<bool> {
        let is_active = |split: &&OpenSplit| {
            self.idle_timeout.zip(split.silent_since).is_none_or(|(timeout, since)| since.elapsed() < timeout)
        };
        let lowest =
            self.open.iter().find(is_active).map(OpenSplit::watermark).into_iter().chain(self.next_watermark()).min();
        let before = (self.idle, self.watermark);
        self.idle = lowest.is_none() && !self.open.is_empty();
        self.watermark = self.watermark.max(lowest.unwrap_or(i64::MIN));
        output.watermark(self.watermark)?;
        Ok(before != (self.idle, self.watermark))
    }

    fn open(&self, state: &SplitState) -> Result<OpenSplit> {
        let time = self.source.event_time.as_ref();
        let mut clock = time.map(|time| SplitClock::new(time, &self.io.context)).transpose()?;
        clock.iter_mut().for_each(|clock| clock.notes_all = self.notes_watermarks);
        if let Some((clock, watermark)) = clock.as_mut().zip(state.watermark) {
            clock.resume(watermark);
        }
        Ok(OpenSplit {
            reader: open_split(self.source, &state.split, self.io)?,
            clock,
            counted: Skipped::default(),
            silent_since: None,
        })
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
        let wanted = self.open.first().is_none_or(|lowest| !self.in_turn && (self.dry || lowest.watermark() > next));
        if let Some(state) = self.unopened.pop_if(|_| wanted && self.open.len() < MAX_OPEN_SPLITS) {
            self.headway.opened(&state.split);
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
        self.headway.tell(self.open.iter().map(|open| open.reader.position()), self.meter);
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
        let Some((split, rows)) = read else {
            return Ok(if self.move_time(output)? { Progress::Fed } else { Progress::Waited });
        };
        if let Some(chunk) = rows {
            self.enqueue(split);
            self.rows += chunk.rows as u64;
            output.chunk(chunk)?;
        }
        self.move_time(output)?;
        Ok(Progress::Fed)
    }

    fn is_dry(&self) -> bool {
        self.dry
    }

    fn is_idle(&self) -> bool {
        self.idle
    }

    fn splits(&self) -> Vec<SplitState> {
        let open = self.open.iter().map(|open| SplitState {
            split: open.reader.position(),
            watermark: Some(open.watermark()).filter(|watermark| *watermark > i64::MIN),
        });
        open.chain(self.unopened.iter().rev().cloned()).filter(|state| !state.split.is_spent()).collect()
    }
}
