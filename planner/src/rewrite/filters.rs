//! Moves filters towards the sources. A filter never moves into a node that others read too.

use fuseline_expr::Expr;
use fuseline_plan::{Calc, LogicalGraph, Node, NodeId, NodeKind, Operation};

use super::graph::{consumer_counts, free_calc, identity, operation_mut, rebuild};
use super::merge::conjoin;
use super::references::weight;

/// The most weight that the copies of one filter may have together.
const MAX_COPIED_WEIGHT: usize = 65_536;

/// Filters each input of a union, so that dropped rows are never shipped.
pub fn push_through_unions(mut graph: LogicalGraph) -> LogicalGraph {
    let mut filters = take_filters(&mut graph, |input, filter| {
        matches!(input.kind, NodeKind::Union) && weight(filter) * input.inputs.len() <= MAX_COPIED_WEIGHT
    });
    rebuild(graph, |rebuilt, id, mut node| {
        if let Some(filter) = filters[id].take() {
            for input in &mut node.inputs {
                let calc = Calc { filter: Some(filter.clone()), projection: identity(&node.columns) };
                *input = rebuilt.add(Node::new(Operation::Calc(calc), vec![*input], node.columns.clone(), node.span));
            }
        }
        rebuilt.add(node)
    })
}

/// A source filters after it has moved its watermark, so time passes as it did before.
pub fn push_into_sources(mut graph: LogicalGraph) -> LogicalGraph {
    let filters = take_filters(&mut graph, |input, _| matches!(input.operation(), Some(Operation::Source(_))));
    for (node, filter) in graph.nodes.iter_mut().zip(filters) {
        if let Some(Operation::Source(source)) = operation_mut(node) {
            source.filter = conjoin(source.filter.take(), filter);
        }
    }
    graph
}

/// Takes the filter out of each Calc that alone reads a node which `accepts` it. Gives the filters
/// by that node.
fn take_filters(graph: &mut LogicalGraph, accepts: impl Fn(&Node, &Expr) -> bool) -> Vec<Option<Expr>> {
    let consumers = consumer_counts(graph);
    let mut filters = vec![None; graph.nodes.len()];
    for id in 0..graph.nodes.len() {
        let Some(Calc { filter: Some(filter), .. }) = free_calc(&graph.nodes[id]) else { continue };
        let input: NodeId = graph.nodes[id].inputs[0];
        if consumers[input] == 1
            && accepts(&graph.nodes[input], filter)
            && let Some(Operation::Calc(calc)) = operation_mut(&mut graph.nodes[id])
        {
            filters[input] = calc.filter.take();
        }
    }
    filters
}
