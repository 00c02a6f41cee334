//! Who may reach a cluster, and what it shows them.

use serde_json::json;

use super::harness::{Cluster, ENDLESS_TABLES, endless_job, exchange, listener};
use crate::support::{finish, fuseline, signal};

const SELECT: &str = r#"{"script": "SELECT 1"}"#;

/// What a worker first sends to the RPC port.
pub fn hello(version: &str, token: &str) -> Vec<u8> {
    let fields = [version, token].map(|text| [&[text.len() as u8], text.as_bytes()].concat()).concat();
    [&(fields.len() as u32).to_be_bytes()[..], &fields].concat()
}

#[test]
fn listening_beyond_loopback_needs_a_token() {
    let (_silent, port) = listener();
    for arguments in [
        ["jobmanager", "-Drest.port=0", "-Drest.bind-address=0.0.0.0"],
        ["jobmanager", "-Drest.port=0", "-Djobmanager.bind-host=0.0.0.0"],
        ["taskmanager", &format!("-m127.0.0.1:{port}"), "-Dtaskmanager.bind-host=0.0.0.0"],
        ["taskmanager", &format!("-m127.0.0.1:{port}"), "-Dtaskmanager.host=0.0.0.0"],
    ] {
        let errors = finish(&mut fuseline(&arguments), "").errors(1);
        assert!(errors.contains("listening beyond loopback needs 'security.token'"), "{errors}");
    }
}

#[test]
fn the_token_guards_rest_and_rpc() {
    let cluster = Cluster::start(&["-Dsecurity.token=sesame"]).with_workers(2, 1);
    for header in ["Accept: */*", "Authorization: Bearer sesam", "Authorization: Basic sesame"] {
        for call in ["GET /overview", "GET /v1/jobs", "GET /metrics", "POST /scripts"] {
            assert!(cluster.request_with(call, &["Host: localhost", header], "").error(401).contains("token"));
        }
    }
    for command in ["list", "taskmanager"] {
        let errors = finish(cluster.command(&[command]).env("FUSELINE_TOKEN", "other"), "").errors(1);
        assert!(errors.contains("token is missing or wrong"), "{errors}");
    }
    let answer = exchange(&cluster.rpc_address(), &hello(env!("CARGO_PKG_VERSION"), "other"));
    assert!(String::from_utf8_lossy(&answer).contains("'security.token' is not the jobmanager's"));
    cluster.run(&["--lang=flow", "-p2"], "sequence(1, 10) |> rebalance() |> discard();").output();
}

#[test]
fn the_token_guards_the_data_exchange() {
    // A jobmanager without a token takes workers whose tokens differ.
    let mut cluster = Cluster::start(&[]);
    cluster.add_worker(&["-Dsecurity.token=one"]);
    cluster.add_worker(&["-Dsecurity.token=two"]);
    let script = format!("{ENDLESS_TABLES} from(t) |> rebalance() |> discard();");
    let errors = cluster.run(&["--lang=flow", "-p2"], &script).errors(1);
    assert!(errors.contains("the token is missing or wrong"), "{errors}");
}

#[test]
fn another_sites_page_can_neither_submit_nor_cancel() {
    let cluster = Cluster::start(&[]).with_workers(1, 1);
    let job = cluster.start_job(&[], &endless_job());
    let call = |call: &str, host: &str, origin: &str| {
        let headers =
            [format!("Host: {host}"), format!("Origin: {origin}"), format!("Content-Length: {}", SELECT.len())];
        cluster.request_with(call, &headers.each_ref().map(String::as_str), SELECT).status
    };
    for (host, origin) in [
        ("localhost:8081", "http://site.example"),
        ("localhost:8081", "http://localhost:3000"),
        ("localhost:8081", "null"),
        ("site.example:8081", "http://site.example:8081"),
        ("localhost.site.example", "http://localhost.site.example"),
    ] {
        assert_eq!([call("POST /scripts", host, origin), call(&format!("PATCH /jobs/{job}"), host, origin)], [403; 2]);
    }
    assert_eq!(cluster.get("/jobs"), json!({"jobs": [{"id": job, "status": "RUNNING"}]}));
    assert_eq!(call("POST /scripts", "localhost:8081", "http://localhost:8081"), 200);
}

#[test]
fn secrets_are_masked_in_replies_and_logs() {
    let cluster = Cluster::start(&["-Dsecurity.token=hunter2", "-Denv.log.level=DEBUG"]);
    let table = |rest| format!("CREATE TABLE t (n INT) WITH ('connector' = 'datagen', 'password' = 'hunter2{rest}");
    let mut shown = cluster.request("GET /jobmanager/config", "").body;
    for script in [table("'); SELECT n FROM t;"), table("' 'x');"), table(");")] {
        shown += &cluster.request("POST /scripts", &json!({"script": script}).to_string()).error(400);
        shown += &cluster.run(&[], &script).errors(1);
    }
    signal(cluster.jobmanager.id(), libc::SIGTERM);
    shown += &cluster.jobmanager.finish().errors(0);
    assert!(shown.contains("security.token") && shown.contains("'password'") && !shown.contains("hunter2"), "{shown}");
}
