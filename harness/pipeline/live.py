"""What `run` and `watch` share: running a workload, and keeping the run's record on disk meanwhile."""

import resource
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.delivery.kinds import SECRET_VARIABLES
from harness.importers.tasks import read_task_kinds
from harness.meter import procfs
from harness.model.plan import WorkloadPlan
from harness.model.record import RunRecord, WorkloadRecord
from harness.pipeline.judging import has_late_rise, has_small_rise, is_unsure
from harness.runner.massif_sampler import with_heaps
from harness.runner.workload import Callbacks, WorkloadRun
from harness.store.run_folder import save_progress
from harness.targets.secrets import learn_secrets_of
from harness.targets.waiting import Waiter
from harness.text.names import file_name
from harness.text.secrets import masked_by_place


def without_our_secrets(plan: WorkloadPlan) -> WorkloadPlan:
    learn_secrets_of(plan)
    return replace(plan, withheld=SECRET_VARIABLES)


class LiveRun:
    def __init__(self, record: RunRecord, folder: Path, waiter: Waiter) -> None:
        """`record` has an entry for each workload that is to run."""
        self.record = record
        self._folder, self._waiter = folder, waiter
        self._began = time.monotonic()
        self._cpu_s = self._wall_s = 0.0
        self._stems: set[str] = set()

    def run(
        self,
        plan: WorkloadPlan,
        showing: Callable[[WorkloadRun], AbstractContextManager[object]] = nullcontext,
        goes_on: Callable[[WorkloadRecord, float], bool] | None = None,
    ) -> WorkloadRecord:
        """`goes_on` alone then decides at each look, with the share of the longest duration that is done."""
        self._stems.add(stem := file_name(masked_by_place(plan.name), self._stems))
        callbacks = Callbacks(
            has_late_rise=partial(has_late_rise, folder=self._folder),
            on_begin=self._keep,
            is_unsure=goes_on or partial(is_unsure, folder=self._folder),
            has_small_rise=lambda workload: not goes_on and has_small_rise(workload, self._folder),
        )
        running = WorkloadRun(plan, self._folder / stem, self._waiter, callbacks)
        cpu_s, wall_s = time.process_time(), time.monotonic()
        with showing(running):
            workload = _with_tasks(with_heaps(plan, running.run(), self._folder), self._folder)
        self._cpu_s += time.process_time() - cpu_s
        self._wall_s += time.monotonic() - wall_s
        self.record = self.record.replace(
            cost_cpu_share=self._cpu_s / self._wall_s, cost_memory_bytes=_our_peak_memory(), signal=self._waiter.signal
        )
        self._keep(workload)
        return workload

    def update(self, **changes: object) -> None:
        self.record = self.record.replace(duration_s=round(time.monotonic() - self._began, 3), **changes)
        with suppress(OSError):  # writing the result will say so, if it lasts
            save_progress(self._folder, self.record)

    def _keep(self, workload: WorkloadRecord) -> None:
        self.update(workloads=[workload if each.name == workload.name else each for each in self.record.workloads])


def _with_tasks(workload: WorkloadRecord, folder: Path) -> WorkloadRecord:
    """Takes in the tables of Dask tasks among its artifacts."""
    tables = (read_task_kinds(folder / name) or [] for name in workload.artifacts if name.endswith(".csv"))
    tasks = [kind for table in tables for kind in table]
    return workload.replace(tasks=sorted(tasks, key=lambda kind: -kind.max_rise_bytes))


def _our_peak_memory() -> int:
    # getrusage would count the process that started us, on Linux.
    memory = procfs.parse_status(procfs.read_or_empty("/proc/self/status"))
    unit = 1 if sys.platform == "darwin" else 1024
    return memory.high_water if memory else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
