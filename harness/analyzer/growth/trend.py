"""Whether an evenly spaced curve keeps rising, and at what rate."""

from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import cache

import numpy as np

from harness.analyzer.growth import tuning
from harness.analyzer.growth.criteria import CRITERIA, Rise, WholeCurve, first_unmet, late_filling
from harness.analyzer.growth.fits import Fit, fit_line, half_interval
from harness.analyzer.growth.steps import are_shrinking, rare_steps_rate, regular_gain, staircase_gain
from harness.analyzer.growth.tails import late_part, tails_of
from harness.analyzer.growth.views import views_of
from harness.model.recording import Floats
from harness.model.verdict import Criterion, Decider


class Shape(IntEnum):
    LEVEL = auto()
    MARGINAL = auto()
    SLOWING = auto()
    GROWING = auto()


@dataclass(frozen=True)
class Estimate:
    shape: Shape
    decided_by: Decider
    rate: float
    error: float  # half the width of the rate's 95% interval
    start: float  # of the tail that was fitted
    end: float
    intercept: float
    holds_from: float  # the line lies on the curve from here on: after the step, if one was left out
    fit: Fit

    @property
    def is_straight(self) -> bool:
        is_calm = self.fit.scatter <= tuning.STRAIGHT * self.rate * (self.end - self.start)
        return is_calm and self.fit.early_rate < tuning.BENT * self.rate


class TrendFinder:
    """The views and fits of one curve. A steady leak only tilts them, so many leaks can be tried at little cost."""

    def __init__(self, values: Floats) -> None:
        self._views = views = views_of(values)
        self._tails = [tail for view in (views.level, *views.others) for tail in tails_of(view)]
        widest = next((view for view in reversed(views.others) if view.kind == "troughs"), None)
        self._around = WholeCurve(
            late=late_part(views.level),
            troughs=[tail.fit for tail in self._tails if tail.view is widest and widest.x[-1] > tuning.TROUGHS_REACH],
            resolution=views.resolution,
            margin=tuning.MARGIN_WHEN_FEW if len(values) < tuning.FEW_POINTS else tuning.MARGIN,
            late_filling=cache(late_filling),
        )
        self._stairs = staircase_gain(views.level.x, views.level.y, views.jumps)
        self._regular = regular_gain(views.level.y, views.all_jumps)
        self._troughs = widest if self._around.troughs else None

    def estimate(self, floor: float, comparisons: int = 1, leak: float = 0) -> Estimate:
        """Less growth than `floor` is none. `comparisons` counts the chances of a false alarm that this is one of."""
        rises = [Rise(tail, self._around, floor, leak) for tail in self._tails]
        unmet = [first_unmet(rise) for rise in rises]
        shapes = [_shape(rise, criterion, comparisons) for rise, criterion in zip(rises, unmet, strict=True)]
        shape = max(shapes, default=Shape.LEVEL)
        decider = _decider(shape, unmet)
        best = None
        if shape is not Shape.LEVEL:
            # The figures come from the surest fit. The creep leaves out the jumps, so it is the last choice.
            tails = [tail for tail, each in zip(self._tails, shapes, strict=True) if each is shape]
            whole = [tail for tail in tails if tail.view.kind != "creep"]
            best = _surest([_estimate(shape, decider, tail.fit, leak) for tail in whole or tails])
        stairs = self._staircase(floor, leak)
        if stairs and (
            best is None or shape is not Shape.GROWING or best.rate + best.error < stairs.rate - stairs.error
        ):
            best = stairs
        if best and best.shape is Shape.GROWING and not leak and self._is_all_shrinking_steps():
            return replace(best, shape=Shape.SLOWING, decided_by="not_slowing")
        # Without a rise, the fit that bounds the rate most tightly: the surest may be the side of a tooth.
        levels = (_estimate(shape, decider, tail.fit, leak) for tail in self._tails if tail.view.kind != "creep")
        return best or min(levels, key=lambda estimate: abs(estimate.rate) + estimate.error)

    @property
    def unexplained_rate(self) -> float:
        """What the curve gained late in the run, or in rare steps, although no line shows a leak."""
        view = self._troughs or self._views.level
        since = min(int(np.searchsorted(view.x, tuning.LATE)), len(view.x) - 2)
        blocks = 1 if self._troughs else min(tuning.BOUND_BLOCKS, (len(view.x) - since) // 2)
        (x0, y0), (x1, y1) = (
            (np.median(view.x[part]), np.median(view.y[part]))
            for part in (slice(since, since + blocks), slice(-blocks, None))
        )
        return max(float((y1 - y0) / (x1 - x0)), rare_steps_rate(self._views.jumps))

    def _staircase(self, floor: float, leak: float) -> Estimate | None:
        level = self._views.level
        counted = level.x >= tuning.STAIRS_BEGIN
        if self._regular is not None and self._regular[0] + leak >= floor:
            rate, line = self._regular[1], fit_line(level.x[counted], level.y[counted])
            through_the_middle = replace(line, rate=rate, intercept=float((line.y - rate * line.x).mean()))
            return _estimate(Shape.GROWING, "staircase", through_the_middle, leak)
        if self._stairs is not None and self._stairs + leak >= floor:
            return _estimate(Shape.GROWING, "staircase", fit_line(level.x[counted], level.y[counted]), leak)
        return None

    def _is_all_shrinking_steps(self) -> bool:
        level, jumps = self._views.level, self._views.jumps
        between_steps = level.y[-1] - level.y[0] - jumps.sizes.sum()
        return are_shrinking(jumps.sizes) and bool(between_steps < jumps.sizes[-1])


def _shape(rise: Rise, unmet: Criterion | None, comparisons: int) -> Shape:
    if unmet is None:
        return Shape.GROWING if rise.is_beyond_doubt(comparisons) else Shape.MARGINAL
    return Shape.SLOWING if unmet == "not_slowing" and (rise.late_filling or 0) > rise.floor else Shape.LEVEL


def _decider(shape: Shape, unmet: list[Criterion | None]) -> Decider:
    """On a level curve, the criterion that stopped the tail which came furthest."""
    if shape is Shape.LEVEL:
        return next((criterion for criterion in reversed(CRITERIA) if criterion in unmet), "matters")
    deciders: dict[Shape, Decider] = {Shape.MARGINAL: "clear", Shape.SLOWING: "not_slowing", Shape.GROWING: "all_met"}
    return deciders[shape]


def _surest(estimates: list[Estimate]) -> Estimate:
    """Or a longer one that says the same, since it shows more of the rise."""
    surest = min(estimates, key=lambda each: each.error)
    alike = [each for each in estimates if abs(each.rate - surest.rate) + each.error <= tuning.SAME_RATE * surest.rate]
    return min(alike or [surest], key=lambda each: each.start)


def _estimate(shape: Shape, decider: Decider, fit: Fit, leak: float) -> Estimate:
    error, start, end = half_interval(fit.error, fit.freedom), float(fit.x[0]), float(fit.x[-1])
    return Estimate(shape, decider, fit.rate + leak, error, start, end, fit.intercept, fit.holds_from, fit)
