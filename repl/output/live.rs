//! An updating result as a table that changes in place.
//!
//! A thread of its own holds the rows and redraws them, so a fast query costs ten pictures a second,
//! and the last change before a silence is still shown.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fuseline_expr::Field;
use fuseline_plan::units::show_count;

use super::grid::{self, Grid, SortKey};
use super::screen::{self, Size};
use super::table::{Table, WIDEST_COLUMN};
use super::{Layout, Row, write_out};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
/// The header, the rules and the line of counts.
const FRAME_LINES: usize = 5;
/// The most rows that a canceled query leaves on the terminal.
const ROWS_LEFT: usize = 1_000;

/// The cells of rows, each led by the kind of its change.
type Changes = Vec<Vec<String>>;

pub struct LiveTable {
    columns: Vec<Field>,
    pending: Changes,
    painter: Option<(SyncSender<Changes>, JoinHandle<Rows>)>,
}

struct Rows {
    columns: Vec<Field>,
    /// In order, so that a row stays in its place when its later columns change.
    copies: BTreeMap<SortKey, i64>,
    count: i64,
    changes: u64,
    /// Its columns only ever grow, so that they do not jitter.
    grid: Grid,
}

impl LiveTable {
    pub fn new(columns: Vec<Field>) -> Self {
        Self { columns, pending: Vec::new(), painter: None }
    }

    /// Puts an ordinary table, which may be taller than the screen, in the picture's place.
    fn settle(&mut self, most: usize, out: &mut Vec<u8>) {
        let Some((sender, painter)) = self.painter.take() else { return };
        drop(sender);
        let Ok(rows) = painter.join() else { return };
        screen::lock().clear();
        let mut table = Table::measured(self.columns.clone(), false);
        rows.first(most).for_each(|cells| table.add(cells, out));
        table.end(out);
        if rows.len() > most {
            out.extend_from_slice(format!("the first {most} of {} rows\n", rows.len()).as_bytes());
        }
    }
}

impl Layout for LiveTable {
    fn begin(&mut self, _out: &mut Vec<u8>) {
        screen::lock().begin();
        let (columns, (sender, changes)) = (self.columns.clone(), sync_channel(1));
        let rows = Rows { grid: Grid::new(&columns), columns, copies: BTreeMap::new(), count: 0, changes: 0 };
        self.painter = Some((sender, std::thread::spawn(move || rows.paint(&changes))));
    }

    fn row(&mut self, row: &Row, _out: &mut Vec<u8>) {
        self.pending.push(grid::cells(row));
    }

    fn end_chunk(&mut self) {
        let changes = std::mem::take(&mut self.pending);
        // The painter ends only when it is told to.
        let _ = self.painter.as_ref().map(|(sender, _)| sender.send(changes));
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        self.settle(usize::MAX, out);
    }
}

impl Drop for LiveTable {
    fn drop(&mut self) {
        let mut out = Vec::new();
        self.settle(ROWS_LEFT, &mut out);
        // The query has been canceled or has failed, and that is what is reported.
        let _ = write_out(&mut out);
    }
}

impl Rows {
    fn paint(mut self, changes: &Receiver<Changes>) -> Self {
        let (mut due, mut drawn) = (Instant::now(), None);
        loop {
            match changes.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(changes) => changes.into_iter().for_each(|cells| self.apply(cells)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self,
            }
            if Instant::now() < due {
                continue;
            }
            let mut screen = screen::lock();
            if let Some(size) =
                screen::size().filter(|size| !screen.has_picture || drawn != Some((self.changes, *size)))
            {
                let picture = self.picture(Size { rows: screen.height(size), ..size });
                screen.draw(&picture, size);
                drawn = Some((self.changes, size));
            }
            due = Instant::now() + REDRAW_INTERVAL;
        }
    }

    fn apply(&mut self, mut cells: Vec<String>) {
        let change = if cells.remove(0).starts_with('-') { -1 } else { 1 };
        (self.count, self.changes) = (self.count + change, self.changes + 1);
        match self.copies.entry(grid::sort_key(&self.columns, cells)) {
            Entry::Occupied(copies) if copies.get() + change == 0 => drop(copies.remove_entry()),
            copies => *copies.or_default() += change,
        }
    }

    fn len(&self) -> usize {
        self.count.max(0) as usize
    }

    fn first(&self, most: usize) -> impl Iterator<Item = Vec<String>> {
        let rows = self.copies.iter().flat_map(|(row, copies)| std::iter::repeat_n(row, (*copies).max(0) as usize));
        rows.take(most).map(|row| row.iter().map(|(_, cell)| cell.clone()).collect())
    }

    /// As many of the first rows and columns as fit.
    fn picture(&mut self, size: Size) -> String {
        let rows: Vec<_> = self.first(size.rows.saturating_sub(FRAME_LINES).max(1)).collect();
        rows.iter().for_each(|cells| self.grid.make_room(cells, WIDEST_COLUMN));
        let mut out = Vec::new();
        let most_columns = self.columns.len().min(size.columns / 4);
        let fitted = (1..=most_columns).rev().find_map(|columns| self.grid.squeezed(columns, size.columns));
        if let Some(grid) = &fitted {
            grid.rule(&mut out);
            grid.cut_line(&grid::names(&self.columns), &mut out);
            grid.rule(&mut out);
            rows.iter().for_each(|cells| grid.cut_line(cells, &mut out));
            grid.rule(&mut out);
        }
        let mut counts = show_count(self.len() as u64, "row");
        if rows.len() < self.len() {
            counts = format!("{} of {counts}", rows.len());
        }
        let columns = fitted.map_or(0, |grid| grid.widths.len());
        if columns < self.columns.len() {
            counts += &format!(", {columns} of {} columns", self.columns.len());
        }
        counts += &format!(", {}. Ctrl-C ends the query.", show_count(self.changes, "change"));
        String::from_utf8_lossy(&out).into_owned() + &grid::cut(&counts, size.columns.saturating_sub(1))
    }
}
