//! Slots, attempts, and how tasks stop.

use fuseline_expr::{ArithmeticOp, FaultKind, build};
use fuseline_plan::{JobGraph, Partitioning};

use super::Cluster;
use super::graphs::*;
use crate::protocol::*;

fn short_job() -> JobGraph {
    graph(vec![vertex(1, &[], vec![values([1]), collect()])])
}

fn endless_job() -> JobGraph {
    graph(vec![vertex(2, &[], vec![endless()]), vertex(2, &[(0, by_n())], vec![collect()])])
}

#[test]
fn a_slow_client_stops_the_source_and_a_cancel_wakes_every_task() {
    for workers in [1, 2] {
        let mut cluster = Cluster::start(workers);
        cluster.taking = false;
        let job = cluster.submit(endless_job());
        let waits = |report: &TaskReport| report.metrics.backpressured_ms > 50;
        cluster.eventually(|cluster| cluster.reports.values().filter(|report| waits(report)).count() == 4);
        assert!(cluster.results.values().all(|chunks| chunks.len() == RESULT_CREDIT as usize));
        assert!(cluster.reports.values().all(|report| report.metrics.bytes_out <= 8 << 20));

        cluster.free(&job);
        for task in job.tasks() {
            let report = cluster.await_end(task);
            // On two workers, a task may hear of its neighbour's end before it hears the cancel.
            let heard_first = workers > 1 && report.fault.is_some_and(|fault| fault.kind == FaultKind::Peer);
            assert!(report.state == TaskState::Canceled || heard_first);
        }
    }
}

#[test]
fn a_fault_names_its_operator_and_spares_other_jobs() {
    let mut cluster = Cluster::start(2);
    let ratio = map("Ratio", build::arithmetic(ArithmeticOp::Divide, n(), n()).unwrap());
    let failing = cluster.submit(graph(vec![
        vertex(1, &[], vec![values([1, 0])]),
        vertex(1, &[(0, Partitioning::Forward)], vec![ratio]),
        vertex(2, &[(1, by_n())], vec![collect()]),
    ]));
    let neighbour = cluster.submit(short_job());
    let fault = cluster.await_end(failing.task(1, 0)).fault.unwrap();
    assert!(fault.kind == FaultKind::Input && fault.message.starts_with("Ratio: "), "{fault}");
    cluster.await_success(&neighbour);

    cluster.free(&failing);
    assert!((0..2).all(|index| cluster.await_end(failing.task(2, index)).state != TaskState::Finished));
}

#[test]
fn a_slot_has_one_holder_and_is_freed_after_its_tasks() {
    let mut cluster = Cluster::start(1);
    let job = cluster.submit(endless_job());
    let held = job.slots[0].allocation;
    let rival = Allocation { id: AllocationId(50), ..held };
    let offer = |cluster: &mut Cluster, allocation| {
        cluster.broadcast(ToWorker::AllocateSlots(vec![allocation]));
        loop {
            if let FromWorker::OfferSlots(offered) = cluster.receive() {
                return offered == [allocation];
            }
        }
    };
    cluster.until(|cluster| job.tasks().iter().all(|task| cluster.state(*task) == TaskState::Running));
    assert!(offer(&mut cluster, held) && !offer(&mut cluster, rival));
    assert!(!offer(&mut cluster, Allocation { slot: 200, ..rival }));

    cluster.broadcast(ToWorker::FreeSlots(vec![held.id]));
    while !matches!(cluster.receive(), FromWorker::SlotsFreed(_)) {}
    assert_eq!([0, 1].map(|vertex| cluster.state(job.task(vertex, 0))), [TaskState::Canceled; 2]);
    assert!(!offer(&mut cluster, held) && offer(&mut cluster, rival));
}

#[test]
fn repeated_canceled_and_stale_deployments_start_nothing() {
    let mut cluster = Cluster::start(1);
    let job = cluster.allocate(short_job());
    let attempt = |attempt| TaskId { attempt, ..job.task(0, 0) };
    cluster.broadcast(ToWorker::Cancel(vec![attempt(1)]));
    [1, 3, 3, 2].into_iter().for_each(|number| cluster.deploy(&job, attempt(number)));
    cluster.await_end(attempt(3));
    let states = [1, 2, 3].map(|number| cluster.state(attempt(number)));
    assert_eq!(states, [TaskState::Canceled, TaskState::Created, TaskState::Finished]);
    assert_eq!(cluster.collected(attempt(3), 0), [1]);
}

#[test]
fn a_new_jobmanager_hears_nothing_of_the_last_ones_tasks() {
    let mut cluster = Cluster::start(1);
    cluster.submit(endless_job());
    cluster.until(|cluster| !cluster.results.is_empty());
    let (outbox, heard) = crossbeam_channel::unbounded();
    let worker = &cluster.workers[0];
    worker.connect(std::sync::Arc::new(move |message| _ = outbox.send(message)));
    worker.handle(ToWorker::Heartbeat);
    worker.shutdown();
    let heard: Vec<_> = heard.try_iter().collect();
    let [FromWorker::Register(_), FromWorker::Heartbeat(report)] = &heard[..] else { panic!("{heard:?}") };
    assert!(report.allocations.is_empty() && report.tasks.is_empty());
}
