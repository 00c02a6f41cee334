//! Tumbling and hopping windows. All bounds are milliseconds on the wall clock.

mod aggregate;
mod assign;
mod grid;
mod panes;
mod wall_clock;

pub use aggregate::WindowAggregate;
pub use assign::WindowAssign;
pub use wall_clock::WallClock;
