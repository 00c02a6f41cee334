//! Compiles expressions and accumulator updates with Cranelift.

mod accumulate;
mod kernels;
mod pipeline;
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
