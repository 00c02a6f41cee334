//! Between a stream's times, which may be instants, and the wall clock that windows follow.

use fuseline_expr::Zone;

/// Longer than any step back that clocks take, and shorter than the time between two of them.
const LOOK_AHEAD: i64 = 2 * 86_400_000;

pub struct WallClock {
    zone: Zone,
}

impl WallClock {
    /// Times that are not `instants` are on the wall clock already.
    pub fn new(instants: bool, zone: &Zone) -> Self {
        Self { zone: if instants { zone.clone() } else { Zone::utc() } }
    }

    pub fn now(&self) -> i64 {
        self.to_wall(crate::clock::now())
    }

    #[inline]
    pub fn to_wall(&self, time: i64) -> i64 {
        self.zone.to_wall(time)
    }

    pub fn to_time(&self, wall: i64) -> i64 {
        self.zone.to_instant(wall)
    }

    /// The latest wall time that no time after `watermark` can show. It stands still through an hour
    /// that the clocks are about to repeat.
    #[inline]
    pub fn watermark(&self, watermark: i64) -> i64 {
        if watermark == i64::MIN || watermark == i64::MAX {
            return watermark;
        }
        if let Some(offset) = self.zone.fixed_offset() {
            return watermark.saturating_add(offset);
        }
        let next = watermark + 1;
        let (mut before, mut after) = (next, next.saturating_add(self.step_back(next)));
        if self.offset(after) == self.offset(before) {
            return self.to_wall(next).saturating_sub(1);
        }
        while after - before > 1 {
            let middle = before + (after - before) / 2;
            *if self.offset(middle) == self.offset(next) { &mut before } else { &mut after } = middle;
        }
        self.to_wall(after).saturating_sub(1)
    }

    /// A time by which the window that ends at `end` has closed.
    pub fn closing_time(&self, end: i64) -> i64 {
        let time = self.to_time(end);
        if self.watermark(time - 1) >= end - 1 { time } else { time + self.step_back(time) }
    }

    /// How far the clocks will soon go back, or zero.
    fn step_back(&self, time: i64) -> i64 {
        (self.offset(time) - self.offset(time.saturating_add(LOOK_AHEAD))).max(0)
    }

    fn offset(&self, time: i64) -> i64 {
        self.to_wall(time) - time
    }
}
