//! The operators: chunks and watermarks in, chunks and watermarks out.

mod accumulators;
mod aggregate;
mod clock;
mod groups;
mod join;
mod operator;
mod ordered;
mod pattern;
mod process;
mod rolling;
mod selection;
mod specs;
mod stages;
#[cfg(test)]
mod tests;
mod totals;
mod turns;
mod unnest;
mod upsert;
mod watermark;
mod window;

pub use operator::{Environment, Operator, OperatorStats, Output};
pub use specs::state_of;
pub use stages::{Stage, describe, stages};
pub use watermark::SplitClock;
