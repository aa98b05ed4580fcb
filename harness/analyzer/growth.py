"""The growth rule: from a curve's trend to a verdict, with its rates and its sentences."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.analyzer.curve import Curve, Series, make_curve, rounds_per_position
from harness.analyzer.limits import nothing_to_judge, result
from harness.analyzer.trend import Evidence, Shape, Trend
from harness.model.checks import Rule
from harness.model.recording import Floats
from harness.model.status import Status
from harness.model.units import DAY, MB, Axis, format_duration, format_span, plural
from harness.model.verdict import CheckResult, Line

# Less growth than this, over the whole run, is too small to matter.
FLOOR_SHARE = 0.01
FLOOR_BYTES = MB
FLOOR_COUNT = 4

# A cache that is half way to level at the end of this run is level by two thirds of one this many times as long.
_LONGER = 3
_MOST_OF_IT = 0.7
_ROUNDING_ERROR = 1e-6  # what the fit of a level curve leaves, which is no rate to report


@dataclass(frozen=True)
class Setting:
    """What a growth check needs to know beyond its own samples."""

    axis: Axis
    peaks: bool  # judge each round's peak
    looks: int
    ceiling: tuple[str, float] | None  # what growth would run into, and its amount


@dataclass(frozen=True)
class _Judged:
    curve: Curve
    trend: Trend
    status: Status
    lengths: dict[Axis, float]  # of the curve, in each unit that a rate can be given in
    member: str | None = None


def check_growth(
    rule: Rule, series: Series, members: Sequence[tuple[str, Series]], setting: Setting, *, brief: bool = False
) -> CheckResult:
    """`brief` leaves out the search for `detectable`."""
    curve = make_curve(series, setting.axis, peaks=setting.peaks)
    if curve.count < curve.needed:
        return _too_short(rule, curve, setting)
    lengths = _lengths(curve, series, setting.axis)
    if rule.limit is not None and rule.per not in lengths:
        lacks = "rounds" if rule.per == "round" else "times"
        return nothing_to_judge(rule, f"the limit is by the {rule.per}, and this recording has no {lacks}")
    evidence = Evidence(curve.values)
    tree = _judge(rule, curve, evidence, lengths, setting.looks)
    if growing := _growing_members(rule, members, setting):
        most = max(growing, key=lambda judged: judged.trend.rate)
        # Where several workers leak alike, one worker's rate would understate it.
        if len(growing) > 1 and tree.status is Status.FAIL and most.trend.rate < _MOST_OF_IT * tree.trend.rate:
            check = _describe(rule, tree, tree, setting, None)
            return check.saying(f"{len(growing):,} of its processes grow, {most.member} the most.")
        return _describe(rule, most, tree, setting, None)
    if tree.status is not Status.PASS or brief:
        return _describe(rule, tree, tree, setting, None)

    def fails_with(leak: float) -> bool:
        return _judge(rule, curve, evidence, lengths, setting.looks, leak).status is Status.FAIL

    guess = max(_floor(rule, curve.values), 2 * tree.trend.error)
    return _describe(rule, tree, tree, setting, _smallest(fails_with, guess))


def _lengths(curve: Curve, series: Series, axis: Axis) -> dict[Axis, float]:
    lengths = {axis: curve.span, curve.unit: curve.length}
    if "round" not in lengths and (pace := rounds_per_position(series)):
        lengths["round"] = curve.span * pace
    return {unit: length for unit, length in lengths.items() if length > 0}


def _floor(rule: Rule, values: Floats) -> float:
    """A written rate says what matters, so it takes the place of the share of the footprint."""
    least = FLOOR_BYTES if rule.signal.unit == "bytes" else FLOOR_COUNT
    return least if rule.limit is not None else max(least, FLOOR_SHARE * float(np.median(values)))


def _judge(
    rule: Rule, curve: Curve, evidence: Evidence, lengths: dict[Axis, float], comparisons: int, leak: float = 0
) -> _Judged:
    trend = evidence.trend(_floor(rule, curve.values), comparisons, leak)
    if abs(trend.rate) < _ROUNDING_ERROR:
        trend = replace(trend, rate=0.0)
    allowed = rule.limit * lengths[rule.per] * (1 + 1e-9) if rule.limit is not None and rule.per else None
    if trend.shape is Shape.LEVEL or (allowed is not None and trend.rate + trend.error <= allowed):
        status = Status.PASS
    elif trend.shape is Shape.GROWING and (not allowed or trend.rate - trend.error > allowed):
        status = Status.FAIL
    else:
        status = Status.INCONCLUSIVE
    return _Judged(curve, trend, status, lengths)


def _growing_members(rule: Rule, members: Sequence[tuple[str, Series]], setting: Setting) -> list[_Judged]:
    """Each is one more chance of a false alarm, so each needs clearer evidence."""
    growing = []
    for name, series in members:
        curve = make_curve(series, setting.axis)
        lengths = _lengths(curve, series, setting.axis)
        if curve.count >= curve.needed and (rule.limit is None or rule.per in lengths):
            judged = _judge(rule, curve, Evidence(curve.values), lengths, setting.looks * (len(members) + 1) ** 2)
            if judged.status is Status.FAIL:
                growing.append(replace(judged, member=name))
    return growing


def _smallest(fails_with: Callable[[float], bool], guess: float) -> float:
    """The smallest leak that fails, to within a twentieth."""
    high = guess
    while not fails_with(high) and high < guess * 2**60:
        high *= 2
    low = high / 2
    while high <= guess and low > guess / 2**10 and fails_with(low):
        high, low = low, low / 2
    for _ in range(4):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if fails_with(middle) else (middle, high)
    return high


def _too_short(rule: Rule, curve: Curve, setting: Setting) -> CheckResult:
    noun = "round" if curve.unit == "round" else "sample"
    message = f"Too short to judge growth: {plural(curve.count, noun)}, and it takes at least {curve.needed}."
    run_for = None
    if curve.span > 0:
        run_for = curve.span / max(1, curve.count - 1) * 2 * curve.needed
        advice = plural(2 * curve.needed, "round") if curve.unit == "round" else format_span(run_for, setting.axis)
        message += f" Run for {advice} or more."
    else:
        message += " Run for longer, or sample more often."
    return result(rule, Status.INCONCLUSIVE, message, per=rule.per or setting.axis, run_for=run_for)


def _describe(rule: Rule, judged: _Judged, tree: _Judged, setting: Setting, detectable: float | None) -> CheckResult:
    curve, trend, lengths = judged.curve, judged.trend, judged.lengths
    per = rule.per or (setting.axis if setting.axis in lengths else curve.unit)
    start, end = curve.position_at(trend.holds_from), curve.position_at(trend.end)
    start_value, end_value = (trend.intercept + trend.rate * place for place in (trend.holds_from, trend.end))
    check = result(
        rule,
        judged.status,
        _sentences(rule, judged, detectable),
        per=per,
        value=trend.rate / lengths[per],
        interval=((trend.rate - trend.error) / lengths[per], (trend.rate + trend.error) / lengths[per]),
        detectable=None if detectable is None else detectable / lengths[per],
        member=judged.member,
        rate_per_second=trend.rate / lengths["second"] if "second" in lengths else None,
        rate_per_round=trend.rate / lengths["round"] if "round" in lengths else None,
        fit=Line(start=start, end=end, start_value=start_value, end_value=end_value),
        warmup_end=curve.position_at(trend.start),
    )
    if judged.status is Status.INCONCLUSIVE:
        advice = format_span(_LONGER * curve.length, curve.unit)
        return check.replace(run_for=_LONGER * curve.span).saying(f"Run for {advice} to tell.")
    if trend.shape is Shape.GROWING and setting.ceiling and "second" in lengths:
        what, amount = setting.ceiling
        # The whole tree is what runs out, and several of its members may grow.
        rate = max(trend.rate / lengths["second"], tree.trend.rate / tree.lengths.get("second", math.inf))
        now = float(np.median(tree.curve.values[-max(3, len(tree.curve.values) // 8) :]))
        seconds = max(0.0, (amount - now) / rate)
        ceiling = f"{what} ({rule.signal.amount(amount)})"
        when = "more than a year" if seconds > 365 * DAY else format_duration(seconds)
        check = check.replace(limit_reached_in_s=seconds)
        return check.saying(f"At this rate it reaches {ceiling} in {when}." if seconds else f"It is past {ceiling}.")
    return check


def _sentences(rule: Rule, judged: _Judged, detectable: float | None) -> str:
    curve, trend = judged.curve, judged.trend
    unit = rule.per or ("round" if "round" in judged.lengths else curve.unit)

    def rate(amount: float, per: Axis = unit) -> str:
        return rule.signal.rate(amount / judged.lengths[per], per)

    def rates(amount: float) -> str:
        others = [per for per in judged.lengths if per != unit]
        return rate(amount) + "".join(f", or {rate(amount, per)}" for per in others)

    words = rule.signal.label
    subject = words[0].upper() + words[1:] if rule.signal.unit == "bytes" else f"The number of {words}"
    if judged.member:
        subject = f"The {'private memory' if rule.resource == 'memory' else f'number of {words}'} of {judged.member}"
    low, high = rate(max(0.0, trend.rate - trend.error)), rate(trend.rate + trend.error)
    interval = "" if low == high else f" (between {low} and {high})"
    stretch = format_span((1 - trend.start) * curve.length, curve.unit)
    gained = rule.signal.amount(round(trend.rate * (1 - trend.start)))
    grows = f"{subject} grows by {rates(trend.rate)}{interval}: {gained} in the last {stretch}."
    limit = None if rule.limit is None else rule.signal.rate(rule.limit, unit)

    if judged.status is Status.FAIL:
        return grows + (f" That is above the limit of {limit}." if limit else "")
    if judged.status is Status.PASS:
        verdict = f"No sustained growth of {words}."
        if trend.shape is not Shape.LEVEL:
            verdict = f"{grows} That is within the limit of {limit}."
        more = "a further " if trend.shape is not Shape.LEVEL else ""
        return verdict + (f" This run would have caught {more}{rates(detectable)}." if detectable else "")
    if trend.shape is Shape.SLOWING:
        return f"{subject} rose until late in the run but is slowing, so it may be a cache that is still filling."
    if trend.shape is Shape.GROWING:
        return f"{grows} That is too close to the limit of {limit} to call."
    return (
        f"{subject} may be growing, by about {rates(trend.rate)}, but the rise is not clear of the curve's own swings."
    )
