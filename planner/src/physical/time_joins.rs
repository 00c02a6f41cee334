//! What the joins that time bounds need of their inputs.

use fuseline_plan::{Connectors, Interval, Join, JoinTime, OptionError, Table};

/// A lookup table is read to its end before the first row is joined.
pub(super) fn check_loadable(table: &Table, connectors: &dyn Connectors) -> Result<(), OptionError> {
    let traits = connectors.source(table)?;
    let problem = match (traits.bounded, traits.updates) {
        (true, false) => return Ok(()),
        (false, _) => "never ends",
        (true, true) => "is a changelog, with updates and deletes",
    };
    Err(OptionError {
        key: None,
        message: format!("a lookup join loads its table when the job starts, but `{}` {problem}", table.name),
        advice: Some(
            "leave out FOR SYSTEM_TIME for a plain JOIN, which follows every change; or give the table a \
             PRIMARY KEY and a WATERMARK, and join it AS OF an event time"
                .into(),
        ),
    })
}

/// Tells a join which of its inputs update.
pub(super) fn set_updates(join: &mut Join, sides: [bool; 2]) {
    join.input_updates = sides;
    if sides.contains(&true) && is_regular_at_heart(join) {
        join.time = None;
    }
}

/// Whether its keys and its condition say all that it does, so that a regular join can take its place.
fn is_regular_at_heart(join: &Join) -> bool {
    matches!(join.time, Some(JoinTime::Window { .. } | JoinTime::Interval(Interval { kept: Some(_), .. })))
}

pub(super) fn refuses_updates(join: &Join) -> bool {
    matches!(join.time, Some(JoinTime::Interval(Interval { kept: None, .. })))
}
