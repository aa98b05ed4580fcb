"""From when to profile a process and for how long, going by the run that failed."""

from dataclasses import dataclass

import numpy as np

from harness.analyzer.series import measured, ready_at
from harness.diagnosis.pace import gain_after
from harness.model.recording import Recording
from harness.model.result import ProcessResult
from harness.model.status import Status

_SHORTEST_WARMUP_SHARE, _LONGEST_WARMUP_SHARE = 0.15, 0.6
_LONGEST_WARMUP_S = 900.0
_SHORTEST_WINDOW_S, _LONGEST_WINDOW_S = 45.0, 600.0
_WINDOW_SHARE = 0.1  # of the run, so that it holds several of any cycle that the verdict saw through
_PLAIN_GROWTH_BYTES = 20e6
_ROUNDS = 16
_SHORTEST_VISIT_S, _LONGEST_VISIT_S = 20.0, 300.0
# A leak is plain from when each third of this time gains about its share. Before that it gets a moment to settle.
_PLAIN_WINDOW_S, _PLAIN_LIVE_BYTES, _SETTLING_S = 30.0, 300e3, 3.0
# A fast leak is profiled early and briefly, while its heap is still small enough to look into.
_MOST_BYTES_IN_WARMUP, _MOST_BYTES_IN_WINDOW, _BRIEFEST_S = 30e6, 50e6, 4.0
_SHARE_OF_A_SHORT_LIFE = 0.4  # one that died has to be done with long before, since profilers take memory too


@dataclass(frozen=True)
class Schedule:
    span_s: float  # how long the process ran
    warmup_s: float
    window_s: float  # how long to track it, if it lasts that long
    rate: float  # bytes a second, after warm-up
    warmup_rounds: int = 0  # that have to be over too, since start-up may take longer the second time

    @property
    def expected_s(self) -> float:
        return max(min(self.window_s, self.span_s - self.warmup_s), 0.1)


def schedule(process: ProcessResult, recording: Recording, rounds: int | None) -> Schedule:
    span_s = float(recording.position[-1])
    failed = {check.resource for check in process.told_checks if check.status is Status.FAIL}
    resource = "heap" if "heap" in failed else "memory"
    ends = [check.warmup_end for check in process.checks if (check.resource, check.rule) == (resource, "growth")]
    warmup_s = next(filter(None, [*ends, process.stats[resource].warmup_end]), 0.0)
    is_automatic = process.applied.warmup.kind == "auto"
    if is_automatic:
        warmup_s = min(max(warmup_s, _SHORTEST_WARMUP_SHARE * span_s), _LONGEST_WARMUP_SHARE * span_s)
    warmup_s = min(warmup_s, _LONGEST_WARMUP_S)
    rate = max(gain_after(recording, resource, warmup_s), 0) / (span_s - warmup_s) if span_s > warmup_s else 0
    needs = [_SHORTEST_WINDOW_S, _WINDOW_SHARE * span_s, _PLAIN_GROWTH_BYTES / rate if rate else 0]
    is_echoed = any(check.is_echo for check in process.checks)  # the live heap then tells the same, with less noise
    if (plain_from := _plain_from(recording, "heap" if is_echoed else resource, warmup_s)) is not None:
        needs, warmup_s = [_PLAIN_WINDOW_S], plain_from if is_automatic else warmup_s
    window_s = min(max(*needs, _ROUNDS * span_s / rounds if rounds else 0), _LONGEST_WINDOW_S)
    if process.error:
        window_s = min(window_s, _SHARE_OF_A_SHORT_LIFE * span_s)
        warmup_s = min(warmup_s, _SHORTEST_WARMUP_SHARE * span_s)
    if rate and process.collections:
        window_s = min(window_s, max(_MOST_BYTES_IN_WINDOW / rate, _BRIEFEST_S))
        warmup_s = min(warmup_s, max(_MOST_BYTES_IN_WARMUP / rate, _BRIEFEST_S / 2)) if is_automatic else warmup_s
    return Schedule(span_s, warmup_s, window_s, rate, _rounds_until(warmup_s, recording, rounds or 0))


def for_a_visit(timing: Schedule, *, is_sampled: bool) -> Schedule:
    """A process that was running already is warm. Go's own samples are far apart, so it has to gain more."""
    needed_s = (_PLAIN_GROWTH_BYTES if is_sampled else _PLAIN_LIVE_BYTES) / timing.rate if timing.rate else 0
    window_s = min(max(needed_s, _SHORTEST_VISIT_S), _LONGEST_VISIT_S, timing.span_s * (5 if is_sampled else 1))
    return Schedule(window_s, 0, window_s, timing.rate)


def _plain_from(recording: Recording, key: str, warmup_s: float) -> float | None:
    """The earliest time from which it grew as it did after its warm-up. The second run has to repeat only that."""
    series, span_s = measured(recording, key), float(recording.position[-1])
    if series is None or span_s <= warmup_s:
        return None
    length_s = min(_PLAIN_WINDOW_S, span_s - warmup_s)
    expected = gain_after(recording, key, warmup_s) * length_s / (span_s - warmup_s)
    earliest = min(max(ready_at(recording), 0) + _SETTLING_S, warmup_s)
    for start in np.arange(earliest, warmup_s + 1) if expected >= _PLAIN_LIVE_BYTES else ():
        gains = np.diff(np.interp(np.linspace(start, start + length_s, 4), series.position, series.values))
        if (abs(3 * gains / expected - 1) < 0.5).all():
            return float(start)
    return None


def _rounds_until(warmup_s: float, recording: Recording, rounds: int) -> int:
    """With the one that was then under way, if enough are left."""
    if recording.rounds is None:
        return 0
    begun = np.nanmax(recording.rounds[recording.position <= warmup_s], initial=0)
    return min(int(begun), int(_LONGEST_WARMUP_SHARE * rounds))
