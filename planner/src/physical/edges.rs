//! Dissolves unions and partitioners into the edges between operators.

use fuseline_expr::Field;
use fuseline_plan::{Diagnostic, LogicalGraph, Node, NodeKind, Operation, Side, Span};

use super::{Edge, Operator};
use crate::rewrite::consumer_counts;

/// The most edges that unions may add to a job. Each union of a stream with itself doubles them.
const MAX_UNION_EDGES: usize = 20_000;

pub(super) fn operators(graph: LogicalGraph) -> Result<Vec<Operator>, Diagnostic> {
    let mut readers_left = consumer_counts(&graph);
    let mut operators: Vec<Operator> = Vec::new();
    // For each node, the edges that a reader of it gets.
    let mut streams: Vec<Vec<Edge>> = Vec::with_capacity(graph.nodes.len());
    let mut added_edges = 0;
    for Node { kind, inputs, columns, annotations, span, identity } in graph.nodes {
        let mut edges: Vec<Edge> = Vec::new();
        let is_join = matches!(&kind, NodeKind::Operation(operation) if matches!(**operation, Operation::Join(_)));
        for (position, input) in inputs.into_iter().enumerate() {
            readers_left[input] -= 1;
            let stream = &mut streams[input];
            let copied = if readers_left[input] == 0 { 0 } else { stream.len() - 1 };
            added_edges += copied + usize::from(position > 0);
            if added_edges > MAX_UNION_EDGES {
                return Err(too_many_edges(span));
            }
            let side = if is_join { Side::BOTH[position] } else { Side::Left };
            let read = if readers_left[input] == 0 { std::mem::take(stream) } else { stream.clone() };
            edges.extend(read.into_iter().map(|edge| Edge { side, ..edge }));
        }
        match kind {
            NodeKind::Operation(operation) => {
                operators.push(Operator { annotations, identity, ..Operator::new(*operation, edges, columns, span) });
                edges = vec![Edge { from: operators.len() - 1, side: Side::Left, requested: None }];
            }
            NodeKind::Union => edges.iter().for_each(|edge| widen(&mut operators[edge.from].columns, &columns)),
            NodeKind::Repartition(partitioning) => {
                edges.iter_mut().for_each(|edge| edge.requested = Some((partitioning.clone(), span)));
            }
        }
        streams.push(edges);
    }
    Ok(operators)
}

/// An operator takes its input types from its first edge, so no input of a union may promise more
/// than the union does, such as NOT NULL.
fn widen(columns: &mut [Field], united: &[Field]) {
    for (column, united) in columns.iter_mut().zip(united).filter(|(column, united)| column.ty != united.ty) {
        column.ty = united.ty.clone().with_nullable(column.ty.nullable || united.ty.nullable);
    }
}

fn too_many_edges(span: Option<Span>) -> Diagnostic {
    Diagnostic::new(format!("the unions of this job make more than {MAX_UNION_EDGES} edges"))
        .at(span)
        .label("the limit is passed here")
        .help("a union makes an edge for each stream in it, so uniting a union with itself doubles them; unite fewer")
}
