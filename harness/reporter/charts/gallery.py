"""The plots of a whole run, read from its folder one recording at a time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness import flamegraph
from harness.model.checks import FEWEST_SAMPLES
from harness.model.errors import InputError
from harness.model.history import RunHistory, Step
from harness.model.record import Ending
from harness.model.result import ProcessResult, WorkloadResult
from harness.reporter.charts.chart import Chart, across_runs, charts_of, never_drawn
from harness.reporter.content.outline import Outline, Problem
from harness.reporter.content.wording import place, processes_worst_first
from harness.store.files import is_file_in
from harness.store.samples import load_recording

_BYTES_READ_A_SECOND = 10**7  # cautious: what fits before a deadline
_COLUMNS_A_PAGE = 24_000  # shared among all plots, so that a long suite's page stays small
_MOST_FLAME_GRAPHS = 10
_MOST_STACK_BYTES = 100_000_000

# A `time.monotonic()`, or None. A signal may set one at any moment.
Deadline = Callable[[], float | None]

OUT_OF_TIME = "There was no time left to draw this. `harness report` on the run's folder draws it."


@dataclass(frozen=True)
class Pictures:
    charts: list[Chart] = field(default_factory=list)
    missing: str | None = None  # why there are none
    flame_graphs: Sequence[str] = ()  # it opened where the growth is; and whole, if that is more
    has_log: bool = False


class Gallery:
    def __init__(self, outline: Outline, folder: Path, deadline: Deadline = lambda: None) -> None:
        self._folder, self._deadline = folder, deadline
        self._flame_graphs = 0
        self._history = outline.run.history or RunHistory()
        processes = [(workload, process) for workload in outline.ran for process in processes_worst_first(workload)]
        self._columns = columns_for(len(processes))
        self._pictures = {
            id(process): replace(self._draw(workload, process), has_log=self._has_log(process))
            for workload, process in processes
        }

    def of(self, process: ProcessResult) -> Pictures:
        return self._pictures[id(process)]

    def evidence(self, problem: Problem) -> Chart | None:
        """The plot that shows a failed check."""
        charts = self.of(problem.process).charts if problem.process else []
        return next((chart for chart in charts if problem.check in chart.checks), None)

    def of_step(self, step: Step) -> Chart | None:
        return self.across_runs(step.workload, step.process, step.resource)

    def across_runs(self, workload: str, process: str, resource: str) -> Chart | None:
        for trend in self._history.trends:
            if (trend.workload, trend.process, trend.resource) == (workload, process, resource):
                return across_runs(trend, self._history.runs)
        return None

    def has_time_for(self, seconds: float) -> bool:
        return (deadline := self._deadline()) is None or time.monotonic() + seconds < deadline

    def _has_log(self, process: ProcessResult) -> bool:
        path = self._folder / (process.log or "")
        return is_file_in(self._folder, path) and path.stat().st_size > 0

    def _draw(self, workload: WorkloadResult, process: ProcessResult) -> Pictures:
        is_only_load = process.role == "client" and not process.applied.rules and not process.error
        # Where a workload ran away, any of its processes may be the one.
        if process.samples is None or (is_only_load and workload.ending is not Ending.ABORTED):
            return Pictures()
        if process.error and all(stats.count < FEWEST_SAMPLES for stats in process.stats.values()):
            return Pictures()  # its log says more than a few samples do
        try:
            if not self.has_time_for((self._folder / process.samples).stat().st_size / _BYTES_READ_A_SECOND):
                return Pictures(missing=OUT_OF_TIME)
            recording = load_recording(
                self._folder, process, without=never_drawn(process), members=any(each.member for each in process.checks)
            )
        except InputError as error:
            return Pictures(missing=f"No plot. {error}")
        except OSError as error:
            return Pictures(missing=f"No plot: cannot read {process.samples} ({error.strerror}).")
        changes = (
            each for each in self._history.changes if (each.workload, each.process) == (workload.name, process.name)
        )
        last_good = {
            str(each.check).partition(".")[0]: each.last_good_curve for each in changes if each.last_good_curve
        }
        charts = charts_of(process, recording, self._columns, last_good) if recording else []
        missing = None if charts else "No plot: there are no samples."
        return Pictures(charts, missing, self._flame_graph(workload, process))

    def _flame_graph(self, workload: WorkloadResult, process: ProcessResult) -> list[str]:
        if not process.diagnosis or not process.diagnosis.stacks or self._flame_graphs >= _MOST_FLAME_GRAPHS:
            return []
        path = self._folder / process.diagnosis.stacks
        if not is_file_in(self._folder, path) or path.stat().st_size > _MOST_STACK_BYTES:
            return []
        self._flame_graphs += 1
        title = f"Growth after warm-up: {place(workload, process)}"
        folded = path.read_text("utf-8", "replace")
        return list(dict.fromkeys(flamegraph.render(folded, title, whole=whole) for whole in (False, True)))


def columns_for(plots: int) -> int:
    return min(max(_COLUMNS_A_PAGE // max(plots, 1), 40), 450)
