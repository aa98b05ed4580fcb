"""What becomes of a small rise in overtime, when our load keeps its connections and stops hanging up."""

import numpy as np

from harness.analyzer.decision import Objection, Weight, overruled
from harness.analyzer.series import measured, work_done
from harness.model.recording import Recording
from harness.model.verdict import CheckResult

_FEWEST_POINTS, _MOST_POINTS = 4, 200
_GOES_ON, _STOPS = 0.5, 0.25  # of its earlier rate


def confirmed(small: CheckResult, overtime: Recording) -> CheckResult:
    """Under the floor of resident memory, a rise has to go on."""
    if (share := _share_of_its_rate(small, overtime)) is None or not (small.interval and small.per):
        return small
    if share >= _GOES_ON:
        return small.saying("It went on in overtime.")
    message = (
        f"The live heap rose by up to {small.signal.rate(small.interval[1], small.per)}, and stopped when the load "
        "kept its connections. That is a cache that has filled, garbage, or a small leak for each connection."
    )
    return overruled(small, Objection(Weight.HARMLESS, message, "small_rise", at_most=small.interval[1]))


def stops_with_the_hang_ups(check: CheckResult, overtime: Recording | None) -> bool:
    """A cache would not be full at just that moment, and garbage would go on or come back."""
    share = _share_of_its_rate(check, overtime) if overtime else None
    return share is not None and abs(share) < _STOPS


def _share_of_its_rate(check: CheckResult, overtime: Recording) -> float | None:
    """By the median of all slopes, which a few requests that were open do not move."""
    members = overtime.heaps if check.resource == "heap" else overtime.members
    curve = next((each for each in members if each.name == check.member), overtime)
    series, work = measured(curve, check.resource), work_done(overtime)
    if not (series and work and len(series) >= _FEWEST_POINTS and check.rate_per_request):
        return None
    series = series.only(slice(None, None, len(series) // _MOST_POINTS + 1))
    done, (first, second) = np.interp(series.position, work.position, work.values), np.triu_indices(len(series), 1)
    slopes = (series.values[second] - series.values[first]) / np.maximum(done[second] - done[first], 1)
    return float(np.median(slopes)) / check.rate_per_request
