"""The six criteria that a rise has to meet to be a leak."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.analyzer.growth import tuning
from harness.analyzer.growth.fits import Fit, fit_line, fit_line_past_step, sigmas
from harness.analyzer.growth.tails import LatePart, Tail
from harness.analyzer.growth.views import View
from harness.model.verdict import Criterion


@dataclass(frozen=True)
class WholeCurve:
    """What the criteria know of the curve beside the tail itself."""

    late: LatePart  # of the level view
    troughs: Sequence[Fit]  # the tails of the widest troughs
    resolution: float
    margin: float  # evidence this many standard deviations short of clear is still worth a doubt
    late_filling: Callable[[View, float, float], float | None]


@dataclass(frozen=True)
class Rise:
    """A tail with a steady `leak` added to it. Less growth than `floor` is none."""

    tail: Tail
    around: WholeCurve
    floor: float
    leak: float

    @cached_property
    def rate(self) -> float:
        return self.tail.fit.rate + self.leak

    @cached_property
    def least_amount(self) -> float:
        start = float(self.tail.fit.x[0])
        least = max(self.floor, tuning.FLOOR_OF_SAMPLING * self.around.resolution / (1 - start))
        return tuning.FLOOR_NEARLY * (least * tuning.FLOOR_OF_CREEP if self.tail.view.kind == "creep" else least)

    @cached_property
    def lasting_amount(self) -> float | None:
        """How much was lost in all, at the least. None for what may be the rising side of a wave or a tooth."""
        tail, fit, rate = self.tail, self.tail.fit, self.rate
        start = float(fit.x[0])
        x, y = tail.view.x[: tail.first], tail.view.y[: tail.first]
        # A leak that was there all along has the earlier curve on or under its line.
        tolerance = tuning.UNDER_LINE_SCATTERS * fit.scatter + tuning.UNDER_LINE_SHARE * rate
        if not tail.first or (y - fit.intercept - fit.rate * x).max() <= tolerance:
            return (rate - tuning.FLOOR_ERRORS * fit.error) * min(1, (1 - start) / tuning.FLOOR_SEEN)
        if start <= tuning.LONG_RISE and fit.early_rate + self.leak >= tuning.LONG_RISE_EARLY * rate:
            return tuning.FLOOR_NEARLY * rate * (1 - start)
        return None

    @cached_property
    def amount_above_earlier_levels(self) -> float:
        tail, fit, rate = self.tail, self.tail.fit, self.rate
        start, end = float(fit.x[0]), float(fit.x[-1])
        earlier = tail.view.y[: tail.first] + self.leak * tail.view.x[: tail.first]
        fall = float((np.maximum.accumulate(earlier) - earlier).max())
        gained, rise = fit.intercept + rate * end - float(earlier.max()), rate * (end - start)
        return 0 if gained < tuning.NEW_HIGH * rise or rise < fall else gained + rate * (1 - end)

    @cached_property
    def certainty(self) -> float:
        """In standard deviations. Only falls are noise: a curve that rises unevenly but never falls is sure to rise."""
        fit, kind, scatter = self.tail.fit, self.tail.view.kind, self.tail.fit.scatter
        if kind in ("level", "creep") and len(fit.x) >= tuning.FEWEST_FOR_FALLS:
            y = fit.y + self.leak * fit.x
            falls = np.maximum.accumulate(y) - np.minimum.accumulate(y[::-1])[::-1]
            scatter = min(scatter, tuning.SCATTER_PER_FALL * math.sqrt(falls @ falls / len(y)))
        credit = tuning.TROUGH_CREDIT if kind == "troughs" else 0
        return sigmas(self.rate, scatter * fit.leverage, fit.freedom) + credit

    @property
    def certainty_needed(self) -> float:
        return max(tuning.CLEAR_WHEN_LARGE, tuning.CLEAR_WHEN_SMALL - math.log10(self.rate / self.floor))

    @property
    def late_filling(self) -> float | None:
        return self.around.late_filling(self.tail.view, self.tail.late.scatter, self.leak)

    def is_beyond_doubt(self, comparisons: int) -> bool:
        """Each further chance of a false alarm needs one that is as many times smaller."""
        return self.certainty**2 >= self.certainty_needed**2 + 2 * math.log(comparisons)


def matters(rise: Rise) -> bool:
    if rise.rate <= 0:
        return False
    if rise.lasting_amount is not None:
        return rise.lasting_amount >= rise.least_amount
    seen = rise.rate * (1 - float(rise.tail.fit.x[0]))
    return seen >= rise.least_amount or rise.amount_above_earlier_levels >= rise.least_amount


def is_new_high(rise: Rise) -> bool:
    return rise.lasting_amount is not None or rise.amount_above_earlier_levels >= rise.least_amount


def goes_on(rise: Rise) -> bool:
    fit, late, rate = rise.tail.fit, rise.tail.late, rise.rate
    late_rate = late.rate
    if fit.x[0] <= tuning.WHOLE_RUN:
        if late.rate_past_fall is not None and abs(late.rate_past_fall - fit.rate) < tuning.AS_BEFORE * rate:
            return True  # one collection took a little back, and it went on as before
        if fit.scatter < tuning.AS_EVEN_AS_STAIRS * rate:
            late_rate = max(late_rate, late.rate_with_step)
    if fit.early_rate + rise.leak < tuning.BENT * rate:
        doubt = fit.scatter / (1 - tuning.LATE) if late.error is None else late.error
        late_rate += min(doubt, tuning.EXCUSED * rate)
    return late_rate + rise.leak >= tuning.STILL_GOING * rate


def is_kept(rise: Rise) -> bool:
    """What comes back in every cycle is not lost, however the peaks grow."""
    kind, late, fits = rise.tail.view.kind, rise.around.late, rise.around.troughs
    # These views see through swings, and are not believed where the late part is level and has none.
    swing = abs(late.rate + rise.leak) + tuning.CALM_SCATTERS * late.scatter
    if kind in ("troughs", "creep") and late.error is not None and swing < tuning.CALM_SHARE * rise.rate:
        return False
    troughs = next((fit for fit in fits if fit.x[0] >= rise.tail.fit.x[0]), None)
    if troughs is None and fits and fits[-1].x[-1] > tuning.TROUGHS_REACH_LATE:
        troughs = fits[-1]
    if kind == "troughs" or troughs is None:
        return True
    return troughs.rate + rise.leak + tuning.TROUGHS_ERRORS * troughs.error >= tuning.TROUGHS_SHARE * rise.rate


def is_clear(rise: Rise) -> bool:
    """Or nearly so: `Rise.is_beyond_doubt` tells a failure from a doubt."""
    return rise.certainty >= rise.certainty_needed - rise.around.margin


def is_not_slowing(rise: Rise) -> bool:
    return rise.late_filling is None


# In the order in which they are asked.
CRITERIA: dict[Criterion, Callable[[Rise], bool]] = {
    "matters": matters,
    "new_high": is_new_high,
    "goes_on": goes_on,
    "kept": is_kept,
    "clear": is_clear,
    "not_slowing": is_not_slowing,
}


def first_unmet(rise: Rise) -> Criterion | None:
    return next((name for name, is_met in CRITERIA.items() if not is_met(rise)), None)


_FILLING_TIMES = np.geomspace(*tuning.FILLING_TIMES)


def late_filling(view: View, late_scatter: float, leak: float) -> float | None:
    """If a filling cache explains the view, how much it still rose in the last third."""
    x, y = view.x, view.y + leak * view.x
    last = x >= tuning.LAST_QUARTER
    if last.sum() < 2 or fit_line(x[last], y[last]).rate > tuning.SLOWED * (y[-1] - y[0]) / (x[-1] - x[0]):
        return None
    for start in tuning.FILLING_STARTS:
        along, rise = x[x >= start], y[x >= start] - y[x >= start].mean()
        if len(along) < tuning.FILLING_FEWEST_POINTS:
            break
        # The logarithm is how a cache with a few popular keys fills.
        shapes = np.vstack([-np.exp(-(along - along[0]) / _FILLING_TIMES[:, None]), np.log(along)])
        shapes -= shapes.mean(axis=1, keepdims=True)
        fitted = shapes * (shapes @ rise / (shapes * shapes).sum(axis=1))[:, None]
        best = fitted[((rise - fitted) ** 2).sum(axis=1).argmin()]
        squares = (rise - best) ** 2
        variance = squares.sum() / (len(along) - tuning.FILLING_PARAMETERS)
        bends = variance < tuning.FILLING_LEAVES * fit_line_past_step(along, rise).scatter ** 2
        fits_late = squares[along >= tuning.LATE].mean() <= tuning.FILLING_AS_WELL * late_scatter**2
        if bends and best[-1] > best[0] and fits_late:
            return float(best[-1] - np.interp(tuning.FILLING_RECENT, along, best))
    return None
