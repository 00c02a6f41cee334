//! How time bounds a join, so that it need not keep every row and never takes a result back.

use fuseline_expr::Field;
use serde::{Deserialize, Serialize};

use crate::{Calc, Side, Source};

/// Columns are by side, and count from the first of their own input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum JoinTime {
    Interval(Interval),
    /// The keys include both bounds of a window, whose rows are joined when it closes.
    Window {
        ends: [usize; 2],
        /// Whether watermarks are instants, so that the window follows the session's time zone.
        instants: bool,
    },
    /// A left row meets the version of its key that was valid at its time. The planner finds the
    /// right's time, and leaves as keys just the right's primary key.
    Temporal {
        times: [usize; 2],
    },
    /// The right input is a table that each subtask loads. The planner moves it here, which leaves
    /// the join with one input.
    Lookup(Option<Box<LookupTable>>),
}

/// A right row's time less a left row's must be from `lower` to `upper` milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interval {
    /// `None` for the times at which rows arrive.
    pub times: Option<[usize; 2]>,
    pub lower: i64,
    pub upper: i64,
    /// A side that is never late and whose rows are all kept, so that the result is that of a regular
    /// join whatever the other side's order. The join's condition then states the interval as well.
    pub kept: Option<Side>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LookupTable {
    /// Its filter is the first of `steps`.
    pub source: Source,
    /// What the source gives.
    pub read: Vec<Field>,
    pub steps: Vec<Calc>,
    /// What the steps give.
    pub columns: Vec<Field>,
}

impl Interval {
    /// The least and the most by which a partner's time exceeds that of a row of `side`.
    pub fn reach(self, side: Side) -> (i64, i64) {
        if side == Side::Left { (self.lower, self.upper) } else { (-self.upper, -self.lower) }
    }

    /// How far the result's watermark stays behind, so that the rows that are kept are ahead of it.
    pub fn delay(self) -> i64 {
        self.upper.max(-self.lower).max(0) + 1
    }
}

impl JoinTime {
    /// As plans and saved state name it, so no spelling may change.
    pub fn canonical(&self) -> &'static str {
        match self {
            Self::Interval(_) => "IntervalJoin",
            Self::Window { .. } => "WindowJoin",
            Self::Temporal { .. } => "TemporalJoin",
            Self::Lookup(_) => "LookupJoin",
        }
    }

    pub fn columns(&self) -> Option<[usize; 2]> {
        match self {
            Self::Interval(interval) => interval.times,
            Self::Window { ends: columns, .. } | Self::Temporal { times: columns } => Some(*columns),
            Self::Lookup(_) => None,
        }
    }

    pub fn columns_mut(&mut self) -> Option<&mut [usize; 2]> {
        match self {
            Self::Interval(interval) => interval.times.as_mut(),
            Self::Window { ends: columns, .. } | Self::Temporal { times: columns } => Some(columns),
            Self::Lookup(_) => None,
        }
    }
}
