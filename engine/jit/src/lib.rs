//! Compiles expressions and accumulator updates with Cranelift.
//!
//! `lower` flattens expressions into operations, `schedule` deals those into loops and vector
//! kernels, `codegen` and `machine` compile and call a loop, and `program` runs the steps.
//! `kernels` does the same work without compiling, and names the fault when a row fails.

mod accumulate;
mod codegen;
mod kernels;
mod lower;
mod machine;
mod note;
mod pipeline;
mod program;
mod schedule;
#[cfg(test)]
mod tests;
mod update;

use fuseline_expr::{Context, Expr, TypeKind, Value};

pub use accumulate::Accumulate;
pub use pipeline::Pipeline;
pub use update::{Update, UpdateOp};

/// The note of every operator when compilation is switched off.
const SWITCHED_OFF: &str = "pipeline.jit is false";

#[derive(Clone)]
pub struct Options {
    /// If not, everything runs on vector kernels.
    pub jit: bool,
    pub context: Context,
}

fn truth(value: bool) -> Expr {
    Expr::literal(Value::Bool(value), TypeKind::Boolean)
}
