"""result.json: a run's record with its verdicts. It is all that a report says, but for the curves.

Every later release must read what this one writes, so a new field needs a default.
"""

from typing import Any, Self

from pydantic import model_validator

from harness.model.finding import Diagnosis, Finding
from harness.model.history import RunHistory
from harness.model.record import ProcessRecord, RunFacts, WorkloadFacts
from harness.model.status import Exit, Status, worst
from harness.model.verdict import CheckResult, Stats

_COLLECTED = "+collections"


def how_conditions_differ(one: str | None, other: str | None) -> str:
    """As the end of "The run before had"; or nothing."""
    if one == other:
        return ""
    is_method = (one or "").removesuffix(_COLLECTED) == (other or "").removesuffix(_COLLECTED)
    return "another method of measuring (only one of the two forced collections)" if is_method else "other settings"


class ProcessResult(ProcessRecord):
    status: Status = Status.SKIPPED  # the worst of its checks; skipped when it has none
    stats: dict[str, Stats] = {}
    checks: list[CheckResult] = []
    findings: list[Finding] = []  # within each resource, the largest first
    diagnosis: Diagnosis | None = None

    @property
    def unexcused_status(self) -> Status:
        """With its known leaks counted as passes."""
        if self.status is not Status.FAIL or not any(check.known for check in self.checks):
            return self.status
        return worst(Status.PASS if check.known else check.status for check in self.checks)


class WorkloadResult(WorkloadFacts):
    status: Status = Status.ERROR
    reason: str | None = None  # why it was skipped, broke or was aborted; or what became of a control
    processes: list[ProcessResult] = []

    @property
    def conditions(self) -> str | None:
        """Levels are compared only where these are equal: its settings, and whether collections were forced."""
        is_collected = any(process.collections for process in self.processes)
        return f"{self.settings or ''}{_COLLECTED}" if is_collected else self.settings


class RunResult(RunFacts):
    status: Status = Status.ERROR
    history: RunHistory | None = None
    history_note: str | None = None  # the one of `notes` that says why it was not added to a history
    workloads: list[WorkloadResult] = []

    @model_validator(mode="before")
    @classmethod
    def _read_format_1(cls, data: Any) -> Any:
        """It did not set that note apart."""
        if not isinstance(data, dict) or data.get("format") != 1 or not isinstance(data.get("notes"), list):
            return data
        notes = (note for note in data["notes"] if str(note).startswith("This run was not added to the history."))
        return {"history_note": next(notes, None)} | data

    def with_history_note(self, note: str | None) -> Self:
        notes = [each for each in self.notes if each != self.history_note]
        return self.replace(history_note=note, notes=[*notes, note] if note else notes)

    @property
    def exit_code(self) -> int:
        if self.signal is not None:
            return Exit.SIGNAL_BASE + self.signal
        statuses = {self.status} | {workload.status for workload in self.workloads}
        if self.history and self.history.is_baseline and not (self.reason or self.cut_short):
            inherited = self.inherited_workloads
            statuses = {workload.status for workload in self.workloads if workload.name not in inherited}
        if Status.ERROR in statuses or (self.strict and Status.INCONCLUSIVE in statuses):
            return Exit.ERROR
        return Exit.FAILED if Status.FAIL in statuses else Exit.OK

    @property
    def inherited_workloads(self) -> set[str]:
        """Those whose every problem the baseline has too, and no smaller. They do not count for the exit code."""
        if not (self.history and self.history.is_baseline):
            return set()
        if all(workload.status in (Status.ERROR, Status.SKIPPED) for workload in self.workloads):
            return set()  # nothing was tested
        changes = self.history.changes
        blamed = {change.workload for change in changes if change.kind in ("new", "worse")}
        return {change.workload for change in changes if change.kind in ("ongoing", "expired")} - blamed
