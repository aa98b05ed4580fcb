"""One curve held against a growth rule, in figures."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from harness.analyzer.growth import tuning
from harness.analyzer.growth.curve import Curve
from harness.analyzer.growth.trend import Estimate, Shape, TrendFinder
from harness.analyzer.series import Series, rounds_per_position
from harness.model.checks import Rule
from harness.model.status import Status
from harness.model.units import Axis

# A curve's length in each unit that a rate can be given in.
Lengths = dict[Axis, float]


@dataclass(frozen=True)
class Assessment:
    curve: Curve
    lengths: Lengths
    estimate: Estimate
    status: Status
    member: str | None = None
    detectable: float | None = None  # like the estimate's rate, per whole curve


def lengths_of(curve: Curve, series: Series, axis: Axis) -> Lengths:
    lengths = {axis: curve.span, curve.unit: curve.length}
    if "round" not in lengths and (pace := rounds_per_position(series)):
        lengths["round"] = curve.span * pace
    return {unit: length for unit, length in lengths.items() if length > 0}


class Assessor:
    def __init__(self, rule: Rule, curve: Curve, lengths: Lengths, least: float, comparisons: int) -> None:
        """`least` is the growth that is too small to matter, whatever the footprint."""
        self._curve, self._lengths, self._comparisons = curve, lengths, comparisons
        self._finder = TrendFinder(curve.values)
        self._allowed = None
        # A written rate says what matters, so it takes the place of the share of the footprint.
        if rule.limit is not None and rule.per:
            self._floor, self._allowed = least, rule.limit * lengths[rule.per] * (1 + tuning.TINY)
        else:
            self._floor = max(least, tuning.FLOOR_SHARE * float(np.median(curve.values)))

    def assess(self, leak: float = 0) -> Assessment:
        estimate, allowed = self._finder.estimate(self._floor, self._comparisons, leak), self._allowed
        if abs(estimate.rate) < tuning.ROUNDING_ERROR:
            estimate = replace(estimate, rate=0.0)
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
        return Assessment(self._curve, self._lengths, estimate, status)

    def with_detectable(self, passed: Assessment) -> Assessment:
        guess = max(self._floor, 2 * passed.estimate.error)
        return replace(passed, detectable=_smallest(lambda leak: self.assess(leak).status is Status.FAIL, guess))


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
