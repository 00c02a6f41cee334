//! Drops the columns that nothing reads, all the way into the sources.
//!
//! A pass from the sinks up trims each node to what its consumers need between them. A pass from the
//! sources down then renumbers the references. Sets of columns are flags by the old positions.

use fuseline_expr::{Expr, Field};
use fuseline_plan::{Calc, LogicalGraph, Node, NodeId, NodeKind, Operation};

use super::graph::{is_free, operation_mut, rebuild};
use super::references::References;

/// What the upward pass learns about a node.
struct Demand {
    /// The columns that it must emit. Those that it passes through may turn out to be more.
    emits: Vec<bool>,
    /// The columns that it needs of each input or, for a join, of both in a row.
    reads: Vec<bool>,
}

pub fn prune_columns(mut graph: LogicalGraph) -> LogicalGraph {
    let demands = trim_nodes(&mut graph);
    let old_inputs: Vec<Vec<NodeId>> = graph.nodes.iter().map(|node| node.inputs.clone()).collect();
    let mut emitted: Vec<Vec<bool>> = Vec::with_capacity(demands.len());
    rebuild(graph, |rebuilt, id, mut node| {
        let Demand { emits, reads } = &demands[id];
        let mut visible = old_inputs[id].first().map_or(emits, |input| &emitted[*input]);
        let left_width = visible.len();
        if wants_exact_input(&node) {
            let right_start = right_start(&node, left_width);
            for (at, (input, old)) in node.inputs.iter_mut().zip(&old_inputs[id]).enumerate() {
                *input = narrow(rebuilt, *input, &emitted[*old], &reads[at * right_start..][..emitted[*old].len()]);
            }
            visible = reads;
        }
        References::of(&mut node.kind).renumber(&new_positions(visible), left_width);
        let mut emits = emits.clone();
        if passes_input_through(&node) {
            emits[..visible.len()].copy_from_slice(visible);
        }
        retain(&mut node.columns, &emits);
        node.identity.iter_mut().for_each(|identity| retain(&mut identity.columns, &emits));
        emitted.push(emits);
        rebuilt.add(node)
    })
}

fn trim_nodes(graph: &mut LogicalGraph) -> Vec<Demand> {
    // Narrowing a union's inputs can add operators, and a flow script has only those that it names.
    let is_flow = graph.nodes.iter().any(|node| node.annotations.stage.is_some());
    let mut needed: Vec<Vec<bool>> = graph.nodes.iter().map(|node| vec![false; node.columns.len()]).collect();
    let mut demands = Vec::with_capacity(needed.len());
    for node in graph.nodes.iter_mut().rev() {
        let mut emits = needed.pop().unwrap_or_default();
        match &mut node.kind {
            NodeKind::Operation(operation) => trim(operation, &mut emits),
            NodeKind::Union if is_flow => emits.fill(true),
            NodeKind::Union | NodeKind::Repartition(_) => {}
        }
        let width = |input: Option<&NodeId>| input.map_or(0, |input| needed[*input].len());
        let left_width = width(node.inputs.first());
        let right_start = right_start(node, left_width);
        let mut reads = vec![false; right_start + width(node.inputs.last())];
        if passes_input_through(node) {
            let width = reads.len();
            reads.copy_from_slice(&emits[..width]);
        }
        References::of(&mut node.kind).mark(if node.inputs.is_empty() { &mut emits } else { &mut reads }, left_width);
        if let Some(Operation::Source(source)) = operation_mut(node) {
            retain(&mut source.read, &emits);
        }
        for (at, input) in node.inputs.iter().enumerate() {
            needed[*input].iter_mut().zip(&reads[at * right_start..]).for_each(|(needed, read)| *needed |= read);
        }
        demands.push(Demand { emits, reads });
    }
    demands.reverse();
    demands
}

/// Where the columns of a node's second input start among those that it reads.
fn right_start(node: &Node, left_width: usize) -> usize {
    if matches!(node.operation(), Some(Operation::Join(_))) { left_width } else { 0 }
}

/// Stops computing what is not in `emits`, and adds to it what the operation emits regardless.
fn trim(operation: &mut Operation, emits: &mut [bool]) {
    match operation {
        Operation::Upsert(_) => {}
        Operation::Values(rows) => rows.iter_mut().for_each(|row| retain(row, emits)),
        Operation::Calc(calc) => retain(&mut calc.projection, emits),
        Operation::Join(join) => trim_part(&mut join.emit, 0, emits),
        Operation::Unnest(unnest) => trim_part(&mut unnest.keep, 0, emits),
        Operation::Aggregate(aggregate) => trim_part(&mut aggregate.calls, aggregate.keys.len(), emits),
        Operation::WindowAggregate(aggregate) => trim_part(&mut aggregate.calls, aggregate.keys.len(), emits),
        Operation::WindowAssign(_) => emits.iter_mut().rev().take(WINDOW_COLUMNS).for_each(|flag| *flag = true),
        Operation::Process(_) | Operation::Pattern(_) => emits.fill(true),
        Operation::Ordered(ordered) => super::ranks::trim(ordered, emits),
        Operation::Sink(_) | Operation::Fold(_) => emits.fill(true),
        Operation::Source(_) | Operation::Watermark(_) | Operation::Rolling(_) => {}
    }
}

/// `window_start`, `window_end` and `window_time`.
const WINDOW_COLUMNS: usize = 3;

/// Trims `items`, which give the columns from `start` on. The columns around them always stay.
fn trim_part<T>(items: &mut Vec<T>, start: usize, emits: &mut [bool]) {
    emits[..start].fill(true);
    emits[start + items.len()..].fill(true);
    retain(items, &emits[start..]);
}

/// Whether its first columns are its input's.
fn passes_input_through(node: &Node) -> bool {
    matches!(
        node.operation(),
        None | Some(Operation::Watermark(_) | Operation::WindowAssign(_) | Operation::Rolling(_) | Operation::Sink(_))
            | Some(Operation::Ordered(_) | Operation::Upsert(_))
    )
}

/// A union's inputs must match, a join keeps what it gets, and what an aggregate does not read is not worth shipping.
fn wants_exact_input(node: &Node) -> bool {
    match node.operation() {
        Some(Operation::Aggregate(_) | Operation::WindowAggregate(_)) => is_free(node),
        Some(Operation::Ordered(_)) => true,
        Some(Operation::Join(_)) => true,
        Some(_) => false,
        None => matches!(node.kind, NodeKind::Union),
    }
}

/// A node that gives just the `wanted` columns of `input`, which gives the `emitted` ones.
fn narrow(graph: &mut LogicalGraph, input: NodeId, emitted: &[bool], wanted: &[bool]) -> NodeId {
    if emitted == wanted {
        return input;
    }
    let mut picked = new_positions(emitted);
    retain(&mut picked, wanted);
    let Node { columns, span, .. } = &graph.nodes[input];
    let projection = picked.iter().map(|at| Expr::column(*at, columns[*at].ty.clone())).collect();
    let columns: Vec<Field> = picked.iter().map(|at| columns[*at].clone()).collect();
    graph.add(Node::new(Operation::Calc(Calc { filter: None, projection }), vec![input], columns, *span))
}

/// Where each kept column ends up.
fn new_positions(kept: &[bool]) -> Vec<usize> {
    kept.iter().scan(0, |next, kept| Some(std::mem::replace(next, *next + usize::from(*kept)))).collect()
}

fn retain<T>(items: &mut Vec<T>, kept: &[bool]) {
    let mut flags = kept.iter();
    items.retain(|_| flags.next() == Some(&true));
}
