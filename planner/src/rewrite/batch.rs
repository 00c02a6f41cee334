//! Batch mode has no watermark before the end of the input, and so no late row.

use fuseline_plan::{Calc, LogicalGraph, Node, Operation};

use super::graph::{identity, operation_mut, rebuild};

pub fn drop_watermarks(graph: LogicalGraph) -> LogicalGraph {
    rebuild(graph, |rebuilt, _, mut node| {
        let (columns, span) = (node.columns.clone(), node.span);
        match operation_mut(&mut node) {
            Some(Operation::Source(source)) => {
                if let Some(time) = source.event_time.take().and_then(|time| time.computed) {
                    node.columns.pop();
                    let projection = identity(&node.columns).into_iter().chain([time]).collect();
                    let calc = Operation::Calc(Calc { filter: None, projection });
                    node = Node::new(calc, vec![rebuilt.add(node)], columns, span);
                }
            }
            Some(operation @ Operation::Watermark(_)) => {
                *operation = Operation::Calc(Calc { filter: None, projection: identity(&columns) });
            }
            _ => {}
        }
        rebuilt.add(node)
    })
}
