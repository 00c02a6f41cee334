//! Refuses what the binder could not turn into a join.

use fuseline_expr::{Expr, ExprKind};
use fuseline_plan::{Diagnostic, LogicalGraph};

use super::references::References;

/// The binder's stand-ins for subqueries and outer columns are calls whose names start with `$`.
pub fn check_resolved(graph: &mut LogicalGraph) -> Result<(), Diagnostic> {
    let is_marker = |expr: &Expr| matches!(&expr.kind, ExprKind::Call { function, .. } if function.starts_with('$'));
    for node in &mut graph.nodes {
        if References::of(&mut node.kind).expressions.iter().any(|expr| expr.contains(&is_marker)) {
            return Err(Diagnostic::new("a subquery, or a column of an outer query, is not supported here")
                .at(node.span)
                .help("compute it as a column of a subquery in FROM"));
        }
    }
    Ok(())
}
