//! Computes once what a job asks for twice: equal nodes with the same inputs become one.

use std::collections::HashMap;

use fuseline_plan::{LogicalGraph, Node, NodeId, Operation};

use super::graph::{is_free, rebuild};
use super::references::References;

pub fn share_equals(graph: LogicalGraph) -> LogicalGraph {
    share(graph, |_| true)
}

/// An OVER becomes a Top-N by the filter of its one reader, so it is not shared before that is found.
pub fn share_all_but_ranks(graph: LogicalGraph) -> LogicalGraph {
    share(graph, |node| !matches!(node.operation(), Some(Operation::Ordered(_))))
}

/// Two mentions of a table with the same hints. This must come before their columns are pruned apart.
pub fn share_sources(graph: LogicalGraph) -> LogicalGraph {
    share(graph, |node| matches!(node.operation(), Some(Operation::Source(_))))
}

fn share(graph: LogicalGraph, wanted: impl Fn(&Node) -> bool) -> LogicalGraph {
    // Most nodes are the only reader of their inputs. The first is fingerprinted only when a second comes.
    let mut firsts: HashMap<Vec<NodeId>, Option<NodeId>> = HashMap::new();
    let mut known: HashMap<u128, NodeId> = HashMap::new();
    rebuild(graph, |rebuilt, _, mut node| {
        if !wanted(&node) || !can_share(&mut node) {
            return rebuilt.add(node);
        }
        let Some(first) = firsts.get_mut(&node.inputs) else {
            firsts.insert(node.inputs.clone(), Some(rebuilt.nodes.len()));
            return rebuilt.add(node);
        };
        known.extend(first.take().map(|first| (fingerprint(&rebuilt.nodes[first]), first)));
        *known.entry(fingerprint(&node)).or_insert_with(|| rebuilt.add(node))
    })
}

/// Two mentions of `RAND()` stand for two values, and two sinks for two copies of the rows.
fn can_share(node: &mut Node) -> bool {
    is_free(node)
        && !matches!(node.operation(), Some(Operation::Sink(_) | Operation::Values(_)))
        && References::of(&mut node.kind).expressions.iter().all(|expr| expr.is_deterministic())
}

/// Covers all that decides a node's rows, and not what its columns are called.
fn fingerprint(node: &Node) -> u128 {
    let types: Vec<_> = node.columns.iter().map(|column| &column.ty).collect();
    xxhash_rust::xxh3::xxh3_128(format!("{:?}", (&node.kind, &node.inputs, types)).as_bytes())
}
