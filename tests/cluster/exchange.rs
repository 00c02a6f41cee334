//! What passes between workers, as Linux's /proc shows it.

use std::fs;

use serde_json::Value;

use super::harness::{Cluster, ENDLESS_TABLES};
use crate::support::{eventually, signal};

const SPREAD: &str = "-Dtaskmanager.load-balance.mode=SLOTS";
const ESTABLISHED: &str = "01";

fn workers(cluster: &Cluster) -> Vec<Value> {
    cluster.get("/taskmanagers")["taskmanagers"].as_array().unwrap().clone()
}

/// The open connections that a worker's data port has accepted.
fn connections_to(worker: &Value) -> usize {
    let address = format!("0100007F:{:04X}", worker["dataPort"].as_u64().unwrap());
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    // The table changes while it is read, and so may show a connection twice.
    let peers = rows.filter(|row| row[1] == address && row[3] == ESTABLISHED).map(|row| row[2]);
    peers.collect::<std::collections::BTreeSet<_>>().len()
}

fn resident_kib(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    size.unwrap().trim().parse().unwrap()
}

/// One figure of each subtask of one of a job's chains.
fn figures(cluster: &Cluster, job: &str, chain: usize, name: &str) -> Vec<u64> {
    let vertex = cluster.get(&format!("/jobs/{job}"))["vertices"][chain]["id"].as_str().unwrap().to_string();
    let details = cluster.get(&format!("/jobs/{job}/vertices/{vertex}"));
    details["subtasks"].as_array().unwrap().iter().map(|subtask| subtask["metrics"][name].as_u64().unwrap()).collect()
}

#[test]
fn all_channels_between_two_workers_share_one_connection_in_each_direction() {
    let cluster = Cluster::start(&[SPREAD]).with_workers(2, 4);
    let script = format!("{ENDLESS_TABLES} from(t) |> rebalance() |> discard();");
    for job in [(); 2].map(|()| cluster.start_job(&["--lang=flow", "-p4"], &script)) {
        let has_rows = || figures(&cluster, &job, 1, "read-records").iter().all(|rows| *rows >= 8);
        eventually("every subtask has rows", || has_rows().then_some(()));
        assert!(cluster.request(&format!("GET /jobs/{job}/explain"), "").body.contains("; remote from subtask"));
    }
    assert_eq!(workers(&cluster).iter().map(connections_to).collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn a_worker_is_reached_at_the_host_that_it_is_given() {
    let mut cluster = Cluster::start(&[]).with_workers(1, 1);
    cluster.add_worker(&["-Dtaskmanager.host=127.0.0.2", "-Dtaskmanager.resource-id=aside"]);
    cluster.run(&["--lang=flow", "-p2"], "sequence(1, 10) |> rebalance() |> discard();").output();
    assert!(cluster.get("/taskmanagers/aside")["path"].as_str().unwrap().contains("//127.0.0.2:"));
}

#[test]
fn a_stalled_sink_stops_its_sources_and_no_other_job() {
    let cluster = Cluster::start(&[SPREAD]).with_workers(2, 2);
    let script = "
        CREATE TABLE t (n BIGINT, s STRING) WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000',
            'fields.s.length' = '200', 'scan.parallelism' = '1');
        SELECT n, UPPER(s) FROM t;";
    let (client, stalled) = cluster.follow(&["-p2", "-Dpipeline.batch-size=256"], script);
    signal(client.id(), libc::SIGSTOP);
    let source = |name| figures(&cluster, &stalled, 0, name)[0];
    // Sockets take a while to fill. Then the source sends nothing, while its time held up grows.
    let mut mark = (0, 0);
    eventually("the source stalls", || {
        let (sent, held_up) = (source("write-records"), source("accumulated-backpressured-time"));
        if sent != mark.0 {
            mark = (sent, held_up);
        }
        (sent > 0 && held_up > mark.1 + 500).then_some(())
    });
    assert!(cluster.request(&format!("GET /jobs/{stalled}/explain"), "").body.contains("remote from subtask"));
    let processes = || cluster.workers.iter().chain([&cluster.jobmanager]);
    let memory = || processes().map(|process| resident_kib(process.id())).sum::<u64>();

    let other = "sequence(1, 100000) |> rebalance() |> filter(n = 0) |> discard();";
    cluster.run(&["--lang=flow", "-p2"], other).output();
    let (before, held_up) = (memory(), source("accumulated-backpressured-time"));
    eventually("it stays held up", || (source("accumulated-backpressured-time") > held_up + 500).then_some(()));
    assert!(memory() < before + (16 << 10), "memory grew from {before} to {} KiB", memory());
    assert!(source("write-bytes") < 64 << 20, "the source has sent {} bytes", source("write-bytes"));

    let sent = source("write-records");
    signal(client.id(), libc::SIGCONT);
    eventually("the source goes on", || (source("write-records") > sent).then_some(()));
}
