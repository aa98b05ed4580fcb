"""How fast a process grew in the run that was judged, against which all that a profiler finds is held."""

from dataclasses import dataclass, field

import numpy as np

from harness.model.recording import Recording
from harness.model.result import ProcessResult
from harness.model.status import Status
from harness.model.verdict import CheckResult
from harness.text.units import Axis, format_rate, format_span

_LEAST_BY_WORK = 0.25
_ROUGHLY = 2  # digits


@dataclass
class Pace:
    resource: str = "memory"  # or "heap"
    rate: float = 0  # bytes for each unit; 0 where no check on growth failed
    per: Axis = "second"
    retention: tuple[float, float] | None = None  # what its allocators gained after warm-up, and what was live of that
    heap_rate: float = 0  # where its live heap failed too, and grew more slowly
    slowdown: int = 1  # of the profilers, at worst
    done: list[tuple[float, float]] = field(default_factory=list)  # under them: the time, and the units so far

    @property
    def least_share(self) -> float:
        """Of its rate, for the leak to have come back. By the clock, a program that is slowed leaks less."""
        return min(_LEAST_BY_WORK, 1 / (2 * self.slowdown)) if self.per == "second" else _LEAST_BY_WORK

    def gain(self, began: float, ended: float) -> float:
        """What it would have gained for the work of that time."""
        return self.rate * self._units(began, ended)

    def to_explain(self, grew: float, began: float, ended: float) -> float:
        """A profiler's own tables add to what it `grew` by, and free space may hide a part of that."""
        expected = self.gain(began, ended)
        return max(min(grew, expected), 2 * self.least_share * expected) if expected else grew

    def compared_with(self, grew: float, began: float, ended: float) -> str:
        again = max(grew, 0) / self._units(began, ended)
        rates = (format_rate(rate, "bytes", self.per) for rate in (again, self.rate))
        return "{}, against {} in the run that was judged".format(*rates)

    def lasting(self, began: float, ended: float, times: float) -> str:
        """In words, so many times the work of that time."""
        units = self._units(began, ended)
        length = float(f"{times * (units or ended - began):.{_ROUGHLY}g}")
        return format_span(length, self.per if units else "second")

    def _units(self, began: float, ended: float) -> float:
        if self.per == "second":
            return ended - began
        return float(np.ptp(np.interp([began, ended], *np.array(self.done).T))) if self.done else 0


def pace_of(process: ProcessResult, recording: Recording, warmup_s: float, *, is_collected: bool) -> Pace:
    """Of two checks, that on the heap counts, unless memory grew faster and outside the allocator."""
    failed = [check for check in process.told_checks if check.status is Status.FAIL]
    growing = [each for each in failed if each.rule == "growth" and each.resource in ("heap", "memory")]
    if is_collected:  # the runtime may only be enlarging its heap, unless the memory outside that grew
        is_seen = not process.unseen_heap and "outside_heap" in recording.series
        outside = gain_after(recording, "outside_heap", warmup_s) if is_seen else 0
        span_s = float(recording.position[-1]) - warmup_s
        growing = [each for each in growing if each.resource == "heap" or outside > _rates(each)["second"] * span_s / 2]
    retention = None
    if "allocator" in recording.series:
        kept, live, memory = (gain_after(recording, key, warmup_s) for key in ("allocator", "heap", "memory"))
        retention = kept if kept > memory / 2 else 0, max(live, 0)
    if not growing:
        return Pace("heap" if any(each.resource == "heap" for each in failed) else "memory", retention=retention)
    heap_first = is_collected or bool(retention and retention[0])
    check = max(growing, key=lambda each: (heap_first and each.resource == "heap", each.rate_per_second or 0))
    per = next(per for per, rate in _rates(check).items() if rate or per == "second")
    heap_rates = [_rates(each)[per] for each in growing if each.resource == "heap" != check.resource]
    return Pace(check.resource, _rates(check)[per], per, retention, max(heap_rates, default=0))


def _rates(check: CheckResult) -> dict[Axis, float]:
    rates: dict[Axis, float | None] = {"request": check.rate_per_request, "round": check.rate_per_round}
    rates["second"] = check.rate_per_second
    return {per: max(rate or 0, 0) for per, rate in rates.items()}


def gain_after(recording: Recording, key: str, warmup_s: float) -> float:
    """Twice that from the middle of one half to the middle of the other."""
    values = recording.series[key]
    after = values[(recording.position >= warmup_s) & ~np.isnan(values)]
    early, late = map(np.median, np.array_split(after, 2)) if len(after) > 1 else (0, 0)
    return float(2 * (late - early))
