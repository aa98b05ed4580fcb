"""Staircases whose steps are too rare for two to fall in the late part of the run."""

import numpy as np

from harness.analyzer.fits import STEP_WIDTH
from harness.analyzer.jumps import Jumps
from harness.analyzer.views import END, LATE, View

# Steps before this belong to start-up.
STAIRS_BEGIN = 0.12
_FEWEST_STEPS = 3
# A step is at least this share of the largest late one. A vector that doubles has three such.
_COMPARABLE = 1 / 5


def staircase_gain(level: View, jumps: Jumps) -> float | None:
    """If a late step is one more in a series, what the series gained without its largest."""
    block = level.x[1] - level.x[0]
    counted, late = jumps.starts >= STAIRS_BEGIN, jumps.starts >= LATE - block
    steps = counted & (jumps.sizes > 0) & (jumps.widths <= STEP_WIDTH + 2 * block)
    if not (steps & late).any():
        return None
    steps &= jumps.sizes >= _COMPARABLE * jumps.sizes[steps & late].max()
    places, sizes = jumps.starts[steps], jumps.sizes[steps]
    if len(sizes) < _FEWEST_STEPS:
        return None
    y, offsets = level.y[level.x >= STAIRS_BEGIN], jumps.offsets[level.x >= STAIRS_BEGIN]
    gain = float(sizes.sum() + np.minimum(0, jumps.sizes[counted]).sum())
    kept = (np.maximum.accumulate(offsets) - offsets).max() <= gain / 3 and y[-1] - y[0] >= gain / 2
    # The stages of a warm-up shrink or stop, and a step long after them is an event of its own.
    gaps = np.diff(places)
    goes_on = sizes[-1] >= np.median(sizes) / 3 and END - places[-1] <= 1.5 * gaps.max()
    in_series = late[steps][-2] or gaps[-1] <= 2.5 * gaps[:-1].max()
    return gain - float(sizes.max()) if kept and goes_on and in_series else None
