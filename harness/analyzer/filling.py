"""Tells a rise that is levelling off, as a cache's does, from one that is not."""

import numpy as np

from harness.analyzer.fits import fit_line, fit_line_past_step
from harness.analyzer.views import LATE, View

# A cache is taken to fill as 1 - exp(-x / time). These times, as shares of the run, are tried,
# and a logarithm, which is how one with a few popular keys fills.
_TIMES = np.geomspace(0.04, 0.5, 14)
# The last quarter rises at less than this share of the whole run's rate. A square root, which has no bound, is above.
_LAST_QUARTER, _SLOWED = 0.72, 0.55
# The filling curve leaves this share of a line's variance or less, and fits the late part about as well as its line.
_BENDS, _AS_WELL = 0.4, 1.2


def late_filling(view: View, late_scatter: float, leak: float) -> float | None:
    """If a filling cache explains the view, how much it still rose in the last third."""
    x, y = view.x, view.y + leak * view.x
    last = x >= _LAST_QUARTER
    if last.sum() < 2 or fit_line(x[last], y[last]).rate > _SLOWED * (y[-1] - y[0]) / (x[-1] - x[0]):
        return None
    for start in (0.3, LATE):
        along, rise = x[x >= start], y[x >= start] - y[x >= start].mean()
        if len(along) < 5:
            break
        shapes = np.vstack([-np.exp(-(along - along[0]) / _TIMES[:, None]), np.log(along)])
        shapes -= shapes.mean(axis=1, keepdims=True)
        fitted = shapes * (shapes @ rise / (shapes * shapes).sum(axis=1))[:, None]
        best = fitted[((rise - fitted) ** 2).sum(axis=1).argmin()]
        squares = (rise - best) ** 2
        bends = squares.sum() / (len(along) - 3) < _BENDS * fit_line_past_step(along, rise).scatter ** 2
        if bends and best[-1] > best[0] and squares[along >= LATE].mean() <= _AS_WELL * late_scatter**2:
            return float(best[-1] - np.interp(2 / 3, along, best))
    return None
