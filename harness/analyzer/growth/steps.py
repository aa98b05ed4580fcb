"""The abrupt changes in a curve's level, and staircases of them."""

from dataclasses import dataclass

import numpy as np

from harness.analyzer.growth import tuning
from harness.model.recording import Floats


@dataclass(frozen=True)
class Jumps:
    starts: Floats
    widths: Floats
    sizes: Floats  # negative for a fall
    offsets: Floats  # for each point of the curve, the sum of the jumps so far


def find_jumps(x: Floats, y: Floats) -> Jumps:
    changes = np.diff(y)
    changes -= np.median(changes / np.diff(x)) * np.diff(x)
    after_start_up = np.abs(changes[int(len(changes) * tuning.JUMP_START_UP) :])
    typical, largest = float(np.median(np.abs(changes))), float(after_start_up.max())
    least = max(tuning.JUMP_HEIGHT * typical, tuning.JUMP_LEAST_SHARE * largest, tuning.JUMP_LEAST)
    direction = np.sign(changes) * (np.abs(changes) > least)
    offsets = np.append(0, np.cumsum(changes * np.abs(direction)))
    edges = np.flatnonzero(np.diff(direction, prepend=0, append=0))
    jumping = direction[edges[:-1]] != 0
    firsts, lasts = edges[:-1][jumping], edges[1:][jumping]
    return Jumps(x[firsts], x[lasts] - x[firsts], offsets[lasts] - offsets[firsts], offsets)


def staircase_gain(x: Floats, y: Floats, jumps: Jumps) -> float | None:
    """For steps too rare for two to be late: if a late one continues a series, its gain without its largest step."""
    block = x[1] - x[0]
    counted, late = jumps.starts >= tuning.STAIRS_BEGIN, jumps.starts >= tuning.LATE - block
    steps = counted & (jumps.sizes > 0) & (jumps.widths <= tuning.STEP_WIDTH + 2 * block)
    if not (steps & late).any():
        return None
    steps &= jumps.sizes >= tuning.STAIRS_COMPARABLE * jumps.sizes[steps & late].max()
    places, sizes = jumps.starts[steps], jumps.sizes[steps]
    if len(sizes) < tuning.STAIRS_FEWEST:
        return None
    y, offsets = y[x >= tuning.STAIRS_BEGIN], jumps.offsets[x >= tuning.STAIRS_BEGIN]
    gain = float(sizes.sum() + np.minimum(0, jumps.sizes[counted]).sum())
    given_back = (np.maximum.accumulate(offsets) - offsets).max()
    kept = given_back <= tuning.STAIRS_GIVEN_BACK * gain and y[-1] - y[0] >= tuning.STAIRS_KEPT * gain
    # The stages of a warm-up shrink or stop, and a step long after them is an event of its own.
    gaps = np.diff(places)
    shrinks = sizes[-1] < tuning.STAIRS_LAST_SIZE * np.median(sizes)
    has_stopped = tuning.END - places[-1] > tuning.STAIRS_OVERDUE * gaps.max()
    in_series = late[steps][-2] or gaps[-1] <= tuning.STAIRS_ALONE * gaps[:-1].max()
    return gain - float(sizes.max()) if kept and in_series and not shrinks and not has_stopped else None
