//! Merges consecutive Calcs, and drops those that do nothing.
//!
//! Merging is what brings a filter next to a union or a source. Calcs that stay apart are still
//! fused into one loop by the worker, so declining to merge costs little.

use fuseline_expr::{Expr, ExprKind, Field, MAX_DEPTH, TypeKind, build};
use fuseline_plan::{Calc, LogicalGraph, Node, Operation};

use super::graph::{consumer_counts, drop_unused, free_calc, rebuild};
use super::references::{visit_columns, weight};

/// The heaviest Calc that is merged into the next. It keeps a long run of Calcs linear to plan.
const MAX_MERGED_WEIGHT: usize = 1_024;

/// The heaviest expression that is computed twice for the sake of a merge.
const MAX_REPEATED_WEIGHT: usize = 6;

/// The levels that [`conjoin`] can add to a filter.
const CONJOIN_DEPTH: usize = 4;

pub fn merge_calcs(mut graph: LogicalGraph) -> LogicalGraph {
    let consumers = consumer_counts(&graph);
    for id in 0..graph.nodes.len() {
        let Some(second) = free_calc(&graph.nodes[id]) else { continue };
        let input = graph.nodes[id].inputs[0];
        let Some(first) = free_calc(&graph.nodes[input]) else { continue };
        if consumers[input] == 1 && can_merge(first, second) {
            graph.nodes[id].kind = Operation::Calc(merge(first, second)).into();
            graph.nodes[id].inputs = graph.nodes[input].inputs.clone();
        }
    }
    drop_unused(graph)
}

/// Drops each Calc that at most renames its input's columns.
pub fn drop_identities(graph: LogicalGraph) -> LogicalGraph {
    rebuild(graph, |rebuilt, _, node| {
        let Some(calc) = free_calc(&node) else { return rebuilt.add(node) };
        let input = &mut rebuilt.nodes[node.inputs[0]];
        name_results(input, calc, &node.columns);
        let passes_all = calc.projection.iter().map(Expr::as_column).eq((0..input.columns.len()).map(Some));
        if calc.filter.is_none() && passes_all { node.inputs[0] } else { rebuilt.add(node) }
    })
}

/// Lets EXPLAIN show an aggregate's results under the aliases that a Calc gives them.
fn name_results(aggregate: &mut Node, calc: &Calc, aliases: &[Field]) {
    let results = match aggregate.operation() {
        Some(Operation::Aggregate(it)) => it.keys.len()..it.keys.len() + it.calls.len(),
        Some(Operation::WindowAggregate(it)) => it.keys.len()..it.keys.len() + it.calls.len(),
        Some(Operation::Ordered(it)) => aggregate.columns.len() - it.added_columns()..aggregate.columns.len(),
        _ => return,
    };
    for (expr, alias) in calc.projection.iter().zip(aliases).filter(|(_, alias)| !alias.name.starts_with("EXPR$")) {
        if let Some(at) = expr.as_column().filter(|at| results.contains(at)) {
            aggregate.columns[at].name.clone_from(&alias.name);
        }
    }
}

/// The filter that keeps what both keep, and shows `second` only the rows that `first` keeps.
pub fn conjoin(first: Option<Expr>, second: Option<Expr>) -> Option<Expr> {
    let (first, second) = match (first, second) {
        (Some(first), Some(second)) => (first, second),
        (first, second) => return first.or(second),
    };
    // AND shields its later terms from FALSE but not from NULL.
    let first = if first.ty.nullable && second.can_fail() {
        build::is_truth(first, true).expect("a filter is a condition")
    } else {
        first
    };
    let ty = TypeKind::Boolean.not_null().with_nullable(first.ty.nullable || second.ty.nullable);
    let terms = [first, second].into_iter().flat_map(|filter| match filter.kind {
        ExprKind::And(terms) => terms,
        _ => vec![filter],
    });
    Some(Expr { kind: ExprKind::And(terms.collect()), ty })
}

fn expressions(calc: &Calc) -> impl Iterator<Item = &Expr> {
    calc.filter.iter().chain(&calc.projection)
}

fn can_merge(first: &Calc, second: &Calc) -> bool {
    let depth = |calc| expressions(calc).map(Expr::depth).max().unwrap_or(0);
    let mut mentions = vec![0_usize; first.projection.len()];
    expressions(second).for_each(|expr| visit_columns(expr, |column| mentions[column] += 1));
    expressions(first).map(weight).sum::<usize>() <= MAX_MERGED_WEIGHT
        && depth(first) + depth(second) + CONJOIN_DEPTH <= MAX_DEPTH
        && first.projection.iter().zip(mentions).all(|(expr, mentions)| mentions <= 1 || is_repeatable(expr))
}

/// Whether computing it twice gives one value and costs next to nothing.
fn is_repeatable(expr: &Expr) -> bool {
    let mut cheap = weight(expr) <= MAX_REPEATED_WEIGHT;
    expr.walk(&mut |part| match &part.kind {
        ExprKind::Call { .. } | ExprKind::Apply { .. } => cheap = false,
        ExprKind::Cast { input, .. } if part.ty.kind.is_text() || input.ty.kind.is_text() => cheap = false,
        _ => {}
    });
    cheap
}

fn merge(first: &Calc, second: &Calc) -> Calc {
    let inline = |expr: &Expr| {
        let mut inlined = expr.clone();
        inlined.replace_columns(&mut |column, _| first.projection[column].clone());
        inlined
    };
    Calc {
        filter: conjoin(first.filter.clone(), second.filter.as_ref().map(inline)),
        projection: second.projection.iter().map(inline).collect(),
    }
}
