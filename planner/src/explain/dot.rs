//! The job graph for Graphviz: a cluster for each chain, and a node for each operator.

use fuseline_plan::VertexId;

use super::layout::wrap;
use super::picture::{MAX_CLAUSE_LINES, MAX_EXPRESSION_WIDTH};
use super::{Plan, chain_name};

const LABEL_WIDTH: usize = 48;

pub fn digraph(plan: &Plan) -> String {
    let mut lines = vec![
        "digraph job {".to_string(),
        format!("  graph [label={}, labelloc=t, fontname=\"sans-serif\"];", label(&[plan.summary()])),
        "  node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=\"sans-serif\", fontsize=11];".into(),
        "  edge [fontname=\"sans-serif\", fontsize=10];".into(),
    ];
    lines.extend((0..plan.job.vertices.len()).flat_map(|id| cluster(plan, id)));
    for (id, vertex) in plan.job.vertices.iter().enumerate() {
        for edge in &vertex.inputs {
            let strategy = plan.edge_describer(edge, MAX_EXPRESSION_WIDTH).partitioning(&edge.partitioning);
            let text = label(&[strategy, edge.chain_break.clone()]);
            lines.push(format!(
                "  {} -> {} [style=bold, label={text}];",
                node(edge.from, edge.from_operator),
                node(id, 0)
            ));
        }
    }
    lines.join("\n") + "\n}\n"
}

/// Compiled operators are green.
fn cluster(plan: &Plan, id: VertexId) -> Vec<String> {
    let vertex = &plan.job.vertices[id];
    let title = [
        format!("{}, parallelism {}", chain_name(id), vertex.parallelism),
        format!("slot group {}", vertex.slot_sharing_group),
    ];
    let mut lines = vec![
        format!("  subgraph cluster_{} {{", id + 1),
        format!("    graph [label={}, style=\"rounded,filled\", fillcolor=whitesmoke];", label(&title)),
    ];
    for (at, operator) in vertex.operators.iter().enumerate() {
        let text = label(&[vec![operator.name.clone()], plan.clauses(id, at, MAX_EXPRESSION_WIDTH)].concat());
        let compiled = plan.compilation(id, at).is_some_and(|compilation| compilation.compiled);
        lines.push(format!(
            "    {} [label={text}{}];",
            node(id, at),
            if compiled { ", fillcolor=palegreen" } else { "" }
        ));
        lines.extend(operator.parent.map(|parent| format!("    {} -> {};", node(id, parent), node(id, at))));
    }
    lines.push("  }".into());
    lines
}

fn node(vertex: VertexId, operator: usize) -> String {
    format!("c{}_{operator}", vertex + 1)
}

/// A quoted string of left-aligned lines. Graphviz reads backslashes and entities inside one.
fn label(clauses: &[String]) -> String {
    let escape = |line: String| line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;") + "\\l";
    let lines = clauses.iter().flat_map(|clause| wrap(clause, LABEL_WIDTH, MAX_CLAUSE_LINES));
    format!("\"{}\"", lines.map(escape).collect::<String>())
}
