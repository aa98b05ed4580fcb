"""Where warm-up ends."""

import numpy as np

from harness.analyzer.series import Series
from harness.model.checks import Warmup
from harness.model.recording import Floats

_BLOCKS = 40
_MOST_CUT = 0.5
# A curve has settled once it is this share of its level from where it later stays.
_NEAR = 0.005


def first_after_warmup(series: Series, warmup: Warmup) -> int | None:
    """The index of the first sample that counts, or None for a warm-up in rounds on a series without any."""
    if warmup.kind == "share":
        return int(len(series) * warmup.amount + 1e-9)
    if warmup.kind == "seconds":
        return int(np.searchsorted(series.position, series.position[0] + warmup.amount))
    if warmup.kind == "rounds":
        if series.rounds is None or not np.isfinite(series.rounds).any():
            return None
        later = series.rounds > warmup.amount
        return int(later.argmax()) if later.any() else len(series)
    return _settled(series)


def _settled(series: Series) -> int:
    """Where the curve joins the band in which it spends its second half. The band may slope: a leak is no warm-up."""
    values, half = series.values, int(len(series) * _MOST_CUT)
    if half < 2:
        return 0
    stride = max(1, len(values) // 4000)
    values = values[::stride]
    late = values[len(values) // 2 : len(values) - len(values) // 20]
    apart = len(late) // 2
    slope = max(0.0, float(np.median(late[apart : 2 * apart] - late[:apart])) / apart)
    near = _NEAR * abs(float(np.median(late)))
    # A sawtooth may seem to slope, so a level band is tried too.
    joins = min(_joins_band(values - tilt * np.arange(len(values)), near) for tilt in (0, slope))
    return min(half, joins * stride)


def _joins_band(values: Floats, near: float) -> int:
    low, high = np.quantile(values[len(values) // 2 : len(values) - len(values) // 20], [0.05, 0.95])
    margin = max(near, 0.1 * (high - low))
    inside = (values >= low - margin) & (values <= high + margin)
    # It has to stay for a while: start-up may pass through the band on its way to a higher plateau.
    stay = max(2, len(values) // _BLOCKS)
    stays = np.convolve(inside, np.ones(stay), "valid") >= 0.75 * stay
    settled = np.flatnonzero(stays & inside[: len(stays)])
    return int(settled[0]) if len(settled) else len(values)
