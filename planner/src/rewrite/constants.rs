//! Computes constant expressions once, and drops filters that keep every row.

use fuseline_expr::{Context, Expr, TypeKind, Value, fold};
use fuseline_plan::{LogicalGraph, Operation};

use super::graph::operation_mut;
use super::references::References;

pub fn fold_constants(mut graph: LogicalGraph, context: &Context) -> LogicalGraph {
    for node in &mut graph.nodes {
        for expr in References::of(&mut node.kind).expressions {
            let unfolded = std::mem::replace(expr, Expr::literal(Value::Null, TypeKind::Null));
            *expr = fold(unfolded, context);
        }
        if let Some(Operation::Calc(calc)) = operation_mut(node) {
            calc.filter.take_if(|filter| filter.as_literal() == Some(&Value::Bool(true)));
        }
    }
    graph
}
