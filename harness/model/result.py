"""result.json: a run's record with its verdicts. It is all that a report says, but for the curves.

Every later release must read what this one writes, so a new field needs a default.
"""

from typing import Any, Self

from pydantic import model_validator

from harness.model.finding import Diagnosis, Finding
from harness.model.history import RunHistory
from harness.model.record import ProcessRecord, RunFacts, WorkloadFacts
from harness.model.status import Status, worst
from harness.model.verdict import CheckResult, Stats


class ProcessResult(ProcessRecord):
    status: Status = Status.SKIPPED  # the worst of its checks; skipped when it has none
    stats: dict[str, Stats] = {}
    checks: list[CheckResult] = []
    findings: list[Finding] = []  # within each resource, the largest first
    diagnosis: Diagnosis | None = None

    @property
    def told_checks(self) -> list[CheckResult]:
        """One leak is told of once, unless an entry of `known:` excuses only its resident size."""
        is_excused = any(check.known for check in self.checks if check.key == "memory.growth")
        return [check for check in self.checks if not check.is_echo or (is_excused and not check.known)]

    def first_finding(self, check: CheckResult) -> Finding | None:
        """The largest, unless that is about another member than the one that the check names."""
        findings = [each for each in self.findings if each.resource == check.resource and each.kind != "request"]
        if check.member and findings and findings[0].kind not in ("holder", "class", "stack", "allocator", "blocks"):
            findings = [finding for finding in findings if finding.member == check.member] or findings
        return next(iter(findings), None)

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
