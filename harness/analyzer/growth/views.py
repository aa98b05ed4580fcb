"""Ways to look at a curve through its swings."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness.analyzer.growth import tuning
from harness.analyzer.growth.cycles import find_period, pattern_of
from harness.analyzer.growth.fits import fit_line, fit_line_past_step
from harness.analyzer.growth.steps import Jumps, find_jumps
from harness.model.recording import Floats


@dataclass(frozen=True, eq=False)
class View:
    kind: Literal["level", "cycle", "troughs", "creep"]
    x: Floats
    y: Floats
    shortest: float = 0  # tail that says anything


@dataclass(frozen=True)
class Views:
    level: View
    others: list[View]
    jumps: Jumps
    all_jumps: Jumps  # also those of start-up and teardown
    resolution: float  # how far a sawtooth climbs from one sample to the next


def views_of(values: Floats) -> Views:
    x = np.linspace(0, 1, len(values))
    inside = (x >= tuning.BEGIN) & (x < _teardown(x, values))
    all_jumps = find_jumps(*_with_ends(x, _without_spikes(x, values)))
    x, y = x[inside], values[inside]
    calm = _without_spikes(x, y)
    level = View("level", *_blocks(x, calm))
    jumps = find_jumps(level.x, level.y)
    half = x >= min(tuning.MIDDLE, x[-tuning.FEWEST_FOR_SLOPE])
    slope = fit_line(x[half], y[half]).rate
    others = [
        *(_without_cycle(x[x >= start], y[x >= start]) for start in tuning.CYCLE_STARTS),
        *(_troughs(x, y, slope, reach) for reach in tuning.TROUGH_REACHES),
        _creep(level, jumps),
    ]
    changes = np.diff(y[half])
    climbs = np.sign(changes).mean() > tuning.CLIMBS
    resolution = max(0.0, float(np.median(changes) - changes.mean())) if climbs else 0.0
    return Views(level, [view for view in others if view], jumps, all_jumps, resolution)


def _teardown(x: Floats, y: Floats) -> float:
    """Where the run is over: at END, or a little earlier if the curve then fell for good, as it never had before."""
    begun = x >= tuning.BEGIN
    falls = np.where(begun, np.maximum.accumulate(np.where(begun, y, -np.inf)) - y, 0)
    down = falls > falls[-1] / 2
    first = int(down.argmax())
    return float(x[first - 1]) if tuning.EARLIEST_END <= x[first] < tuning.END and down[first:].all() else tuning.END


def _without_spikes(x: Floats, y: Floats) -> Floats:
    """And without dips. A running median leaves steps and ramps exactly as they are."""
    if not (reach := round(tuning.SPIKE_LENGTH / (x[1] - x[0]))):
        return y
    stride = max(1, reach // tuning.MEDIAN_POINTS)
    reach -= reach % stride
    windows = sliding_window_view(np.pad(y, reach, mode="edge"), 2 * reach + 1)[:, ::stride]
    around = np.sort(windows, axis=1)[:, windows.shape[1] // 2]
    away = np.abs(y - around)
    typical = np.sort(away)[int(len(away) * tuning.TYPICAL_DEVIATION + tuning.TINY)]
    return np.where(away > tuning.SPIKE_HEIGHT * typical, around, y)


def _blocks(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    blocks = min(len(x), round(tuning.BLOCKS * (x[-1] - x[0]) / (tuning.END - tuning.BEGIN)))
    firsts = np.arange(blocks) * len(x) // blocks
    sizes = np.diff(firsts, append=len(x))
    return np.add.reduceat(x, firsts) / sizes, np.add.reduceat(y, firsts) / sizes


def _with_ends(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The blocks, and the last point too, so that a step at the very end has its whole size."""
    centres, means = _blocks(x, y)
    return (centres, means) if centres[-1] == x[-1] else (np.append(centres, x[-1]), np.append(means, y[-1]))


def _without_cycle(x: Floats, y: Floats) -> View | None:
    if (period := find_period(y)) is None:
        return None
    _, before = _blocks(x, y)
    centres, after = _blocks(x, y - pattern_of(y, period))
    # One step in the middle looks like two cycles on a slope, but a real cycle spends some of its time rising.
    if (np.diff(before - after) > 0).mean() < tuning.CYCLE_RISING:
        return None
    if fit_line(centres, after).scatter > tuning.CYCLE_LEAVES * fit_line_past_step(centres, before).scatter:
        return None
    return View("cycle", centres, after, shortest=tuning.CYCLE_PERIODS * period * (x[1] - x[0]))


def _troughs(x: Floats, y: Floats, slope: float, reach: float) -> View | None:
    if not (width := round(reach / (x[1] - x[0]))):
        return None
    if width >= tuning.TROUGH_FILTER_FROM:  # a dip of one sample, as while a worker is replaced, is no trough
        y = np.sort(sliding_window_view(np.pad(y, 1, mode="edge"), tuning.TROUGH_FILTER), axis=1)[:, 1]
    level = np.round(y - y[0] - slope * x, tuning.TROUGH_DECIMALS)
    lowest = sliding_window_view(np.pad(level, width, mode="edge"), width).min(axis=1)
    # Strictly below what came before, so that a flat bottom counts once; and the curve has to rise again after it.
    found = (level < lowest[: len(y)]) & (level <= lowest[width + 1 :])
    found[-max(1, int(width * tuning.TROUGH_RECOVERY)) :] = False
    spans_the_run = found[x < tuning.TROUGH_EARLY].any() and found[x > tuning.TROUGH_LATE].any()
    return View("troughs", x[found], y[found]) if spans_the_run else None


def _creep(level: View, jumps: Jumps) -> View | None:
    """The slope between jumps, where they go up as much as down. A sawtooth's only go down, and take the creep back."""
    sizes = jumps.sizes[jumps.starts >= tuning.CREEP_FROM]
    if len(sizes) < 2 or sizes.sum() < 0 or np.sign(sizes).sum() < 0:
        return None
    return View("creep", level.x, level.y - jumps.offsets + jumps.offsets[-1])
