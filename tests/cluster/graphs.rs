//! Job graphs that no planner would make.

use serde_json::{Value, json};

use super::harness::{Cluster, endless_job, mock_jobmanager};
use crate::support::run;

/// The graph that a client posts for this flow script.
fn graph_of(script: &str) -> Value {
    let (address, posted) = mock_jobmanager(env!("CARGO_PKG_VERSION"));
    run(&["--lang=flow", "-d", "-m", &address], script).output();
    serde_json::from_slice(&posted.recv().unwrap()).unwrap()
}

#[test]
fn a_wrong_graph_is_refused_or_fails_alone() {
    let cluster = Cluster::start(&[]).with_workers(1, 2);
    let neighbour = cluster.start_job(&[], &endless_job());
    let sound = graph_of("sequence(1, 100) |> rebalance() |> map(n + 1 as m) @name('add') |> discard();");
    let post = |pointer: &str, value| {
        let mut graph = sound.clone();
        *graph.pointer_mut(pointer).unwrap_or_else(|| panic!("{sound} has no {pointer}")) = value;
        cluster.request("POST /jobs", &graph.to_string())
    };
    for (pointer, value, words) in [
        ("/vertices", json!([]), "a job has from 1 to"),
        ("/vertices/0/parallelism", json!(0), "the parallelism is out of range"),
        ("/vertices/1/inputs/0/from", json!(1), "an input is not an earlier chain"),
        ("/vertices/1/inputs/0/from_operator", json!(9), "an input names no operator"),
        ("/vertices/1/operators/1/parent", json!(1), "does not follow its parent"),
        ("/settings/batch_size", json!(0), "the batch size is out of range"),
    ] {
        let error = post(pointer, value).error(400);
        assert!(error.contains(words), "{pointer}: {error}");
    }
    // There is no such column, so the worker panics.
    let column = "/vertices/1/operators/0/operation/Calc/projection/0/kind/Arithmetic/1/kind/Column";
    let job = post(column, json!(9)).json()["jobid"].as_str().unwrap().to_string();
    cluster.await_state(&job, "FAILED");
    let failure = &cluster.get(&format!("/jobs/{job}/exceptions"))["exceptionHistory"]["entries"][0];
    let cause = failure["stacktrace"].as_str().unwrap();
    assert!(cause.starts_with("add") && cause.contains("internal error"), "{cause}");
    cluster.await_figure("slots-available", 1);
    assert_eq!(cluster.state(&neighbour), "RUNNING");
}
