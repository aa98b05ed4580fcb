"""Runs the suspects again. What keeps as much each time is a leak; an import or a cache keeps it once."""

import gc
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median_low
from time import perf_counter, process_time, sleep
from typing import Any

import pytest

from harness.integrations.levels import Levels, less
from harness.integrations.suite.repeats import fixtures_of
from harness.integrations.suite.screening import CLEAR, LARGE, SuspectTest, reaches

# A run has to keep so many bytes, or so many for each second of its work: a busy one is noisy, and dear to repeat.
_LEAST_BYTES, _LEAST_BYTES_A_SECOND = 2000, 200_000
_HARMFUL = (256e6, 256e6, 40, 40)  # in all runs of one test
_NOTHING: Levels = (0.0,) * 4
_RUNS, _FEWEST_RUNS, _MOST_RUNS = 5, 3, 1100
_FILLING_S, _ENDING_S, _POLL_S = 2.0, 2.0, 0.02  # for a cache to fill, and for threads to end
_SHARE_OF_TIME, _LEAST_S = 0.06, 1.0  # for clearing small suspects

RunAgain = Callable[[pytest.Item, Sequence[str] | None], bool]


@dataclass
class Leak:
    test: str  # the one that was run again
    location: tuple[str, int | None, str]
    name: str  # of the test's function, or of a fixture
    each: Levels
    runs: int  # of it in the session
    holder: str = ""


@dataclass
class Confirmation:
    tests: int = 0
    repeated: int = 0
    passed_over: int = 0
    leaks: list[Leak] = field(default_factory=list)
    once: dict[str, Levels] = field(default_factory=dict)  # large gains that did not come again, by test
    unrepeatable: dict[str, Levels] = field(default_factory=dict)  # likewise, of those that then failed


def function_of(item: pytest.Item) -> str:
    return item.nodeid.removesuffix(item.name) + getattr(item, "originalname", item.name)


class Confirming:
    def __init__(self, read: Callable[[], Levels], run: RunAgain, tests: Sequence[pytest.Item]) -> None:
        self.outcome = Confirmation(len(tests))
        self._read, self._run = read, run
        self._guilty: dict[Any, Levels] = {}  # by the name of a test's function, or the definition of a fixture
        self._runs = Counter(each for test in tests for each in (function_of(test), *fixtures_of(test).values()))
        self._has_passed = True

    def examine(self, suspects: Sequence[SuspectTest], session_s: float) -> None:
        """The largest first."""
        left_s = max(_SHARE_OF_TIME * session_s, _LEAST_S)
        for suspect in sorted(suspects, key=lambda each: -max(a / b for a, b in zip(each.gain, LARGE, strict=True))):
            gain, items = suspect.outlasting, [each for each in suspect.items if function_of(each) not in self._guilty]
            for known in (amount for item in suspect.items for amount in self._known_of(item)):
                gain = less(gain, known)
            is_large, found, began = reaches(gain, LARGE), len(self.outcome.leaks), perf_counter()
            # A clear gain may overrun the time, or a slow test could never be named for less than a large one.
            if not is_large and left_s <= (0 if reaches(gain, CLEAR) else suspect.took_s):
                self.outcome.passed_over += len(items)
                continue
            failed = [each for each in items if function_of(each) not in self._guilty and not self._examine(each)]
            if len(self.outcome.leaks) > found:
                continue
            left_s -= (perf_counter() - began) * (not is_large)
            if items and reaches(gain, LARGE):
                name = (failed or items)[-1].nodeid + " and the quick tests around it" * (len(items) > 1)
                (self.outcome.unrepeatable if failed else self.outcome.once)[name] = gain

    def _known_of(self, item: pytest.Item) -> Iterator[Levels]:
        return filter(None, map(self._guilty.get, (function_of(item), *fixtures_of(item).values())))

    def _examine(self, item: pytest.Item) -> bool:
        """Whether it passed again."""
        self.outcome.repeated += 1
        self._has_passed = True
        fixtures = fixtures_of(item)
        uses = max(self._runs[each] for each in (function_of(item), *fixtures.values()))
        if self._kept_by(item, None, uses) == _NOTHING:
            return self._has_passed
        has_passed = self._has_passed
        if fixtures and self._kept_by(item, list(fixtures), uses) != _NOTHING:
            depths: dict[str, int] = defaultdict(int)
            for name in list(fixtures) * len(fixtures):
                depths[name] = 1 + max((depths[each] for each in fixtures[name].argnames if each != name), default=0)
            for name in sorted(fixtures, key=depths.__getitem__):  # each after those that it uses
                if fixtures[name] not in self._guilty:
                    self._blame(item, fixtures[name], f"The fixture {name}", [name])
        self._blame(item, function_of(item), function_of(item), None)
        return has_passed

    def _blame(self, item: pytest.Item, culprit: Any, name: str, fixtures: Sequence[str] | None) -> None:
        runs = self._runs[culprit] if getattr(culprit, "scope", "function") == "function" else 1
        if (each := self._kept_by(item, fixtures, runs, is_final=True)) == _NOTHING:
            return
        self._guilty[culprit] = each
        leak = Leak(item.nodeid, item.location, name, each, runs)
        if 0 < each[0] < _HARMFUL[0]:
            from harness.integrations.suite.holders import name_holder  # takes half a second

            known = [other.holder for other in self.outcome.leaks if other.name.startswith("The fixture ")]
            leak.holder = name_holder(lambda: self._run(item, fixtures), each[0], item.config.rootpath, known)
        self.outcome.leaks.append(leak)

    def _kept_by(
        self, item: pytest.Item, fixtures: Sequence[str] | None, uses: int, *, is_final: bool = False
    ) -> Levels:
        """In each run, beyond what its guilty fixtures keep. It has to matter in so many `uses`.

        Two runs tell that it is worth a closer look. The final word takes more, so that a cache can fill.
        """
        known = _NOTHING
        for amount in filter(None, map(self._guilty.get, _used(item, fixtures))):
            known = less(known, amount, -1)
        began, first = perf_counter(), self._read()
        level, gains = first, list[Levels]()
        while True:
            cpu_s = process_time()
            self._has_passed &= self._run(item, fixtures)
            least = min(max(_LEAST_BYTES, CLEAR[0] / uses, _LEAST_BYTES_A_SECOND * (process_time() - cpu_s)), CLEAR[0])
            slack = (least + known[0] / 10, CLEAR[1] + known[1] / 10, *CLEAR[2:])
            before, level = level, self._read()
            gains.append(less(less(level, before), known))
            each = [median_low(column) for column in zip(*gains[-_RUNS:], strict=True)]
            # The first run may also free what the session had left.
            if not reaches(tuple(each if len(gains) > 1 else (abs(each[0]), *each[1:])), slack):
                return _NOTHING
            if not is_final and len(gains) > 1:
                return tuple(each)
            is_enough = len(gains) >= _RUNS and (perf_counter() - began >= _FILLING_S or len(gains) >= _MOST_RUNS)
            is_clear = reaches(tuple(len(gains) * amount for amount in each), CLEAR)
            if (is_enough and is_clear) or (len(gains) >= _FEWEST_RUNS and reaches(less(level, first), _HARMFUL)):
                break
        # It has to stay: threads may be about to end, and old garbage may refer to it.
        gc.unfreeze()
        level, deadline = self._read(), perf_counter() + _ENDING_S
        gc.freeze()
        while each[3] > 0 and level[3] > first[3] and perf_counter() < deadline:
            sleep(_POLL_S)
            level = self._read()
        stayed = less(less(level, first), known, len(gains))
        kept = [a if a >= bar and 2 * b >= a * len(gains) else 0 for a, b, bar in zip(each, stayed, slack, strict=True)]
        return kept[0], kept[1] if kept[1] > 2 * kept[0] else 0, *map(math.floor, kept[2:])


def _used(item: pytest.Item, names: Sequence[str] | None) -> list[Any]:
    """These fixtures, and those that they use."""
    fixtures = fixtures_of(item)
    pending = list(fixtures if names is None else names)
    for name in pending:
        pending += [each for each in fixtures[name].argnames if each in fixtures and each not in pending]
    return [fixtures[name] for name in pending]
