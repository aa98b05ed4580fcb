"""From a recording and its checks to verdicts. Pure: arrays in, verdicts out."""

from functools import partial

import numpy as np

from harness.analyzer.growth.members import lasting_members
from harness.analyzer.growth.rule import Setting, check_growth
from harness.analyzer.heap import check_with_heap
from harness.analyzer.limits import check_mean_max, check_open_files, check_peak, nothing_to_judge, result
from harness.analyzer.series import Series, by_round, measured
from harness.analyzer.warmup import first_after_warmup
from harness.model.checks import Checks, Rule, Warmup
from harness.model.columns import OPEN_FILES
from harness.model.recording import Recording
from harness.model.signals import RESOURCES
from harness.model.status import Status
from harness.model.units import format_span
from harness.model.verdict import CheckResult, Judgement, Stats


def judge(
    recording: Recording,
    checks: Checks,
    *,
    machine_memory_bytes: int | None = None,
    looks: int = 1,
    floor: float | None = None,
) -> Judgement:
    """`looks` is how often this recording may be judged as it gets longer; each time then needs more evidence.

    `floor` is the growth that is too small to matter, in place of each signal's own.
    """
    stats = {
        key: _stats(recording, series, checks.warmup)
        for key in (*RESOURCES, "rss")
        if (series := measured(recording, key))
    }
    one_curve = partial(_check, checks=checks, machine_memory=machine_memory_bytes, looks=looks, floor=floor)
    results = (check_with_heap(recording, rule, one_curve) for rule in checks.rules)
    return Judgement(stats=stats, checks=[check for check in results if check is not None])


def needs_longer(recording: Recording, checks: Checks, *, looks: int) -> bool:
    """Whether a growth check has yet to pass. A failing one counts too: any rise may be a cache that will fill."""
    growth = (rule for rule in checks.rules if rule.name == "growth")
    one_curve = partial(_check, checks=checks, machine_memory=None, looks=looks, floor=None, brief=True)
    results = (check_with_heap(recording, rule, one_curve) for rule in growth)
    return any(check and check.status is not Status.PASS and not check.nothing_to_judge for check in results)


def _stats(recording: Recording, series: Series, warmup: Warmup) -> Stats:
    values = series.values
    stats = Stats(count=len(values), min=values.min(), mean=values.mean(), max=values.max())
    series = _judged_part(recording, series)
    first = _warmup(recording, series, warmup)
    if first is not None and first < len(series):
        return stats.replace(level=float(np.median(series.values[first:])), warmup_end=float(series.position[first]))
    return stats


def _judged_part(recording: Recording, series: Series) -> Series:
    return (by_round(series, peaks=True) if recording.restarts_each_round else None) or series


def _warmup(recording: Recording, series: Series, warmup: Warmup) -> int | None:
    return None if warmup.kind == "seconds" and recording.axis != "second" else first_after_warmup(series, warmup)


def _check(
    recording: Recording,
    rule: Rule,
    checks: Checks,
    machine_memory: int | None,
    looks: int,
    floor: float | None,
    *,
    brief: bool = False,
) -> CheckResult | None:
    counts_files = rule.name == "open_files"
    series = measured(recording, f"{OPEN_FILES}{rule.pattern}" if counts_files else rule.resource)
    if series is None:
        what = "open files" if counts_files else rule.signal.label
        return None if rule.origin == "default" else nothing_to_judge(rule, f"there is no sample of {what}")
    if counts_files:
        return check_open_files(rule, series)
    if rule.name == "peak":
        return check_peak(rule, series, measured(recording, "peak") if rule.resource == "memory" else None)

    series = _judged_part(recording, series)
    # The growth rule finds its own warm-up.
    first = 0 if rule.name == "growth" and checks.warmup.kind == "auto" else _warmup(recording, series, checks.warmup)
    if first is None:
        unit, lacks = ("rounds", "rounds") if checks.warmup.kind == "rounds" else ("seconds", "times")
        return nothing_to_judge(rule, f"the warm-up is in {unit}, and this recording has no {lacks}. Give it in %")
    if rule.name == "mean_max":
        return check_mean_max(rule, series, first)
    if first >= len(series):
        return _all_warmup(recording, rule, series, checks.warmup)
    since = float(series.position[first]) if first else -np.inf
    members = [] if recording.restarts_each_round else list(lasting_members(recording, rule.resource, since))
    setting = Setting(
        recording.axis,
        recording.restarts_each_round,
        looks,
        floor or rule.signal.floor,
        _ceiling(rule, checks, machine_memory),
    )
    check = check_growth(rule, series.after(first), members, setting, brief=brief)
    if check.warmup_end is not None and (settled := _warmup(recording, series, checks.warmup)) is not None:
        # The fit may start later than the curve settled, only because it is surest there.
        check = check.replace(warmup_end=min(check.warmup_end, float(series.position[settled])))
    if check.run_for is not None and first:
        check = check.replace(run_for=check.run_for + since - float(series.position[0]))
        check = check.saying("Add the warm-up to that.")
    return check


def _all_warmup(recording: Recording, rule: Rule, series: Series, warmup: Warmup) -> CheckResult:
    span = float(series.position[-1] - series.position[0])
    if warmup.kind == "rounds" and series.rounds is not None:
        run_for = 3 * span * warmup.amount / max(1.0, float(np.nanmax(series.rounds)))
        advice = format_span(3 * warmup.amount, "round")
    else:
        run_for = 3 * max(span, warmup.amount)
        advice = format_span(run_for, recording.axis)
    message = f"The run ended before its warm-up did. Run for {advice}, or shorten the warm-up."
    return result(rule, Status.INCONCLUSIVE, message, per=rule.per or recording.axis, run_for=run_for)


def _ceiling(rule: Rule, checks: Checks, machine_memory: int | None) -> tuple[str, float] | None:
    for other in checks.rules:
        if other.name == "peak" and other.resource == rule.resource and other.limit is not None:
            return "the peak limit", other.limit
    return ("the machine's memory", machine_memory) if rule.resource == "memory" and machine_memory else None
