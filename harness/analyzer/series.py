"""The measured samples of one signal, by themselves and by the round."""

from dataclasses import dataclass

import numpy as np

from harness.analyzer.growth import tuning
from harness.model.recording import Floats, Recording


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
    changes = np.diff(points[int(len(points) * tuning.UNSTEADY_ROUNDS) : -1])
    return float(np.abs(changes - np.median(changes)).mean()) if len(changes) else 0.0
