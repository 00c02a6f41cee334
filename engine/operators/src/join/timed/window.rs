//! The window join: both sides wait until their window closes, and are then joined and freed.
//!
//! A row's time is the last millisecond of its window, on the wall clock.

use arrow::array::BooleanArray;
use fuseline_expr::{Chunk, Result};
use fuseline_plan::Side;

use super::State;
use crate::Output;
use crate::turns::times;
use crate::window::WallClock;

impl State {
    /// Drops the rows whose window had closed.
    pub(super) fn add_to_windows(&mut self, side: Side, end: usize, clock: &WallClock, chunk: &Chunk) -> Result<()> {
        let (ends, closed) = (times(&chunk.columns[end]), clock.watermark(self.watermark));
        let is_open = |row: usize| {
            let met = chunk.watermarks.as_ref().map_or(closed, |met| clock.watermark(met[row]).max(closed));
            ends[row].saturating_sub(1) > met
        };
        let open = chunk.filter(&BooleanArray::new((0..chunk.rows).map(is_open).collect(), None))?;
        self.late_rows += (chunk.rows - open.rows) as u64;
        let open = Chunk { watermarks: None, ..open };
        let lasts: Vec<i64> = times(&open.columns[end]).iter().map(|end| end - 1).collect();
        if side == Side::Left { self.sides[0].add(&open, None, &lasts) } else { self.hold_by_key(side, &open, &lasts) }
    }

    pub(super) fn close_windows(&mut self, clock: &WallClock, output: &mut dyn Output) -> Result<()> {
        let (closed, most) = (clock.watermark(self.watermark), self.matcher.most_candidates());
        let due = self.sides[0].timelines.take_due(closed);
        self.join_waiting(&due, output, |right, _, (_, key, last), found| {
            right.timelines.between(key, last..=last, most, found);
        })?;
        self.expire(Side::Right, closed, output)
    }
}
