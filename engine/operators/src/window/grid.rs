//! Which windows hold a time. A window is known by its end.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use fuseline_expr::{Fault, Result};
use fuseline_plan::{Window, WindowShape};

use super::wall_clock::WallClock;

/// The bound on times and on sizes: 36 million years, so that sums of a few cannot overflow.
const LIMIT: i64 = 1 << 60;

/// The windows that end at `first`, at `last` and at every slide between; none if `first > last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Windows {
    pub first: i64,
    pub last: i64,
}

impl Windows {
    pub fn is_empty(self) -> bool {
        self.first > self.last
    }
}

/// A tumbling window is one that slides by its size.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub slide: i64,
    size: i64,
    offset: i64,
    /// Whether the windows within each `size` share their start.
    pub cumulates: bool,
}

impl Grid {
    pub fn new(window: Window) -> Result<Self> {
        let (slide, size) = match window.shape {
            WindowShape::Tumble { size } => (size, size),
            WindowShape::Hop { slide, size } | WindowShape::Cumulate { step: slide, size } => (slide, size),
            // Of sessions that are already assigned, only the end matters.
            WindowShape::Session { gap } => (gap, gap),
            WindowShape::Count { .. } => return Err(Fault::internal("a count window has no place in time")),
        };
        let (slide, size) = (check_length(slide)?, check_length(size)?);
        let cumulates = matches!(window.shape, WindowShape::Cumulate { .. });
        Ok(Self { slide, size, offset: window.offset.rem_euclid(if cumulates { size } else { slide }), cumulates })
    }

    /// The windows that hold a time, and the slice of all times that have the same windows.
    pub fn locate(&self, time: i64) -> Result<(Windows, Range<i64>)> {
        let last_start = check_time(time)? - (time - self.offset).rem_euclid(self.slide);
        if self.cumulates {
            let windows = Windows { first: last_start + self.slide, last: self.start(time + 1) + self.size };
            return Ok((windows, last_start..windows.first));
        }
        let windows = Windows { first: self.first_end_after(time), last: last_start + self.size };
        Ok((windows, last_start.max(windows.first - self.slide)..self.slice_end(windows)))
    }

    /// The end of the slice that has these windows, or had them and some that have since closed.
    pub fn slice_end(&self, windows: Windows) -> i64 {
        if self.cumulates { windows.first } else { windows.first.min(windows.last - self.size + self.slide) }
    }

    /// Those of `windows` whose last millisecond the watermark has not reached.
    #[inline]
    pub fn still_open(&self, windows: Windows, watermark: i64) -> Windows {
        if watermark < windows.first - 1 {
            return windows;
        }
        let closed = (watermark.min(windows.last) + 1 - windows.first) / self.slide + 1;
        Windows { first: windows.first + closed * self.slide, ..windows }
    }

    /// `window_start`, `window_end` and `window_time`.
    pub fn columns(&self, ends: Vec<i64>, clock: &WallClock) -> [ArrayRef; 3] {
        bound_columns(ends.iter().map(|end| self.start(*end)).collect(), ends, clock)
    }

    fn start(&self, end: i64) -> i64 {
        if self.cumulates { end - 1 - (end - 1 - self.offset).rem_euclid(self.size) } else { end - self.size }
    }

    fn first_end_after(&self, time: i64) -> i64 {
        time + 1 + (self.offset + self.size - time - 1).rem_euclid(self.slide)
    }
}

pub fn bound_columns(starts: Vec<i64>, ends: Vec<i64>, clock: &WallClock) -> [ArrayRef; 3] {
    let times = ends.iter().map(|end| clock.to_time(end - 1)).collect();
    [starts, ends, times].map(|values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef)
}

pub fn check_length(length: i64) -> Result<i64> {
    let fault = || Fault::input("a window's size and slide must be from a millisecond to 36 million years");
    (1..=LIMIT).contains(&length).then_some(length).ok_or_else(fault)
}

pub fn check_time(time: i64) -> Result<i64> {
    if (-LIMIT..=LIMIT).contains(&time) {
        return Ok(time);
    }
    Err(Fault::input(format!("no window can hold a time that is {time} milliseconds from 1970"))
        .advise("check the unit of the event time"))
}
