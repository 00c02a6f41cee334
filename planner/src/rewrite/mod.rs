//! Rewrites of the logical graph. Each pass is a function from a graph to a graph.
//!
//! Invariants: answers do not change; a row that a filter had ruled out meets no new expression;
//! and a node with annotations, such as a flow stage, is never merged, moved or removed.

mod batch;
mod constants;
mod filters;
mod graph;
mod joins;
mod merge;
mod prune;
mod ranks;
mod references;
mod sessions;
mod share;
mod subqueries;
mod time_joins;
mod unions;
mod windows;

use fuseline_expr::Context;
use fuseline_plan::{Diagnostic, LogicalGraph};

pub use batch::drop_watermarks;
pub use graph::{consumer_counts, reaches_sink};

/// How many levels of unions, with projections between them, a filter is pushed through.
const PUSH_ROUNDS: usize = 3;

pub fn optimize(graph: LogicalGraph, context: &Context) -> Result<LogicalGraph, Diagnostic> {
    let mut graph = share::share_sources(graph::drop_unused(graph));
    graph = constants::fold_constants(graph, context);
    subqueries::check_resolved(&mut graph)?;
    graph = joins::place_conditions(graph);
    graph = windows::slice_aggregates(graph)?;
    graph = windows::inline_tumbling(graph);
    graph = share::share_all_but_ranks(graph);
    // Unused expressions go first, so that they keep no two Calcs apart.
    graph = sessions::gather_rows(prune::prune_columns(graph))?;
    graph = ranks::find_tops(graph);
    for _ in 0..PUSH_ROUNDS {
        graph = unions::flatten_unions(tidy(graph));
        graph = filters::push_through_unions(graph);
    }
    graph = constants::fold_constants(tidy(graph), context);
    graph = filters::push_into_sources(share::share_equals(graph));
    time_joins::settle(share::share_equals(tidy(prune::prune_columns(graph))))
}

/// Whether some expression calls CURRENT_WATERMARK.
pub fn reads_watermarks(graph: &mut LogicalGraph) -> bool {
    let mut expressions =
        graph.nodes.iter_mut().flat_map(|node| references::References::of(&mut node.kind).expressions);
    expressions.any(|expr| expr.contains(&fuseline_expr::Expr::is_current_watermark))
}

fn tidy(graph: LogicalGraph) -> LogicalGraph {
    merge::drop_identities(merge::merge_calcs(graph))
}
