"""The CPU time of `harness report` on 200 workloads, beside the first release's on the same folder.

Usage: python benchmarks/reports.py. It takes the first release from git, and needs the `bench` extra.
"""

import compileall
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
FIRST_RELEASE = "cd46191"
RULES = [{"resource": resource, "name": "growth"} for resource in ("memory", "fds", "threads")]


def write_run(folder):
    """As the first release leaves a run that has yet to be judged: ten minutes of a server and a client each."""
    rng, workloads = np.random.default_rng(0), []
    for number in range(200):
        processes = []
        for name in ("server", "client"):
            leak = 40e6 if name == "server" and number % 20 == 0 else 0
            memory = 100e6 + rng.normal(size=1200) * 3e5 + np.linspace(0, leak, 1200)
            rows = (f"{row / 2},{size:.0f},{size + 2e7:.0f},12,4\n" for row, size in enumerate(memory))
            (folder / f"{number}-{name}.csv").write_text("time_s,memory_bytes,rss_bytes,fds,threads\n" + "".join(rows))
            processes.append(
                {"name": name, "role": name, "samples": f"{number}-{name}.csv", "applied": {"rules": RULES}}
            )
        workloads.append({"name": f"workload-{number}", "status": "pass", "processes": processes})
    run = {"format": 1, "id": "0", "name": "Long suite", "started": "2026-12-01T00:00:00Z", "workloads": workloads}
    (folder / "progress.json").write_text(json.dumps(run))


def cpu_s(source, folder):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command, env = [sys.executable, "-m", "harness", "report", "."], {**os.environ, "PYTHONPATH": str(source)}
    subprocess.run(command, cwd=folder, env=env, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(
            ["git", "archive", FIRST_RELEASE, "harness"], cwd=ROOT, capture_output=True, check=True
        )
        subprocess.run(["tar", "-x", "-C", first], input=archive.stdout, check=True)
        for source in (first, ROOT):  # as an installation does
            compileall.compile_dir(Path(source, "harness"), quiet=1)
        write_run(Path(folder))
        cpu_s(first, folder)  # judges it
        then, now = np.min([[cpu_s(source, folder) for source in (first, ROOT)] for _ in range(8)], axis=0)
        print(f"The first release takes {then:.2f} s, and this one {now:.2f} s: {now / then:.2f} of it (goal: 0.5).")
