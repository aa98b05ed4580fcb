"""`harness.assert_no_growth`: repeats a call until the growth rule can tell."""

import asyncio
import gc
import inspect
import math
import resource
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from harness.analyzer.judge import judge
from harness.integrations.levels import Levels, reading_levels
from harness.model.checks import Checks, Rule
from harness.model.recording import Recording
from harness.model.signals import SIGNALS
from harness.model.status import Status
from harness.sampler.own import read_own
from harness.text.units import GIB, KB, MB, format_duration, plural

DEFAULT_TIMEOUT_S = 20.0

# Counts decide, not the clock, so a busy machine gives the same verdict. Growth that is still going on after
# this many calls is a leak, and no cache that has yet to fill.
_MOST_CALLS = 2**15
_SAMPLES = 32  # at the first look. Each later look has twice the calls, and is thinned to twice as many samples
_LOOKS = 11
_ALWAYS_SEEN_BYTES = 2 * KB  # a call, also where the timeout leaves too few calls for more
_RUNAWAY_BYTES = 2 * GIB


class _Quantity(NamedTuple):
    resource: str
    must_see: float  # a pass counts only once it would have caught this much a call
    most: float  # growth at which a failing curve ends the test early, before the leak does harm
    allowed: float = 0  # a call
    # Collected and trimmed, these curves are far quieter than a running program's. A lower floor needs fewer calls.
    floor: float | None = None


class _Appraisal(NamedTuple):
    curve: _Quantity
    status: Status
    rate: float
    highest: float  # that the rate can be

    def would_show(self, rate: float) -> bool:
        """Half, so that a leak of that size is well clear of the edge."""
        return self.highest <= rate / 2

    @property
    def is_sharp(self) -> bool:
        return self.would_show(self.curve.must_see)


def assert_no_growth(function: Callable[[], object], *, timeout: float = DEFAULT_TIMEOUT_S) -> None:
    """Calls `function` until it is clear whether memory, descriptors or threads grow with each call.

    Raises AssertionError with the rate, and also when `timeout` seconds were too few to tell.
    """
    __tracebackhide__ = True
    with closing(asyncio.Runner()) as runner, closing(calls_until_sure(timeout)) as calls:
        for _ in calls:
            outcome = function()
            if inspect.iscoroutine(outcome):
                runner.run(outcome)
            elif inspect.isgenerator(outcome) or inspect.isasyncgen(outcome):
                raise TypeError("A call of a generator does no work. Give a function that consumes it.")
            del outcome


def calls_until_sure(timeout_s: float) -> Generator[None, None, None]:
    """Yields for each call that is to be made, and raises AssertionError unless they leave nothing behind."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout_s
    yield  # the first call may load what it likes
    was_frozen = gc.get_freeze_count() > 0
    gc.collect()
    gc.freeze()  # each collection then skips all that was there before, which makes it quick
    try:
        with reading_levels() as read:
            yield from _Trial(deadline, timeout_s, read).run()
    finally:
        if not was_frozen:
            gc.unfreeze()


class _Trial:
    def __init__(self, deadline: float, timeout_s: float, read: Callable[[], Levels]) -> None:
        self._deadline, self._timeout_s, self._read = deadline, timeout_s, read
        spare_fds = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - (read_own().fds or 0)
        self._curves = (
            _Quantity("memory", 100, 256 * MB, allowed=20, floor=16 * KB),  # the live heap
            _Quantity("memory", _ALWAYS_SEEN_BYTES, 256 * MB, allowed=250, floor=125 * KB),  # resident memory
            _Quantity("fds", 1, min(256, spare_fds / 2) if spare_fds > 0 else 256),
            _Quantity("threads", 1, 256),
        )
        self._calls = 0
        self._samples: list[tuple[int, np.ndarray]] = []
        self._ours = np.zeros(len(self._curves))  # what judging has left behind

    def run(self) -> Iterator[None]:
        __tracebackhide__ = True
        gap, next_look = 1, _SAMPLES
        self._sample()
        while True:
            yield
            self._calls += 1
            is_late = time.monotonic() >= self._deadline
            if self._calls % gap and not is_late:
                continue
            grown = self._sample()
            has_run_away = max(grown[:2]) > _RUNAWAY_BYTES
            is_harmful = any(amount > curve.most for amount, curve in zip(grown, self._curves, strict=True))
            is_last = is_late or has_run_away or self._calls >= _MOST_CALLS
            if self._calls < next_look and not is_last and not is_harmful:
                continue
            verdicts = self._judge()
            failed = [verdict for verdict in verdicts if verdict.status is Status.FAIL]
            if failed and (is_last or is_harmful):
                raise AssertionError(self._describe(failed))
            if all(verdict.status is Status.PASS and verdict.is_sharp for verdict in verdicts):
                return
            if has_run_away:
                raise AssertionError(
                    self._describe([_Appraisal(self._curves[0], Status.FAIL, max(grown) / self._calls, math.inf)])
                )
            if is_last:
                return self._settle_for_less(verdicts)
            if self._calls >= next_look:
                next_look *= 2
                if len(self._samples) > 2 * _SAMPLES:
                    self._samples, gap = self._samples[::2], gap * 2

    def _settle_for_less(self, verdicts: list[_Appraisal]) -> None:
        """A curve that wanders without a clear rise passes, if even so it rises by less than we promise to see."""
        __tracebackhide__ = True
        heap, resident, *counts = verdicts
        is_bounded = heap.would_show(_ALWAYS_SEEN_BYTES) and all(each.is_sharp for each in counts)
        if is_bounded and (resident.is_sharp or resident.status is Status.PASS):
            return
        raise AssertionError(
            f"Could not tell whether it grows: {plural(self._calls, 'call')}, with a timeout of "
            f"{format_duration(self._timeout_s)}, were too few, or too uneven. "
            "Raise the timeout, or make the call quicker."
        )

    def _measure(self) -> np.ndarray:
        return np.array(self._read(), dtype=float)

    def _sample(self) -> np.ndarray:
        """The growth so far."""
        self._samples.append((self._calls, self._measure() - self._ours))
        growth: np.ndarray = self._samples[-1][1] - self._samples[0][1]
        return growth

    def _judge(self) -> list[_Appraisal]:
        position = np.array([calls for calls, _ in self._samples], dtype=float)
        columns = np.array([values for _, values in self._samples]).T
        verdicts = [_judge_curve(curve, position, values) for curve, values in zip(self._curves, columns, strict=True)]
        self._ours[:2] = (self._measure() - self._samples[-1][1])[:2]
        return verdicts

    def _describe(self, failed: list[_Appraisal]) -> str:
        rates = {verdict.curve.resource: verdict.rate for verdict in reversed(failed)}
        growth = (
            f"{SIGNALS[name].label} by {SIGNALS[name].amount(rate)} a call" for name, rate in reversed(rates.items())
        )
        return f"It keeps growing: {', '.join(growth)}, over {plural(self._calls, 'call')}."


def _judge_curve(curve: _Quantity, position: np.ndarray, values: np.ndarray) -> _Appraisal:
    rule = Rule(resource=curve.resource, name="growth", limit=curve.allowed, per="call")
    recording = Recording("call", position, {curve.resource: values}, axis="call")
    (check,) = judge(recording, Checks(rules=(rule,)), chances=_LOOKS, floor=curve.floor).checks
    highest = check.detectable if check.status is Status.PASS else check.interval and check.interval[1]
    return _Appraisal(curve, check.status, check.value or 0, highest if isinstance(highest, float) else math.inf)
