"""Reads the process between tests, cheaply, and notes after which ones it held more."""

import gc
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median_low
from time import perf_counter

import pytest

from harness.integrations.levels import Levels, less
from harness.integrations.suite.repeats import output_kept

LARGE = (1e6, 32e6, 1, 1)  # a suspect with such a gain is run again, whatever that costs
CLEAR = (64_000, 4e6, 1, 1)  # of the noise
_PYTESTS_OWN_BYTES = 5000  # at most, for each test: its reports, without their output
_RECENT = 5  # readings, which tell what that really is
_TESTING_PER_READING, _TESTING_PER_SWEEP = 20, 50  # in time
_SLOW_S = 0.1  # tests that take so long together are read, whatever readings have cost


def reaches(gain: Levels, least: Levels) -> bool:
    return any(amount >= bar for amount, bar in zip(gain, least, strict=True))


@dataclass(eq=False)
class SuspectTest:
    items: Sequence[pytest.Item]  # several, where they were too quick to be worth a reading each
    gain: Levels
    took_s: float
    outlasting: Levels = ()  # its module, at most


class Screening:
    """What survives a reading is frozen, so that the next collection has only one test's objects to look at."""

    def __init__(self, read: Callable[[], Levels]) -> None:
        self.suspects: list[SuspectTest] = []
        self._read, self._is_reading = read, False
        self._items: list[pytest.Item] = []
        self._in_module: list[SuspectTest] = []
        self.ending: list[object] = []  # the values of session fixtures, which would hide a gain if they went unseen
        self._gains_by_test = deque[float]([_PYTESTS_OWN_BYTES], _RECENT)
        self._creep = self._reading_due = self._sweep_due = 0.0
        self._level = self._module_level = self._reading(sweeps=True)
        self._read_at = perf_counter()

    def heed_collection(self, phase: str, about: dict[str, int]) -> None:
        """A test that asks for a collection gets a whole one."""
        is_asked_for = about["generation"] == 2 and not (gc.isenabled() and gc.get_count()[0] > gc.get_threshold()[0])
        if phase == "start" and is_asked_for and not self._is_reading:
            gc.unfreeze()

    def _reading(self, *, sweeps: bool = False) -> Levels:
        began, self._is_reading = perf_counter(), True
        if sweeps:
            gc.unfreeze()
        level = self._read()
        gc.freeze()
        took_s, self._is_reading = perf_counter() - began, False
        if sweeps:
            self._sweep_due = began + _TESTING_PER_SWEEP * took_s
        else:
            self._reading_due = max(self._reading_due, began - _SLOW_S) + _TESTING_PER_READING * took_s
        return level

    @contextmanager
    def excusing(self) -> Iterator[None]:
        before = self._reading()
        yield
        self._excuse(less(self._reading(), before))

    def _excuse(self, gain: Levels) -> None:
        self._level, self._module_level = less(self._level, gain, -1), less(self._module_level, gain, -1)

    def after(self, item: pytest.Item, *, ends_module: bool) -> None:
        self._items.append(item)
        self._excuse((output_kept(item), 0, 0, 0))
        took_s = perf_counter() - self._read_at
        if perf_counter() < self._reading_due and took_s < _SLOW_S and not ends_module:
            return
        level, count = self._reading(), len(self._items)
        kept = level[0] - self._level[0]
        self._gains_by_test.append(kept / count)
        self._excuse((count * min(max(median_low(self._gains_by_test), 0), _PYTESTS_OWN_BYTES), 0, 0, 0))
        gain = less(level, self._level)
        # Small gains add up, and the test that fills the measure stands for them. A large loss may hide a gain.
        self._creep = max(self._creep + kept - count * _PYTESTS_OWN_BYTES, 0)
        if reaches((max(self._creep, abs(gain[0])), *gain[1:]), CLEAR):
            self._in_module.append(SuspectTest(self._items, gain, took_s))
            self._creep = 0
        self._items, self._level = [], level
        is_large = ends_module and any(reaches(each.gain, LARGE) for each in self._in_module)
        if is_large or perf_counter() > self._sweep_due:
            self._level = self._reading(sweeps=True)
        if self.ending:
            before = self._reading(sweeps=True)
            self.ending.clear()
            self._excuse(less(self._reading(sweeps=True), before))
        if ends_module:
            self._end_module()
        self._read_at = perf_counter()

    def _end_module(self) -> None:
        """Its fixtures are gone. What went with them was not kept, and that saves making them again."""
        kept = less(self._level, self._module_level)
        for each in self._in_module:
            each.outlasting = tuple(map(min, each.gain, kept))
        self.suspects += self._in_module
        self._in_module, self._module_level = [], self._level
