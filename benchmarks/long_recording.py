"""Judges and draws a week of samples, and a tenth of that, from the run's folder as a killed harness leaves it.

Usage: python benchmarks/long_recording.py
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from harness.model.checks import DEFAULT_RULES, Checks, Rule
from harness.model.record import Ending, ProcessRecord, RunRecord, WorkloadRecord
from harness.store.run_folder import save_progress

SPIKE_BYTES = 900_000_000


def write_run(folder: Path, count: int) -> None:
    noise = random.Random(0)
    with (folder / "server.csv").open("w") as file:
        file.write("time_s,memory_bytes,rss_bytes,fds,threads\n")
        for index in range(count):
            memory = SPIKE_BYTES if index == count // 3 else 200_000_000 + noise.randrange(5_000_000)
            file.write(f"{index / 2},{memory},{memory + 30_000_000},{20 + noise.randrange(4)},8\n")
    checks = Checks(rules=(Rule(resource="memory", name="mean_max", limit=150e6), *DEFAULT_RULES))
    process = ProcessRecord(name="server", role="server", samples="server.csv", applied=checks)
    workload = WorkloadRecord(name="soak", ending=Ending.COMPLETED, processes=[process])
    save_progress(folder, RunRecord(id="0", name="Long", started=datetime.now(UTC), workloads=[workload]))


def main() -> None:
    print("| samples | time | peak memory | page |\n|" + " --- |" * 4)
    seconds = []
    for count in (120_000, 1_200_000):
        with tempfile.TemporaryDirectory() as scratch:
            write_run(Path(scratch), count)
            began = time.monotonic()
            report = subprocess.Popen([sys.executable, "-m", "harness", "report", scratch], stdout=subprocess.DEVNULL)
            peak_kib = os.wait4(report.pid, 0)[2].ru_maxrss
            seconds.append(time.monotonic() - began)
            page = Path(scratch, "index.html").read_text()
            print(f"| {count:,} | {seconds[-1]:.1f} s | {peak_kib / 1024:.0f} MiB | {len(page) / 1000:.0f} KB |")
    print(f"Ten times the samples take {seconds[1] / seconds[0]:.1f} times as long.")


if __name__ == "__main__":
    main()
