"""A history as a static site: a first page with what fails, and a page for each process and recent run."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from harness.history.entries import RECENT_RUNS
from harness.history.overview import OpenProblem, Overview
from harness.history.past import Past
from harness.model.errors import InputError
from harness.model.signals import signal_of
from harness.model.status import Status
from harness.reporter.charts.chart import Chart, thumbnail_of
from harness.reporter.charts.panels import commit_url, page_of, panel_of
from harness.reporter.content import news, story
from harness.reporter.content.verdict_words import WORST_FIRST, word_for_part, word_for_stored, word_for_whole
from harness.reporter.render.templating import render
from harness.reporter.write import PAGE
from harness.store.files import write_atomically
from harness.text.names import file_name
from harness.text.units import Axis, plural

_PROCESSES, _RUNS = "processes", "runs"
_OURS = b'<meta name="generator" content="harness history">'


@dataclass(frozen=True)
class ProcessLine:
    workload: str
    process: str
    page: str
    word: str
    figures: tuple[str, str, str]
    thumbnail: Chart | None


@dataclass(frozen=True)
class SeriesSection:
    title: str
    runs: list[Past]
    runs_with_known_leaks: set[int]
    problems: list[OpenProblem]
    known: list[OpenProblem]
    lines: list[ProcessLine]
    workloads: dict[str, dict[int, str]]  # for each, its word in each recent run

    def word_for(self, run: Past) -> str:
        return word_for_whole(run.status, has_known_leak=run.number in self.runs_with_known_leaks)

    @property
    def headline(self) -> str:
        known = f", and {plural(len(self.known), 'known leak')}" if self.known else ""
        if self.problems:
            return f"{plural(len(self.problems), 'problem')}{known}"
        if self.known and self.runs[-1].status is Status.PASS:
            return f"{plural(len(self.known), 'known leak')}, and nothing else fails"
        calm = {Status.PASS: "Nothing fails", Status.INCONCLUSIVE: "The last run had no clear verdict"}
        return calm.get(self.runs[-1].status, "The last run did not complete") + known

    def page_of(self, problem: OpenProblem) -> str | None:
        key = (problem.change.workload, problem.change.process)
        return next((line.page for line in self.lines if (line.workload, line.process) == key), None)


def write_dashboard(overviews: Iterable[Overview], out: Path) -> Path:
    """It replaces its own earlier pages, and touches no other file."""
    try:
        if (out / PAGE).exists() and not _is_ours(out / PAGE):
            raise InputError(f"{out / PAGE} is not a dashboard, and was left as it is. Give --out another folder.")
        for folder in (_PROCESSES, _RUNS):
            (out / folder).mkdir(parents=True, exist_ok=True)
        stems: set[str] = set()
        sections = [_write_series(overview, out, stems) for overview in overviews]
        today = datetime.now(UTC)
        write_atomically(out / PAGE, _render("dashboard.html", sections=sections, today=today))
        for path in (*(out / _PROCESSES).glob("*.html"), *(out / _RUNS).glob("*.html")):
            if path.stem not in stems and _is_ours(path):
                path.unlink()
    except OSError as error:
        raise InputError(f"Cannot write the dashboard into {out}: {error.strerror}.") from None
    return out / PAGE


def _is_ours(page: Path) -> bool:
    with page.open("rb") as file:
        return _OURS in file.read(1000)


def _render(template: str, **values: object) -> str:
    helpers = {"news": news, "story": story, "commit_url": commit_url, "page_of": page_of, "lead_of": _lead_of}
    return render(template, recent_runs=RECENT_RUNS, **helpers, **values)


def _lead_of(problem: OpenProblem) -> str | None:
    """The sentence that the run's own report leads with, for a leak."""
    change, rates = problem.change, problem.magnitudes
    axes: list[Axis] = ["request", "round", "second"]
    per = next((per for per in axes if rates.get(per)), None)
    if change.check not in ("memory.growth", "heap.growth") or not per:
        return None
    return f"{change.process} keeps {signal_of('memory').rate(rates[per], per)}{story.since(change)}"


def _write_series(overview: Overview, out: Path, stems: set[str]) -> SeriesSection:
    title = f"{overview.name} ({overview.cadence})" if overview.cadence else overview.name
    found = sorted(overview.problems(), key=lambda each: (each.status.rank, -each.change.first_bad.started.timestamp()))
    lines, shown = [], {run.number: run for run in overview.runs[-RECENT_RUNS:]}
    for workload, process, series in overview.processes():
        stems.add(stem := file_name(f"{workload} {process} {title}", stems))
        panels = list(map(panel_of, series))
        shown |= {run.number: run for each in series for run in each.runs[-RECENT_RUNS:]}
        own = [each for each in found if (each.change.workload, each.change.process) == (workload, process)]
        word = min((panel.rows[0].word for panel in panels), key=WORST_FIRST.index)
        thumbnail = panels[0].recent[0][0] if panels[0].recent else None
        line = ProcessLine(workload, process, f"{_PROCESSES}/{stem}.html", word, panels[0].rows[0].figures, thumbnail)
        values = {"series": title, "line": line, "panels": panels, "problems": own, "latest": overview.runs[-1]}
        write_atomically(out / line.page, _render("dashboard_process.html", **values))
        lines.append(line)
    lines.sort(key=lambda line: WORST_FIRST.index(line.word))
    known = sorted((each for each in found if each.known), key=lambda each: each.known.until if each.known else "")
    for run in shown.values():
        stems.add(str(run.number))
        write_atomically(out / page_of(run), _run_page(overview, run, title))
    outcomes = overview.workloads()
    with_known_leaks = {run for runs in outcomes.values() for run, (_, has_known) in runs.items() if has_known}
    workloads = {
        name: {run: word_for_whole(status, has_known_leak=has_known) for run, (status, has_known) in runs.items()}
        for name, runs in outcomes.items()
    }
    failing = [each for each in found if not each.known]
    return SeriesSection(title, overview.runs, with_known_leaks, failing, known, lines, workloads)


def _run_page(overview: Overview, run: Past, title: str) -> str:
    """What the history has of a run, which outlasts the report among its CI job's artifacts."""
    verdicts, figures = overview.kept_of(run)
    are_known: dict[tuple[str, str, str], bool] = {}  # by resource, whether all of its failures were excused
    for row in (row for row in verdicts if row["status"] == Status.FAIL):
        key = row["workload"], row["process"], row["topic"].rpartition(".")[0]
        are_known[key] = are_known.get(key, True) and bool(row["known_json"])
    rows = []
    for row, sketch in figures:
        signal = signal_of(row["topic"], row["unit"])
        if signal.unit == "bytes" or row["status"] == Status.FAIL:
            rate = "" if row["rate"] is None else signal.rate(row["rate"], row["per"] or "second")
            cells = signal.amount(row["level"]), signal.amount(row["peak"]), rate
            name = f"{row['workload']} / {row['process']}: {signal.label}"
            is_known = are_known.get((row["workload"], row["process"], row["topic"]))
            word = row["status"] != Status.SKIPPED and word_for_stored(Status(row["status"]), is_known)
            rows.append((word, name, sketch and thumbnail_of(sketch), cells))
    problems = [(word_for_part(Status(row["status"]), is_known=bool(row["known_json"])), row) for row in verdicts]
    problems.sort(key=lambda problem: WORST_FIRST.index(problem[0]))
    return _render("dashboard_run.html", series=title, run=run, problems=problems, rows=rows)
