"""What a curve has gained and kept after warm-up. A pass must not contradict that."""

from dataclasses import replace

import numpy as np

from harness.analyzer.growth import sentences, tuning
from harness.analyzer.growth.assessment import Assessment, Setting
from harness.analyzer.series import Series
from harness.model.checks import Rule
from harness.model.recording import Floats


def true_to_its_plot(rule: Rule, passed: Assessment, series: Series, since: float, setting: Setting) -> Assessment:
    """A rise that goes on at the end is no pass. Any other gain is within the bound, or a step that is named."""
    start, span = float(series.position[0]), float(np.ptp(series.position))
    rows = series.position >= since
    if setting.has_teardown:
        rows &= series.position <= start + tuning.EARLIEST_END * span
    x, y = series.position[rows], series.values[rows]
    if len(x) < 2 * tuning.FEWEST_POINTS or x[-1] == x[0]:
        return passed
    slope = max(passed.estimate.rate, 0) / passed.curve.span
    floor = max(setting.floor, tuning.FLOOR_SHARE * float(np.median(y)))
    if not setting.has_teardown and (rise := _late_rise(x, y - slope * (x - x[0]), start + tuning.END * span, floor)):
        return passed.doubted("late_rise").saying(sentences.late_rise(rule, *rise, setting.axis))
    blocks = np.array_split(np.arange(len(x)), min(len(x) // tuning.END_POINTS, tuning.BLOCKS))
    # A spike would hide a step from the samples themselves, and a step at the very end from their medians.
    gain = max(_gain(y), _gain(np.array([np.median(y[block]) for block in blocks])))
    if passed.at_most is None or gain <= passed.at_most * (x[-1] - x[0]) / passed.curve.span:
        return passed
    base = float(np.median(y[: tuning.END_POINTS]))
    gained = float(np.median(y[-tuning.END_POINTS :]) if y[-1] < y[-2] else y[-1]) - base
    began, ended = _when(x, np.minimum.accumulate(y[::-1])[::-1], base, gained)
    if ended - began <= tuning.WIDEST_NAMED_STEP * span:
        return passed.saying(sentences.step(rule, max(gained, gain), began, setting.axis))
    return replace(passed, at_most=max(gained, gain) * passed.curve.span / (x[-1] - x[0]))


def swing(y: Floats) -> float:
    """The most that it was seen to give back."""
    return float((np.maximum.accumulate(y) - y).max())


def _gain(y: Floats) -> float:
    return float(y[-1] - y[0]) - swing(y)


def _when(x: Floats, y: Floats, base: float, gain: float) -> tuple[float, float]:
    """When it began to gain, and when it had gained nearly all."""
    first, last = (int((y >= base + share * gain).argmax()) for share in tuning.RISE_TIME)
    return float(x[max(first - 1, 0)]), float(x[last])


def _late_rise(x: Floats, y: Floats, since: float, floor: float) -> tuple[float, float] | None:
    """Its size and its length, unless the curve has been level again for as long as it rose."""
    cut = min(int(np.searchsorted(x, since)), len(x) - 1)
    if not cut or (rise := float(y[-1] - y[:cut].max())) <= max(floor, swing(y[:cut])):
        return None
    began, ended = _when(x, y, float(y[:cut].max()), rise)
    has_settled = (x > ended).sum() >= tuning.FEWEST_FOR_SLOPE and x[-1] - ended >= ended - began
    is_one_small_jump = ((x > began) & (x <= ended)).sum() == 1 and rise < tuning.SMALL_JUMP * y[cut - 1]
    return None if has_settled or is_one_small_jump else (rise, float(x[-1] - began))
