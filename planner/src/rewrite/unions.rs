//! Makes one union of a union of unions, so that other rewrites see all its inputs at once.

use std::mem::take;

use fuseline_plan::{LogicalGraph, NodeKind};

use super::graph::{consumer_counts, drop_unused};

pub fn flatten_unions(mut graph: LogicalGraph) -> LogicalGraph {
    let consumers = consumer_counts(&graph);
    let is_union: Vec<bool> = graph.nodes.iter().map(|node| matches!(node.kind, NodeKind::Union)).collect();
    // Outer unions come first, and leave the inner ones empty; so each input is moved once.
    for id in (0..graph.nodes.len()).rev().filter(|id| is_union[*id]) {
        let mut pending = take(&mut graph.nodes[id].inputs);
        let mut inputs = Vec::new();
        while let Some(input) = pending.pop() {
            if is_union[input] && consumers[input] == 1 {
                pending.append(&mut graph.nodes[input].inputs);
            } else {
                inputs.push(input);
            }
        }
        inputs.reverse();
        graph.nodes[id].inputs = inputs;
    }
    drop_unused(graph)
}
