"""What sampling costs besides CPU time: a workload's throughput, drift, and the harness's own memory.

Usage: python benchmarks/sampler_effects.py [throughput|itself]
"""

import csv
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HARNESS = [sys.executable, "-m", "harness"]
PAIRS = 8

# It maps and unmaps memory all the time, and so wants the lock that reading /proc takes. Its forks force page counts.
BUSY = """
import os, sys, time
held = b"x" * 300_000_000
for _ in range(3):
    if os.fork() == 0:
        time.sleep(5.5)
        os._exit(0)
time.sleep(1)
turns, end = 0, time.monotonic() + 4
while time.monotonic() < end:
    bytearray(b"y") * 40_000_000
    turns += 1
print(turns)
"""
CHURN = "import subprocess, time\nwhile True: subprocess.run(['sleep', '0.05']); print('x' * 1000)"


def throughput(folder: Path) -> None:
    def turns(*wrapper: object) -> int:
        done = subprocess.run([*map(str, wrapper), sys.executable, "-c", BUSY], capture_output=True)
        return int(done.stdout)

    watch = [*HARNESS, "watch", "--interval", "0.1s", "--out"]
    ratios = [turns(*watch, folder / str(pair), "--") / turns() for pair in range(PAIRS)]
    spread = f"{min(ratios):.3f} to {max(ratios):.3f}"
    print(f"Throughput when sampled at 10 Hz, against unsampled: median {statistics.median(ratios):.3f}, {spread}")


def itself(folder: Path) -> None:
    """Two minutes at 500 Hz are as many samples as eight hours at the default interval."""
    server = {"name": "churn", "command": [sys.executable, "-c", CHURN], "checks": {"memory": {"peak": "1GB"}}}
    scenario = {"sampling": {"interval": "2ms"}, "workloads": [{"name": "w", "duration": "130s", "servers": [server]}]}
    (folder / "inner.yaml").write_text(json.dumps(scenario))
    with subprocess.Popen(
        [*HARNESS, "run", folder / "inner.yaml", "--out", folder / "inner"], stdout=subprocess.DEVNULL
    ) as inner:
        outer = [
            *HARNESS,
            "watch",
            "--pid",
            str(inner.pid),
            "--duration",
            "120s",
            "--interval",
            "0.1s",
            "--out",
            folder / "outer",
        ]
        subprocess.run(outer, stdout=subprocess.DEVNULL)
    process = json.loads((folder / "outer/result.json").read_text())["workloads"][0]["processes"][0]
    taken = json.loads((folder / "inner/result.json").read_text())["workloads"][0]["processes"][0]["stats"]["memory"][
        "count"
    ]
    print(
        f"The harness, watched by itself over {taken:,} samples, at {process['stats']['memory']['level'] / 1e6:.1f} MB:"
    )
    for check in process["checks"]:
        print(f"  {check['status']}: {check['message']}")
    with (folder / "outer" / process["samples"]).open() as file:
        times = [float(row["time_s"]) for row in csv.DictReader(file)][1:-1]
    early, late = (
        statistics.median((time - times[0] + 0.05) % 0.1 for time in part) for part in (times[:100], times[-100:])
    )
    print(f"Drift of a 10 Hz schedule over two minutes: {(late - early) * 1000:.1f} ms, in {len(times):,} samples")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("throughput", "itself"):
        with tempfile.TemporaryDirectory() as scratch:
            {"throughput": throughput, "itself": itself}[name](Path(scratch))
