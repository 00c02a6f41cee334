//! Barriers, snapshots and restores.

use std::fs;
use std::path::Path;

use fuseline_connectors::{Missing, Split, commit, deal};
use fuseline_expr::{Expr, FaultKind, TypeKind, Value, build, functions};
use fuseline_plan::{EventTime, JobGraph, JobOperator, Operation, Partitioning, Sink, Watermark, WindowTime};
use tempfile::tempdir;

use super::graphs::*;
use super::jobs::{count, socket, sorted, timestamp};
use super::{Cluster, Job};
use crate::protocol::*;

const STOP: BarrierKind = BarrierKind::Stop { drain: false };

fn barrier(id: u64, kind: BarrierKind, folder: &Path) -> Barrier {
    Barrier { id, completed: 0, folder: folder.to_str().unwrap().into(), kind }
}

impl Cluster {
    /// Each task's part of a checkpoint, as a jobmanager would gather them.
    fn try_checkpoint(&mut self, job: &Job, barrier: Barrier) -> Vec<fuseline_expr::Result<TaskSnapshot>> {
        let id = barrier.id;
        let tasks = job.tasks().into_iter().filter(|task| job.graph.vertices[task.subtask.vertex].inputs.is_empty());
        let trigger = ToWorker::Trigger { tasks: tasks.collect(), barrier };
        (0..2).for_each(|_| self.broadcast(trigger.clone()));
        let mut answer = |task| {
            self.until(|cluster| cluster.snapshots.contains_key(&(task, id)) || cluster.state(task).has_ended());
            let last = || Ok(self.reports[&task].last_snapshot.clone().expect("the task has failed"));
            self.snapshots.get(&(task, id)).cloned().unwrap_or_else(last)
        };
        job.tasks().into_iter().map(&mut answer).collect()
    }

    fn checkpoint(&mut self, job: &Job, barrier: Barrier) -> Vec<TaskSnapshot> {
        self.try_checkpoint(job, barrier).into_iter().map(Result::unwrap).collect()
    }

    /// Starts a job whose only source is its first vertex.
    fn restore(&mut self, graph: JobGraph, saved: &[TaskSnapshot], folder: &Path, finished: &[&str]) -> Job {
        let job = self.allocate(graph);
        let splits = saved.iter().flat_map(|snapshot| snapshot.splits.clone()).collect();
        let mut hands = deal(splits, job.graph.vertices[0].parallelism).into_iter();
        let restore = Restore {
            folder: folder.to_str().unwrap().into(),
            states: saved.iter().flat_map(|snapshot| snapshot.states.clone()).collect(),
            finished: finished.iter().map(ToString::to_string).collect(),
        };
        for id in job.tasks() {
            let splits = hands.next().unwrap_or_default();
            self.deploy_spec(&job, TaskSpec { id, splits, restore: Some(restore.clone()) });
        }
        job
    }

    fn await_pause(&mut self, job: &Job) {
        for index in 0..job.graph.vertices[0].parallelism {
            let report = |cluster: &Self| cluster.reports.get(&job.task(0, index)).cloned();
            self.until(|cluster| report(cluster).is_some_and(|it| it.metrics.paused || it.state.has_ended()));
        }
    }

    fn abort(&self, job: &Job, checkpoint: u64) {
        self.broadcast(ToWorker::Abort { tasks: job.tasks(), checkpoint });
    }

    fn all_collected(&self, job: &Job) -> Vec<i64> {
        job.tasks().into_iter().flat_map(|task| self.collected(task, 0)).collect()
    }
}

fn pausing(rows: u64, mut graph: JobGraph) -> JobGraph {
    graph.settings.pause_after_rows = Some(rows);
    graph
}

/// The numbers below `rows`, each with that many milliseconds as its event time.
fn sequence(rows: u64) -> JobOperator {
    let (rate, end) = (i64::MAX.to_string(), (rows - 1).to_string());
    let counted = [("fields.n.kind", "sequence"), ("fields.n.start", "0"), ("fields.n.end", &end)];
    let options = [&[("connector", "datagen"), ("rows-per-second", &rate)], &counted[..]].concat();
    let instant = functions::bind("TO_TIMESTAMP_LTZ", vec![n(), Expr::literal(Value::Int(3), TypeKind::Int)]).unwrap();
    let computed = Some(build::cast(instant, timestamp().kind).unwrap());
    let time = EventTime { computed, watermark: Watermark { column: 1, expr: Expr::column(1, timestamp()) } };
    let source = source(table(bigint(), &options), Some(time));
    operator("Source", source.operation, &[bigint(), timestamp()])
}

/// Counts a sequence in windows of 1,000 rows.
fn windows(rows: u64, parallelism: u32) -> JobGraph {
    graph(vec![
        vertex(parallelism, &[], vec![sequence(rows)]),
        vertex(1, &[(0, Partitioning::Global)], vec![count(1000, WindowTime::Event(1)), collect()]),
    ])
}

#[test]
fn a_barrier_cuts_every_path_of_a_busy_diamond_at_the_same_rows() {
    let (mut cluster, folder) = (Cluster::start(2), tempdir().unwrap());
    let job = cluster.submit(graph(vec![
        vertex(1, &[], vec![values(0..150_000)]),
        vertex(3, &[(0, by_n())], vec![map("Copy", n())]),
        vertex(2, &[(0, Partitioning::Rebalance), (0, by_n()), (1, by_n())], vec![collect()]),
    ]));
    for id in 1.. {
        let source = cluster.checkpoint(&job, barrier(id, BarrierKind::Checkpoint, folder.path())).remove(0);
        let emitted = source.splits.first().map_or(150_000, |state| state.split.next_value().unwrap());
        assert_eq!(cluster.rows_after.range(..id).map(|(_, rows)| rows).sum::<usize>(), 3 * emitted);
        if source.finished {
            break;
        }
    }
    cluster.free(&job);
}

#[test]
fn a_snapshot_that_was_lost_is_sent_again() {
    let (mut cluster, folder) = (Cluster::start(1), tempdir().unwrap());
    let job = cluster.submit(pausing(700, windows(20_000, 1)));
    cluster.await_pause(&job);
    let first = cluster.checkpoint(&job, barrier(1, BarrierKind::Checkpoint, folder.path()));
    cluster.snapshots.clear();
    cluster.broadcast(ToWorker::RepeatSnapshots { tasks: job.tasks(), checkpoint: 2 });
    cluster.broadcast(ToWorker::RepeatSnapshots { tasks: job.tasks(), checkpoint: 1 });
    cluster.until(|cluster| cluster.snapshots.len() == first.len());
    for (task, first) in job.tasks().into_iter().zip(first) {
        assert_eq!(cluster.snapshots[&(task, 1)].as_ref().unwrap().splits, first.splits);
    }
    cluster.free(&job);
}

#[test]
fn windows_over_a_sequence_are_whole_through_every_rescale() {
    let (mut cluster, folder) = (Cluster::start(2), tempdir().unwrap());
    let mut job = cluster.submit(pausing(700, windows(20_000, 2)));
    let mut counts = Vec::new();
    for (id, (parallelism, rows)) in (1..).zip([(5, 300), (1, 900), (64, 30), (1, u64::MAX)]) {
        cluster.await_pause(&job);
        let saved = cluster.checkpoint(&job, barrier(id, STOP, folder.path()));
        counts.extend(cluster.all_collected(&job));
        cluster.free(&job);
        job = cluster.restore(pausing(rows, windows(20_000, parallelism)), &saved, folder.path(), &[]);
    }
    cluster.await_success(&job);
    assert!(!counts.is_empty());
    assert_eq!([counts, cluster.all_collected(&job)].concat(), [1000; 20]);
}

#[test]
fn more_half_read_files_than_can_be_open_lose_no_row_on_one_subtask() {
    let (mut cluster, input, folder) = (Cluster::start(1), tempdir().unwrap(), tempdir().unwrap());
    let rows: String = (0..120).map(|second| format!("2024-01-01 00:0{}:{:02}\n", second / 60, second % 60)).collect();
    (0..40).for_each(|file| fs::write(input.path().join(format!("{file}.csv")), &rows).unwrap());
    let options = [("connector", "filesystem"), ("path", input.path().to_str().unwrap()), ("format", "csv")];
    let time = EventTime { computed: None, watermark: Watermark { column: 0, expr: Expr::column(0, timestamp()) } };
    let minutes = |parallelism| {
        graph(vec![
            vertex(parallelism, &[], vec![source(table(timestamp(), &options), Some(time.clone()))]),
            vertex(1, &[(0, Partitioning::Global)], vec![count(60_000, WindowTime::Event(0)), collect()]),
        ])
    };
    let job = cluster.submit(pausing(50, minutes(30)));
    cluster.await_pause(&job);
    let saved = cluster.checkpoint(&job, barrier(1, STOP, folder.path()));
    assert_eq!(saved.iter().flat_map(|task| &task.splits).filter(|state| state.watermark.is_some()).count(), 30);
    let job = cluster.restore(minutes(1), &saved, folder.path(), &[]);
    cluster.await_success(&job);
    assert_eq!(cluster.all_collected(&job), [2400; 2]);
}

#[test]
fn a_silent_source_answers_and_one_that_has_ended_holds_nothing_up() {
    let (mut cluster, folder, (silent, _listener)) = (Cluster::start(2), tempdir().unwrap(), socket());
    let job = cluster
        .submit(graph(vec![vertex(2, &[], vec![silent]), vertex(2, &[(0, Partitioning::Rebalance)], vec![collect()])]));
    for id in 1..=2 {
        let snapshots = cluster.checkpoint(&job, barrier(id, BarrierKind::Checkpoint, folder.path()));
        assert_eq!(snapshots.iter().map(|it| it.finished).collect::<Vec<_>>(), [false, true, false, false]);
    }
}

#[test]
fn a_failed_write_fails_only_its_checkpoint() {
    let (mut cluster, folder) = (Cluster::start(1), tempdir().unwrap());
    let (good, bad) = (folder.path().join("good"), folder.path().join("bad"));
    fs::write(&bad, "a file is in the way").unwrap();
    let job = cluster.submit(pausing(500, windows(1000, 1)));
    cluster.await_pause(&job);
    cluster.checkpoint(&job, barrier(1, BarrierKind::Checkpoint, &good));
    let fault = cluster.try_checkpoint(&job, barrier(2, BarrierKind::Checkpoint, &bad)).remove(1).unwrap_err();
    assert!(fault.message.contains("/bad/"), "{fault}");
    let saved = cluster.checkpoint(&job, barrier(3, BarrierKind::Checkpoint, &good));
    let job = cluster.restore(windows(1000, 3), &saved, &good, &[]);
    cluster.await_success(&job);
    assert_eq!(cluster.all_collected(&job), [1000]);
}

#[test]
fn a_stopped_source_reads_no_more_until_the_stop_is_given_up() {
    let (mut cluster, folder) = (Cluster::start(1), tempdir().unwrap());
    let job = cluster.submit(graph(vec![vertex(1, &[], vec![endless(), collect()])]));
    cluster.checkpoint(&job, barrier(1, STOP, folder.path()));
    cluster.eventually(|cluster| cluster.reports[&job.task(0, 0)].metrics.idle_ms > 20);
    assert!(!cluster.rows_after.contains_key(&1));
    cluster.abort(&job, 1);
    cluster.until(|cluster| cluster.rows_after.contains_key(&1));
}

#[test]
fn a_drain_closes_the_open_windows_and_cannot_be_taken_back() {
    let (mut cluster, folder) = (Cluster::start(1), tempdir().unwrap());
    let job = cluster.submit(pausing(1500, windows(9000, 1)));
    cluster.await_pause(&job);
    cluster.checkpoint(&job, barrier(1, BarrierKind::Stop { drain: true }, folder.path()));
    assert_eq!(cluster.all_collected(&job), [1000, 500]);
    cluster.broadcast(ToWorker::Abort { tasks: vec![job.task(0, 0)], checkpoint: 1 });
    assert_eq!(cluster.await_end(job.task(0, 0)).fault.unwrap().kind, FaultKind::Environment);
}

#[test]
fn constant_rows_resume_and_are_not_repeated_once_finished() {
    let (mut cluster, folder) = (Cluster::start(1), tempdir().unwrap());
    let constants = |parallelism| graph(vec![vertex(parallelism, &[], vec![values(1..=5), collect()])]);
    let job = cluster.submit(pausing(2, constants(2)));
    cluster.await_pause(&job);
    let saved = cluster.checkpoint(&job, barrier(1, STOP, folder.path()));
    assert_eq!((cluster.all_collected(&job), &saved[0].splits[0].split), (vec![1, 2], &Split::values(2)));
    for (saved, finished, expected) in [(&saved[..], &[][..], &[3, 4, 5][..]), (&[], &["Values"], &[])] {
        let job = cluster.restore(constants(3), saved, folder.path(), finished);
        cluster.await_success(&job);
        assert_eq!(sorted(cluster.all_collected(&job)), expected);
    }
}

#[test]
fn an_operator_that_had_finished_refuses_more_rows() {
    let (mut cluster, folder) = (Cluster::start(1), tempdir().unwrap());
    let fed = graph(vec![vertex(1, &[], vec![values([1]), count(10, WindowTime::Processing)])]);
    let job = cluster.restore(fed, &[], folder.path(), &["Count"]);
    let fault = cluster.await_end(job.task(0, 0)).fault.unwrap();
    assert!(fault.message.starts_with("Count: it had finished"), "{fault}");
}

fn file_sink(folder: &Path, policy: &[(&str, &str)]) -> JobOperator {
    let options = [("connector", "filesystem"), ("path", folder.to_str().unwrap()), ("format", "csv")];
    operator("Sink", Operation::Sink(Sink::Table(table(bigint(), &[&options, policy].concat()))), &[bigint()])
}

fn visible_text(folder: &Path) -> String {
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let visible = files.filter(|file| !file.file_name().to_str().unwrap().starts_with('.'));
    visible.map(|file| fs::read_to_string(file.path()).unwrap()).collect()
}

#[test]
fn commits_are_repeated_until_their_checkpoint_has_completed() {
    let (mut cluster, folder) = (Cluster::start(1), tempdir().unwrap());
    let sink = file_sink(folder.path(), &[("sink.rolling-policy.file-size", "1 MB")]);
    let job = cluster.submit(pausing(2, graph(vec![vertex(1, &[], vec![values(1..=5), sink])])));
    cluster.await_pause(&job);
    let mut check = |id, completed, kind, expected| {
        let snapshot = cluster.checkpoint(&job, Barrier { completed, ..barrier(id, kind, folder.path()) }).remove(0);
        assert_eq!((snapshot.commits.len(), snapshot.recovery.len()), expected);
    };
    check(1, 0, BarrierKind::Checkpoint, (0, 1));
    check(2, 1, BarrierKind::Savepoint, (1, 0));
    check(3, 1, BarrierKind::Checkpoint, (1, 0));
    check(4, 3, BarrierKind::Checkpoint, (0, 0));
    assert_eq!(visible_text(folder.path()), "");
}

#[test]
fn a_finished_task_leaves_its_last_commits_to_the_jobmanager() {
    let (mut cluster, folder) = (Cluster::start(1), tempdir().unwrap());
    let job = cluster.submit(graph(vec![vertex(1, &[], vec![values([4, 5]), file_sink(folder.path(), &[])])]));
    let last = cluster.await_end(job.task(0, 0)).last_snapshot.unwrap();
    assert_eq!(visible_text(folder.path()), "");
    commit(&last.commits, Missing::IsLost).unwrap();
    assert_eq!(visible_text(folder.path()), "4\n5\n");
}
