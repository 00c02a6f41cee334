//! Windows. All bounds are milliseconds on the wall clock.

mod aggregate;
mod assign;
mod count;
mod grid;
mod panes;
mod session;
mod sessions;
mod wall_clock;

pub use aggregate::WindowAggregate;
pub use assign::WindowAssign;
use fuseline_expr::Result;
use fuseline_plan::{self as plan, WindowShape, WindowTime};
pub use wall_clock::WallClock;

use crate::groups::Grouping;
use crate::{Environment, Operator};

/// The operator that aggregates this kind of window.
pub fn aggregator(
    plan: &plan::WindowAggregate,
    grouping: &Grouping,
    environment: &Environment,
) -> Result<Box<dyn Operator>> {
    Ok(match plan.window.shape {
        WindowShape::Count { rows } => Box::new(count::CountAggregate::new(rows, grouping, environment)?),
        WindowShape::Session { gap } if !matches!(plan.time, WindowTime::Assigned { .. }) => {
            Box::new(session::SessionAggregate::new(gap, plan, grouping, environment)?)
        }
        _ => Box::new(WindowAggregate::new(plan, grouping, environment)?),
    })
}
