"""What `run` and `watch` share while processes are being measured."""

import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.model.result import RunResult, WorkloadResult
from harness.model.status import Status
from harness.runner.waiting import NEVER, Waiter
from harness.sampler import procfs
from harness.store.run_folder import save_progress

# A cancelled CI job is killed 7.5 s after its signal.
_REPORTED_AFTER_SIGNAL_S = 5.5


class LiveRun:
    def __init__(self, run: RunResult, folder: Path, waiter: Waiter) -> None:
        self._run, self._folder, self._waiter = run, folder, waiter
        self._began = time.monotonic()
        self._cpu_s = self._wall_s = 0.0

    @property
    def report_deadline(self) -> float | None:
        signalled_at = self._waiter.signalled_at
        return None if signalled_at == NEVER else signalled_at + _REPORTED_AFTER_SIGNAL_S

    def save(self) -> None:
        self._run.duration_s = round(time.monotonic() - self._began, 3)
        with suppress(OSError):  # writing the result will say so, if it lasts
            save_progress(self._folder, self._run)

    @contextmanager
    def measuring(self, workload: WorkloadResult) -> Iterator[None]:
        # What the folder says if the harness is killed now.
        workload.status, workload.reason = Status.ERROR, "Cut short while it ran."
        cpu_s, wall_s = time.process_time(), time.monotonic()
        yield
        self._cpu_s += time.process_time() - cpu_s
        self._wall_s += time.monotonic() - wall_s
        self._run.cost_cpu_share = self._cpu_s / self._wall_s
        self._run.cost_memory_bytes = _our_peak_memory()
        self._run.signal = self._waiter.signal
        self.save()


def _our_peak_memory() -> int:
    # getrusage would count the process that started us, on Linux.
    memory = procfs.parse_status(procfs.read_or_empty("/proc/self/status"))
    unit = 1 if sys.platform == "darwin" else 1024
    return memory.high_water if memory else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
