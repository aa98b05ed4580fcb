"""One curve held against a growth rule, in figures."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from harness.analyzer.growth import tuning
from harness.analyzer.growth.curve import Curve
from harness.analyzer.growth.fits import fit_line
from harness.analyzer.growth.trend import Estimate, Shape, TrendFinder
from harness.analyzer.series import Series, rounds_per_position
from harness.model.checks import Rule
from harness.model.status import Status
from harness.model.verdict import Decider
from harness.text.units import Axis

# A curve's length in each unit that a rate can be given in.
Lengths = dict[Axis, float]


@dataclass(frozen=True)
class Setting:
    """What a growth check needs to know beyond its own samples."""

    axis: Axis
    floor: float  # less growth than this is too small to matter, whatever the footprint
    fine_floor: float | None = None  # of live bytes, which hide nothing: a straight rise of this much can be told
    may_fail_finely: bool = False  # enough work was done for such a rise to be no mere warm-up
    peaks: bool = False  # judge each round's peak
    comparisons: int = 1  # the chances of a false alarm that this is one of
    ceiling: tuple[str, float] | None = None  # what growth would run into, and its amount
    work: Series | None = None  # how much had been done at each time
    settled_at: float | None = None  # where the curve joined its later level
    readings: Series | None = None  # all that were taken, where the curve has only some of them
    has_teardown: bool = False  # the program ended by itself, in good order
    is_resident: bool = False  # the curve is of resident memory, in which a leak can hide
    # Of a run that may go on: how much of its longest has passed. Nothing is then worked out that only a report needs.
    share_done: float | None = None


@dataclass(frozen=True)
class Assessment:
    """Like the estimate's, its rates are amounts per whole curve."""

    curve: Curve
    lengths: Lengths
    estimate: Estimate
    status: Status
    detectable: float | None = None
    at_most: float | None = None
    member: str | None = None
    lives: int | None = None  # the curve is the typical one of so many lives
    kind: str | None = None  # what they are lives of
    is_resident: bool = False
    remarks: tuple[str, ...] = ()

    def saying(self, remark: str) -> "Assessment":
        return replace(self, remarks=(*self.remarks, remark))

    def doubted(self, decider: Decider) -> "Assessment":
        estimate = replace(self.estimate, decided_by=decider)
        return replace(self, status=Status.INCONCLUSIVE, estimate=estimate, at_most=None, detectable=None)

    def bounded_by(self, other: "Assessment") -> "Assessment":
        """With the looser of the two bounds."""
        if self.at_most is None or other.at_most is None:
            return self
        return replace(self, at_most=max(self.at_most, other.at_most * self.curve.span / other.curve.span))


def lengths_of(curve: Curve, series: Series, setting: Setting) -> Lengths:
    lengths = {setting.axis: curve.span, curve.unit: curve.length}
    if "round" not in lengths and (pace := rounds_per_position(series)):
        lengths["round"] = curve.span * pace
    if setting.work is not None:
        lengths["request"] = _work_in(curve, setting.work, 0, 1)
    return {unit: length for unit, length in lengths.items() if length > 0}


def _work_in(curve: Curve, work: Series, start: float, end: float) -> float:
    """In the whole curve, at the pace of this part of it. That is fitted just as the curve's rate is."""
    places = np.linspace(start, end, tuning.BLOCKS)
    positions = np.interp(places, np.linspace(0, 1, len(curve.position)), curve.position)
    return fit_line(places, np.interp(positions, work.position, work.values)).rate


class Assessor:
    def __init__(self, rule: Rule, curve: Curve, lengths: Lengths, setting: Setting) -> None:
        self._rule, self._curve, self._lengths, self._setting = rule, curve, lengths, setting
        self._finder = TrendFinder(curve.values)
        # Growth above the first floor fails, and growth above the second is no pass.
        self._floor = self._least = setting.floor
        self._finest = min(setting.floor, setting.fine_floor or math.inf)
        if rule.limit is None:
            self._floor = max(setting.floor, tuning.FLOOR_SHARE * float(np.median(curve.values)))
        elif (allowed := self._allowed(lengths)) and rule.signal.unit == "bytes":
            self._least = min(setting.floor, max(allowed, tuning.LIMIT_FLOOR * setting.floor))

    def assess(self) -> Assessment:
        assessment = self._against(self._floor)
        if assessment.status is not Status.PASS:
            return assessment
        if (allowed := self._allowed(self._lengths)) and self._rule.signal.unit == "bytes":
            far_above = self._against(min(self._floor, max(tuning.FAR_ABOVE * allowed, tuning.LEAST_STRAIGHT_BYTES)))
            estimate = far_above.estimate
            is_far_above = estimate.rate - estimate.error >= tuning.FAR_ABOVE * allowed
            if far_above.status is Status.FAIL and is_far_above and estimate.is_straight:
                return far_above
        if self._setting.may_fail_finely and self._finest < self._floor:
            fine = self._against(self._finest)
            if fine.status is Status.FAIL and fine.estimate.is_straight:
                return replace(fine, estimate=replace(fine.estimate, decided_by="small_rise"))
        if self._least < self._floor:
            finer = self._against(self._least)
            is_seen = finer.estimate.rate * (1 - finer.estimate.start) >= tuning.FLOOR_NEARLY * self._least
            if finer.status is Status.FAIL and is_seen and finer.estimate.is_straight:
                return finer.doubted("matters")
        if (share_done := self._setting.share_done) is None:
            return assessment
        # An early end must not cost a detection, so a run goes on if what it shows could matter by the end.
        harmless = max(self._floor * max(share_done, tuning.LIMIT_FLOOR), self._allowed(assessment.lengths) or 0)
        if self._setting.fine_floor and self._against(self._finest * share_done).status is Status.FAIL:
            harmless = self._allowed(assessment.lengths) or 0
        return assessment if self._most_seen(assessment.estimate) <= harmless else assessment.doubted("clear")

    def _most_seen(self, estimate: Estimate) -> float:
        return max(0.0, estimate.rate + tuning.BOUND_ERRORS * estimate.error, self._finder.unexplained_rate)

    def with_bounds(self, assessment: Assessment) -> Assessment:
        if assessment.status is not Status.PASS or self._setting.share_done is not None:
            return assessment
        estimate = assessment.estimate
        floor = self._finest if self._setting.may_fail_finely else self._floor
        detectable = _smallest(lambda leak: self._would_fail(leak, floor), max(floor, 2 * estimate.error))
        # So much may lie in memory that the process already holds, or under the curve's swings.
        hidden = self._finest
        if estimate.shape is Shape.LEVEL and self._floor == hidden and self._rule.limit is None:
            hidden = max(hidden, detectable)
        elif estimate.shape is Shape.LEVEL:
            hidden = max(hidden, _smallest(self._would_show, max(hidden, 2 * estimate.error)))
        return replace(assessment, detectable=detectable, at_most=self._most_seen(estimate) + hidden)

    def _would_fail(self, leak: float, floor: float) -> bool:
        finely = self._against(floor, leak) if floor < self._floor else None
        is_told_finely = finely is not None and finely.status is Status.FAIL and finely.estimate.is_straight
        return is_told_finely or self._against(self._floor, leak).status is Status.FAIL

    def _would_show(self, leak: float) -> bool:
        return self._finder.estimate(self._finest, self._setting.comparisons, leak).shape is Shape.GROWING

    def _allowed(self, lengths: Lengths) -> float | None:
        limit, per = self._rule.limit, self._rule.per
        return limit * lengths[per] * (1 + tuning.TINY) if limit is not None and per else None

    def _against(self, floor: float, leak: float = 0) -> Assessment:
        estimate, lengths = self._finder.estimate(floor, self._setting.comparisons, leak), self._lengths
        if abs(estimate.rate) < tuning.ROUNDING_ERROR:
            estimate = replace(estimate, rate=0.0)
        # Work need not come evenly, so its pace is taken where the line was fitted.
        if (work := self._setting.work) and (done := _work_in(self._curve, work, estimate.start, estimate.end)) > 0:
            lengths = lengths | {"request": done}
        allowed = self._allowed(lengths)
        if estimate.shape is Shape.LEVEL:
            status = Status.PASS
        elif allowed is not None and estimate.rate + estimate.error <= allowed:
            status, estimate = Status.PASS, replace(estimate, decided_by="limit")
        elif estimate.shape is not Shape.GROWING:
            status = Status.INCONCLUSIVE
        elif not allowed or estimate.rate - estimate.error > allowed:
            status = Status.FAIL
        else:
            status, estimate = Status.INCONCLUSIVE, replace(estimate, decided_by="limit")
        return Assessment(self._curve, lengths, estimate, status)


def _smallest(fails_with: Callable[[float], bool], guess: float) -> float:
    lowest, highest = (guess * factor for factor in tuning.SEARCH_RANGE)
    high = guess
    while not fails_with(high) and high < highest:
        high *= 2
    low = high / 2
    while high <= guess and low > lowest and fails_with(low):
        high, low = low, low / 2
    for _ in range(tuning.SEARCH_HALVINGS):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if fails_with(middle) else (middle, high)
    return high
