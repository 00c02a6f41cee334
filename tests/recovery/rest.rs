//! The routes for savepoints and checkpoint statistics, called as Flink's client calls them.

use serde_json::{Value, json};

use super::workload::{SLOW, Workload};
use crate::cluster::harness::Cluster;

/// Asks for a savepoint, and polls until it has a location.
fn location(cluster: &Cluster, job: &str, route: &str, request: &Value) -> String {
    let accepted = cluster.request(&format!("POST /v1/jobs/{job}/{route}"), &request.to_string()).json();
    let id = accepted["request-id"].as_str().unwrap();
    assert!(id.len() == 32 && request["triggerId"].as_str().is_none_or(|given| given == id));
    let done =
        cluster.await_reply(&format!("/v1/jobs/{job}/savepoints/{id}"), |reply| reply["status"]["id"] == "COMPLETED");
    done["operation"]["location"].as_str().unwrap().into()
}

#[test]
fn flinks_requests_save_stop_and_cancel_a_job() {
    let (workload, cluster) = (Workload::new(), Cluster::start(&[]).with_workers(1, 1));
    let folder = format!("file://{}", workload.text("saved"));
    let job = cluster.start_job(&["-Dexecution.checkpointing.interval=50ms"], &workload.script(SLOW));
    workload.await_commit();

    let request = json!({"target-directory": folder, "cancel-job": false, "formatType": "CANONICAL", "triggerId": "7".repeat(32)});
    let saved = location(&cluster, &job, "savepoints", &request);
    assert_eq!(location(&cluster, &job, "savepoints", &request), saved, "a repeated request takes no second savepoint");
    let statistics = cluster.get(&format!("/jobs/{job}/checkpoints"));
    let (checkpoint, savepoint) = (&statistics["latest"]["completed"], &statistics["latest"]["savepoint"]);
    assert_eq!((&savepoint["external_path"], &savepoint["is_savepoint"]), (&json!(saved), &json!(true)));
    assert_eq!(checkpoint["num_acknowledged_subtasks"], checkpoint["num_subtasks"]);
    assert!(
        checkpoint["state_size"].as_u64() > Some(0) && statistics["summary"]["state_size"]["max"].as_u64() > Some(0)
    );
    assert_eq!(cluster.get(&format!("/jobs/{job}/checkpoints/config"))["interval"], 50);
    assert!(cluster.request("GET /metrics", "").body.contains("fuseline_job_checkpoints_completed_total{"));

    let request = json!({"targetDirectory": folder, "drain": false, "formatType": "CANONICAL", "triggerId": null});
    let stopped = location(&cluster, &job, "stop", &request);
    cluster.await_state(&job, "FINISHED");

    let job = cluster.start_job(&["-s", &stopped], &workload.script(SLOW));
    cluster.await_rows(&job);
    assert_eq!(cluster.get(&format!("/jobs/{job}/checkpoints"))["latest"]["restored"]["is_savepoint"], true);
    let last = location(&cluster, &job, "savepoints", &json!({"target-directory": folder, "cancel-job": true}));
    cluster.await_state(&job, "CANCELED");
    workload.finish_and_compare(&last, &[]);
}

#[test]
fn wrong_requests_get_errors() {
    let (workload, cluster) = (Workload::new(), Cluster::start(&[]));
    let job = cluster
        .run(&["-d", "-Dexecution.checkpointing.timeout=100ms"], &workload.script(SLOW))
        .output()
        .trim()
        .to_string();
    let refusal = |route: &str, request: Value| {
        cluster.request(&format!("POST /jobs/{job}/{route}"), &request.to_string()).error(400)
    };
    assert!(refusal("stop", json!({})).contains("savepoint-dir"));
    assert!(refusal("stop", json!({"drain": "yes"})).contains("not of the form"));
    assert!(refusal("savepoints", json!({"target-directory": "unknown://saved"})).contains("unknown://saved"));
    let unknown = cluster.request(&format!("GET /jobs/{job}/savepoints/{}", "0".repeat(32)), "");
    assert!(unknown.error(404).contains("no savepoint request"));
    let waiting = cluster.ask(&["savepoint", &job, &workload.text("saved")]).errors(1);
    assert!(waiting.contains("running"), "{waiting}");
}
