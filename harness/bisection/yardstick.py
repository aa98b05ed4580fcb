"""From the runs at both ends: which figure tells good from bad, where the line lies, and how soon a run shows it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.analyzer.rates import AMOUNT, Contrast, magnitudes_of, spell
from harness.bisection.worktree import Mark
from harness.model.record import Ending
from harness.model.result import WorkloadResult
from harness.model.status import Status
from harness.model.verdict import CheckResult

Look = tuple[float, WorkloadResult]  # a run as it was judged after so many seconds
_CLEAR = 0.25  # of the distance between the ends: so far from the line must a run be, to end early


class _Standing(NamedTuple):
    value: float
    low: float
    high: float
    check: CheckResult


def _figure(run: WorkloadResult, process: str, key: str, measure: str) -> _Standing | None:
    checks = (check for each in run.processes if each.name == process for check in each.checks if check.key == key)
    for check in checks:
        if (value := magnitudes_of(check).get(measure)) is not None:
            low, high = check.interval or (0, 0)
            doubt = (high - low) / 2 * (abs(value / check.value) if check.value else 1)
            return _Standing(value, value - doubt, value + doubt, check)
    return None


@dataclass(frozen=True)
class Yardstick:
    """Without a process, all that is known of the bad end is that it reached `abort_above`."""

    process: str = ""
    key: str = ""
    measure: str = ""
    good: float = 0
    bad: float = 0
    line: float = 0

    def _figure(self, run: WorkloadResult) -> _Standing | None:
        return _figure(run, self.process, self.key, self.measure)

    def early_mark(self, run: WorkloadResult) -> Mark | None:
        if figure := self._figure(run):
            room = _CLEAR * (self.bad - self.good)
            if figure.low > self.line and figure.value > self.line + room:
                return "bad"
            if figure.high < self.line and figure.value < self.line - room:
                return "good"
        return None

    def mark(self, run: WorkloadResult) -> Mark:
        if run.ending is Ending.ABORTED:
            return "bad"
        if run.status is Status.ERROR:
            return "skip"
        if figure := self._figure(run):
            return "bad" if figure.value > self.line else "good"
        return "skip" if self.process else "good"

    def soonest_s(self, good: Sequence[Look], bad: Sequence[Look]) -> float:
        """From which on the runs at both ends showed what they are, and kept to it."""
        soonest = 0.0
        for mark, looks in (("good", good), ("bad", bad)):
            wrong = max((number for number, (_, run) in enumerate(looks) if self.early_mark(run) != mark), default=-1)
            soonest = max(soonest, looks[wrong + 1][0] if wrong + 1 < len(looks) else math.inf)
        return soonest

    def is_a_step(self, before: WorkloadResult, after: WorkloadResult) -> bool:
        """And not two readings of one rate, on either side of the line."""
        earlier, later = self._figure(before), self._figure(after)
        is_apart = not (earlier and later) or later.value - earlier.value >= _CLEAR * (self.bad - self.good)
        return is_apart and (self.mark(before), self.mark(after)) == ("good", "bad")

    def fails(self, run: WorkloadResult) -> bool:
        return bool((figure := self._figure(run)) and figure.check.status is Status.FAIL)

    def describe(self, run: WorkloadResult) -> str:
        if run.ending is Ending.ABORTED or run.status is Status.ERROR:
            return (run.reason or "").rstrip(".")
        if not (figure := self._figure(run)):
            return f"{self.process} has no figure for {self.key}" if self.process else "it stayed within abort_above"
        amount = spell(figure.check.signal, self.measure, max(figure.value, 0))
        return (
            f"{self.process} {'has' if self.measure == AMOUNT else 'gains'} {amount} in its {figure.check.signal.label}"
        )


def has_failed(run: WorkloadResult) -> bool:
    checks = (check for process in run.processes for check in process.checks)
    return run.ending is Ending.ABORTED or any(check.status is Status.FAIL for check in checks)


def yardstick_between(good: WorkloadResult, bad: WorkloadResult) -> Yardstick | None:
    """Of the checks that fail at the bad end and are clearly worse there, the one that sets the ends furthest apart."""
    found: dict[Yardstick, tuple[bool, float]] = {}
    for process in bad.processes:
        for check in (each for each in process.checks if each.status is Status.FAIL):
            measure = next(iter(magnitudes_of(check)), "")
            before, after = (_figure(run, process.name, check.key, measure) for run in (good, bad))
            if not (before and after) or before.high >= after.low or after.value <= 0:
                continue
            least, did_fail = max(before.value, 0), before.check.status is Status.FAIL
            if did_fail and not Contrast(measure, least, after.value).is_worse:
                continue
            is_limited = check.limit and not did_fail and measure in (AMOUNT, check.per)
            line = (is_limited and check.limit) or (least + after.value) / 2
            yardstick = Yardstick(process.name, check.key, measure, least, after.value, line)
            found[yardstick] = not check.known, (after.low - max(before.high, 0)) / after.value
    by_aborting = Yardstick() if bad.ending is Ending.ABORTED and good.ending is not Ending.ABORTED else None
    return max(found, key=found.__getitem__, default=by_aborting)
