"""Two runs side by side: on a page with their curves overlaid, and in the terminal."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.history.comparison import Comparison, Pair
from harness.history.entries import Figure, Verdict
from harness.model.errors import InputError
from harness.model.files import write_atomically
from harness.model.recording import Recording
from harness.model.status import Status
from harness.model.units import plural
from harness.reporter.chart import Chart, overlay
from harness.reporter.gallery import columns_for
from harness.reporter.outline import Outline, Problem
from harness.reporter.templating import render
from harness.reporter.terminal import Printer
from harness.reporter.text import clip, listing, one_line
from harness.reporter.write import PAGE
from harness.store.samples import load_recording

COLUMNS = ("Verdict", "Process", "Resource", "Level", "Peak")


@dataclass(frozen=True)
class Row:
    pair: Pair
    word: str  # "worse", "same" for what fails in both runs, or "ok"
    name: str
    resource: str
    level: str
    peak: str


class SideBySide:
    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        outline = Outline(comparison.new)
        self._problems = {_key(p): p for workload in outline.ran for p in outline.problems_of(workload)}
        self.problems = [*map(self._problem, comparison.broken), *map(self._problem, comparison.newly_failing)]
        worse = {(p.workload.name, p.process.name, p.check.resource) for p in self.problems if p.process and p.check}
        rows = [
            _row(pair, (pair.new.workload.name, pair.new.process, pair.new.topic) in worse) for pair in comparison.pairs
        ]
        self.rows = sorted(
            (row for row in rows if row.word != "ok" or row.pair.new.signal.unit == "bytes"),
            key=lambda row: row.word != "worse",
        )
        self.margin = f"A level or peak counts as worse when it rose by more than {comparison.margin}."

    @property
    def headline(self) -> str:
        comparison = self.comparison
        if comparison.new.status is Status.ERROR:
            return "The new run ended in an error, so it cannot be cleared"
        if comparison.status is Status.ERROR:
            return "The base run has no figures to compare with"
        risen = sum(len(pair.risen) for pair in comparison.pairs)
        found = [
            comparison.newly_failing
            and plural(len(comparison.newly_failing), "check newly fails", "checks newly fail"),
            risen and f"{plural(risen, 'figure')} rose by more than the margin",
        ]
        return listing([part for part in found if part]) or "Nothing got worse"

    @property
    def remarks(self) -> Iterator[str]:
        if self.comparison.new.reason:
            yield f"The new run: {self.comparison.new.reason}"
        for label, verdicts in (
            ("Fixed", self.comparison.fixed),
            ("Fails in both runs", self.comparison.still_failing),
        ):
            if verdicts:
                yield f"{label}: {listing([_name(verdict) for verdict in verdicts], 20)}."
        yield from (clip(caution, 1000) for caution in self.comparison.cautions)

    def _problem(self, verdict: Verdict) -> Problem:
        return self._problems[verdict.workload.name, verdict.process, verdict.topic]


def write_page(view: SideBySide, base: Path, new: Path, out: Path) -> None:
    columns = columns_for(2 * len(view.rows))
    charts = [(row, _overlay(row.pair, base, new, columns)) for row in view.rows]
    write_atomically(out / PAGE, render("comparison.html", view=view, comparison=view.comparison, charts=charts))


def print_comparison(view: SideBySide, out: Path) -> None:
    printer = Printer()
    if view.rows:
        printer.table(COLUMNS, [(row.word.upper(), row.name, row.resource, row.level, row.peak) for row in view.rows])
    printer.line()
    for line in (view.margin, *view.remarks):
        printer.line(one_line(line))
    for problem in view.problems:
        printer.problem(problem)
    printer.line()
    printer.line(f"{view.headline}.", verdict=view.comparison.status.upper())
    printer.line(f"Report: {out / PAGE}")


def _key(problem: Problem) -> tuple[str, str, str]:
    return (
        problem.workload.name,
        problem.process.name if problem.process else "",
        problem.check.key if problem.check else "",
    )


def _name(verdict: Verdict) -> str:
    return f"{verdict.workload.name} / {verdict.process}: {verdict.topic}" if verdict.topic else verdict.workload.name


def _row(pair: Pair, newly_fails: bool) -> Row:
    signal = pair.new.signal

    def change(old: float, now: float) -> str:
        share = f" ({(now - old) / old:+.0%})" if old and abs(now - old) >= old / 200 else ""
        return f"{signal.amount(old)} to {signal.amount(now)}{share}"

    return Row(
        pair,
        word="worse" if pair.risen or newly_fails else "same" if pair.new.status is Status.FAIL else "ok",
        name=f"{pair.new.workload.name} / {pair.new.process}",
        resource=signal.label,
        level=change(pair.base.level, pair.new.level),
        peak=change(pair.base.peak, pair.new.peak),
    )


def _overlay(pair: Pair, base: Path, new: Path, columns: int) -> Chart | None:
    before, after = _recording(base, pair.base), _recording(new, pair.new)
    return overlay(pair.new.signal, before, after, columns) if before and after and before.axis == after.axis else None


def _recording(folder: Path, figure: Figure) -> Recording | None:
    process = next(process for process in figure.workload.processes if process.name == figure.process)
    try:
        recording = load_recording(folder, process)
    except (InputError, OSError):
        return None
    return recording if recording and figure.topic in recording.series else None
