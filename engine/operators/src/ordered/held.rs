//! Holds each partition until it is complete, at the end of its window or of the input, and then
//! emits its result once.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use fuseline_expr::{Chunk, Result};
use fuseline_plan::{Ranking, Timing, Top, Work};
use fuseline_state::{Extent, KeyTable, Reservation, Snapshot, StateTable};

use super::over::{Sheet, WholeOver};
use super::ranks::most_rows;
use super::store::Store;
use super::{Layout, save_watermark, saved_watermark, watermark_met};
use crate::groups::Touched;
use crate::turns::times;
use crate::window::WallClock;
use crate::{Environment, Operator, OperatorStats, Output};

/// What a sort keeps.
const ALL: Top = Top { ranking: Ranking::RowNumber, first: 1, last: u64::MAX, shows_rank: false, is_limit: false };

struct Windows {
    /// Where the window's end is in a row, and in its key.
    end: usize,
    end_key: usize,
    clock: WallClock,
    /// The partitions of each open window, by its end.
    open: BTreeMap<i64, Vec<u32>>,
}

pub struct Held {
    top: Top,
    over: Option<WholeOver>,
    most: usize,
    /// Whether rows that rank too low are dropped after each chunk, as their count does not tell.
    trims_peers: bool,
    windows: Option<Windows>,
    keys: KeyTable,
    store: Store,
    touched: Touched,
    watermark: i64,
    late_rows: u64,
    batch_size: usize,
    reservation: Reservation,
}

impl Held {
    pub fn new(layout: &Layout, environment: &Environment) -> Result<Self> {
        let plan = layout.plan;
        let (top, over) = match &plan.work {
            Work::Sort => (ALL, None),
            Work::Top(top) => (*top, None),
            Work::Over(over) => (ALL, Some(WholeOver::new(layout, over, environment)?)),
        };
        let windows = plan.window.filter(|_| plan.timing == Timing::WindowEnd).map(|window| Windows {
            end: window.end,
            end_key: plan.keys.iter().take_while(|key| **key != window.end).count(),
            clock: WallClock::new(window.instants, &environment.context.zone),
            open: BTreeMap::new(),
        });
        Ok(Self {
            top,
            over,
            most: most_rows(plan),
            trims_peers: top.ranking != Ranking::RowNumber && !plan.input_updates,
            windows,
            keys: layout.key_table(),
            store: Store::new(layout)?,
            touched: Touched::default(),
            watermark: i64::MIN,
            late_rows: 0,
            batch_size: environment.batch_size(),
            reservation: environment.budget.reserve(),
        })
    }

    /// Emits partitions and forgets them.
    fn release(&mut self, partitions: &[u32], output: &mut dyn Output) -> Result<()> {
        let (mut sheet, mut ids, mut ranked) = (Sheet::default(), Vec::new(), Vec::new());
        for (at, partition) in partitions.iter().enumerate() {
            match &self.over {
                Some(_) => sheet.add_whole(&self.store, *partition),
                None => self.store.ranked(*partition, &self.top, &mut ids, &mut ranked),
            }
            self.store.truncate(*partition, 0);
            self.keys.remove(*partition);
            if sheet.ids.len() + ranked.len() < self.batch_size && at + 1 < partitions.len() {
                continue;
            }
            for piece in ranked.chunks(self.batch_size) {
                output.chunk(self.store.ranked_columns(piece.iter().copied(), self.top.shows_rank)?)?;
            }
            ranked.clear();
            if let Some(over) = &mut self.over {
                let rows = over.compute(&self.store, &mut std::mem::take(&mut sheet))?;
                for start in (0..rows.rows).step_by(self.batch_size) {
                    output.chunk(rows.slice(start, self.batch_size.min(rows.rows - start)))?;
                }
            }
            self.store.settle()?;
        }
        self.charge()
    }

    fn charge(&mut self) -> Result<()> {
        let timers = self.windows.as_ref().map_or(0, |_| self.keys.len() * size_of::<u32>());
        self.reservation.resize(self.keys.bytes() + self.store.bytes() + self.touched.bytes() + timers)
    }
}

impl Windows {
    fn has_closed(&self, end: i64, watermark: i64) -> bool {
        end - 1 <= self.clock.watermark(watermark)
    }
}

impl Operator for Held {
    fn process(&mut self, chunk: Chunk, _output: &mut dyn Output) -> Result<()> {
        let partitions = self.store.open(&chunk, &mut self.keys)?;
        let ends: Option<&ArrayRef> = self.windows.as_ref().map(|windows| &chunk.columns[windows.end]);
        let ends = ends.map_or(&[][..], times);
        for (row, partition) in partitions.iter().enumerate() {
            if let Some(windows) = &mut self.windows {
                if windows.has_closed(ends[row], watermark_met(&chunk, row, self.watermark)) {
                    self.late_rows += 1;
                    continue;
                }
                if self.store.len(*partition) == 0 && self.top.last > 0 {
                    windows.open.entry(ends[row]).or_default().push(*partition);
                }
            }
            self.store.apply(&chunk, row, *partition, self.most)?;
        }
        self.touched.collect(&partitions, self.keys.id_limit());
        for &partition in &self.touched.ids {
            if self.trims_peers {
                self.store.truncate(partition, self.store.rows_up_to(partition, self.top.ranking, self.top.last));
            }
            if self.store.len(partition) == 0 {
                self.keys.remove(partition);
            }
        }
        self.store.settle()?;
        self.charge()
    }

    fn advance(&mut self, watermark: i64, output: &mut dyn Output) -> Result<()> {
        self.watermark = self.watermark.max(watermark);
        let Some(windows) = &mut self.windows else { return Ok(()) };
        let mut due = Vec::new();
        while windows.open.first_key_value().is_some_and(|(end, _)| windows.has_closed(*end, self.watermark)) {
            due.extend(windows.open.pop_first().into_iter().flat_map(|(_, partitions)| partitions));
        }
        self.release(&due, output)?;
        output.watermark(watermark)
    }

    fn finish(&mut self, output: &mut dyn Output) -> Result<()> {
        if self.windows.is_none() {
            self.release(&self.keys.ids(), output)?;
            if self.watermark == i64::MAX {
                output.watermark(i64::MAX)?;
            }
        }
        Ok(())
    }

    fn awaited(&self) -> Option<i64> {
        let windows = self.windows.as_ref()?;
        windows.open.first_key_value().map(|(end, _)| windows.clock.closing_time(*end) - 1)
    }

    fn stats(&self) -> OperatorStats {
        OperatorStats { late_rows: self.late_rows, state_bytes: self.reservation.bytes() }
    }

    fn snapshot(&mut self, wanted: Extent) -> Result<Snapshot> {
        let mut snapshot = self.store.snapshot(wanted, &|_| Ok(Vec::new()))?;
        snapshot.tables.push(save_watermark(self.watermark));
        Ok(snapshot)
    }

    fn restore(&mut self, tables: &[StateTable]) -> Result<()> {
        self.store.restore(tables, &mut self.keys, &mut |_, _, _| Ok(()))?;
        self.watermark = saved_watermark(tables)?;
        if let Some(windows) = &mut self.windows {
            for partitions in self.keys.ids().chunks(fuseline_state::PIECE_ROWS) {
                for (end, partition) in times(&self.keys.columns(partitions)?[windows.end_key]).iter().zip(partitions) {
                    windows.open.entry(*end).or_default().push(*partition);
                }
            }
        }
        self.charge()
    }
}
