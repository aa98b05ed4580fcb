"""The least rise of live bytes that counts. It follows the work and the noise, and not the size of the program."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness.analyzer.growth import tuning
from harness.analyzer.growth.kept import swing
from harness.analyzer.series import Series, by_round


def floor_of_live_bytes(series: Series, work: Series | None, *, may_be_compiling: bool) -> tuple[float, bool]:
    """With whether enough work was done for so small a rise to be no mere warm-up."""
    span = series.position[[0, -1]]
    requests = float(np.ptp(np.interp(span, work.position, work.values))) if work else 0
    rounds = len(ends) if (ends := by_round(series, peaks=True)) else 0
    is_enough = requests >= tuning.FINE_REQUESTS
    # A JIT compiler keeps notes in the heap for minutes, so there time alone tells nothing.
    is_enough |= (
        not may_be_compiling
        and bool(np.ptp(span) >= tuning.FINE_S)
        and (rounds >= tuning.FINE_ROUNDS or not (work or rounds))
    )
    floor = max(tuning.FINEST_BYTES, tuning.FINEST_A_REQUEST * requests, tuning.TIMES_GIVEN_BACK * _given_back(series))
    return floor, is_enough


def _given_back(series: Series) -> float:
    """Garbage that has come back once may be piling up again. A spike is no such garbage, so the lows are taken."""
    values = series.values[int(len(series) * tuning.TAIL_STARTS[1]) :]
    if len(values) < tuning.END_POINTS:
        return 0
    return swing(sliding_window_view(values, tuning.END_POINTS).min(axis=1))
