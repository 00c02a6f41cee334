//! Where rows go, and when.

use std::fs;
use std::io::Write;
use std::net::TcpListener;

use fuseline_expr::{AggregateCall, Expr, Type, TypeKind, build};
use fuseline_plan::{
    EventTime, JobOperator, Operation, Partitioning, Phase, Watermark, Window, WindowAggregate, WindowShape, WindowTime,
};

use super::Cluster;
use super::graphs::*;

/// Sends `rows` from subtask 0 of `senders`, on one worker and on two, and checks what each receiver got.
fn check(partitioning: Partitioning, senders: u32, receivers: u32, rows: &[i64], verify: impl Fn(Vec<Vec<i64>>)) {
    for workers in [1, 2] {
        let mut cluster = Cluster::start(workers);
        let job = cluster.submit(graph(vec![
            vertex(senders, &[], vec![values(rows.to_vec())]),
            vertex(receivers, &[(0, partitioning.clone())], vec![collect()]),
        ]));
        cluster.await_success(&job);
        assert!(cluster.results.values().flatten().all(|chunk| chunk.rows <= job.graph.settings.batch_size));
        verify((0..receivers).map(|index| cluster.collected(job.task(1, index), 0)).collect());
        cluster.free(&job);
    }
}

pub fn sorted(mut rows: Vec<i64>) -> Vec<i64> {
    rows.sort_unstable();
    rows
}

#[test]
fn each_strategy_sends_rows_where_it_says() {
    let six = [1, 2, 3, 4, 5, 6];
    check(Partitioning::Forward, 2, 2, &six, |got| assert_eq!(got, [&six[..], &[]]));
    check(Partitioning::Global, 2, 3, &six, |got| assert_eq!(got, [&six[..], &[], &[]]));
    check(Partitioning::Broadcast, 1, 3, &six, |got| assert_eq!(got, [six; 3]));
    check(Partitioning::Rebalance, 2, 3, &six, |got| assert_eq!(got, [[1, 2], [3, 4], [5, 6]]));
    check(Partitioning::Rescale, 2, 4, &six, |got| assert_eq!(got, [&six[..3], &six[3..], &[], &[]]));

    let many: Vec<i64> = (0..3000).map(|row| row % 500).collect();
    let spread = |got: &[Vec<i64>]| {
        assert!(got.iter().all(|rows| rows.len() > 500));
        assert_eq!(sorted(got.concat()), sorted(many.clone()));
    };
    check(Partitioning::Shuffle, 1, 3, &many, |got| spread(&got));
    check(by_n(), 1, 3, &many, |got| {
        spread(&got);
        assert!((0..500).all(|key| got.iter().filter(|rows| rows.contains(&key)).count() == 1));
    });
}

#[test]
fn diamonds_and_double_edges_run_whichever_end_starts_first() {
    let mut cluster = Cluster::start(2);
    let job = cluster.allocate(graph(vec![
        vertex(1, &[], vec![values(0..50_000)]),
        vertex(3, &[(0, by_n())], vec![map("Copy", n())]),
        vertex(2, &[(0, Partitioning::Rebalance), (0, by_n()), (1, by_n())], vec![collect()]),
    ]));
    job.tasks().into_iter().rev().for_each(|task| cluster.deploy(&job, task));
    cluster.await_success(&job);
    let got = [0, 1].map(|index| cluster.collected(job.task(2, index), 0)).concat();
    assert_eq!(sorted(got), (0..150_000).map(|row| row / 3).collect::<Vec<_>>());
    assert_eq!(cluster.reports[&job.task(0, 0)].metrics.rows_out, 150_000);
    cluster.free(&job);
}

#[test]
fn a_shuffle_at_parallelism_64_runs_on_eight_workers() {
    let mut cluster = Cluster::start(8);
    let job = cluster.submit(graph(vec![
        vertex(1, &[], vec![values(0..10_000)]),
        vertex(64, &[(0, Partitioning::Rebalance)], vec![map("Copy", n())]),
        vertex(64, &[(1, by_n())], vec![collect()]),
    ]));
    cluster.await_success(&job);
    let got = (0..64).flat_map(|index| cluster.collected(job.task(2, index), 0)).collect();
    assert_eq!(sorted(got), (0..10_000).collect::<Vec<_>>());
    cluster.free(&job);
}

/// A source, and the listener that it will connect to.
pub fn socket() -> (JobOperator, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let options = [("connector", "socket"), ("hostname", "127.0.0.1"), ("port", &port), ("format", "csv")];
    (source(table(bigint(), &options), None), listener)
}

#[test]
fn a_line_crosses_two_shuffles_without_waiting_for_the_timeout() {
    let (source, listener) = socket();
    let mut cluster = Cluster::start(2);
    let job = cluster.submit(graph(vec![
        vertex(1, &[], vec![source]),
        vertex(2, &[(0, Partitioning::Rebalance)], vec![map("Copy", n())]),
        vertex(2, &[(1, Partitioning::Global)], vec![collect()]),
    ]));
    let (mut connection, _) = listener.accept().unwrap();
    for line in 1..=4 {
        writeln!(connection, "{line}").unwrap();
        cluster.until(|cluster| cluster.collected(job.task(2, 0), 0).last() == Some(&line));
    }
    drop(connection);
    cluster.await_success(&job);
}

/// COUNT(*) over tumbling windows.
pub fn count(size: i64, time: WindowTime) -> JobOperator {
    let window = Window { shape: WindowShape::Tumble { size }, offset: 0 };
    let calls: Vec<AggregateCall> = vec![build::aggregate("COUNT", Vec::new(), false, None).unwrap()];
    let aggregate = WindowAggregate { window, time, instants: false, keys: Vec::new(), calls, phase: Phase::Whole };
    operator("Count", Operation::WindowAggregate(aggregate), &[bigint(), timestamp(), timestamp(), timestamp()])
}

pub fn timestamp() -> Type {
    TypeKind::Timestamp(3).nullable()
}

#[test]
fn the_clock_closes_windows_while_the_input_is_silent() {
    let (source, listener) = socket();
    let mut cluster = Cluster::start(1);
    let job = cluster.submit(graph(vec![
        vertex(1, &[], vec![source]),
        vertex(1, &[(0, Partitioning::Global)], vec![count(20, WindowTime::Processing), collect()]),
    ]));
    let (mut connection, _) = listener.accept().unwrap();
    writeln!(connection, "7").unwrap();
    cluster.until(|cluster| cluster.collected(job.task(1, 0), 0) == [1]);
}

#[test]
fn unread_files_hold_time_back_and_subtasks_without_any_do_not() {
    for (files, parallelism) in [(40, 1), (2, 3)] {
        let folder = tempfile::tempdir().unwrap();
        let rows: String =
            (0..300).map(|second| format!("2024-01-01 00:0{}:{:02}\n", second / 60, second % 60)).collect();
        (0..files).for_each(|file| fs::write(folder.path().join(format!("{file}.csv")), &rows).unwrap());
        let options = [("connector", "filesystem"), ("path", folder.path().to_str().unwrap()), ("format", "csv")];
        let time = EventTime { computed: None, watermark: Watermark { column: 0, expr: Expr::column(0, timestamp()) } };

        let mut cluster = Cluster::start(1);
        let job = cluster.submit(graph(vec![
            vertex(parallelism, &[], vec![source(table(timestamp(), &options), Some(time))]),
            vertex(1, &[(0, Partitioning::Global)], vec![count(60_000, WindowTime::Event(0)), collect()]),
        ]));
        cluster.await_success(&job);
        assert_eq!(cluster.collected(job.task(1, 0), 0), [files * 60; 5]);
    }
}
