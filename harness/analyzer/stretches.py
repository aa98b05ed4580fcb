"""The stretches of a view that run to the end of the run, and what it takes for one to show a leak.

Rates are amounts per whole run, and places are shares of it. `leak` is a steady rate added to the curve.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.analyzer.fits import Fit, fit_line, fit_line_past_step, sigmas
from harness.analyzer.views import LATE, View
from harness.model.recording import Floats

# Up to where warm-up may end, and one more for a leak that starts two thirds in.
_STARTS = (0.05, 0.2, 0.35, 0.5, LATE, 0.68)
_FEWEST_POINTS = 4
# After warm-up must have ended, the curve still rises at this share of the stretch's rate.
_STILL_GOING = 0.4
# Noise may excuse this much of that, as a share of the rate, unless the first half was this much steeper.
_EXCUSED, _BENT = 0.25, 1.4
# Where the whole run keeps as close to its line as five even steps do, a late step is one of them and counts.
_WHOLE_RUN, _STRAIGHT = 0.23, 0.065
# A leak of exactly the floor must fail, and its estimate is as often under as over.
_NEARLY = 0.9
# Of a leak of the floor's size, this much has to be seen; the rest may lie under the warm-up.
_SEEN = 0.55
# A rise from here on outlasts the rising half of any wave that fits the run, so it need not reach a new high.
_LONG = 0.38
# The scatter of noise is less than twice its falls, and among fewer points a lack of falls may be luck.
_SCATTER_PER_FALL, _FEWEST_FOR_FALLS = 2, 8
# Troughs lie a cycle apart, so they are more nearly independent than the fit allows for.
_TROUGH_CREDIT = 0.6


@dataclass(frozen=True)
class Late:
    """A view after LATE, without its largest step."""

    rate: float
    error: float | None  # None with too few points to tell
    scatter: float
    rate_with_step: float
    rate_past_fall: float | None = None  # where one fall is most of the scatter


@dataclass(frozen=True)
class Stretch:
    view: View
    fit: Fit
    late: Late
    first: int  # its first point in the view

    @cached_property
    def early_rate(self) -> float:
        half = len(self.fit.x) // 2 + 1
        return fit_line(self.fit.x[:half], self.fit.y[:half]).rate

    def shows_growth(self, floor: float, leak: float) -> bool:
        """Whether the rise is still going on and large enough to matter. `certainty` says whether it is real."""
        rate = self.fit.rate + leak
        # The creep between jumps is no amount that the curve itself shows, so it has to be well above the floor.
        floor *= 2 if self.view.kind == "creep" else 1
        return rate > 0 and self._still_going(rate, leak) and self._amount(rate, leak) >= _NEARLY * floor

    def certainty(self, leak: float) -> float:
        """In standard deviations. Only falls are noise: a curve that rises unevenly but never falls is sure to rise."""
        fit, scatter = self.fit, self.fit.scatter
        if self.view.kind in ("level", "creep") and len(fit.x) >= _FEWEST_FOR_FALLS:
            y = fit.y + leak * fit.x
            falls = np.maximum.accumulate(y) - np.minimum.accumulate(y[::-1])[::-1]
            scatter = min(scatter, _SCATTER_PER_FALL * math.sqrt(falls @ falls / len(y)))
        credit = _TROUGH_CREDIT if self.view.kind == "troughs" else 0
        return sigmas(fit.rate + leak, scatter * fit.leverage, fit.freedom) + credit

    def _still_going(self, rate: float, leak: float) -> bool:
        fit, late = self.fit, self.late
        late_rate = late.rate
        if fit.x[0] <= _WHOLE_RUN:
            if late.rate_past_fall is not None and abs(late.rate_past_fall - fit.rate) < rate / 2:
                return True  # one collection took a little back, and it went on as before
            if fit.scatter < _STRAIGHT * rate:
                late_rate = max(late_rate, late.rate_with_step)
        if self.early_rate + leak < _BENT * rate:
            doubt = fit.scatter / (1 - LATE) if late.error is None else late.error
            late_rate += min(doubt, _EXCUSED * rate)
        return late_rate + leak >= _STILL_GOING * rate

    def _amount(self, rate: float, leak: float) -> float:
        """How much was lost in all, at the least."""
        fit = self.fit
        start, end = float(fit.x[0]), float(fit.x[-1])
        seen = rate * (1 - start)
        x, y = self.view.x[: self.first], self.view.y[: self.first]
        # A leak that was there all along has the earlier curve on or under its line.
        if not self.first or (y - fit.intercept - fit.rate * x).max() <= 2 * fit.scatter + 0.1 * rate:
            return (rate - 1.5 * fit.error) * min(1, (1 - start) / _SEEN)
        if start <= _LONG and self.early_rate + leak >= rate / 2:
            return _NEARLY * seen
        # Otherwise it may be the rising side of a wave or a tooth: only what is above every earlier level counts.
        y = y + leak * x
        fall = float((np.maximum.accumulate(y) - y).max())
        gained, rise = fit.intercept + rate * end - float(y.max()), rate * (end - start)
        if gained < rise / 2 or rise < fall:
            return 0
        return gained + rate * (1 - end)


def stretches_of(view: View) -> list[Stretch]:
    x, y = view.x, view.y
    if len(x) < _FEWEST_POINTS:
        return []
    late = late_part(view)
    return [
        Stretch(view, _fit(view, x[first:], y[first:]), late, int(first))
        for first in np.unique(np.searchsorted(x, _STARTS))
        if len(x) - first >= _FEWEST_POINTS and x[-1] - x[first] >= view.shortest
    ]


def late_part(view: View) -> Late:
    first = min(int(np.searchsorted(view.x, LATE)), len(view.x) - 2)
    x, y = view.x[first:], view.y[first:]
    fit, plain = _fit(view, x, y), fit_line(x, y).rate
    if len(x) >= 6:
        mirrored = fit_line_past_step(x, -y)
        has_fall = view.kind == "level" and mirrored.scatter < fit.scatter / 2
        return Late(fit.rate, fit.error, fit.scatter, plain, -mirrored.rate if has_fall else None)
    if view.kind == "troughs" or len(x) == 2:
        return Late(fit.rate, None, fit.scatter, plain)
    # Too few points to fit a step, so the largest change is taken for one.
    return Late(float(np.sort(np.diff(y) / np.diff(x))[:-1].mean()), None, fit.scatter, plain)


def _fit(view: View, x: Floats, y: Floats) -> Fit:
    # A few troughs are convincing only when they line up, which those around a step never do.
    return fit_line(x, y) if view.kind == "troughs" and len(view.x) < 12 else fit_line_past_step(x, y)
