#!/usr/bin/env python3
"""Kills a job's processes at random moments, and compares its output with that of an undisturbed run."""

import itertools
import random
import signal
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import harness
from harness import Cluster

ROWS_PER_SECOND = 1000
# The input must outlast the kills. What is left of it is read at full speed.
ROWS_PER_KILL = 3 * ROWS_PER_SECOND
FULL_SPEED = 10**9
WORKERS = 4
SLOTS = 2
KILLS_PER_JOBMANAGER = 10
PARALLELISMS = [2, 5, 1]
HEARTBEATS = ["-Dheartbeat.interval=100ms", "-Dheartbeat.timeout=2s"]


@dataclass(frozen=True)
class Workload:
    """Copies each row to a partitioned table, and aggregates it into windows, whose files outlast checkpoints."""

    folder: Path
    rows: int

    def script(self, rows_per_second: int) -> str:
        # At this interval a checkpoint or its commit is under way most of the time.
        return f"""
            SET 'execution.checkpointing.interval' = '20 ms';
            SET 'execution.checkpointing.dir' = '{self.folder}/checkpoints';
            SET 'restart-strategy.type' = 'fixed-delay';
            SET 'restart-strategy.fixed-delay.attempts' = '1000';
            SET 'restart-strategy.fixed-delay.delay' = '10 ms';
            CREATE TABLE numbers (n BIGINT, ts AS TO_TIMESTAMP_LTZ(n, 3), WATERMARK FOR ts AS ts) WITH (
                'connector' = 'datagen', 'rows-per-second' = '{rows_per_second}',
                'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{self.rows}');
            CREATE TABLE copied (n BIGINT, part BIGINT) PARTITIONED BY (part)
            WITH ('connector' = 'filesystem', 'path' = '{self.folder}/out/rows', 'format' = 'csv');
            CREATE TABLE windows (k BIGINT, ends STRING, n BIGINT, total BIGINT, kinds BIGINT)
            WITH ('connector' = 'filesystem', 'path' = '{self.folder}/out/windows', 'format' = 'csv',
                'sink.rolling-policy.rollover-interval' = '1 s', 'sink.rolling-policy.check-interval' = '50 ms');
            EXECUTE STATEMENT SET BEGIN
                INSERT INTO copied SELECT n, MOD(n, 2) FROM numbers;
                INSERT INTO windows
                SELECT MOD(n, 101), CAST(window_end AS STRING), COUNT(*), SUM(n), COUNT(DISTINCT MOD(n, 23))
                FROM TABLE(HOP(TABLE numbers, DESCRIPTOR(ts), INTERVAL '1' SECOND, INTERVAL '3' SECOND))
                GROUP BY MOD(n, 101), window_start, window_end;
            END;
        """

    def committed(self) -> Counter[str]:
        files = (self.folder / "out").rglob("[!._]*")
        return Counter(
            f"{file.parent.name}:{line}" for file in files if file.is_file() for line in file.read_text().splitlines()
        )


def await_checkpoint(cluster: Cluster, job: str) -> None:
    def completed() -> int:
        if cluster.get(f"/jobs/{job}/status")["status"] in ("FAILED", "FINISHED"):
            raise SystemExit(f"the job has ended: {cluster.get(f'/jobs/{job}/exceptions')}")
        return int(cluster.get(f"/jobs/{job}/checkpoints")["counts"]["completed"])

    before = completed()
    harness.eventually("a checkpoint completes", lambda: completed() > before)


def await_a_random_moment(cluster: Cluster, job: str, chance: random.Random) -> None:
    await_checkpoint(cluster, job)
    time.sleep(chance.uniform(0, 0.1))


def kill_a_worker(cluster: Cluster, chance: random.Random) -> None:
    name, victim = chance.choice(sorted(cluster.busy_workers().items()))
    victim.kill()
    cluster.await_loss(name)
    cluster.add_workers(1, SLOTS)


def freeze_a_worker(cluster: Cluster, job: str, chance: random.Random) -> None:
    """It wakes after the job has gone on without it."""
    name, victim = chance.choice(sorted(cluster.busy_workers().items()))
    victim.send_signal(signal.SIGSTOP)
    cluster.await_loss(name)
    await_checkpoint(cluster, job)
    victim.send_signal(signal.SIGCONT)
    harness.eventually("the worker is back", lambda: cluster.get("/overview")["taskmanagers"] == WORKERS)


def disturb(binary: Path, workload: Workload, kills: int, chance: random.Random) -> Counter[str]:
    """Each jobmanager is killed in the end. The next resumes from the checkpoint folder, at another parallelism."""
    done: Counter[str] = Counter()
    resume: list[str] = []
    for so_far, parallelism in zip(range(0, kills, KILLS_PER_JOBMANAGER), itertools.cycle(PARALLELISMS)):
        with harness.cluster(binary, WORKERS, SLOTS, *HEARTBEATS) as cluster:
            job = cluster.run(workload.script(ROWS_PER_SECOND), "-d", f"-p{parallelism}", *resume).strip()
            await_a_random_moment(cluster, job, chance)
            freeze_a_worker(cluster, job, chance)
            done["SIGSTOP of a worker, and SIGCONT after the failover"] += 1
            for _ in range(min(KILLS_PER_JOBMANAGER, kills - so_far) - 1):
                await_a_random_moment(cluster, job, chance)
                kill_a_worker(cluster, chance)
                done["kill -9 of a worker"] += 1
            await_a_random_moment(cluster, job, chance)
            cluster.jobmanager.kill()
            done["kill -9 of the jobmanager"] += 1
        resume = ["-s", str(workload.folder / "checkpoints")]
    harness.run(binary, workload.script(FULL_SPEED), *resume)
    return done


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, help="repeats the victims and the pauses")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        disturbed, undisturbed = (Workload(Path(scratch, name), arguments.kills * ROWS_PER_KILL) for name in "ab")
        done = disturb(arguments.binary, disturbed, arguments.kills, random.Random(arguments.seed))
        harness.run(arguments.binary, undisturbed.script(FULL_SPEED))
        actual, expected = disturbed.committed(), undisturbed.committed()
    lost, extra = (expected - actual).total(), (actual - expected).total()
    harness.print_table("Faults", ["Fault", "Times"], done.most_common())
    harness.print_table("Committed rows", ["Expected", "Lost", "Repeated or wrong"], [(expected.total(), lost, extra)])
    if lost or extra:
        raise SystemExit("the output differs from that of the undisturbed run")


if __name__ == "__main__":
    main()
