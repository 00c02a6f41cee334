#!/usr/bin/env python3
"""Times `SELECT 1` from the start of a new process to its end, and a cluster until its slots are there."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import harness


def select_one(binary: Path, *options: str) -> float:
    started = time.perf_counter()
    output = harness.run(binary, "SELECT 1 AS n;", "--format", "csv", *options)
    seconds = time.perf_counter() - started
    if output.split() != ["n", "1"]:
        raise SystemExit(f"SELECT 1 gave {output!r}")
    return seconds


def start_cluster(binary: Path) -> float:
    started = time.perf_counter()
    with harness.cluster(binary, workers=1, slots=1):
        return time.perf_counter() - started


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--runs", type=int, default=20)
    arguments = parser.parse_args()
    binary: Path = arguments.binary
    cases: dict[str, Callable[[], float]] = {
        "`SELECT 1`": lambda: select_one(binary),
        "`SELECT 1` with `--workers 2`": lambda: select_one(binary, "--workers", "2"),
        "A jobmanager and a worker, until it has registered": lambda: start_cluster(binary),
    }
    times = {name: [1000 * case() for _ in range(arguments.runs)] for name, case in cases.items()}
    rows = [(name, min(each), statistics.median(each), max(each)) for name, each in times.items()]
    harness.print_table(f"Milliseconds, over {arguments.runs} runs", ["What", "Least", "Median", "Most"], rows)


if __name__ == "__main__":
    main()
