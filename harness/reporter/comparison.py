"""Two runs side by side: on a page with their curves overlaid, and in the terminal."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harness.history.comparison import Comparison, Pair
from harness.history.entries import Figure, Verdict
from harness.model.errors import InputError
from harness.model.files import write_atomically
from harness.model.rates import AMOUNT, contrast, magnitudes_of
from harness.model.recording import Recording
from harness.model.status import Status
from harness.model.units import plural
from harness.model.verdict import CheckResult
from harness.reporter.chart import Chart, overlay
from harness.reporter.gallery import columns_for
from harness.reporter.outline import Outline, Problem
from harness.reporter.summary import ICONS, markdown_table, problem_blocks
from harness.reporter.templating import render
from harness.reporter.terminal import Printer
from harness.reporter.text import clip, listing, markdown, one_line
from harness.reporter.write import PAGE, SUMMARY
from harness.store.samples import load_recording

COLUMNS = ("Verdict", "Process", "Resource", "Level", "Peak", "Growth")
_MOST_IN_A_SUMMARY = 20


@dataclass(frozen=True)
class PairRow:
    pair: Pair
    word: str  # "worse", "known", "same" for what fails in both runs, or "ok"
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
        self.problems = [*map(self._problem, comparison.broken), *map(self._problem, comparison.newly_failing)]
        for verdict, how in comparison.worse:
            problem = self._problem(verdict)
            said = (
                f"It fails in both runs, and got worse: from {how.spell(problem.check.signal)}."
                if problem.check
                else ""
            )
            self.problems.append(replace(problem, message=f"{said} {problem.message}"))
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
            comparison.worse and plural(len(comparison.worse), "failure got worse", "failures got worse"),
            risen and f"{plural(risen, 'figure')} rose by more than the margin",
        ]
        return listing([part for part in found if part]) or "Nothing got worse"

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
        return self._problems[verdict.workload.name, verdict.process, verdict.topic]


def write_page(view: SideBySide, base: Path, new: Path, out: Path) -> None:
    columns = columns_for(2 * len(view.rows))
    charts = [(row, _overlay(row.pair, base, new, columns)) for row in view.rows]
    write_atomically(out / PAGE, render("comparison.html", view=view, comparison=view.comparison, charts=charts))
    write_atomically(out / SUMMARY, markdown_summary(view))


def markdown_summary(view: SideBySide) -> str:
    status = view.comparison.status
    blocks = [f"## {ICONS[status]} {markdown(f'[{status.upper()}] {view.comparison.new.name}: two runs compared')}"]
    blocks += [f"**{markdown(view.headline)}.**", *(markdown(clip(line, 2000)) for line in view.remarks)]
    blocks += [block for problem in view.problems[:_MOST_IN_A_SUMMARY] for block in problem_blocks(problem)]
    if view.rows:
        blocks.append(markdown_table(COLUMNS, [row.cells for row in view.rows], 10 * _MOST_IN_A_SUMMARY))
    return "\n\n".join([*blocks, markdown(view.margin)]) + "\n"


def comparison_json(view: SideBySide) -> str:
    """In bytes and seconds."""
    comparison = view.comparison

    def named(verdict: Verdict) -> dict[str, object]:
        return {"workload": verdict.workload.name, "process": verdict.process or None, "check": verdict.topic or None}

    def figures(figure: Figure) -> dict[str, object]:
        return {key: getattr(figure, key) for key in ("status", "level", "peak", "rate", "per")}

    document = {
        "status": comparison.status,
        "headline": view.headline,
        "base": comparison.base.id,
        "new": comparison.new.id,
        **{
            key: list(map(named, getattr(comparison, key)))
            for key in ("broken", "newly_failing", "still_failing", "known", "fixed")
        },
        "worse": [
            named(verdict)
            | {"before": how.before, "after": how.after, "per": None if how.measure == AMOUNT else how.measure}
            for verdict, how in comparison.worse
        ],
        "figures": [
            {"workload": pair.new.workload.name, "process": pair.new.process, "resource": pair.new.topic}
            | {"base": figures(pair.base), "new": figures(pair.new), "risen": pair.risen}
            for pair in comparison.pairs
        ],
        "cautions": comparison.cautions,
    }
    return json.dumps(document, indent=1)


def print_comparison(view: SideBySide, out: Path) -> None:
    printer = Printer()
    if view.rows:
        printer.table(COLUMNS, [row.cells for row in view.rows])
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


def _row(pair: Pair, newly_fails: bool) -> PairRow:
    signal = pair.new.signal

    def change(old: float, now: float) -> str:
        share = f" ({(now - old) / old:+.0%})" if old and abs(now - old) >= old / 200 else ""
        return f"{signal.amount(old)} to {signal.amount(now)}{share}"

    failures = [check for check in _checks(pair.new) if check.status is Status.FAIL]
    word = "ok" if not failures else "known" if all(check.known for check in failures) else "same"
    before, after = (
        next((magnitudes_of(check) for check in checks if check.rule == "growth"), {})
        for checks in (_checks(pair.base), failures)
    )
    how = contrast(before, after)
    return PairRow(
        pair,
        word="worse" if pair.risen or newly_fails else word,
        growth=how.spell(signal) if how else "",
        name=f"{pair.new.workload.name} / {pair.new.process}",
        resource=signal.label,
        level=change(pair.base.level, pair.new.level),
        peak=change(pair.base.peak, pair.new.peak),
    )


def _checks(figure: Figure) -> list[CheckResult]:
    processes = (process for process in figure.workload.processes if process.name == figure.process)
    return [check for process in processes for check in process.checks if check.resource == figure.topic]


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
