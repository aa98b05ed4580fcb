"""A series made ready for the growth rule: evenly spaced, bounded in length, and by the round if it has rounds."""

from dataclasses import dataclass

import numpy as np

from harness.model.recording import Floats, Recording
from harness.model.units import Axis

# Fewer cannot show a rise, that it goes on, and its noise. A round is worth more than a sample: it is the same work.
MIN_ROUNDS = 8
MIN_SAMPLES = 15
# Longer series are reduced to medians of equal cells, so that judging takes the same time however long the run.
CELLS = 600


@dataclass(frozen=True)
class Series:
    """The measured samples of one resource."""

    position: Floats
    values: Floats
    rounds: Floats | None

    def __len__(self) -> int:
        return len(self.values)

    def after(self, first: int) -> "Series":
        return Series(self.position[first:], self.values[first:], None if self.rounds is None else self.rounds[first:])


@dataclass(frozen=True)
class Curve:
    values: Floats  # evenly spaced along `unit`
    position: Floats  # of each value, on the recording's axis
    unit: Axis
    length: float  # from the first value to the last, in `unit`
    count: int  # of the samples or rounds behind it

    @property
    def span(self) -> float:
        return float(self.position[-1] - self.position[0])

    @property
    def needed(self) -> int:
        return MIN_ROUNDS if self.unit == "round" else MIN_SAMPLES

    def position_at(self, share: float) -> float:
        return float(np.interp(share, np.linspace(0, 1, len(self.position)), self.position))


def measured(recording: Recording, key: str) -> Series | None:
    values = recording.series.get(key)
    if values is None:
        return None
    rounds = recording.position if recording.axis == "round" else recording.rounds
    known = np.isfinite(values) & np.isfinite(recording.position)
    if not known.any():
        return None
    if known.all():
        return Series(recording.position, values, rounds)
    return Series(recording.position[known], values[known], None if rounds is None else rounds[known])


def make_curve(series: Series, axis: Axis, *, peaks: bool = False) -> Curve:
    """With enough rounds, one point of each; with `peaks`, its highest."""
    rounds = by_round(series, peaks=peaks)
    if rounds is not None and rounds.rounds is not None and (peaks or axis == "round" or len(rounds) >= MIN_ROUNDS):
        return _evenly(rounds.rounds, rounds, "round")
    return _evenly(series.position, series, axis)


def by_round(series: Series, *, peaks: bool) -> Series | None:
    """The same point of each round: its peak, or else whichever of its low, its mean and its end is steadiest."""
    if series.rounds is None or not (inside := np.isfinite(series.rounds)).any():
        return None
    rounds, values = series.rounds[inside], series.values[inside]
    firsts = np.flatnonzero(np.append(True, rounds[1:] > np.maximum.accumulate(rounds)[:-1]))
    lasts = np.append(firsts[1:], len(values)) - 1
    if peaks:
        points = np.maximum.reduceat(values, firsts)
    else:
        means = np.add.reduceat(values, firsts) / (lasts - firsts + 1)
        points = min(values[lasts], np.minimum.reduceat(values, firsts), means, key=_unsteadiness)
    return Series(series.position[inside][lasts], points, rounds[firsts])


def rounds_per_position(series: Series) -> float | None:
    """How many rounds pass in one unit of the recording's axis."""
    ends = by_round(series, peaks=True)
    if ends is None or ends.rounds is None:
        return None
    if len(ends) == 1:
        span = float(ends.position[0] - series.position[0])
        return 1 / span if span > 0 else None
    span = float(ends.position[-1] - ends.position[0])
    return float(ends.rounds[-1] - ends.rounds[0]) / span if span > 0 else None


def _unsteadiness(points: Floats) -> float:
    changes = np.diff(points[len(points) // 4 : -1])
    return float(np.abs(changes - np.median(changes)).mean()) if len(changes) else 0.0


def _evenly(along: Floats, series: Series, unit: Axis) -> Curve:
    values, position = series.values, series.position
    count = int(np.count_nonzero(np.diff(along))) + 1
    if (cell := len(values) // CELLS) > 1:
        whole = len(values) // cell * cell
        along, position = (axis[:whole].reshape(-1, cell).mean(axis=1) for axis in (along, position))
        values = np.median(values[:whole].reshape(-1, cell), axis=1)
    along = along - along[0]
    # The nearest sample, since a blend of two would fill in the troughs. The nudge settles ties alike at any offset.
    grid = np.linspace(0, along[-1], min(count, len(values)))
    nearest = np.floor(np.interp(grid, along, np.arange(len(along))) + 0.499).astype(int)
    return Curve(values[nearest], np.interp(grid, along, position), unit, float(along[-1]), count)
