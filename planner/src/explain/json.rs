//! The job graph for programs. Nothing is shortened.

use fuseline_expr::Field;
use fuseline_plan::{ExplainDetail, JobEdge, Vertex, VertexId};
use serde_json::{Value, json};

use super::describe::describe_node;
use super::sections::slots;
use super::{Plan, StateRemark};
use crate::label::kind;
use crate::rewrite::reaches_sink;

const WHOLE: usize = usize::MAX;

pub fn document(plan: &Plan, detail: &ExplainDetail) -> Value {
    let job = plan.job;
    let vertices: Value = (0..job.vertices.len()).map(|id| vertex(plan, id, detail)).collect();
    let mut document = json!({
        "name": job.settings.name,
        "bounded": job.bounded,
        "max_parallelism": job.settings.max_parallelism,
        "subtasks": plan.subtasks(),
        "slots": job.slots(),
        "slots_by_group": job.slots_by_group(),
        "vertices": vertices,
        "checkpoint_interval_ms": job.settings.checkpoints.interval.map(|interval| interval.as_millis() as u64),
        "guarantees": guarantees(plan),
    });
    if let Some(state) = plan.state {
        document["state"] = state.iter().map(remark).collect();
    }
    if let Some(analysis) = plan.analysis {
        document["analysis"] = json!({"whole": analysis.is_whole, "elapsed_ms": analysis.elapsed_ms});
    }
    if detail.logical {
        document["logical"] = logical(plan);
    }
    if detail.execution {
        document["execution"] = execution(plan);
    }
    document
}

fn guarantees(plan: &Plan) -> Value {
    let guarantees = plan.guarantees().into_iter();
    guarantees.map(|each| json!({"operator": each.operator, "guarantee": each.level, "reason": each.reason})).collect()
}

fn remark(StateRemark { fate, uid, operator, call, reason, needs_flag }: &StateRemark) -> Value {
    json!({"fate": fate, "uid": uid, "operator": operator, "call": call, "reason": reason, "needs_flag": needs_flag})
}

fn vertex_id(vertex: VertexId) -> String {
    format!("chain-{}", vertex + 1)
}

fn vertex(plan: &Plan, id: VertexId, detail: &ExplainDetail) -> Value {
    let vertex = &plan.job.vertices[id];
    json!({
        "id": vertex_id(id),
        "parallelism": vertex.parallelism,
        "slot_sharing_group": vertex.slot_sharing_group,
        "operators": (0..vertex.operators.len()).map(|at| operator(plan, id, at, detail)).collect::<Value>(),
        "inputs": vertex.inputs.iter().map(|input| edge(plan, input, vertex)).collect::<Value>(),
    })
}

fn operator(plan: &Plan, id: VertexId, at: usize, detail: &ExplainDetail) -> Value {
    let operators = &plan.job.vertices[id].operators;
    let operator = &operators[at];
    let compilation = plan.compilation(id, at).cloned().unwrap_or_default();
    let mut described = json!({
        "name": operator.name,
        "uid": operator.uid,
        "kind": kind(&operator.operation),
        "parent": operator.parent.map(|parent| &operators[parent].name),
        "description": plan.clauses(id, at, WHOLE),
        "columns": columns(&operator.columns),
        "updates": operator.updates,
        "compiled": compilation.compiled,
        "compilation": compilation.note,
    });
    if let Some(measured) = plan.measured_json(id, at) {
        described["analysis"] = measured;
    }
    if detail.ir {
        described["ir"] = json!(compilation.ir);
    }
    described
}

fn edge(plan: &Plan, edge: &JobEdge, to: &Vertex) -> Value {
    json!({
        "from": vertex_id(edge.from),
        "from_operator": plan.job.vertices[edge.from].operators[edge.from_operator].name,
        "ship_strategy": edge.partitioning.strategy().to_string(),
        "keys": plan.edge_describer(edge, WHOLE).keys(&edge.partitioning),
        "channels": plan.channels(edge, to),
        "chain_break": edge.chain_break,
    })
}

fn columns(columns: &[Field]) -> Value {
    columns.iter().map(|column| json!({"name": column.name, "type": column.ty.to_string()})).collect()
}

fn logical(plan: &Plan) -> Value {
    let nodes = &plan.logical.nodes;
    let used = reaches_sink(plan.logical);
    let described = nodes.iter().enumerate().filter(|(id, _)| used[*id]).map(|(id, node)| {
        let (name, description) = describe_node(node, nodes, WHOLE);
        let columns = columns(&node.columns);
        json!({"id": id, "name": name, "inputs": node.inputs, "description": description, "columns": columns})
    });
    described.collect()
}

fn execution(plan: &Plan) -> Value {
    let slots = slots(plan.job).into_iter().map(|(group, subtasks)| {
        let subtasks = subtasks.iter().map(|id| json!({"vertex": vertex_id(id.vertex), "index": id.index}));
        json!({"slot_sharing_group": group, "subtasks": subtasks.collect::<Value>()})
    });
    let channels = plan.job.vertices.iter().flat_map(|to| to.inputs.iter().map(move |edge| plan.channels(edge, to)));
    json!({"slots": slots.collect::<Value>(), "channels": channels.sum::<u64>()})
}
