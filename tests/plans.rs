//! Holds the planner to the job graphs that Apache Flink built for the same topologies.

use serde_json::{Value, json};

use crate::support::{finish, fuseline};

#[test]
fn chains_edges_and_slots_are_flinks() {
    for line in include_str!("plans/cases.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let script = case["script"].as_str().unwrap();
        let finished = finish(&mut fuseline(&["explain", "--format=json", "--lang=flow", "-"]), script);
        if case["refused"] == true {
            assert_eq!(finished.status, Some(1), "{script}");
        } else {
            assert_eq!(canonical(&serde_json::from_str(&finished.output()).unwrap()), case["expected"], "{script}");
        }
    }
}

/// A plan with the fields of the cases, and in their order.
fn canonical(plan: &Value) -> Value {
    let list = |value: &Value| value.as_array().unwrap().clone();
    let text = |value: &Value| value.as_str().unwrap().to_string();
    let mut vertices = list(&plan["vertices"]);
    let head = |vertex: &Value| text(&vertex["operators"][0]["name"]);
    vertices.sort_by_key(head);
    let describe = |vertex: &Value| {
        let mut operators: Vec<_> = list(&vertex["operators"]).iter().map(|operator| text(&operator["name"])).collect();
        operators[1..].sort();
        let origin = |edge: &Value| head(vertices.iter().find(|vertex| vertex["id"] == edge["from"]).unwrap());
        let mut inputs: Vec<_> =
            list(&vertex["inputs"]).iter().map(|edge| (origin(edge), text(&edge["ship_strategy"]))).collect();
        inputs.sort();
        json!({
            "operators": operators,
            "parallelism": vertex["parallelism"],
            "slot_sharing_group": vertex["slot_sharing_group"],
            "inputs": inputs.iter().map(|(from, strategy)| json!({"from": from, "ship_strategy": strategy})).collect::<Vec<_>>(),
        })
    };
    json!({"vertices": vertices.iter().map(describe).collect::<Vec<_>>(), "slots": plan["slots"]})
}
