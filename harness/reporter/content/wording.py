"""The words that the reports share."""

from datetime import UTC, datetime
from itertools import islice

from harness.model.finding import DIAGNOSED, Finding
from harness.model.record import TaskKind
from harness.model.result import ProcessResult, RunResult, WorkloadResult
from harness.model.status import Status
from harness.model.verdict import CheckResult
from harness.reporter.content.verdict_words import CAUGHT, badge
from harness.text.names import names_check
from harness.text.printing import capitalized, clip, one_line
from harness.text.units import format_duration, format_size, plural

TASK_COLUMNS = ("Kind of task", "Tasks", "Highest memory", "Largest rise", "Mean rise", "Remarks")
FIGURE_COLUMNS = ("Memory", "Peak", "Max - mean", "Growth")
_FIGURE_MEANINGS = (
    "Memory is the level after warm-up.",
    "",
    "Max - mean is the difference between mean and maximum, beside its limit.",
    'Growth "under" a rate means that none was found, and that any leak this run missed is slower than that.',
)


def title(run: RunResult) -> str:
    cadence = " ".join(map(capitalized, (run.cadence or "").split()))
    return one_line(f"{clip(run.name, 150)} Memory Growth {clip(cadence, 40)} Summary")


def moment(when: datetime) -> str:
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def processes_worst_first(workload: WorkloadResult) -> list[ProcessResult]:
    return sorted(workload.processes, key=lambda process: (not process.error, process.status.rank))


def verdict_rows(workload: WorkloadResult) -> list[tuple[str, ProcessResult | None]]:
    """A workload's rows in a table. When its verdict is none of its processes', it gets a row of its own."""
    rows = [(badge(workload, process), process) for process in processes_worst_first(workload)]
    own = [] if any(word == badge(workload) for word, _ in rows) else [(badge(workload), None)]
    return [*own, *rows]


def place(workload: WorkloadResult, process: ProcessResult | None) -> str:
    """`watch` and `analyze` have one workload, whose name would add nothing."""
    if process is None:
        return workload.name
    return (
        process.name
        if process.role == "process" or process.name == workload.name
        else f"{workload.name} / {process.name}"
    )


def check_name(check: CheckResult) -> str:
    resource = check.signal.label
    return {
        "growth": f"growth of {resource}",
        "mean_max": f"mean-vs-max of {resource}",
        "peak": f"peak of {resource}",
        "open_files": f"open files matching {check.pattern}",
    }[check.rule]


def breakage(workload: WorkloadResult) -> str:
    """Why a workload broke, with what each process adds to that."""
    reason = workload.reason or ""
    errors = [f"{p.name}: {p.error}" for p in workload.processes if p.error and p.error.rstrip(".") not in reason]
    return " ".join(filter(None, [reason, *errors])) or "It got no verdict."


def remark(workload: WorkloadResult) -> str:
    """What there is to say of a workload as a whole."""
    if workload.status is Status.ERROR:
        return breakage(workload)
    if badge(workload) == CAUGHT:
        return workload.reason or "This control leaks on purpose, and a check caught it."
    return workload.reason or ""


def catch(control: WorkloadResult) -> str:
    """How a control was caught, and what was found to grow in it."""
    wanted = control.control.check if control.control else None
    caught = (
        (process, check)
        for process in processes_worst_first(control)
        for check in heap_first(process.checks if wanted and ".heap" in wanted else process.told_checks)
        if check.status is Status.FAIL and (not wanted or names_check(wanted, process.name, check.resource, check.rule))
    )
    sentences = [remark(control)]
    for process, check in islice(caught, 1):
        if finding := process.first_finding(check):
            sentences.append(finding_sentence(finding))
            sentences += [f"The line: `{finding.source_line}`."] if finding.source_line else []
        sentences += filter(None, [diagnosis_beside(process, check)])
    return " ".join(sentences)


def heap_first(checks: list[CheckResult]) -> list[CheckResult]:
    """Where both grow, the live heap is the cause and memory the effect."""
    return sorted(checks, key=lambda check: check.resource != "heap")


def diagnosis_beside(process: ProcessResult, check: CheckResult) -> str | None:
    failed = {each.resource for each in process.told_checks if each.status is Status.FAIL}
    order = (process.diagnosis and process.diagnosis.resource, *DIAGNOSED)
    is_first = check.resource == next((resource for resource in order if resource in failed), None)
    return process.diagnosis.message if process.diagnosis and is_first else None


def shown_checks(process: ProcessResult) -> list[CheckResult]:
    """Worst first. Of a process that crashed, the log says more than advice to run it for longer."""
    checks = (check for check in process.checks if not (process.error and check.status is Status.INCONCLUSIVE))
    return sorted(checks, key=lambda check: check.status.rank)


def pass_in_brief(process: ProcessResult) -> str:
    bounded = next((check for check in process.checks if check.at_most and check.signal.unit == "bytes"), None)
    passed = "Its check passed" if len(process.checks) == 1 else f"All {len(process.checks):,} checks passed"
    if bounded is None or bounded.at_most is None:
        return f"{passed}."
    rate = bounded.signal.rate(bounded.at_most, bounded.per or "second")
    return f"{passed}. {capitalized(bounded.signal.label)} grows by at most {rate}."


def extent(workload: WorkloadResult) -> str:
    duration = format_duration(workload.duration_s) if workload.duration_s else None
    work = plural(workload.work.done, "request") if workload.work else None
    return ", ".join(filter(None, [duration, plural(workload.rounds, "round") if workload.rounds else None, work]))


def finding_sentence(finding: Finding) -> str:
    owner = f" ({finding.owner})" if finding.owner else ""
    return finding.message or f"{finding.signal.amount(finding.amount)} more: {finding.where}{owner}."


def figures(process: ProcessResult | None) -> tuple[str, str, str, str]:
    """A process's cells under FIGURE_COLUMNS."""
    if process is None:
        return "", "", "", ""
    resource = next((key for key in ("memory", "heap", "gpu") if key in process.stats), "memory")
    stats = process.stats.get(resource)
    if stats is None:
        return "", "", "", ""
    checks = {check.rule: check for check in process.checks if check.resource == resource}
    level = format_size(stats.mean if stats.level is None else stats.level)
    peak = _against_limit(checks.get("peak")) or format_size(stats.max)
    leaks = [check for check in process.told_checks if check.rule == "growth" and check.status is Status.FAIL]
    shown = leaks or [check for rule, check in checks.items() if rule == "growth" and not process.error]
    growth = ", ".join(_growth(check, resource) for check in shown)
    return level, peak, _against_limit(checks.get("mean_max")), growth


def figures_explained(columns: list[int]) -> str:
    return " ".join(filter(None, (_FIGURE_MEANINGS[column] for column in columns)))


def _against_limit(check: CheckResult | None) -> str:
    if check is None or check.value is None or check.limit is None:
        return ""
    return f"{format_size(check.value)} of {format_size(check.limit)}"


def _growth(check: CheckResult, understood: str) -> str:
    per = check.per or "second"
    if check.status is Status.INCONCLUSIVE:
        return "unclear"
    # A pass with a rate above its limit found no growth: that rate is noise.
    if check.status is Status.PASS and (check.limit is None or (check.value or 0) > check.limit):
        return f"under {check.signal.rate(check.at_most, per)}" if check.at_most else "none found"
    if check.rate_per_request is not None and check.status is Status.FAIL:
        check, per = check.replace(value=check.rate_per_request), "request"
    what = "" if check.resource == understood else f"{check.signal.label}: "
    return "" if check.value is None else what + check.signal.rate(check.value, per)


def task_cells(task: TaskKind) -> tuple[str, ...]:
    remarks = [
        task.max_gpu_bytes is not None and f"GPU up to {format_size(task.max_gpu_bytes)}",
        task.failed and f"{task.failed:,} failed",
        task.overlapped and f"{task.overlapped:,} overlapped with other tasks",
    ]
    sizes = map(format_size, (task.max_bytes, task.max_rise_bytes, task.mean_rise_bytes))
    return (task.name, f"{task.count:,}", *sizes, ", ".join(remark for remark in remarks if remark))
