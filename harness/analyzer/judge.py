"""From a recording and its checks to verdicts. Pure: arrays in, verdicts out."""

from dataclasses import dataclass, replace

import numpy as np

from harness.analyzer.conduct import comings_and_goings
from harness.analyzer.decision import Weight, decide
from harness.analyzer.evidence import Circumstances, Witness
from harness.analyzer.growth import tuning
from harness.analyzer.growth.assessment import Setting
from harness.analyzer.growth.floor import floor_of_live_bytes
from harness.analyzer.growth.holes import without_strays
from harness.analyzer.growth.members import lasting_members, lives_of
from harness.analyzer.growth.rule import check_growth
from harness.analyzer.heap import check_with_heap, has_unseen_heap, is_read, with_echo
from harness.analyzer.limits import check_mean_max, check_open_files, check_peak, nothing_to_judge, result
from harness.analyzer.overtime import confirmed
from harness.analyzer.series import Series, by_round, every_reading, measured, ready_at, work_done
from harness.analyzer.warmup import first_after_warmup
from harness.model.checks import Checks, Rule, Warmup
from harness.model.recording import Recording
from harness.model.signals import OPEN_FILES, RESOURCES, SIGNALS
from harness.model.status import Status
from harness.model.verdict import CheckResult, Judgement, Sketch, Stats
from harness.text.units import format_span, plural

_RUN_FOR_WARMUPS = 3
_SKETCH_POINTS = 64
AS_IT_IS = Circumstances()


def judge(
    recording: Recording,
    checks: Checks,
    *,
    machine_memory_bytes: int | None = None,
    memory_limit_bytes: int | None = None,
    circumstances: Circumstances = AS_IT_IS,
    chances: int = 1,
    floor: float | None = None,
) -> Judgement:
    """`chances` is how often this recording may be failed as it gets longer; each time then needs more evidence.
    `floor` is the growth that is too small to matter, in place of each size's own.
    """
    recording, notes = _tidied(recording)
    heap_part, overtime = recording, None
    if circumstances.overtime_at is not None:
        overtime = recording.between(circumstances.overtime_at, np.inf)
        recording = recording.between(-np.inf, circumstances.overtime_at)
        was_put_off = "heap" in overtime.series and (has_unseen_heap(recording) or "heap" not in recording.series)
        heap_part, overtime = (overtime, None) if was_put_off else (recording, overtime)
    stats = {}
    for signal in (*(SIGNALS[key] for key in (*RESOURCES, "rss", "allocator")), *recording.gauges):
        part = heap_part if signal.key == "heap" else recording
        if series := measured(part, signal.key):
            stats[signal.key] = _stats(part, series, checks.warmup).replace(
                unit=signal.unit if signal in recording.gauges else None,
                sketch=_sketch(series) if signal.key in ("memory", "heap") else None,
            )
    checker = _Checker(checks, machine_memory_bytes, chances, floor, None, memory_limit_bytes, circumstances, overtime)
    shown = [check for rule in checks.rules if (check := check_with_heap(recording, heap_part, rule, checker.check))]
    if not shown:
        return Judgement(stats=stats, notes=notes)
    witness = Witness(recording, heap_part, overtime, circumstances)
    testimonies = list(map(witness.testimony, shown))
    results = with_echo(list(map(decide, shown, testimonies)), recording)
    objections = [each for one in testimonies for each in (*(one.watched or ()), *(one.worked or ()))]
    error = next((each.message for each in objections if each.weight is Weight.ERROR), None)
    said = " ".join([error or "", *(check.message for check in results)])
    notes += [each.message for each in witness.conduct if each.message not in said]
    if circumstances.work_is_shared:
        notes.append("No counted client addresses it alone, so its rates are by requests that other servers got too.")
    if len(recording.position):
        notes += comings_and_goings(recording, lives_of(recording, "memory", ready_at(recording)))
    return Judgement(stats=stats, checks=results, error=error, notes=notes)


def needs_longer(recording: Recording, checks: Checks, share_done: float) -> bool:
    """Whether a growth check has yet to pass, with this share of the longest run done.

    A failing one counts too: any rise may be a cache that will fill.
    """
    recording, checker = _tidied(recording)[0], _Checker(checks, share_done=share_done)
    rules = (rule for rule in checks.rules if rule.name == "growth")
    results = (check_with_heap(recording, recording, rule, checker.check) for rule in rules)
    return any(check and check.status is not Status.PASS and not check.nothing_to_judge for check in results)


def _tidied(recording: Recording) -> tuple[Recording, list[str]]:
    """With notes on what was left out."""
    if not recording.restarts_each_round and _restarts_each_round(recording):
        recording = replace(recording, restarts_each_round=True)
    if recording.axis != "second" or recording.restarts_each_round:
        return recording, []
    rows = without_strays(recording.position)
    if not (strays := len(recording.position) - (rows.stop - rows.start)):
        return recording, []
    series = {key: values[rows] for key, values in recording.series.items()}
    rounds = None if recording.rounds is None else recording.rounds[rows]
    note = f"Left out, far in time from all others: {plural(strays, 'stray row')}."
    return replace(recording, position=recording.position[rows], series=series, rounds=rounds), [note]


def _restarts_each_round(recording: Recording) -> bool:
    """For samples that come without their run. Format 1 did not number the lives, but only a new one resets `peak`."""
    if recording.rounds is None or "peak" not in recording.series:
        return False
    if recording.series.keys() & {"life", "cpu"}:  # a later format, where a container's restart resets `peak` too
        return "life" in recording.series
    new_round = np.diff(recording.rounds) > 0
    return bool(2 * (np.diff(recording.series["peak"])[new_round] < 0).sum() > new_round.sum())


def _stats(recording: Recording, series: Series, warmup: Warmup) -> Stats:
    values = series.values
    stats = Stats(count=len(values), min=values.min(), mean=values.mean(), max=values.max())
    series = _judged_part(recording, series)
    first = _warmup(recording, series, warmup)
    if first is not None and first < len(series):
        return stats.replace(level=float(np.median(series.values[first:])), warmup_end=float(series.position[first]))
    return stats


def _sketch(series: Series) -> Sketch | None:
    if not np.ptp(series.position):
        return None
    (start, end), values = series.position[[0, -1]], series.values
    fine = np.interp(np.linspace(start, end, _SKETCH_POINTS * 5), series.position, values).reshape(_SKETCH_POINTS, -1)
    points = np.median(fine, axis=1)
    heights = np.round(255 * (points - points.min()) / (np.ptp(points) or 1)).astype(np.uint8)
    return Sketch(start=start, end=end, low=points.min(), high=points.max(), heights=heights.tobytes().hex())


def _judged_part(recording: Recording, series: Series) -> Series:
    return (by_round(series, peaks=True) if recording.restarts_each_round else None) or series


def _warmup(recording: Recording, series: Series, warmup: Warmup) -> int | None:
    return None if warmup.kind == "seconds" and recording.axis != "second" else first_after_warmup(series, warmup)


def _while_running(recording: Recording, series: Series) -> Series:
    """The time for which it was stopped becomes a hole."""
    stopped = measured(recording, "stopped")
    if stopped is None or not stopped.values.any():
        return series
    running = np.interp(series.position, stopped.position, stopped.values) < 1
    return series.only(running) if running.any() else series


@dataclass(frozen=True)
class _Checker:
    checks: Checks
    machine_memory: int | None = None
    chances: int = 1
    floor: float | None = None
    share_done: float | None = None
    memory_limit: int | None = None  # of its container or control group
    circumstances: Circumstances = AS_IT_IS
    overtime: Recording | None = None  # where it was not for collections

    def check(self, recording: Recording, rule: Rule) -> CheckResult | None:
        is_in_overtime = self.circumstances.overtime_at is not None and self.overtime is None
        if rule.resource == "heap" and is_in_overtime and self.checks.warmup != Warmup():
            without_warmup = replace(self, checks=self.checks.replace(warmup=Warmup()))  # that is long over
            return without_warmup.check(recording, rule)
        counts_files, warmup = rule.name == "open_files", self.checks.warmup
        series = measured(recording, f"{OPEN_FILES}{rule.pattern}" if counts_files else rule.resource)
        if series is None:
            what = "open files" if counts_files else rule.signal.label
            return None if rule.origin == "default" else nothing_to_judge(rule, f"there is no sample of {what}")
        if counts_files:
            return check_open_files(rule, series)
        if rule.name == "peak":
            series = every_reading(recording, rule.resource) or series
            return check_peak(rule, series, measured(recording, "peak") if rule.resource == "memory" else None)

        series = _judged_part(recording, series)
        # The growth rule finds its own warm-up.
        first = 0 if rule.name == "growth" and warmup.kind == "auto" else _warmup(recording, series, warmup)
        if first is None:
            unit, lacks = ("rounds", "rounds") if warmup.kind == "rounds" else ("seconds", "times")
            return nothing_to_judge(rule, f"the warm-up is in {unit}, and this recording has no {lacks}. Give it in %")
        if rule.name == "mean_max":
            return check_mean_max(rule, series, first)
        if first >= len(series):
            return _all_warmup(recording, rule, series, warmup)
        return self._growth(recording, rule, series, first)

    def _growth(self, recording: Recording, rule: Rule, series: Series, after_warmup: int) -> CheckResult:
        first = max(after_warmup, int(np.searchsorted(series.position, ready_at(recording))))
        if first >= len(series):
            message = "It was never ready, and start-up is not judged."
            return result(rule, Status.INCONCLUSIVE, message, per=rule.per or recording.axis, decided_by="untested")
        since = float(series.position[first]) if first else -np.inf
        settled = _warmup(recording, series, self.checks.warmup)
        floor = self.floor if self.floor and rule.signal.unit == "bytes" else rule.signal.floor
        if rule.resource == "outside_heap" and is_read(recording) and (memory := measured(recording, "memory")):
            floor = max(floor, tuning.FLOOR_SHARE * float(np.median(memory.values)))  # no finer than for all of it
        is_live = rule.resource in ("heap", "outside_heap") and "outside_heap" in recording.series
        fine_floor, is_enough = (
            floor_of_live_bytes(series.after(first), work_done(recording), may_be_compiling=not is_read(recording))
            if is_live
            else (None, False)
        )
        setting = Setting(
            axis=recording.axis,
            floor=floor,
            fine_floor=fine_floor,
            may_fail_finely=is_enough and rule.resource == "heap",
            peaks=recording.restarts_each_round,
            comparisons=self.chances,
            ceiling=self._ceiling(rule),
            work=work_done(recording),
            settled_at=None if settled is None else float(series.position[max(settled, first)]),
            has_teardown=self.circumstances.has_teardown,
            is_resident=rule.resource == "memory" and not recording.memory_is_live,
            share_done=self.share_done,
            readings=measured(recording, "collected") if rule.resource == "heap" else None,
        )
        tree = replace(recording, members=()) if recording.restarts_each_round else recording
        members, lives = list(lasting_members(tree, rule.resource, since)), lives_of(tree, rule.resource, since)
        check = check_growth(rule, _while_running(recording, series.after(first)), members, lives, setting)
        if check.decided_by == "small_rise" and self.overtime:
            return confirmed(check, self.overtime)
        if check.run_for is not None and after_warmup:
            check = check.replace(run_for=check.run_for + since - float(series.position[0]))
            return check.saying("Add the warm-up to that.")
        return check

    def _ceiling(self, rule: Rule) -> tuple[str, float] | None:
        for other in self.checks.rules:
            if other.name == "peak" and other.resource == rule.resource and other.limit is not None:
                return "the peak limit", other.limit
        if rule.resource == "memory" and self.memory_limit and self.memory_limit < (self.machine_memory or np.inf):
            return "its memory limit", self.memory_limit
        if rule.resource == "memory" and self.machine_memory:
            return "the machine's memory", self.machine_memory
        return None


def _all_warmup(recording: Recording, rule: Rule, series: Series, warmup: Warmup) -> CheckResult:
    span = float(series.position[-1] - series.position[0])
    if warmup.kind == "rounds" and series.rounds is not None:
        run_for = _RUN_FOR_WARMUPS * span * warmup.amount / max(1.0, float(np.nanmax(series.rounds)))
        advice = format_span(_RUN_FOR_WARMUPS * warmup.amount, "round")
    else:
        run_for = _RUN_FOR_WARMUPS * max(span, warmup.amount)
        advice = format_span(run_for, recording.axis)
    message = f"The run ended before its warm-up did. Run for {advice}, or shorten the warm-up."
    return result(rule, Status.INCONCLUSIVE, message, per=rule.per or recording.axis, run_for=run_for)
