//! The operators: chunks and watermarks in, chunks and watermarks out.

mod operator;

pub use operator::{Environment, Operator, OperatorStats, Output};
