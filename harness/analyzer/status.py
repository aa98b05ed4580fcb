"""From the verdicts of checks to the status of a process, a workload and a run."""

from collections.abc import Iterable, Sequence

from harness.model.result import ProcessResult, RunResult, WorkloadResult, names_check
from harness.model.status import Status, worst
from harness.model.verdict import CheckResult

ALL_SKIPPED = "Every workload was skipped, so nothing was tested."
_DECIDED = (Status.PASS, Status.FAIL)


def settle(workload: WorkloadResult, scenario: Sequence[WorkloadResult] | None) -> None:
    """Gives a workload whose checks have been judged its status. It can be called again.

    `scenario` is all workloads of its run; or None while some are still to come, here or in other shards.
    """
    unanswered = _sort_out_unanswered(workload, scenario)
    is_open = scenario is None
    for process in workload.processes:
        statuses = [
            each.status
            for each in process.checks
            if not (is_open and each.nothing_to_judge and each.origin == "scenario")
        ]
        process.status = Status.ERROR if process.error or process.name in unanswered else worst(statuses)
    if workload.status in (Status.ERROR, Status.SKIPPED):
        return
    error = None if workload.aborted else " ".join(unanswered.values()) or _why_no_verdict(workload)
    if error:
        workload.status, workload.reason = Status.ERROR, error
    elif workload.control:
        _settle_control(workload, workload.control.check)
    else:
        workload.status = Status.FAIL if workload.aborted else worst(process.status for process in workload.processes)


def run_status(run: RunResult) -> Status:
    """A run that was cut short, or that tested nothing, is never green."""
    status = worst(workload.status for workload in run.workloads)
    return Status.ERROR if run.reason or run.cut_short or status is Status.SKIPPED else status


def _sort_out_unanswered(workload: WorkloadResult, scenario: Sequence[WorkloadResult] | None) -> dict[str, str]:
    """A written check with nothing to judge is an error, unless it is inherited and another process answered it."""
    scopes = {"scenario": scenario, "workload": [workload]}
    errors = {}
    for process in workload.processes:
        for check in [check for check in process.checks if check.nothing_to_judge and check.origin != "default"]:
            if (scope := scopes.get(check.origin, ())) is None:
                continue
            if _is_answered(check, (other for each in scope for other in each.processes)):
                process.checks.remove(check)
                process.notes.append(f"The inherited check {check.key} does not apply here. {check.message}")
            elif process.name not in errors:
                errors[process.name] = f"{process.name}, {check.key}: {check.message}"
    return errors


def _is_answered(check: CheckResult, processes: Iterable[ProcessResult]) -> bool:
    others = (other for process in processes for other in process.checks)
    return any(other.key == check.key and not other.nothing_to_judge for other in others)


def _why_no_verdict(workload: WorkloadResult) -> str | None:
    checked = [process for process in workload.processes if process.applied.rules]
    if not checked:
        return "It got no verdict, because every check is off. Turn one on, or skip the workload."
    if any(check.status in _DECIDED for process in checked for check in process.checks):
        return None
    if any(process.checks and stats.count > 1 for process in checked for stats in process.stats.values()):
        return None
    return "It got no verdict, because it ended before it could be measured. Make it run longer."


def _settle_control(workload: WorkloadResult, wanted: str | None) -> None:
    caught = [
        f"{process.name}.{check.resource}.{check.rule}"
        for process in workload.processes
        for check in process.checks
        if check.status is Status.FAIL and (not wanted or names_check(wanted, process.name, check.resource, check.rule))
    ]
    if caught:
        workload.status, outcome = Status.PASS, f"This control was caught, as it should be, by {', '.join(caught)}."
    else:
        missing = f"{wanted} did not fail" if wanted else "no check failed"
        workload.status = Status.FAIL
        outcome = (
            f"This control was missed: {missing}, so a leak like it would go unseen. Run longer, or tighten a limit."
        )
    abort = (workload.reason or "").removesuffix(outcome).strip() if workload.aborted else ""
    workload.reason = f"{abort} {outcome}".strip()
