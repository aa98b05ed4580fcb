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


def regular_gain(y: Floats, jumps: Jumps) -> tuple[float, float] | None:
    """For like steps at like distances, as of an allocator's slabs: their gain without one of them, and their rate."""
    if not (jumps.sizes > 0).any():
        return None
    steps = jumps.sizes >= tuning.REGULAR * jumps.sizes[jumps.starts >= jumps.starts[-1] / 2].max()
    places, sizes = (jumps.starts + jumps.widths / 2)[steps], jumps.sizes[steps]
    if len(sizes) and sizes[0] * tuning.REGULAR > sizes[-1]:  # start-up
        places, sizes = places[1:], sizes[1:]
    if len(sizes) < tuning.STAIRS_FEWEST or sizes.min() < tuning.REGULAR * sizes.max():
        return None
    gaps = np.diff(places)
    is_regular = gaps.min() >= tuning.REGULAR * gaps.max()
    goes_on = places[-1] + tuning.REGULAR_OVERDUE * gaps.max() >= 1
    given_back = -np.minimum(0, jumps.sizes[(jumps.starts > places[0]) & (jumps.starts < tuning.END)]).sum()
    if not is_regular or not goes_on or given_back > tuning.STAIRS_GIVEN_BACK * sizes.mean():
        return None
    gain = float(sizes.sum() - sizes.max())
    return (gain, float(sizes.mean() / gaps.mean())) if y[-1] - y[0] >= tuning.STAIRS_KEPT * gain else None


def are_shrinking(gains: Floats) -> bool:
    """Whether each of a few steps or rounds adds less than the one before, as while a cache fills."""
    if len(gains) < tuning.FEWEST_SHRINKING or gains.min() <= 0:
        return False
    return bool((gains[1:] < tuning.SHRINKING_STEP * gains[:-1]).all() and gains[-1] < tuning.SHRUNK * gains[0])


def rare_steps_rate(jumps: Jumps) -> float:
    """The most that steps too rare to be a series could amount to. An early step by itself is warm-up."""
    ups = (jumps.starts >= tuning.STAIRS_BEGIN) & (jumps.sizes > 0)
    places, sizes = jumps.starts[ups], jumps.sizes[ups]
    rate = 0.0
    for place, size in zip(places, sizes, strict=True):
        comparable = sizes >= size / 2
        if (comparable & (places > place)).any():
            continue
        kept = size + np.minimum(0, jumps.sizes[jumps.starts > place]).sum()
        earlier = places[comparable & (places < place)]
        if len(earlier) or place >= tuning.MIDDLE:
            period = max(1 - place, place - (earlier[-1] if len(earlier) else tuning.STAIRS_BEGIN))
            rate = max(rate, float(kept / period))
    return rate
