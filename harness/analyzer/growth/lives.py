"""Processes that follow one another. Each starts afresh, so together they are a sawtooth even if each leaks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.analyzer.growth import sentences, tuning
from harness.analyzer.growth.assessment import Assessment, Assessor, Lengths, Setting, lengths_of
from harness.analyzer.growth.curve import Curve
from harness.analyzer.growth.timeline import assess_plainly
from harness.analyzer.series import Series
from harness.model.checks import Rule
from harness.model.status import Status


@dataclass(frozen=True)
class Life:
    name: str
    kind: str
    series: Series  # on the clock that all lives share
    has_ended: bool
    is_worker: bool = True  # and not some other program that ran for a moment
    lasting_levels: Sequence[float] = ()  # of the members of its kind that last

    @property
    def start(self) -> float:
        return float(self.series.position[0])

    @property
    def end(self) -> float:
        return float(self.series.position[-1])

    @property
    def span(self) -> float:
        return self.end - self.start

    @property
    def late_gain(self) -> float:
        values = _before_exit(self).values
        return float(values[-1] - values[len(values) // 2 - 1]) if len(values) > 1 else 0.0


def by_kind(lives: Sequence[Life]) -> dict[str, list[Life]]:
    kinds: dict[str, list[Life]] = {}
    for life in sorted(lives, key=lambda life: life.start):
        kinds.setdefault(life.kind, []).append(life)
    return kinds


def replaced_among(lives: Sequence[Life]) -> list[Life]:
    """Of lives of one kind in the order of their starts: those that ended, each with a later one of its own."""
    starts, replaced, following = [life.start for life in lives], [], 0
    for life in sorted((life for life in lives if life.has_ended), key=lambda life: life.end):
        earliest = max(life.end - tuning.LIFE_OVERLAP * life.span, np.nextafter(life.start, np.inf))
        following = max(following, int(np.searchsorted(starts, earliest)))
        if following < len(starts):
            replaced.append(life)
            following += 1
    return replaced


def assess_lives(rule: Rule, lives: Sequence[Life], run: Series, setting: Setting) -> list[Assessment]:
    """For each kind, its typical life; and each life that grew before it ended. `run` is the span that is judged."""
    kinds = by_kind(lives)
    together = (assess_together(rule, kind, run, replace(setting, comparisons=len(kinds))) for kind in kinds.values())
    return [*filter(None, together), *_one_by_one(rule, lives, setting)]


def most_in_a_life(lives: Sequence[Life], run: Series, floor: float) -> float:
    """A bound on the rate, by the run's axis, from the longest life of each kind that was replaced.

    It holds where the lives are too short or too few to be judged.
    """
    spacing, rate = float(np.median(np.diff(run.position))), 0.0
    for kind in by_kind(lives).values():
        if replaced_among(kind) and _covered(kind) >= tuning.HELPER_SHARE * np.ptp(run.position):
            longest = max(kind, key=lambda life: life.span)
            rate = max(rate, (2 * max(longest.late_gain, 0) + floor) / max(longest.span, spacing, tuning.TINY))
    return rate


def assess_together(rule: Rule, lives: Sequence[Life], run: Series, setting: Setting) -> Assessment | None:
    replaced = replaced_among(lives)
    if not replaced or _covered(lives) < tuning.LIVES_COVER * np.ptp(run.position):
        return None
    usual = float(np.median([life.span for life in replaced]))
    judged = [
        life
        for life in lives
        if life.span >= tuning.LIFE_COMPARABLE * usual and len(life.series) >= tuning.LIFE_FEWEST_POINTS
    ]
    if len(judged) < 2 or sum(len(life.series) for life in judged) < tuning.MIN_SAMPLES:
        return None
    model = sorted(judged, key=lambda life: life.span)[(len(judged) - 1) // 2]
    curve = _typical_curve(judged, model, setting)
    lengths = _lengths_at_the_pace_of(run, curve, setting)
    if "request" in lengths:  # those that live at one time share the work
        lengths["request"] /= max(1, round(sum(life.span for life in lives) / _covered(lives)))
    if not curve.span or (rule.limit is not None and rule.per not in lengths):
        return None
    assessor = Assessor(rule, curve, lengths, replace(setting, work=None))
    typical = replace(assessor.with_bounds(assessor.assess()), member=model.name, lives=len(judged), kind=model.kind)
    agree = np.mean([life.late_gain > 0 for life in judged]) >= tuning.LIVES_AGREE
    if typical.status is Status.FAIL and not agree:
        return typical.doubted("lives").saying(sentences.FEW_LIVES_AGREE)
    if typical.status is Status.FAIL and _may_be_start_up(rule, typical, model):
        return typical.doubted("lives").saying(sentences.MAY_BE_START_UP)
    return typical


def _may_be_start_up(rule: Rule, typical: Assessment, model: Life) -> bool:
    """A program that loads its libraries gains as steadily as one that leaks, and on a busy machine for seconds."""
    span_s = typical.lengths.get("second", np.inf)
    is_as_fast = rule.signal.unit == "bytes" and typical.estimate.rate >= tuning.START_UP_RATE * span_s
    lowest, highest = tuning.START_UP_ENDS
    ends_at_rest = any(lowest * at <= model.series.values.max() <= highest * at for at in model.lasting_levels)
    return is_as_fast and span_s < tuning.START_UP_S and (ends_at_rest or not model.is_worker)


def _covered(lives: Sequence[Life]) -> float:
    """From the first start to the last end, less the gaps that are longer than a life."""
    starts, ends = np.array([life.start for life in lives]), np.maximum.accumulate([life.end for life in lives])
    gaps = starts[1:] - ends[:-1]
    return float(ends[-1] - starts[0] - gaps[gaps > 2 * np.median([life.span for life in lives])].sum())


def _typical_curve(lives: Sequence[Life], model: Life, setting: Setting) -> Curve:
    """The median of the lives, each stretched to the length of `model`, and laid where that one lies."""
    points = min(sum(len(life.series) for life in lives), tuning.LIFE_POINTS)
    grid, own = np.linspace(0, 1, points), _before_exit(model)

    def shape(series: Series) -> np.ndarray:
        values = np.interp(series.position[0] + grid * np.ptp(series.position), series.position, series.values)
        return np.asarray(values - values[points // 2 :].mean())

    level = np.interp(own.position[0] + grid[points // 2 :] * np.ptp(own.position), own.position, own.values).mean()
    values = level + np.median([shape(_before_exit(life)) for life in lives], axis=0)
    span = float(np.ptp(own.position))
    return Curve(values, own.position[0] + grid * span, setting.axis, span, points)


def _lengths_at_the_pace_of(run: Series, curve: Curve, setting: Setting) -> Lengths:
    span = float(np.ptp(run.position))
    whole = Curve(run.values[[0, -1]], run.position[[0, -1]], setting.axis, span, len(run))
    return {unit: length * curve.span / span for unit, length in lengths_of(whole, run, setting).items()}


def _before_exit(life: Life) -> Series:
    series = life.series
    if not life.has_ended or len(series) < tuning.LIFE_EXIT_FROM:
        return series
    return Series(series.position[:-1], series.values[:-1], None)


def _one_by_one(rule: Rule, lives: Sequence[Life], setting: Setting) -> list[Assessment]:
    """One life may be a job that builds its result, so it is a doubt and no failure."""
    gainers = [life for life in lives if life.is_worker and life.has_ended and 2 * life.late_gain >= setting.floor]
    followed = {life.name for kind in by_kind(lives).values() for life in replaced_among(kind)}
    doubts = []
    for life in sorted(gainers, key=lambda life: -life.late_gain)[: tuning.LIVES_ALONE]:
        series = _with_enough_points(_before_exit(life))
        alone = series and assess_plainly(rule, series, replace(setting, comparisons=len(lives) ** 2), bounds=False)
        if alone and alone.status is Status.FAIL:
            doubt = replace(alone, member=life.name).doubted("lives")
            doubts.append(doubt.saying(sentences.ended(was_replaced=life.name in followed)))
    return doubts


def _with_enough_points(series: Series) -> Series | None:
    """A short life that rose at every sample is filled in, so that the rule can judge it."""
    if len(series) >= tuning.MIN_SAMPLES:
        return replace(series, rounds=None)
    if len(series) < tuning.FEWEST_FOR_SLOPE or np.diff(series.values).min() <= 0:
        return None
    position = np.linspace(series.position[0], series.position[-1], tuning.LIFE_POINTS)
    return Series(position, np.interp(position, series.position, series.values), None)
