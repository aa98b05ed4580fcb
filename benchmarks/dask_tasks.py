"""Coverage, accuracy and slowdown of `track_tasks` beside dask-memusage, on a real cluster of processes.

Usage: python benchmarks/dask_tasks.py
"""

import csv
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import dask_memusage
from distributed import Client, LocalCluster, wait

from harness.integrations.dask import track_tasks

MIB = 2**20
# MiB that a task takes, and seconds for which it holds them. Sizes above malloc's threshold go back to the kernel.
KINDS = [(0, 0), (40, 0), (40, 0.1), (120, 0), (120, 0.1), (0, 0.1)]
REPEATS, TINY_TASKS, TRIALS = 30, 2000, 5

Tracker = Callable[[Client, Path], AbstractContextManager[object]]


def hold(mib: int, seconds: float) -> None:
    block = b"x" * (mib * MIB)
    time.sleep(seconds)
    del block


@contextmanager
def original(client: Client, path: Path) -> Iterator[None]:
    dask_memusage.install(client.cluster.scheduler, str(path))
    yield


TRACKERS: dict[str, Tracker] = {"none": lambda *_: nullcontext(), "track_tasks": track_tasks, "dask-memusage": original}


def trial(tracker: str, path: str) -> None:
    """Runs the tasks of known size, and prints the seconds that many empty ones then take."""
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    client = Client(LocalCluster(n_workers=2, threads_per_worker=1, **local))
    wait(client.map(hold, [40] * 4, [0.1] * 4, pure=False))
    with TRACKERS[tracker](client, Path(path)):
        wait(
            [client.submit(hold, *kind, key=f"hold-{kind[0]}-{kind[1]}-{n}") for n in range(REPEATS) for kind in KINDS]
        )
        began = time.monotonic()
        wait(client.map(abs, range(TINY_TASKS)))
        seconds = time.monotonic() - began
    print(seconds, flush=True)


def isolated_trial(tracker: str, path: Path) -> float:
    """dask-memusage never stops polling, and holds up its cluster's shutdown, so each trial is a process."""
    command = [sys.executable, __file__, tracker, path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    ) as process:
        try:
            return float(process.stdout.readline())
        finally:
            os.killpg(process.pid, signal.SIGTERM)  # Python's resource tracker survives it, and removes the semaphores


def score(path: Path) -> tuple[int, int]:
    """Tasks with figures, and those whose highest minus lowest is within 5 MiB of the truth."""
    with path.open() as file:
        rows = [
            row for row in csv.DictReader(file) if row["task_key"].startswith("hold-") and float(row["max_memory_mb"])
        ]
    errors = (
        float(row["max_memory_mb"]) - float(row["min_memory_mb"]) - int(row["task_key"].split("-")[1]) for row in rows
    )
    return len(rows), sum(abs(error) <= 5 for error in errors)


def main() -> None:
    seconds: dict[str, list[float]] = {name: [] for name in TRACKERS}
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(TRIALS):
            for name in TRACKERS:
                seconds[name].append(isolated_trial(name, Path(scratch, f"{name}-{number}.csv")))
        total = TRIALS * REPEATS * len(KINDS)
        print(f"| tool | tasks with figures, of {total} | within 5 MiB | time for empty tasks |\n|" + " --- |" * 4)
        for name in ("track_tasks", "dask-memusage"):
            covered, right = map(sum, zip(*map(score, Path(scratch).glob(f"{name}-*.csv")), strict=True))
            slowdown = statistics.median(seconds[name]) / statistics.median(seconds["none"])
            print(f"| {name} | {covered} | {right} | {slowdown:.2f} times |")


if __name__ == "__main__":
    trial(*sys.argv[1:]) if sys.argv[1:] else main()
