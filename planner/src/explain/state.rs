//! Says what bounds an operator's state, or that nothing does.

use fuseline_plan::{JobSettings, Operation, StateBound};

use super::describe::duration;

pub fn describe_state(operation: &Operation, settings: &JobSettings) -> Option<String> {
    let bound = match (operation.state_bound()?, settings.state_ttl_ms) {
        (bound, _) if settings.batch || bound == StateBound::InputEnd => "bounded by the end of the input".into(),
        (StateBound::Watermark, _) => "bounded by the watermark".into(),
        (StateBound::Clock, _) => "bounded by the clock".into(),
        (StateBound::TimeToLive, Some(ttl)) => format!("bounded by a TTL of {}", duration(ttl)),
        (StateBound::TimeToLive, None) => "unbounded, as no TTL is set".into(),
        (StateBound::Nothing | StateBound::InputEnd, _) => "unbounded".into(),
    };
    Some(format!("state: {bound}"))
}
