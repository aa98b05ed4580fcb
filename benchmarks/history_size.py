"""What a long history costs a report, and `harness history`: python -m benchmarks.history_size

The suite has 10 workloads of 2 processes. One check has failed in every run, which is the longest way back.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness.history.database import transaction
from harness.history.entries import add
from harness.model.result import ProcessResult, RunResult
from harness.model.verdict import Stats
from harness.pipeline.history import add_to_history
from harness.reporter.write import write_reports
from tests.support.results import process, run, save, workload

MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB")
sys.exit(status != 0)
"""


def nightly(day: int) -> RunResult:
    statuses = ["fail", *["pass"] * 9]
    return run(
        *(
            workload(f"w{n}", s, processes=[counted("server", s, day), counted("client", "pass", day)])
            for n, s in enumerate(statuses)
        ),
        day=day,
    )


def counted(name: str, status: str, day: int) -> ProcessResult:
    """With descriptors and threads beside its memory, and figures that differ from night to night."""
    plain = process(name, status, level=100e6 + day * 7919 % 10**6)
    count = Stats(count=300, min=9, mean=10, max=12, level=10 + day % 3)
    checks = [process().checks[1].replace(resource=resource) for resource in ("fds", "threads")]
    return plain.replace(stats=plain.stats | {"fds": count, "threads": count}, checks=[*plain.checks, *checks])


def cost_of(*arguments: object) -> str:
    """A fresh parent, since a child's peak memory starts at that of the process that forked it."""
    command = [sys.executable, "-m", "harness", *map(str, arguments)]
    done = subprocess.run([sys.executable, "-c", MEASURE, *command], capture_output=True, text=True, check=True)
    return done.stdout.strip()


def measure(folder: Path, earlier: int) -> tuple[float, float, int]:
    """The best of three: seconds for the history, seconds for the reports, and the file's bytes."""
    file = folder / "history.sqlite"
    with transaction(file, keep=True) as database:
        for day in range(earlier):
            add(database, nightly(day))
    timings = []
    for day in range(earlier, earlier + 3):
        result = nightly(day)
        save(result, folder)
        start = time.process_time()
        result = add_to_history(result, file)
        middle = time.process_time()
        write_reports(result, folder)
        timings.append((middle - start, time.process_time() - middle))
    return *min(timings, key=sum), file.stat().st_size


def main() -> None:
    print("| earlier runs | file | adding and reviewing | the reports | `history` | `--json` | `--out` |")
    print("|" + " --- |" * 7)
    for earlier in (50, 5000):
        with tempfile.TemporaryDirectory() as folder:
            history_s, reports_s, size = measure(Path(folder), earlier)
            options = ([], ["--json"], ["--out", Path(folder, "site")])
            costs = " | ".join(cost_of("history", Path(folder, "history.sqlite"), *each) for each in options)
        print(f"| {earlier:,} | {size / 1e6:.1f} MB | {history_s:.2f} s | {reports_s:.2f} s | {costs} |")


if __name__ == "__main__":
    main()
