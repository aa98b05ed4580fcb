"""Takes in what other tools wrote while a workload ran: massif's heap, and tables of Dask tasks."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.importers.massif import read_massif
from harness.importers.tasks import read_task_kinds
from harness.model.columns import MASSIF_SUFFIX, MEMBERS_SUFFIX, SNAPSHOTS_SUFFIX
from harness.model.errors import InputError
from harness.model.plan import WorkloadPlan
from harness.model.result import WorkloadResult
from harness.model.status import Status
from harness.store.samples import read_samples, write_samples

# Under valgrind these describe valgrind.
_REPLACED_BY_MASSIF = ("memory", "peak")


def gather(plan: WorkloadPlan, workload: WorkloadResult, folder: Path) -> None:
    """`folder` is the run's."""
    for name in workload.artifacts:
        if name.endswith(".csv"):
            workload.tasks += read_task_kinds(folder / name) or []
    workload.tasks.sort(key=lambda kind: -kind.max_rise_bytes)
    under_massif = {process.name for process in plan.processes if process.sampler == "massif"}
    for process in workload.processes:
        if process.name not in under_massif or process.samples is None:
            continue
        try:
            process.notes += _use_massif(folder / process.samples)
            workload.artifacts.append(Path(process.samples).with_suffix(MASSIF_SUFFIX).as_posix())
        except (InputError, OSError) as error:
            process.samples = None
            if workload.status is not Status.ERROR and not workload.aborted:
                process.error = f"Massif left no usable heap profile of {process.name}: {error}"
                hint = "Give it a longer stop grace, and run the program itself, since massif does not follow exec."
                workload.status, workload.reason = Status.ERROR, f"{process.error} {hint}"


def _use_massif(samples: Path) -> tuple[str, ...]:
    """Rewrites the samples with a row for each of massif's snapshots, and the other columns as they were then."""
    heap = read_massif(samples.with_suffix(MASSIF_SUFFIX))
    live = read_samples(samples, heap.name) if samples.is_file() else None
    if live is not None and len(live.position):
        latest = np.maximum(np.searchsorted(live.position, heap.position, side="right") - 1, 0)
        others = {key: values[latest] for key, values in live.series.items() if key not in _REPLACED_BY_MASSIF}
        rounds = None if live.rounds is None else live.rounds[latest]
        heap = replace(heap, series={**others, **heap.series}, rounds=rounds)
    write_samples(samples, heap)
    for suffix in (MEMBERS_SUFFIX, SNAPSHOTS_SUFFIX):
        samples.with_suffix(suffix).unlink(missing_ok=True)
    return heap.notes
