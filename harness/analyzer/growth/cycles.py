"""Finds what repeats in a curve, such as waves of load, so that each point can be set against the same point."""

import numpy as np

from harness.analyzer.growth import tuning
from harness.model.recording import Floats


def find_period(y: Floats) -> float | None:
    """In samples, and not a whole number of them: an error in the period adds up, and would read as a trend."""
    if len(y) < tuning.CYCLE_FEWEST_POINTS:
        return None
    stride = -(-len(y) // tuning.CYCLE_SEARCH_POINTS)
    lags = np.arange(1.0, len(y) // 2 + 1, stride)
    mismatch = _mismatch(y, lags, stride)
    if mismatch.max() < tuning.CYCLE_LEAST_MISMATCH:
        return None
    contrast = mismatch / np.maximum(np.maximum.accumulate(mismatch), tuning.TINY)
    if contrast.min() > tuning.CYCLE_REPEATS:
        return None
    # Multiples of the period fit too: take the first dip that is about as deep as the deepest.
    best = int(np.argmax(contrast <= contrast.min() + tuning.CYCLE_AS_DEEP))
    while best + 1 < len(lags) and mismatch[best + 1] < mismatch[best]:
        best += 1
    near = np.clip(lags[best] + np.linspace(-stride, stride, tuning.CYCLE_FINE_LAGS), 2, (len(y) - 1) / 2)
    return float(near[_mismatch(y, near, 1).argmin()])


def pattern_of(y: Floats, period: float) -> Floats:
    """For each point, the mean of the same point of the other cycles. Its own would hide its noise."""
    index = np.arange(len(y), dtype=float)
    paired = index[index + period <= index[-1]]
    level = y - np.mean(np.interp(paired + period, index, y) - y[: len(paired)]) / period * index
    reach = int(len(y) / period)
    turns = np.arange(-reach, reach + 1)
    others = np.interp(index + period * turns[turns != 0, None], index, level, left=np.nan, right=np.nan)
    pattern = np.nanmean(others, axis=0)
    return np.asarray(pattern - pattern.mean())


def _mismatch(y: Floats, lags: Floats, stride: int) -> Floats:
    """For each lag, how much the change over that lag varies."""
    later = np.arange(0, len(y), stride) + lags[:, None]
    valid = later <= len(y) - 1
    changes = (np.interp(later, np.arange(len(y)), y) - y[::stride]) * valid
    counts = valid.sum(axis=1)
    typical = changes.sum(axis=1) / counts
    return np.asarray((np.abs(changes - typical[:, None]) * valid).sum(axis=1) / counts)
