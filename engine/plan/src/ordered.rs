//! Operations that need the rows of each partition in order: ORDER BY, Top-N and OVER.

use fuseline_expr::{AggregateCall, Expr, Type, TypeKind, Value};
use serde::{Deserialize, Serialize};

/// Gives its input's columns, and then those that its work adds. Rows that tie in `order` are taken
/// in their order of arrival.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ordered {
    /// The columns of PARTITION BY.
    pub keys: Vec<usize>,
    pub order: Vec<SortKey>,
    pub clock: Option<Clock>,
    /// Set if the keys include both bounds of an event-time window.
    pub window: Option<WindowKey>,
    pub work: Work,
    /// The planner sets it.
    pub timing: Timing,
    /// Whether the rows that it reads can be retracted. The planner sets it.
    pub input_updates: bool,
    /// Whether each row that is ever the latest of its key is emitted, even if its own chunk replaces
    /// it. The planner sets it where a temporal join may read those versions.
    pub every_version: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortKey {
    pub column: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

/// The time attribute that leads the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Clock {
    /// It is the first sort key.
    Event,
    /// There are no sort keys, and no two rows are peers.
    Processing { descending: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowKey {
    /// The column of the window's end, on the wall clock.
    pub end: usize,
    /// Whether watermarks are instants, so that the window follows the session's time zone.
    pub instants: bool,
}

/// When a row's result is emitted. Only `Updating` ever retracts one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timing {
    /// At once, as later rows cannot change it.
    Arrival,
    /// When the watermark has reached the row's time.
    Watermark,
    WindowEnd,
    /// When the input ends. No watermark is passed on until then.
    InputEnd,
    Updating,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Sort,
    Top(Top),
    Over(Over),
}

/// Keeps the rows whose rank, from 1, is between `first` and `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Top {
    pub ranking: Ranking,
    pub first: u64,
    pub last: u64,
    /// Whether the rank is added, as a BIGINT.
    pub shows_rank: bool,
    /// Whether it stands for LIMIT or OFFSET.
    pub is_limit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
}

/// Adds a column for each call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Over {
    /// The rows that the aggregates among the calls read.
    pub frame: Frame,
    pub calls: Vec<OverCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OverCall {
    Aggregate(AggregateCall),
    Ranking(Ranking),
    PercentRank,
    CumeDist,
    Ntile(u64),
    /// LEAD or, with a negative offset, LAG. `default`, of the value's type, reads the current row.
    Shift {
        offset: i64,
        value: Expr,
        default: Expr,
    },
}

/// Its ends are distances from the current row, negative if they precede it; `None` is UNBOUNDED.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// Whether the distances count rows. If not, they are in the unit that the first sort key is
    /// stored in, and the integer 0 stands for all peers of the row.
    pub in_rows: bool,
    pub start: Option<Value>,
    pub end: Option<Value>,
}

impl Ordered {
    /// Whether the later of two rows that tie goes first, as when the last row of each key is kept.
    pub fn newest_first(&self) -> bool {
        match (self.clock, &self.order[..]) {
            (Some(Clock::Processing { descending }), _) => descending,
            (Some(Clock::Event), [time]) => time.descending && matches!(self.work, Work::Top(_)),
            _ => false,
        }
    }

    /// The event-time column, if this keeps the latest row of each key. Its output is then a versioned table.
    pub fn version_time(&self) -> Option<usize> {
        let keeps_one = matches!(self.work, Work::Top(Top { ranking: Ranking::RowNumber, first: 1, last: 1, .. }));
        self.order.first().filter(|_| keeps_one && self.newest_first()).map(|time| time.column)
    }

    /// Whether results come in the order of the sort keys, and so must be shown as they come.
    pub fn sorts(&self) -> bool {
        matches!(self.work, Work::Sort | Work::Top(Top { is_limit: true, .. }))
    }

    /// How many columns it adds to its input's.
    pub fn added_columns(&self) -> usize {
        match &self.work {
            Work::Sort => 0,
            Work::Top(top) => top.shows_rank.into(),
            Work::Over(over) => over.calls.len(),
        }
    }
}

impl Top {
    /// Whether no two rows of a partition can be told apart by anything but a rank that is shown.
    pub fn is_keyed_by_rank(&self) -> bool {
        self.ranking == Ranking::RowNumber && (self.shows_rank || self.first == self.last)
    }
}

impl Ranking {
    pub fn name(self) -> &'static str {
        match self {
            Self::RowNumber => "ROW_NUMBER",
            Self::Rank => "RANK",
            Self::DenseRank => "DENSE_RANK",
        }
    }
}

impl Over {
    /// Whether no result depends on a row that comes after the row's peers.
    pub fn only_looks_back(&self) -> bool {
        self.calls.iter().all(|call| match call {
            OverCall::Aggregate(_) => matches!(self.frame.end, Some(Value::Int(..=0))),
            OverCall::Ranking(_) => true,
            OverCall::Shift { offset, .. } => *offset <= 0,
            OverCall::PercentRank | OverCall::CumeDist | OverCall::Ntile(_) => false,
        })
    }

    /// How far back on the sort key the results reach, if a RANGE says so for all of them.
    pub fn range(&self) -> Option<i64> {
        let Frame { in_rows: false, start: Some(Value::Int(start)), .. } = self.frame else { return None };
        self.calls.iter().all(|call| matches!(call, OverCall::Aggregate(_))).then_some(-start)
    }

    /// How many rows before and after its own a result depends on, if the number is fixed.
    pub fn reach(&self) -> Option<(u64, u64)> {
        self.calls.iter().try_fold((0, 0), |(before, after): (u64, u64), call| {
            let (start, end) = match call {
                OverCall::Shift { offset, .. } => (*offset, *offset),
                OverCall::Aggregate(_) => self.frame.rows()?,
                _ => return None,
            };
            Some((before.max(start.min(0).unsigned_abs()), after.max(end.max(0).unsigned_abs())))
        })
    }
}

impl OverCall {
    pub fn ty(&self) -> Type {
        match self {
            Self::Aggregate(call) => call.ty.clone(),
            Self::Ranking(_) | Self::Ntile(_) => TypeKind::BigInt.not_null(),
            Self::PercentRank | Self::CumeDist => TypeKind::Double.not_null(),
            Self::Shift { value, .. } => value.ty.clone().with_nullable(true),
        }
    }

    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Aggregate(call) => call.arguments.iter_mut().chain(&mut call.filter).collect(),
            Self::Shift { value, default, .. } => vec![value, default],
            Self::Ranking(_) | Self::PercentRank | Self::CumeDist | Self::Ntile(_) => Vec::new(),
        }
    }
}

impl Frame {
    pub const CURRENT_ROW: Option<Value> = Some(Value::Int(0));

    /// Its ends, if both are counts of rows.
    pub fn rows(&self) -> Option<(i64, i64)> {
        let Self { in_rows: true, start: Some(Value::Int(start)), end: Some(Value::Int(end)) } = *self else {
            return None;
        };
        Some((start, end))
    }

    /// As saved state names it, so no spelling may change.
    pub fn canonical(&self) -> String {
        let [start, end] =
            [&self.start, &self.end].map(|end| end.as_ref().map_or("unbounded".into(), Value::canonical));
        format!("{} from {start} to {end}", if self.in_rows { "rows" } else { "range" })
    }

    /// Whether it compares the values of the sort key, and does not just find peers.
    pub fn measures_range(&self) -> bool {
        !self.in_rows && [&self.start, &self.end].into_iter().any(|end| end.is_some() && *end != Self::CURRENT_ROW)
    }
}

impl Default for Frame {
    /// All rows up to the current one and its peers.
    fn default() -> Self {
        Self { in_rows: false, start: None, end: Self::CURRENT_ROW }
    }
}
