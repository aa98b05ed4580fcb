"""Whether an evenly spaced curve keeps rising. Rates are amounts per whole run, and places are shares of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from harness.analyzer.filling import late_filling
from harness.analyzer.fits import Fit, fit_line, half_interval
from harness.analyzer.stairs import STAIRS_BEGIN, staircase_gain
from harness.analyzer.stretches import Stretch, late_part, stretches_of
from harness.analyzer.views import views_of
from harness.model.recording import Floats

# Standard deviations that a failure needs. Healthy programs often creep by a percent or two, and seldom by a fifth,
# so a rise of just the floor needs most, and each factor of ten takes one off.
_CLEAR_WHEN_SMALL, _CLEAR_WHEN_LARGE = 4.6, 3.4
# Evidence this far short of clear is inconclusive. Few points cannot give much, so there less will do.
_MARGIN, _MARGIN_WHEN_FEW, _FEW_POINTS = 0.6, 1.5, 20


class Shape(IntEnum):
    LEVEL = 0
    MARGINAL = 1
    SLOWING = 2
    GROWING = 3


@dataclass(frozen=True)
class Trend:
    shape: Shape
    rate: float
    error: float  # half the width of the rate's 95% interval
    start: float  # of the stretch that was fitted
    end: float
    intercept: float
    holds_from: float  # the line lies on the curve from here on: after the step, if one was left out


class Evidence:
    """The views and fits of one curve. A steady leak only tilts them, so many leaks can be tried at little cost."""

    def __init__(self, values: Floats) -> None:
        self._views = views = views_of(values)
        self._stretches = [stretch for view in (views.level, *views.others) for stretch in stretches_of(view)]
        widest = next((view for view in reversed(views.others) if view.kind == "troughs"), None)
        self._troughs = [stretch for stretch in self._stretches if stretch.view is widest and widest.x[-1] > 0.75]
        self._late = late_part(views.level)
        self._stairs = staircase_gain(views.level, views.jumps)
        self._margin = _MARGIN_WHEN_FEW if len(values) < _FEW_POINTS else _MARGIN

    def trend(self, floor: float, comparisons: int = 1, leak: float = 0) -> Trend:
        """Less growth than `floor` is none. `comparisons` counts the chances of a false alarm that this is one of."""
        found = list(self._rises(floor, comparisons, leak))
        shape = max((shape for shape, _ in found), default=Shape.LEVEL)
        # The figures come from the surest fit. The creep leaves out the jumps, so it is the last choice.
        stretches = [stretch for each, stretch in found if each is shape]
        whole = [stretch for stretch in stretches if stretch.view.kind != "creep"]
        trends = [_trend(shape, stretch.fit, leak) for stretch in whole or stretches]
        best = _surest(trends) if trends else None
        if self._stairs is not None and self._stairs + leak >= floor:
            level = self._views.level
            counted = level.x >= STAIRS_BEGIN
            stairs = _trend(Shape.GROWING, fit_line(level.x[counted], level.y[counted]), leak)
            if best is None or shape is not Shape.GROWING or best.rate + best.error < stairs.rate - stairs.error:
                return stairs
        # Without a rise, the fit that bounds the rate most tightly: the surest may be the side of a tooth.
        levels = (_trend(shape, stretch.fit, leak) for stretch in self._stretches if stretch.view.kind != "creep")
        return best or min(levels, key=lambda trend: abs(trend.rate) + trend.error)

    def _rises(self, floor: float, comparisons: int, leak: float) -> Iterator[tuple[Shape, Stretch]]:
        filling: dict[int, float | None] = {}
        for stretch in self._stretches:
            rate, view = stretch.fit.rate + leak, stretch.view
            # A drift of about one sample's climb along a tooth may be the sampling's own.
            least = max(floor, 1.3 * self._views.resolution / (1 - stretch.fit.x[0]))
            if not stretch.shows_growth(least, leak) or self._overruled(stretch, rate, leak):
                continue
            certainty = stretch.certainty(leak)
            clear = max(_CLEAR_WHEN_LARGE, _CLEAR_WHEN_SMALL - math.log10(rate / floor))
            if certainty < clear - self._margin:
                continue
            if id(view) not in filling:
                filling[id(view)] = late_filling(view, stretch.late.scatter, leak)
            if (filled := filling[id(view)]) is None:
                # Each further comparison needs a chance that is as many times smaller.
                is_clear = certainty**2 >= clear**2 + 2 * math.log(comparisons)
                yield Shape.GROWING if is_clear else Shape.MARGINAL, stretch
            elif filled > floor:
                yield Shape.SLOWING, stretch

    def _overruled(self, stretch: Stretch, rate: float, leak: float) -> bool:
        """Whether a view that sees this curve better finds it level."""
        kind, late = stretch.view.kind, self._late
        # These see through swings, and are not needed where the late part has none.
        is_calm = late.error is not None and abs(late.rate + leak) + 8 * late.scatter < rate / 3
        if is_calm and kind in ("troughs", "creep"):
            return True
        # What comes back in every cycle is not lost, however the peaks grow.
        fits = [each.fit for each in self._troughs]
        troughs = next((fit for fit in fits if fit.x[0] >= stretch.fit.x[0]), None)
        if troughs is None and fits and fits[-1].x[-1] > 0.85:
            troughs = fits[-1]
        return kind != "troughs" and troughs is not None and troughs.rate + leak + 1.5 * troughs.error < rate / 2


def _surest(trends: list[Trend]) -> Trend:
    """Or a longer one that says the same, since it shows more of the rise."""
    surest = min(trends, key=lambda trend: trend.error)
    alike = [trend for trend in trends if abs(trend.rate - surest.rate) + trend.error <= 0.05 * surest.rate]
    return min(alike or [surest], key=lambda trend: trend.start)


def _trend(shape: Shape, fit: Fit, leak: float) -> Trend:
    error = half_interval(fit.error, fit.freedom)
    return Trend(shape, fit.rate + leak, error, float(fit.x[0]), float(fit.x[-1]), fit.intercept, fit.holds_from)
