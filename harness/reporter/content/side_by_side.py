"""What is said of two runs side by side."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from harness.analyzer.rates import contrast, magnitudes_of
from harness.history.comparison import Comparison, Pair
from harness.history.entries import Figure, Verdict
from harness.model.signals import SIGNALS
from harness.model.status import Status
from harness.model.verdict import CheckResult
from harness.reporter.content.outline import Outline, Problem
from harness.reporter.content.verdict_words import OK, WORSE, word_for_pair
from harness.text.printing import clip, listing
from harness.text.units import plural

COLUMNS = ("Verdict", "Process", "Resource", "Level", "Peak", "Growth")


@dataclass(frozen=True)
class PairRow:
    pair: Pair
    word: str
    name: str
    resource: str
    level: str
    peak: str
    growth: str  # empty unless it fails in the new run

    @property
    def cells(self) -> tuple[str, ...]:
        return self.word.upper(), self.name, self.resource, self.level, self.peak, self.growth


class SideBySide:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        outline = Outline(comparison.new)
        self._problems = {_key(p): p for workload in outline.ran for p in outline.problems_of(workload)}
        self.problems = list(map(self._problem, comparison.newly_failing))
        for verdict, how in comparison.worse:
            problem = self._problem(verdict)
            signal = problem.check.signal if problem.check else SIGNALS["memory"]
            self.problems.append(
                replace(problem, was=f"It fails in both runs, and got worse: from {how.spell(signal)}.")
            )
        broken = sorted(comparison.broken, key=lambda each: each.workload.name in comparison.broken_before)
        self._news = self.problems + [
            self._problem(each) for each in broken if each.workload.name not in comparison.broken_before
        ]
        self.problems += map(self._problem, broken)
        worse = {(p.workload.name, p.process.name, p.check.resource) for p in self.problems if p.process and p.check}
        rows = [
            _row(pair, (pair.new.workload.name, pair.new.process, pair.new.topic) in worse) for pair in comparison.pairs
        ]
        self.rows = sorted(
            (row for row in rows if row.word != OK or row.pair.new.signal.unit == "bytes"),
            key=lambda row: row.word != WORSE,
        )
        self.margin = f"A level or peak counts as worse when it rose by more than {comparison.margin}."

    @property
    def headline(self) -> str:
        base, new = (run.commit and run.commit.sha[:7] for run in (self.comparison.base, self.comparison.new))
        return self._verdict + (f" (from {base} to {new})" if base and new else "")

    @property
    def _verdict(self) -> str:
        comparison, risen = self.comparison, [row for row in self.rows if row.pair.risen]
        if self._news:
            first, more = self._news[0], len(self._news) - 1
            return first.lead + ", which is worse" * bool(first.was) + f"; {plural(more, 'more problem')}" * bool(more)
        if risen:
            row, figure = risen[0], risen[0].pair.risen[0]
            more_rose = f"; {plural(len(risen) - 1, 'more figure')} rose" * (len(risen) > 1)
            return f"The {figure} of {row.resource} in {row.name} rose from {getattr(row, figure)}{more_rose}"
        if comparison.new.status is Status.ERROR:
            is_old = comparison.broken and not comparison.new.reason
            return "Nothing got worse, but both runs have an error" if is_old else "The new run ended in an error"
        if comparison.status is Status.ERROR:
            return "The base run has no figures to compare with"
        if comparison.status is Status.INCONCLUSIVE:
            return "Nothing was found to be worse, but the new run has no clear verdict"
        return "Nothing got worse"

    @property
    def remarks(self) -> Iterator[str]:
        if self.comparison.new.reason:
            yield f"The new run: {self.comparison.new.reason}"
        for label, verdicts in (
            ("Fixed", self.comparison.fixed),
            ("Known", self.comparison.known),
            ("Fails in both runs", self.comparison.still_failing),
        ):
            if verdicts:
                yield f"{label}: {listing([_name(verdict) for verdict in verdicts], 20)}."
        yield from (clip(caution, 1000) for caution in self.comparison.cautions)

    def _problem(self, verdict: Verdict) -> Problem:
        return replace(self._problems[verdict.workload.name, verdict.process, verdict.topic], change=None)


def _key(problem: Problem) -> tuple[str, str, str]:
    return (
        problem.workload.name,
        problem.process.name if problem.process else "",
        problem.check.key if problem.check else "",
    )


def _name(verdict: Verdict) -> str:
    return f"{verdict.workload.name} / {verdict.process}: {verdict.topic}" if verdict.topic else verdict.workload.name


def _row(pair: Pair, newly_fails: bool) -> PairRow:
    signal = pair.new.signal

    def change(old: float, now: float) -> str:
        share = f" ({(now - old) / old:+.0%})" if old and abs(now - old) >= old / 200 else ""
        return f"{signal.amount(old)} to {signal.amount(now)}{share}"

    failures = [check for check in _checks(pair.new) if check.status is Status.FAIL]
    before, after = (
        next((magnitudes_of(check) for check in checks if check.rule == "growth"), {})
        for checks in (_checks(pair.base), failures)
    )
    how = contrast([before], after)
    return PairRow(
        pair,
        word=word_for_pair(failures, is_worse=bool(pair.risen) or newly_fails),
        growth=how.spell(signal) if how else "",
        name=f"{pair.new.workload.name} / {pair.new.process}",
        resource=signal.label,
        level=change(pair.base.level, pair.new.level),
        peak=change(pair.base.peak, pair.new.peak),
    )


def _checks(figure: Figure) -> list[CheckResult]:
    processes = (process for process in figure.workload.processes if process.name == figure.process)
    return [check for process in processes for check in process.checks if check.resource == figure.topic]
