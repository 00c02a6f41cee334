//! Gets rid of the assignment of sessions, which only an aggregate can find.

use std::collections::BTreeSet;

use fuseline_expr::{Expr, Field, TypeKind, Value, build, functions};
use fuseline_plan::{
    Calc, Diagnostic, Identity, LogicalGraph, Node, NodeId, Operation, Phase, Unnest, WindowAggregate, WindowAssign,
};

use super::graph::{identity, operation_mut, rebuild};
use crate::meaning::digest;

/// Makes an aggregate over assigned sessions find them itself, if it groups by just their
/// `partition`, which it reads through `calcs`. Its last key, the session's start, goes.
pub fn group_by_partition(aggregate: &mut Node, partition: &[usize], calcs: &[(&Node, &Calc)]) -> Option<()> {
    let Some(Operation::WindowAggregate(plan)) = operation_mut(aggregate) else { return None };
    plan.keys.pop();
    let origin = |key: &usize| calcs.iter().rev().try_fold(*key, |key, (_, calc)| calc.projection[key].as_column());
    let (origins, start) = (plan.keys.iter().map(origin).collect::<Option<BTreeSet<_>>>()?, plan.keys.len());
    aggregate.columns.remove(start);
    if let Some(identity) = &mut aggregate.identity {
        identity.columns.remove(start);
    }
    (origins == partition.iter().copied().collect()).then_some(())
}

/// Gives the columns of `original` from what [`group_by_partition`] has made of it.
pub fn with_start(graph: &mut LogicalGraph, aggregate: Node, original: &Node, keys: usize) -> Node {
    let mut projection = identity(&aggregate.columns);
    projection.insert(keys - 1, projection[projection.len() - 3].clone());
    let calc = Operation::Calc(Calc { filter: None, projection });
    Node::new(calc, vec![graph.add(aggregate)], original.columns.clone(), original.span)
}

/// Assigns the sessions that are left by gathering the rows of each in an array, and unnesting it.
pub fn gather_rows(graph: LogicalGraph) -> Result<LogicalGraph, Diagnostic> {
    let mut failure = None;
    let gathered = rebuild(graph, |rebuilt, _, node| match node.operation() {
        Some(Operation::WindowAssign(assign)) if assign.window.is_session() => gather(rebuilt, &node, assign)
            .unwrap_or_else(|error| {
                failure = Some(error.at(node.span));
                node.inputs[0]
            }),
        _ => rebuilt.add(node),
    });
    failure.map_or(Ok(gathered), Err)
}

fn gather(graph: &mut LogicalGraph, node: &Node, assign: &WindowAssign) -> Result<NodeId, Diagnostic> {
    let WindowAssign { window, time, keys } = assign.clone();
    let (row, bounds) = node.columns.split_at(node.columns.len() - 3);
    let mut values = identity(row);
    values.extend(row.is_empty().then(|| Expr::literal(Value::Bool(true), TypeKind::Boolean)));
    let packed = functions::bind("ROW", values)?;
    let unpacked = if row.is_empty() { packed.ty.kind.fields().to_vec() } else { row.to_vec() };
    let call = build::aggregate("ARRAY_AGG", vec![packed], false, None)?;
    let (collection, first_bound) = (Expr::column(keys.len(), call.ty.clone()), keys.len() + 1);

    let saved_as = node.identity.as_ref().map(|Identity { uid, columns }| {
        let (row, bounds) = columns.split_at(row.len());
        let ids = keys.iter().map(|key| row[*key].clone()).chain([digest(row.iter().map(String::as_str))]);
        Identity { uid: uid.clone(), columns: ids.chain(bounds.iter().cloned()).collect() }
    });
    let columns = keys.iter().map(|key| row[*key].clone()).chain([Field::new("rows", call.ty.clone())]);
    let columns = columns.chain(bounds.iter().cloned()).collect();
    let instants = matches!(bounds[2].ty.kind, TypeKind::TimestampLtz(_));
    let aggregate = WindowAggregate { window, time, instants, keys, calls: vec![call], phase: Phase::Whole };
    let aggregate = Node::new(Operation::WindowAggregate(aggregate), node.inputs.clone(), columns, node.span);
    let aggregate = graph.add(Node { identity: saved_as, ..aggregate });

    let keep = (first_bound..first_bound + bounds.len()).collect();
    let unnest = Operation::Unnest(Unnest { keep, collection, spread: true, ordinality: false, outer: false });
    let columns = [bounds, &unpacked].concat();
    let mut projection = identity(&columns[..node.columns.len()]);
    projection.rotate_left(bounds.len());
    let unnest = graph.add(Node::new(unnest, vec![aggregate], columns, node.span));
    let calc = Operation::Calc(Calc { filter: None, projection });
    Ok(graph.add(Node::new(calc, vec![unnest], node.columns.clone(), node.span)))
}
