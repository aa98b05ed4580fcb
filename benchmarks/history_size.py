"""What a long history adds to the time of a report: python -m benchmarks.history_size

The suite has 10 workloads of 2 processes. One check has failed in every run, which is the longest way back.
"""

import tempfile
import time
from pathlib import Path

from harness.history.database import transaction
from harness.history.entries import add
from harness.model.result import RunResult
from harness.pipeline.history import add_to_history
from harness.reporter.write import write_reports
from tests.support.results import process, run, save, workload


def nightly(day: int) -> RunResult:
    statuses = ["fail", *["pass"] * 9]
    return run(
        *(workload(f"w{n}", s, processes=[process("server", s), process("client")]) for n, s in enumerate(statuses)),
        day=day,
    )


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
        start = time.perf_counter()
        result = add_to_history(result, file)
        middle = time.perf_counter()
        write_reports(result, folder)
        timings.append((middle - start, time.perf_counter() - middle))
    return *min(timings, key=sum), file.stat().st_size


def main() -> None:
    print("| earlier runs | file | adding and reviewing | writing the reports |\n| --- | --- | --- | --- |")
    for earlier in (50, 5000):
        with tempfile.TemporaryDirectory() as folder:
            history_s, reports_s, size = measure(Path(folder), earlier)
        print(f"| {earlier:,} | {size / 1e6:.1f} MB | {history_s:.2f} s | {reports_s:.2f} s |")


if __name__ == "__main__":
    main()
