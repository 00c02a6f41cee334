//! The REST API, as Flink's client and monitoring tools call it.

use serde_json::{Value, json};

use super::harness::{Cluster, ENDLESS_TABLES, endless_job};
use crate::support::{Running, files_under, repository};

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

    assert_eq!(listed()["name"], "insert-into_nowhere");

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

/// The fields of Flink's reply that ours lacks, or has with another type.
fn differences(path: &str, flinks: &Value, ours: &Value) -> Vec<String> {
    match (flinks, ours) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().flat_map(|(name, field)| differences(&format!("{path}.{name}"), field, &ours[name])).collect()
        }
        (Value::Array(_), Value::Array(_)) if path.ends_with("garbageCollectors") => Vec::new(),
        (Value::Array(items), Value::Array(own)) if !own.is_empty() => {
            let nearest = |item| own.iter().map(|own| differences(path, item, own)).min_by_key(Vec::len).unwrap();
            items.iter().flat_map(nearest).collect()
        }
        (Value::Number(_), Value::Number(_)) | (Value::String(_), Value::String(_)) => Vec::new(),
        (Value::Bool(_), Value::Bool(_)) => Vec::new(),
        (Value::Array(items), Value::Array(_)) if items.is_empty() => Vec::new(),
        (_, Value::Number(_)) if flinks == "NaN" => Vec::new(),
        _ => vec![format!("{path} is {ours}, and in Flink {flinks}")],
    }
}

#[test]
fn a_job_that_has_failed_once_is_shown_with_each_of_flinks_fields() {
    let mut cluster = Cluster::start(&["-Drestart-strategy=fixed-delay", "-Drestart-strategy.fixed-delay.delay=0"]);
    cluster.add_worker(&["-Dtaskmanager.resource-id=first"]);
    let job = cluster.start_job(&["--lang=flow"], &format!("{ENDLESS_TABLES} from(t) |> rebalance() |> discard();"));
    cluster.add_worker(&["-Dtaskmanager.resource-id=second"]);
    cluster.workers.remove(0);
    let started = cluster.workers[0].error_line_with("a task has started");
    assert!(started.contains(&job) && started.contains("attempt=1"), "{started}");

    let failure = &cluster.get(&format!("/jobs/{job}/exceptions"))["exceptionHistory"]["entries"][0];
    assert_eq!(failure["taskManagerId"], "first");
    assert!(failure["taskName"].as_str().unwrap().ends_with("(1/1) - execution #0"), "{failure}");

    let vertex = cluster.get(&format!("/jobs/{job}"))["vertices"][1]["id"].as_str().unwrap().to_string();
    // Recorded from a standalone cluster of Apache Flink 2.3.0.
    let recorded: Value = serde_json::from_str(include_str!("flink-replies.json")).unwrap();
    for (route, flinks) in recorded.as_object().unwrap() {
        let route = route.replace(":job", &job).replace(":vertex", &vertex).replace(":worker", "second");
        assert_eq!(differences(&route, flinks, &cluster.get(&route)), [""; 0]);
    }
}

#[test]
fn a_posted_scripts_relative_paths_start_at_the_jobmanagers_folder() {
    let (mut cluster, folder, elsewhere) =
        (Cluster::start(&[]), tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    // The way from the jobmanager's folder to `folder` leads from the worker's to a place in `elsewhere`.
    let depth = repository().canonicalize().unwrap().components().count() - 1;
    let (path, workers_folder) =
        (format!("{}.{}", "../".repeat(depth), folder.path().display()), elsewhere.path().join("in/".repeat(depth)));
    std::fs::create_dir_all(&workers_folder).unwrap();
    cluster.workers.push(Running::start(cluster.command(&["taskmanager"]).current_dir(workers_folder)));
    let script = format!("sequence(7, 7) |> map(cast(n as string) as line) |> write_text('{path}');");
    let posted = cluster.request("POST /scripts", &json!({"script": script, "lang": "flow"}).to_string()).json();
    cluster.await_state(posted["jobid"].as_str().unwrap(), "FINISHED");
    let written: Vec<_> =
        files_under(folder.path()).iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    assert_eq!((written.concat(), files_under(elsewhere.path()).len()), ("7\n".to_string(), 0));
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
