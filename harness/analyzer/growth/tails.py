"""Lines through the tails of a view: its parts from some place to the end of the run."""

from dataclasses import dataclass

import numpy as np

from harness.analyzer.growth import tuning
from harness.analyzer.growth.fits import Fit, fit_line, fit_line_past_step
from harness.analyzer.growth.views import View
from harness.model.recording import Floats


@dataclass(frozen=True)
class LatePart:
    """A view after warm-up must have ended, without its largest step."""

    rate: float
    error: float | None  # None with too few points to tell
    scatter: float
    rate_with_step: float
    rate_past_fall: float | None = None  # where one fall is most of the scatter


@dataclass(frozen=True)
class Tail:
    view: View
    fit: Fit
    late: LatePart
    first: int  # its first point in the view


def tails_of(view: View) -> list[Tail]:
    x, y = view.x, view.y
    if len(x) < tuning.FEWEST_POINTS:
        return []
    late = late_part(view)
    return [
        Tail(view, _fit(view, x[first:], y[first:]), late, int(first))
        for first in np.unique(np.searchsorted(x, tuning.TAIL_STARTS))
        if len(x) - first >= tuning.FEWEST_POINTS and x[-1] - x[first] >= view.shortest
    ]


def late_part(view: View) -> LatePart:
    first = min(int(np.searchsorted(view.x, tuning.LATE)), len(view.x) - 2)
    x, y = view.x[first:], view.y[first:]
    fit, plain = _fit(view, x, y), fit_line(x, y).rate
    if len(x) >= tuning.STEP_FEWEST_POINTS:
        mirrored = fit_line_past_step(x, -y)
        has_fall = view.kind == "level" and mirrored.scatter < tuning.ONE_FALL * fit.scatter
        return LatePart(fit.rate, fit.error, fit.scatter, plain, -mirrored.rate if has_fall else None)
    if view.kind == "troughs" or len(x) == 2:
        return LatePart(fit.rate, None, fit.scatter, plain)
    # Too few points to fit a step, so the largest change is taken for one.
    return LatePart(float(np.sort(np.diff(y) / np.diff(x))[:-1].mean()), None, fit.scatter, plain)


def _fit(view: View, x: Floats, y: Floats) -> Fit:
    are_few_troughs = view.kind == "troughs" and len(view.x) < tuning.TROUGHS_FOR_STEP
    return fit_line(x, y) if are_few_troughs else fit_line_past_step(x, y)
