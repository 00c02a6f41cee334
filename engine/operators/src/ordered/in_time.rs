//! Takes the rows of each partition in the order of a time attribute, and emits each result once:
//! a sort, the first rows of a key, or an OVER that only looks back.
//!
//! Invariant: in event time, every row that waits is later than all that its partition has emitted.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use arrow::array::BooleanArray;
use fuseline_expr::{Chunk, Result};
use fuseline_plan::{Phase, StateBound, Timing, Top, Work};
use fuseline_state::{Expiry, Extent, Snapshot, StateTable, heap_bytes};

use super::over::{Progress, RunningOver, Sheet};
use super::ranks::most_rows;
use super::store::Store;
use super::{Layout, integers, save_watermark, saved_integers, saved_watermark, watermark_met};
use crate::groups::{Grouping, Groups, Touched};
use crate::watermark::event_times;
use crate::{Environment, Operator, OperatorStats, Output, clock};

const TABLE: &str = "progress";
const TIME: &str = "time";
const DUE: &str = "due";

type Counter = fn(&mut Progress) -> &mut i64;

const COUNTERS: [(&str, Counter); 6] = [
    ("emitted", |it| &mut it.emitted),
    ("stored", |it| &mut it.stored),
    ("frame start", |it| &mut it.frame_start),
    ("frame end", |it| &mut it.frame_end),
    ("dense rank", |it| &mut it.dense_rank),
    (TIME, |it| &mut it.time),
];

/// Which rows are late. Each is the rule of Flink's operator for that work.
#[derive(Clone, Copy, PartialEq)]
enum Lateness {
    AtWatermark,
    BehindWatermark,
    /// Those whose partition has emitted a row that is at least as recent.
    Overtaken,
}

#[derive(Clone, Copy, Default)]
struct Moment {
    time: i64,
    /// The watermark that releases the row. For one that came behind the watermark, it is the next.
    due: i64,
}

/// Partitions by when to look at them. One that has nothing to do by then comes to no harm.
type Timers = BinaryHeap<Reverse<(i64, u32)>>;

pub struct InTime {
    top: Option<Top>,
    most: usize,
    over: Option<RunningOver>,
    /// The column of the event time; without it, rows are taken as they arrive.
    event_time: Option<usize>,
    lateness: Lateness,
    /// How long after its latest row a partition is forgotten.
    memory: Option<i64>,
    groups: Groups,
    progress: Vec<Progress>,
    store: Store,
    moments: Vec<Moment>,
    releases: Timers,
    cleanups: Timers,
    touched: Touched,
    /// In processing time, the clock, kept from going back.
    watermark: i64,
    late_rows: u64,
    batch_size: usize,
}

impl InTime {
    pub fn new(layout: &Layout, environment: &Environment) -> Result<Self> {
        let plan = layout.plan;
        let (top, over, lateness, range) = match &plan.work {
            Work::Sort => (None, None, Lateness::Overtaken, None),
            Work::Top(top) => (Some(*top), None, Lateness::BehindWatermark, None),
            Work::Over(over) => {
                let lateness = if over.frame.start.is_some() { Lateness::Overtaken } else { Lateness::AtWatermark };
                (None, Some(RunningOver::new(layout, over, environment)?), lateness, over.range())
            }
        };
        let (calls, call_ids, input_updates) = over.as_ref().map_or((&[][..], Vec::new(), false), |over| {
            let (calls, positions, slides) = over.aggregates();
            (calls, positions.map(|at| layout.column_ids[layout.input.len() + at].clone()).collect(), slides)
        });
        let grouping =
            Grouping { input: layout.fields, keys: &plan.keys, calls, call_ids, phase: Phase::Whole, input_updates };
        let mut groups = Groups::new(&grouping, environment)?;
        let expires = plan.state_bound() == Some(StateBound::TimeToLive);
        groups.expiry = Expiry::new(environment.settings.state_ttl_ms.filter(|_| expires));
        Ok(Self {
            top,
            most: most_rows(plan),
            groups,
            over,
            event_time: plan.order.first().filter(|_| plan.timing == Timing::Watermark).map(|key| key.column),
            lateness,
            // Half as long again as the frame, as in Flink, so that rows a little late still find it.
            memory: range.map(|range| range.saturating_add(range / 2 + 1)),
            progress: Vec::new(),
            store: Store::new(layout)?,
            moments: Vec::new(),
            releases: Timers::new(),
            cleanups: Timers::new(),
            touched: Touched::default(),
            watermark: i64::MIN,
            late_rows: 0,
            batch_size: environment.batch_size(),
        })
    }

    /// The first rows to arrive need only be counted.
    fn count_arrivals(&mut self, chunk: &Chunk, top: Top, partitions: &[u32]) -> Result<Chunk> {
        let mut ranks = Vec::new();
        let is_kept = |partition: &u32| {
            let rank = &mut self.progress[*partition as usize].emitted;
            *rank += 1;
            let is_kept = (top.first..=top.last).contains(&(*rank as u64));
            if *rank as u64 <= top.last {
                self.groups.expiry.touch(&[*partition]);
            }
            ranks.extend(is_kept.then_some(*rank));
            is_kept
        };
        let mut kept = chunk.filter(&BooleanArray::new(partitions.iter().map(is_kept).collect(), None))?;
        kept.columns.extend(top.shows_rank.then(|| integers(ranks)));
        Ok(kept)
    }

    fn is_late(&self, partition: u32, time: i64, met: i64) -> bool {
        let progress = &self.progress[partition as usize];
        match self.lateness {
            _ if time > met => false,
            Lateness::AtWatermark => true,
            Lateness::BehindWatermark => time < met,
            // The watermark that the row met may have yet to get here, so rows that it releases count.
            Lateness::Overtaken => {
                let next = self.store.nth(partition, self.rows_before(partition, time));
                (progress.emitted > 0 && progress.time >= time)
                    || next.is_some_and(|next| self.moments[next as usize].due <= met)
            }
        }
    }

    fn rows_before(&self, partition: u32, time: i64) -> usize {
        self.store.forest.count_while(self.store.root(partition), |id| self.moments[id as usize].time < time)
    }

    fn hold(&mut self, chunk: &Chunk, partitions: &[u32]) -> Result<()> {
        self.moments.resize(self.moments.len().max(self.store.forest.id_limit() + chunk.rows), Moment::default());
        let event_times = self.event_time.map(|column| event_times(&chunk.columns[column])).transpose()?;
        for (row, &partition) in partitions.iter().enumerate() {
            let mut moment = Moment { time: self.watermark, due: self.watermark };
            if let Some(time) = event_times.map(|times| times[row]) {
                let met = watermark_met(chunk, row, self.watermark);
                if self.is_late(partition, time, met) {
                    self.late_rows += 1;
                    continue;
                }
                moment = Moment { time, due: time.max(met.saturating_add(1)) };
            }
            let most = self.most.saturating_sub(self.progress[partition as usize].emitted as usize);
            if let Some(id) = self.store.apply(chunk, row, partition, most)? {
                self.moments[id as usize] = moment;
                self.groups.expiry.touch(&[partition]);
                self.releases.extend(event_times.map(|_| Reverse((moment.due, partition))));
            }
        }
        Ok(())
    }

    /// The results of the rows of some partitions that are due at `now`, in the order of their time.
    fn release(&mut self, partitions: &[u32], now: i64) -> Result<Chunk> {
        self.touched.collect(partitions, self.progress.len());
        let (mut sheet, mut ids) = (Sheet::default(), Vec::new());
        for at in 0..self.touched.ids.len() {
            let (partition, start) = (self.touched.ids[at], ids.len());
            let mut progress = self.progress[partition as usize];
            let end = if now == i64::MAX { usize::MAX } else { self.rows_before(partition, now + 1) };
            self.store.list(partition, (progress.emitted - progress.stored) as usize..end, &mut ids);
            let Some(last) = ids[start..].iter().rposition(|id| self.moments[*id as usize].due <= now) else {
                ids.truncate(start);
                continue;
            };
            let time_of = |id: u32| self.moments[id as usize].time;
            let time = time_of(ids[start + last]);
            ids.truncate(start + ids[start..].partition_point(|id| time_of(*id) <= time));
            let count = (ids.len() - start) as i64;
            let needed = match &mut self.over {
                Some(over) => over.plan(&mut sheet, (&self.store, partition), time_of, &mut progress, count),
                None => progress.emitted + count,
            };
            self.store.skip(partition, (needed - progress.stored) as usize);
            self.progress[partition as usize] =
                Progress { emitted: progress.emitted + count, stored: needed, time, ..progress };
            self.cleanups.extend(self.memory.map(|memory| Reverse((time.saturating_add(memory), partition))));
            self.groups.keys.touch(&[partition]);
        }
        let mut rows = match &mut self.over {
            Some(over) => {
                let (moments, forest) = (&self.moments, &self.store.forest);
                let order = |one: u32, other: u32| {
                    moments[one as usize].time.cmp(&moments[other as usize].time).then(forest.compare(one, other))
                };
                sheet.targets.sort_by(|one, other| order(sheet.ids[one.at as usize], sheet.ids[other.at as usize]));
                ids = sheet.targets.iter().map(|target| sheet.ids[target.at as usize]).collect();
                over.compute(&mut sheet, &self.store, &mut self.groups)?
            }
            None => {
                self.store.ranked_columns(ids.iter().map(|id| (*id, 1)), self.top.is_some_and(|it| it.shows_rank))?
            }
        };
        let moments = || ids.iter().map(|id| self.moments[*id as usize]);
        if moments().any(|moment| moment.due > moment.time) {
            rows.watermarks = Some(moments().map(|moment| moment.due - 1).collect());
        }
        Ok(rows)
    }

    fn emit(&mut self, rows: &Chunk, output: &mut dyn Output) -> Result<()> {
        for start in (0..rows.rows).step_by(self.batch_size) {
            output.chunk(rows.slice(start, self.batch_size.min(rows.rows - start)))?;
        }
        self.store.settle()
    }

    /// Forgets the partitions that no frame can reach any more.
    fn clean_up(&mut self, now: i64) -> Result<()> {
        while let Some((_, partition)) = pop_due(&mut self.cleanups, now) {
            let Progress { emitted, stored, time, .. } = self.progress[partition as usize];
            let is_idle = emitted > 0 && self.store.len(partition) as i64 == emitted - stored;
            if is_idle && self.memory.is_some_and(|memory| time.saturating_add(memory) <= now) {
                self.forget(partition);
            }
        }
        self.store.settle()?;
        self.charge()
    }

    fn forget(&mut self, partition: u32) {
        self.store.truncate(partition, 0);
        self.progress[partition as usize] = Progress::default();
        self.groups.accumulators.reset(&[partition]);
        self.groups.expiry.forget(partition);
        self.groups.keys.remove(partition);
    }

    fn grow(&mut self) {
        let limit = self.groups.keys.id_limit();
        self.progress.resize(self.progress.len().max(limit), Progress::default());
        self.groups.accumulators.grow(limit);
    }

    fn charge(&mut self) -> Result<()> {
        let timers = (self.releases.capacity() + self.cleanups.capacity()) * size_of::<(i64, u32)>();
        let lists = heap_bytes(&self.progress) + heap_bytes(&self.moments) + self.touched.bytes();
        self.groups.charge(self.store.bytes() + lists + timers)
    }
}

fn pop_due(timers: &mut Timers, now: i64) -> Option<(i64, u32)> {
    timers.peek().filter(|Reverse((due, _))| *due <= now)?;
    timers.pop().map(|Reverse(timer)| timer)
}

impl Operator for InTime {
    fn process(&mut self, chunk: Chunk, output: &mut dyn Output) -> Result<()> {
        let partitions = self.store.open(&chunk, &mut self.groups.keys)?;
        self.grow();
        let rows = match (self.event_time, self.top, &self.over) {
            (Some(_), ..) => self.hold(&chunk, &partitions).map(|()| Chunk::new(Vec::new(), 0))?,
            (None, Some(top), _) => self.count_arrivals(&chunk, top, &partitions)?,
            (None, None, None) => chunk,
            (None, None, Some(_)) => {
                self.watermark = self.watermark.max(clock::now());
                self.hold(&chunk, &partitions)?;
                Chunk { watermarks: chunk.watermarks, ..self.release(&partitions, self.watermark)? }
            }
        };
        self.emit(&rows, output)?;
        for partition in partitions {
            if self.progress[partition as usize].emitted == 0 && self.store.len(partition) == 0 {
                self.groups.keys.remove(partition);
                self.groups.expiry.forget(partition);
            }
        }
        self.charge()
    }

    fn advance(&mut self, watermark: i64, output: &mut dyn Output) -> Result<()> {
        if self.event_time.is_some() {
            self.watermark = self.watermark.max(watermark);
            loop {
                let due = std::iter::from_fn(|| pop_due(&mut self.releases, self.watermark));
                let (times, partitions): (Vec<_>, Vec<_>) = due.take(self.batch_size).unzip();
                let Some(now) = times.last() else { break };
                let rows = self.release(&partitions, *now)?;
                self.emit(&rows, output)?;
            }
            self.clean_up(self.watermark)?;
        }
        output.watermark(watermark)
    }

    fn deadline(&self) -> Option<i64> {
        let cleanup = self.cleanups.peek().filter(|_| self.event_time.is_none()).map(|Reverse((due, _))| *due);
        cleanup.or(self.groups.expiry.deadline())
    }

    fn tick(&mut self, now_ms: i64, _output: &mut dyn Output) -> Result<()> {
        for partition in self.groups.expiry.expired(now_ms) {
            let Progress { emitted, stored, .. } = self.progress[partition as usize];
            // Rows that still wait for the watermark are not given up.
            if self.store.len(partition) as i64 > emitted - stored {
                self.groups.expiry.touch(&[partition]);
            } else {
                self.forget(partition);
            }
        }
        self.clean_up(if self.event_time.is_none() { now_ms } else { self.watermark })
    }

    fn is_sated(&self) -> bool {
        let taken = self.progress.first().map_or(0, |only| only.emitted as u64);
        self.top.is_some_and(|top| top.is_limit && taken >= top.last) && self.groups.keys.types().is_empty()
    }

    fn awaited(&self) -> Option<i64> {
        self.releases.peek().map(|Reverse((due, _))| *due)
    }

    fn stats(&self) -> OperatorStats {
        OperatorStats { late_rows: self.late_rows, state_bytes: self.groups.charged() }
    }

    fn snapshot(&mut self, wanted: Extent) -> Result<Snapshot> {
        let keys = &self.groups.keys;
        let extent = keys.extent(self.store.extent(wanted));
        let counters = |ids: &[u32]| {
            let column =
                |counter: Counter| integers(ids.iter().map(|id| *counter(&mut { self.progress[*id as usize] })));
            Ok(COUNTERS.iter().map(|(name, counter)| (name.to_string(), column(*counter))).collect())
        };
        let progress =
            keys.changes(extent).tables(TABLE, keys.types().len(), &|ids, _| keys.columns(ids), &counters)?;
        let rows = self.store.snapshot(extent, &|ids| {
            let column = |of: fn(Moment) -> i64| integers(ids.iter().map(|id| of(self.moments[*id as usize])));
            Ok(vec![(TIME.into(), column(|it| it.time)), (DUE.into(), column(|it| it.due))])
        })?;
        let mut snapshot = self.groups.snapshot(extent, &|_, _, _| Vec::new())?;
        snapshot.live_rows += rows.live_rows + self.groups.keys.len() as u64;
        snapshot.tables.extend(progress.into_iter().chain(rows.tables).chain([save_watermark(self.watermark)]));
        Ok(snapshot)
    }

    fn restore(&mut self, tables: &[StateTable]) -> Result<()> {
        self.groups.restore(tables, &[], &mut |_| None)?;
        self.watermark = saved_watermark(tables)?;
        let mut partitions = Vec::new();
        for table in tables.iter().filter(|table| table.name == TABLE) {
            table.check_keys(self.groups.keys.types())?;
            self.groups.keys.intern(&table.keys, table.rows, None, &mut partitions)?;
            self.grow();
            for (name, counter) in COUNTERS {
                for (partition, value) in partitions.iter().zip(saved_integers(table, name)?) {
                    *counter(&mut self.progress[*partition as usize]) = *value;
                }
            }
            for &partition in &partitions {
                let time = self.progress[partition as usize].time;
                self.cleanups.extend(self.memory.map(|memory| Reverse((time.saturating_add(memory), partition))));
            }
        }
        self.store.restore(tables, &mut self.groups.keys, &mut |table, partitions, ids| {
            let (times, dues) = (saved_integers(table, TIME)?, saved_integers(table, DUE)?);
            self.moments.resize(self.moments.len() + ids.len(), Moment::default());
            for (row, id) in ids.iter().enumerate() {
                self.moments[*id as usize] = Moment { time: times[row], due: dues[row] };
                self.releases.extend(self.event_time.map(|_| Reverse((dues[row], partitions[row]))));
            }
            Ok(())
        })?;
        self.grow();
        self.charge()
    }
}
