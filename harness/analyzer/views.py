"""Ways to look at a curve through its swings. Places are shares of the run."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness.analyzer.cycles import find_period, pattern_of
from harness.analyzer.fits import fit_line, fit_line_past_step
from harness.analyzer.jumps import Jumps, find_jumps
from harness.model.recording import Floats

# Start-up comes before BEGIN, and after END a program writes its results or frees everything.
BEGIN, END = 0.03, 0.95
_EARLIEST_END = 0.87
# Warm-up is over by 60% of the run, and the block that holds that moment ends a little later.
LATE = 0.61
_BLOCKS = 48
# A spike or a dip lasts less than this, and lies this many typical deviations from its surroundings.
_BRIEF, _OUTLYING = 0.04, 6
# A trough is the lowest point this far to either side.
_TROUGH_REACHES = (0.02, 0.04, 0.08)
# A cycle is looked for from each of these places on, so that a long warm-up cannot hide it.
_CYCLE_STARTS = (BEGIN, 0.2, 0.5)


@dataclass(frozen=True)
class View:
    kind: Literal["level", "cycle", "troughs", "creep"]
    x: Floats
    y: Floats
    shortest: float = 0  # stretch that says anything


@dataclass(frozen=True)
class Views:
    level: View
    others: list[View]
    jumps: Jumps
    resolution: float  # how far a sawtooth climbs from one sample to the next


def views_of(values: Floats) -> Views:
    x = np.linspace(0, 1, len(values))
    inside = (x >= BEGIN) & (x < _teardown(x, values))
    x, y = x[inside], values[inside]
    calm = _without_spikes(x, y)
    level = View("level", *_blocks(x, calm))
    jumps = find_jumps(level.x, level.y)
    half = x >= min(0.5, x[-3])
    slope = fit_line(x[half], y[half]).rate
    others = [
        *(_without_cycle(x[x >= start], y[x >= start]) for start in _CYCLE_STARTS),
        *(_troughs(x, y, slope, reach) for reach in _TROUGH_REACHES),
        _creep(level, jumps),
    ]
    changes = np.diff(y[half])
    climbs = np.sign(changes).mean() > 0.3
    resolution = max(0.0, float(np.median(changes) - changes.mean())) if climbs else 0.0
    return Views(level, [view for view in others if view], jumps, resolution)


def _teardown(x: Floats, y: Floats) -> float:
    """Where the run is over: at END, or a little earlier if the curve then fell for good, as it never had before."""
    falls = np.where(x >= BEGIN, np.maximum.accumulate(np.where(x >= BEGIN, y, -np.inf)) - y, 0)
    down = falls > falls[-1] / 2
    first = int(down.argmax())
    return float(x[first - 1]) if _EARLIEST_END <= x[first] < END and down[first:].all() else END


def _without_spikes(x: Floats, y: Floats) -> Floats:
    """And without dips. A running median leaves steps and ramps exactly as they are."""
    if not (reach := round(_BRIEF / (x[1] - x[0]))):
        return y
    stride = max(1, reach // 8)
    reach -= reach % stride
    windows = sliding_window_view(np.pad(y, reach, mode="edge"), 2 * reach + 1)[:, ::stride]
    around = np.sort(windows, axis=1)[:, windows.shape[1] // 2]
    away = np.abs(y - around)
    return np.where(away > _OUTLYING * np.sort(away)[len(away) * 3 // 5], around, y)


def _blocks(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    blocks = min(len(x), round(_BLOCKS * (x[-1] - x[0]) / (END - BEGIN)))
    firsts = np.arange(blocks) * len(x) // blocks
    sizes = np.diff(firsts, append=len(x))
    return np.add.reduceat(x, firsts) / sizes, np.add.reduceat(y, firsts) / sizes


def _without_cycle(x: Floats, y: Floats) -> View | None:
    if (period := find_period(y)) is None:
        return None
    _, before = _blocks(x, y)
    centres, after = _blocks(x, y - pattern_of(y, period))
    # One step in the middle looks like two cycles on a slope, but a real cycle spends some of its time rising.
    if (np.diff(before - after) > 0).mean() < 0.3:
        return None
    if fit_line(centres, after).scatter > 0.6 * fit_line_past_step(centres, before).scatter:
        return None
    return View("cycle", centres, after, shortest=1.7 * period * (x[1] - x[0]))


def _troughs(x: Floats, y: Floats, slope: float, reach: float) -> View | None:
    if not (width := round(reach / (x[1] - x[0]))):
        return None
    if width >= 8:  # a dip of one sample, as while a worker is replaced, is no trough
        y = np.sort(sliding_window_view(np.pad(y, 1, mode="edge"), 3), axis=1)[:, 1]
    level = np.round(y - y[0] - slope * x, 3)  # so that rounding errors pick no troughs
    lowest = sliding_window_view(np.pad(level, width, mode="edge"), width).min(axis=1)
    # Strictly below what came before, so that a flat bottom counts once; and the curve has to rise again after it.
    found = (level < lowest[: len(y)]) & (level <= lowest[width + 1 :])
    found[-max(1, width // 4) :] = False
    return View("troughs", x[found], y[found]) if found[x < 0.45].any() and found[x > 0.7].any() else None


def _creep(level: View, jumps: Jumps) -> View | None:
    """The slope between jumps, where they go up as much as down. A sawtooth's only go down, and take the creep back."""
    sizes = jumps.sizes[jumps.starts >= 0.35]
    if len(sizes) < 2 or sizes.sum() < 0 or np.sign(sizes).sum() < 0:
        return None
    return View("creep", level.x, level.y - jumps.offsets + jumps.offsets[-1])
