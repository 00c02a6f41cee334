//! What keeps the state of each operation from growing for ever.

use crate::{Interval, JobSettings, JoinTime, Operation, Ordered, Phase, Timing, WindowShape, WindowTime, Work};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateBound {
    /// It is freed as event time passes.
    Watermark,
    /// It is freed as the machine's clock moves.
    Clock,
    /// Only `table.exec.state.ttl` or a STATE_TTL hint, if there is one.
    TimeToLive,
    /// It is all kept until the input ends, as it must.
    InputEnd,
    /// The watermark frees all but the last version of each key.
    LastVersions,
    /// It is a copy of a bounded table.
    Table,
    Nothing,
}

impl Ordered {
    pub fn state_bound(&self) -> Option<StateBound> {
        Some(match (self.timing, &self.work) {
            (Timing::InputEnd, _) => StateBound::InputEnd,
            (Timing::WindowEnd, _) | (Timing::Watermark, Work::Sort) => StateBound::Watermark,
            (Timing::Arrival, _) if self.sorts() => return None,
            (Timing::Arrival, Work::Over(over)) if over.range().is_some() => StateBound::Clock,
            (Timing::Watermark, Work::Over(over)) if over.range().is_some() => StateBound::Watermark,
            _ => StateBound::TimeToLive,
        })
    }
}

impl Operation {
    /// `None` if it keeps no rows and no keys.
    pub fn state_bound(&self) -> Option<StateBound> {
        let by_time = |is_event_time| if is_event_time { StateBound::Watermark } else { StateBound::Clock };
        Some(match self {
            Self::Aggregate(it) if it.phase == Phase::Partial => return None,
            Self::WindowAggregate(it) if it.phase == Phase::Partial => return None,
            Self::WindowAggregate(it) if matches!(it.window.shape, WindowShape::Count { .. }) => StateBound::TimeToLive,
            Self::Fold(_) => StateBound::InputEnd,
            Self::WindowAggregate(it) => by_time(it.time != WindowTime::Processing),
            Self::Pattern(it) => it.within.map_or(StateBound::Nothing, |_| by_time(it.time.is_some())),
            Self::Join(it) => match it.time {
                None => StateBound::TimeToLive,
                Some(JoinTime::Interval(Interval { times, kept: None, .. })) => by_time(times.is_some()),
                Some(JoinTime::Window { .. }) => StateBound::Watermark,
                Some(JoinTime::Interval(_)) => StateBound::Nothing,
                Some(JoinTime::Temporal { .. }) => StateBound::LastVersions,
                Some(JoinTime::Lookup(_)) => StateBound::Table,
            },
            Self::Aggregate(_) | Self::Process(_) | Self::Rolling(_) | Self::Upsert(_) => StateBound::TimeToLive,
            Self::Ordered(it) => return it.state_bound(),
            Self::Source(_) | Self::Values(_) | Self::Sink(_) => return None,
            Self::Calc(_) | Self::Unnest(_) | Self::Watermark(_) | Self::WindowAssign(_) => return None,
        })
    }

    /// By side, the time to live that its state has if [`StateBound::TimeToLive`] applies.
    pub fn ttl_ms(&self, settings: &JobSettings) -> [Option<i64>; 2] {
        let hinted = match self {
            Self::Aggregate(it) => [it.ttl_ms; 2],
            Self::Join(it) => it.ttl_ms,
            _ => [None; 2],
        };
        hinted.map(|hinted| settings.ttl_ms(hinted))
    }

    /// Whether it holds more while one of its inputs is ahead of another in event time.
    pub(crate) fn waits_for_watermark(&self) -> bool {
        match self {
            Self::Join(it) => it.time.as_ref().and_then(JoinTime::columns).is_some(),
            Self::Pattern(it) => it.time.is_some(),
            Self::Process(it) => it.time.is_some(),
            Self::Ordered(it) => matches!(it.timing, Timing::Watermark | Timing::WindowEnd),
            _ => self.state_bound() == Some(StateBound::Watermark),
        }
    }
}
