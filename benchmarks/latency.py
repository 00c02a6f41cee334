#!/usr/bin/env python3
"""Times rows from a socket, through a shuffle between two worker processes, to the printed line."""

import socket
import statistics
import subprocess
import threading
import time
from pathlib import Path

import harness

ROWS_PER_SECOND = 10_000
WARM_UP_SECONDS = 1
# Each line is its own key, so about half of the rows cross to the other process.
SCRIPT = "socket('127.0.0.1', {port}) |> key_by(line) |> map(line) |> print();"


def send(listener: socket.socket, seconds: int) -> None:
    """Each line is the moment at which it was due, so a sender that falls behind hides no delay."""
    connection, _ = listener.accept()
    with connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        started, sent, spacing = time.monotonic_ns(), 0, 10**9 // ROWS_PER_SECOND
        while sent < seconds * ROWS_PER_SECOND:
            due = (time.monotonic_ns() - started) // spacing + 1
            connection.sendall(b"".join(b"%d\n" % (started + row * spacing) for row in range(sent, due)))
            sent = due
            time.sleep(spacing / 1e9)


def delays_ms(binary: Path, seconds: int, timeout: str) -> list[float]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(harness.PATIENCE_SECONDS)
        threading.Thread(target=send, args=(listener, WARM_UP_SECONDS + seconds), daemon=True).start()
        options = ["--lang", "flow", "-p", "2", "--workers", "2", f"-Dexecution.buffer-timeout.interval={timeout}"]
        command = [str(binary.absolute()), "run", *options, "-"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
            assert job.stdin and job.stdout
            job.stdin.write(SCRIPT.format(port=listener.getsockname()[1]).encode())
            job.stdin.close()
            delays = [(time.monotonic_ns() - int(line.split()[-1])) / 1e6 for line in job.stdout]
    if job.returncode != 0:
        raise SystemExit(f"the job ended with status {job.returncode}")
    return delays[WARM_UP_SECONDS * ROWS_PER_SECOND :]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--seconds", type=int, default=10)
    arguments = parser.parse_args()
    rows = []
    for timeout in ["100 ms", "0 ms"]:
        percentiles = statistics.quantiles(delays_ms(arguments.binary, arguments.seconds, timeout), n=100)
        rows.append((timeout, percentiles[49], percentiles[98]))
    harness.print_table(f"Milliseconds, at {ROWS_PER_SECOND} rows a second", ["Buffer timeout", "p50", "p99"], rows)


if __name__ == "__main__":
    main()
