#!/usr/bin/env python3
"""Measures a standing cluster: at rest, over many short jobs, and under one wide job."""

import time
from pathlib import Path

import harness
from harness import Cluster, Usage

# A TaskManager of Flink 2.3.0 with default settings, idle, on two cores.
FLINK_IDLE_WORKER_MIB = 324
# Longer than Tokio keeps a spare thread, so that only what stays is counted.
SETTLING_SECONDS = 11
KEYS = 1000


def count_by_key(cluster: Cluster, rows: int, parallelism: int) -> None:
    """Runs a job with state and an all-to-all exchange, and checks its answer."""
    script = f"""
        CREATE TABLE numbers (n BIGINT) WITH (
            'connector' = 'datagen', 'rows-per-second' = '1000000000',
            'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{rows}');
        SELECT MOD(n, {KEYS}) AS k, COUNT(*) AS c FROM numbers GROUP BY MOD(n, {KEYS});
    """
    lines = cluster.run(script, "-p", str(parallelism), "--format", "csv").split()[1:]
    if sorted(lines) != sorted(f"{key},{rows // KEYS}" for key in range(KEYS)):
        raise SystemExit(f"the counts at parallelism {parallelism} are wrong")


def usage_at_rest(cluster: Cluster) -> dict[str, Usage]:
    time.sleep(SETTLING_SECONDS)
    workers = {f"worker {number}": Usage.of(worker) for number, worker in enumerate(cluster.workers, start=1)}
    return {"jobmanager": Usage.of(cluster.jobmanager), **workers}


def idle_worker(binary: Path) -> None:
    with harness.cluster(binary, workers=1, slots=1) as cluster:
        usage = usage_at_rest(cluster)
    worker = usage["worker 1"].resident_mib
    harness.print_table(
        "An idle cluster, in MiB resident",
        ["Jobmanager", "Worker", "Flink's worker", "Times less"],
        [(usage["jobmanager"].resident_mib, worker, FLINK_IDLE_WORKER_MIB, FLINK_IDLE_WORKER_MIB / worker)],
    )


def short_jobs(binary: Path, jobs: int) -> None:
    rows = []
    with harness.cluster(binary, workers=2, slots=2) as cluster:
        done = 0
        # The first fifth makes the connections, and by default fills the history of ended jobs.
        for goal in [0, jobs // 5, 3 * jobs // 5, jobs]:
            for _ in range(goal - done):
                count_by_key(cluster, rows=10 * KEYS, parallelism=4)
            done = goal
            usage = usage_at_rest(cluster).items()
            rows += [(name, done, each.threads, each.descriptors, each.resident_mib) for name, each in usage]
    header = ["Process", "Jobs run", "Threads", "Descriptors", "MiB resident"]
    harness.print_table("Short jobs at parallelism 4, one after another", header, sorted(rows))


def wide_job(binary: Path) -> None:
    with harness.cluster(binary, workers=8, slots=8) as cluster:
        started = time.perf_counter()
        count_by_key(cluster, rows=1000 * KEYS, parallelism=64)
        seconds = time.perf_counter() - started
        usage = [Usage.of(worker) for worker in cluster.workers]
    harness.print_table(
        "A million rows counted by key, at parallelism 64 on 8 workers",
        ["Milliseconds", "Most descriptors of a worker", "Most MiB of a worker"],
        [(1000 * seconds, max(each.descriptors for each in usage), max(each.resident_mib for each in usage))],
    )


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--jobs", type=int, default=500, help="how many short jobs to run")
    arguments = parser.parse_args()
    idle_worker(arguments.binary)
    short_jobs(arguments.binary, arguments.jobs)
    wide_job(arguments.binary)


if __name__ == "__main__":
    main()
