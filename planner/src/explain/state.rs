//! Says what bounds an operator's state, or that nothing does.

use fuseline_plan::{JobSettings, Operation, StateBound};

use super::describe::duration;

pub fn describe_state(operation: &Operation, settings: &JobSettings) -> Option<String> {
    let by_ttl = |ttl: Option<i64>| {
        ttl.map_or("unbounded, as no TTL is set".into(), |ttl| format!("bounded by a TTL of {}", duration(ttl)))
    };
    let bound = match operation.state_bound().map(|bound| if settings.batch { StateBound::InputEnd } else { bound })? {
        StateBound::InputEnd => "bounded by the end of the input".into(),
        StateBound::Watermark => "bounded by the watermark".into(),
        StateBound::Clock => "bounded by the clock".into(),
        StateBound::LastVersions => "bounded by the watermark and the number of keys".into(),
        StateBound::Table => "bounded by the size of the table".into(),
        StateBound::TimeToLive => match operation.ttl_ms(settings).map(by_ttl) {
            [left, right] if left == right => left,
            [left, right] => format!("the left is {left}; the right is {right}"),
        },
        StateBound::Nothing => "unbounded".into(),
    };
    Some(format!("state: {bound}"))
}
