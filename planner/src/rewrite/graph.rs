//! What every rewrite needs: to copy a graph node by node, and to know who reads what.

use fuseline_expr::{Expr, Field};
use fuseline_plan::{Annotations, Calc, LogicalGraph, Node, NodeId, NodeKind, Operation};

/// Builds a new graph. `step` gets each node's old id and the node, whose inputs already point into
/// the new graph, and returns the new node that stands for it.
pub fn rebuild(graph: LogicalGraph, mut step: impl FnMut(&mut LogicalGraph, NodeId, Node) -> NodeId) -> LogicalGraph {
    let mut rebuilt = LogicalGraph::default();
    let mut new_ids: Vec<NodeId> = Vec::with_capacity(graph.nodes.len());
    for (id, mut node) in graph.nodes.into_iter().enumerate() {
        node.inputs.iter_mut().for_each(|input| *input = new_ids[*input]);
        new_ids.push(step(&mut rebuilt, id, node));
    }
    rebuilt
}

/// For each node, whether its rows get to a sink.
pub fn reaches_sink(graph: &LogicalGraph) -> Vec<bool> {
    let mut used = vec![false; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        used[id] |= matches!(node.operation(), Some(Operation::Sink(_)));
        if used[id] {
            node.inputs.iter().for_each(|input| used[*input] = true);
        }
    }
    used
}

/// Drops the nodes that reach no sink.
pub fn drop_unused(graph: LogicalGraph) -> LogicalGraph {
    let used = reaches_sink(&graph);
    // Only unused nodes read an unused one, so its new id is never looked at.
    rebuild(graph, |rebuilt, id, node| if used[id] { rebuilt.add(node) } else { NodeId::MAX })
}

/// How often each node is read. A union of a stream with itself reads it twice.
pub fn consumer_counts(graph: &LogicalGraph) -> Vec<usize> {
    let mut counts = vec![0; graph.nodes.len()];
    graph.nodes.iter().flat_map(|node| &node.inputs).for_each(|input| counts[*input] += 1);
    counts
}

/// Whether the script has fixed nothing about the node, so that rewrites may do as they like.
pub fn is_free(node: &Node) -> bool {
    node.annotations == Annotations::default()
}

pub fn operation_mut(node: &mut Node) -> Option<&mut Operation> {
    if let NodeKind::Operation(operation) = &mut node.kind { Some(operation) } else { None }
}

pub fn free_calc(node: &Node) -> Option<&Calc> {
    match node.operation() {
        Some(Operation::Calc(calc)) if is_free(node) => Some(calc),
        _ => None,
    }
}

/// The projection that passes `columns` on as they are.
pub fn identity(columns: &[Field]) -> Vec<Expr> {
    columns.iter().enumerate().map(|(at, column)| Expr::column(at, column.ty.clone())).collect()
}
