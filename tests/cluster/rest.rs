//! The REST API, as Flink's client and monitoring tools call it.

use serde_json::{Value, json};

use super::harness::{Cluster, endless_job};

#[track_caller]
fn check_fields(object: &Value, names: &str) {
    let missing: Vec<_> = names.split_whitespace().filter(|name| object.get(name).is_none()).collect();
    assert!(missing.is_empty(), "{object} lacks {missing:?}");
}

#[test]
fn it_answers_what_flinks_client_asks_to_list_and_cancel() {
    let cluster = Cluster::start(&[]).with_workers(1, 2);
    let job = cluster.start_job(&["-p2"], &endless_job());
    // The client sends a body even with GET, and refuses a job that lacks any of these fields.
    let listed = || cluster.request("GET /v1/jobs/overview", "{}").json()["jobs"][0].clone();
    check_fields(&listed(), "name start-time end-time duration last-modification jobType pending-operators");
    check_fields(&listed()["tasks"], "created scheduled deploying initializing running finished canceling canceled");
    assert_eq!(json!([listed()["jid"], listed()["state"], listed()["tasks"]["total"]]), json!([job, "RUNNING", 2]));

    let cancel = |job: &str| cluster.request(&format!("PATCH /v1/jobs/{job}?mode=cancel"), "{}");
    for _ in 0..2 {
        let reply = cancel(&job);
        assert_eq!((reply.status, reply.json()), (202, json!({})));
        cluster.await_state(&job, "CANCELED");
    }
    assert!(cancel(&"0".repeat(32)).error(404).contains("was not found"));
    let finished = cluster.request("POST /scripts", r#"{"script": "SELECT 1"}"#).json();
    cluster.await_figure("jobs-finished", 1);
    assert!(cancel(finished["jobid"].as_str().unwrap()).error(409).contains("already FINISHED"));
}

#[test]
fn jobs_and_workers_have_flinks_fields() {
    let cluster = Cluster::start(&[]).with_workers(1, 1);
    let job = format!("/jobs/{}", cluster.start_job(&[], &endless_job()));
    let details = cluster.get(&job);
    check_fields(&details, "jid name state isStoppable maxParallelism now timestamps status-counts plan");
    let vertex = format!("{job}/vertices/{}", details["vertices"][0]["id"].as_str().unwrap());
    let subtask = &cluster.get(&vertex)["subtasks"][0];
    check_fields(subtask, "subtask status attempt endpoint start-time duration status-duration");
    check_fields(&subtask["metrics"], "read-records write-bytes accumulated-busy-time accumulated-backpressured-time");
    check_fields(&cluster.get(&format!("{vertex}/backpressure"))["subtasks"][0], "ratio idleRatio busyRatio");
    assert_eq!(cluster.get(&format!("{vertex}/watermarks"))[0]["id"], "0.currentInputWatermark");
    let worker = cluster.get(&format!("/taskmanagers/{}", subtask["taskmanager-id"].as_str().unwrap()));
    check_fields(&worker, "dataPort slotsNumber freeSlots hardware memoryConfiguration allocatedSlots");
    check_fields(&worker["metrics"], "heapUsed nonHeapUsed directUsed mappedMax nettyShuffleMemoryTotal");
}

#[test]
fn only_the_latest_ended_jobs_are_remembered() {
    let cluster = Cluster::start(&["-Djobstore.max-capacity=2"]).with_workers(1, 1);
    cluster.run(&[], "SELECT 1; SELECT 2; SELECT 3;").output();
    assert_eq!((cluster.get("/jobs")["jobs"].as_array().unwrap().len(), cluster.figure("jobs-finished")), (2, 3));
}

#[test]
fn every_metric_is_declared_under_its_own_name_and_labels_are_escaped() {
    let cluster = Cluster::start(&[]).with_workers(1, 1);
    cluster.start_job(&["-Dpipeline.name=a\"b\\c\nd"], &endless_job());
    let text = cluster.request("GET /metrics", "").body;
    assert!(text.contains(r#"job_name="a\"b\\c\nd""#), "{text}");
    let sample = regex::Regex::new(r#"^(fuseline_\w+)(\{(\w+="([^"\\]|\\["\\n])*",?)*\})? \S+$"#).unwrap();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let name = &sample.captures(line).unwrap_or_else(|| panic!("{line}"))[1];
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        assert!(text.contains(&format!("# TYPE {name} {kind}\n")), "{name} is not declared");
    }
}

#[test]
fn a_wrong_request_is_refused_in_words_and_the_server_carries_on() {
    let cluster = Cluster::start(&["-Drest.server.max-content-length=64kb"]).with_workers(1, 1);
    let nested = "[".repeat(60_000);
    for (call, body, status, words) in [
        ("GET /nothing", "", 404, "there is no route GET /nothing"),
        ("POST /overview", "{}", 404, "there is no route POST /overview"),
        ("GET /jobs/not-an-id", "", 400, "32 hexadecimal digits"),
        ("GET /taskmanagers/nobody", "", 404, "no worker is registered as nobody"),
        ("POST /scripts", "{bad", 400, "is not of the form"),
        ("POST /scripts", r#"{"script": "SELECT 1", "parallelism": 0}"#, 400, "from 1 to 32768"),
        ("POST /scripts", r#"{"script": "SELECT n FROM nothing"}"#, 400, "nothing"),
        ("POST /scripts", r#"{"script": "SELECT 1; SELECT 2"}"#, 400, "more than one job"),
        ("POST /jobs", "{}", 400, "is not a job graph"),
        ("POST /jobs", &nested, 400, "nested more than"),
    ] {
        let error = cluster.request(call, body).error(status);
        assert!(error.contains(words), "{call}: {error}");
    }
    let too_large = cluster.request_with("POST /jobs", &["Host: localhost", "Content-Length: 65537"], "");
    assert!(too_large.error(413).contains("'rest.server.max-content-length', 65536 bytes"));
    assert_eq!(cluster.run(&["--format=csv"], "SELECT 1 AS n;").output(), "n\n1\n");
}

#[test]
fn a_client_learns_that_its_job_is_too_large() {
    let cluster = Cluster::start(&["-Drest.server.max-content-length=64kb"]);
    // More than the sockets can hold, so that the refusal comes while it is being sent.
    let errors = cluster.run(&["-d"], &format!("SELECT '{}';", "x".repeat(8 << 20))).errors(1);
    assert!(errors.contains("larger than 'rest.server.max-content-length'"), "{errors}");
}
