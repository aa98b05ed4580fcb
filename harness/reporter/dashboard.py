"""A history as a static site: a first page with what fails, and a page of plots for each process."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from harness.history.overview import RECENT_RUNS, FigureSeries, OpenProblem, Overview
from harness.history.past import Past, diff_url
from harness.model.errors import InputError
from harness.model.files import write_atomically
from harness.model.names import file_name
from harness.model.recording import Floats
from harness.model.status import Status
from harness.model.units import DAY, plural, rate_scale
from harness.reporter import news
from harness.reporter.axes import Scale, Tick, amount_ticks
from harness.reporter.chart import Chart, Kind, Stroke, padded, thin
from harness.reporter.templating import render
from harness.reporter.text import web_link
from harness.reporter.wording import capitalized, moment
from harness.reporter.write import PAGE

_PROCESSES = "processes"
_OURS = b'<meta name="generator" content="harness history">'
_COLUMNS = 300
_RUNS_LISTED = 30
_SEVERITY = ("error", "fail", "known", "inconclusive", "caught", "pass", "skipped")


@dataclass(frozen=True)
class Mark:
    """A run on a plot."""

    x: float
    y: float
    word: str
    title: str
    url: str | None


@dataclass(frozen=True)
class RunRow:
    run: Past
    word: str
    figures: tuple[str, str, str]  # level, peak and rate
    diff_url: str | None
    is_unlike: bool


@dataclass(frozen=True)
class Panel:
    """One resource of a process."""

    title: str
    is_quiet: bool  # a count that has neither changed nor failed
    recent: list[tuple[Chart, list[Mark]]]
    whole: list[Chart]  # none while the recent runs are all
    rows: list[RunRow]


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

    def word_for(self, run: Past) -> str:
        return "known" if run.status is Status.PASS and run.number in self.runs_with_known_leaks else run.status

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
        (out / _PROCESSES).mkdir(parents=True, exist_ok=True)
        stems: set[str] = set()
        sections = [_write_series(overview, out, stems) for overview in overviews]
        today = datetime.now(UTC)
        write_atomically(out / PAGE, _render("dashboard.html", sections=sections, today=today))
        for path in (out / _PROCESSES).glob("*.html"):
            if path.stem not in stems and _is_ours(path):
                path.unlink()
    except OSError as error:
        raise InputError(f"Cannot write the dashboard into {out}: {error.strerror}.") from None
    return out / PAGE


def _is_ours(page: Path) -> bool:
    with page.open("rb") as file:
        return _OURS in file.read(1000)


def _render(template: str, **values: object) -> str:
    return render(template, news=news, commit_url=commit_url, recent_runs=RECENT_RUNS, **values)


def _write_series(overview: Overview, out: Path, stems: set[str]) -> SeriesSection:
    title = f"{overview.name} ({overview.cadence})" if overview.cadence else overview.name
    found = sorted(overview.problems(), key=lambda each: (each.status.rank, -each.change.first_bad.started.timestamp()))
    lines = []
    for workload, process, series in overview.processes():
        stems.add(stem := file_name(f"{workload} {process} {title}", stems))
        panels = list(map(_panel, series))
        own = [each for each in found if (each.change.workload, each.change.process) == (workload, process)]
        word = min((each.statuses[-1] for each in series), key=_SEVERITY.index).replace("skipped", "unchecked")
        thumbnail = panels[0].recent[0][0] if panels[0].recent else None
        line = ProcessLine(workload, process, f"{_PROCESSES}/{stem}.html", word, panels[0].rows[0].figures, thumbnail)
        values = {"series": title, "line": line, "panels": panels, "problems": own, "latest": overview.runs[-1]}
        write_atomically(out / line.page, _render("dashboard_process.html", **values))
        lines.append(line)
    lines.sort(key=lambda line: _SEVERITY.index(line.word.replace("unchecked", "skipped")))
    known = sorted((each for each in found if each.known), key=lambda each: each.known.until if each.known else "")
    return SeriesSection(
        title, overview.runs, overview.runs_with_known_leaks(), [each for each in found if not each.known], known, lines
    )


def commit_url(run: Past) -> str | None:
    commit = run.commit
    return web_link(f"{commit.repository_url}/commit/{commit.sha}") if commit and commit.repository_url else None


def _panel(series: FigureSeries) -> Panel:
    count = len(series.runs)
    recent = range(max(count - RECENT_RUNS, 0), count)
    varies = np.ptp(series.level[recent.start :]) > 0 or Status.FAIL in series.statuses[recent.start :]
    rows = [
        RunRow(
            series.runs[index],
            series.statuses[index].replace("skipped", "unchecked"),
            _figures(series, index),
            web_link(diff_url(series.runs[index - 1], series.runs[index])) if index else None,
            series.unlike[index],
        )
        for index in reversed(range(max(count - _RUNS_LISTED, 0), count))
    ]
    is_quiet = series.signal.unit == "count" and not varies
    return Panel(
        title=capitalized(series.signal.label),
        is_quiet=is_quiet,
        recent=[] if is_quiet else list(_charts(series, recent, with_marks=True)),
        whole=[chart for chart, _ in _charts(series, range(count), with_marks=False)]
        if recent.start and not is_quiet
        else [],
        rows=rows,
    )


def _figures(series: FigureSeries, index: int) -> tuple[str, str, str]:
    signal, rate = series.signal, float(series.rate[index])
    growth = "" if math.isnan(rate) else signal.rate(rate, series.per or "second")
    return signal.amount(float(series.level[index])), signal.amount(float(series.peak[index])), growth


def _charts(series: FigureSeries, shown: range, *, with_marks: bool) -> Iterator[tuple[Chart, list[Mark]]]:
    signal, runs = series.signal, series.runs[shown.start :]
    position = np.arange(float(len(runs)))
    x = Scale(0, len(runs) - 1) if len(runs) > 1 else Scale(-1, 1)
    # A rate is drawn as it is said: by the hour, say, and not by the second.
    scale, per = rate_scale(series.per or "second")
    plots: list[tuple[str, float, list[tuple[Kind, str, Floats]]]] = [
        ("Level and peak", 0.1, [("base", "peak", series.peak), ("curve", "level", series.level)]),
        (f"Growth {per}", 1, [("curve", "", series.rate * scale)]),
    ]
    for title, least_share, lines in plots:
        lines = [(kind, label, values[shown.start :]) for kind, label, values in lines]
        every = np.concatenate([values for *_, values in lines])
        if not np.isfinite(every).any():
            continue
        low, high = float(np.nanmin(every)), float(np.nanmax(every))
        y = padded(low, high, max(abs(high) * least_share, 10 if signal.unit == "bytes" else 4))
        strokes = [
            Stroke(kind, label, thin(position[np.isfinite(values)], values[np.isfinite(values)], x, y, _COLUMNS))
            for kind, label, values in lines
        ]
        marks = [
            _mark(series, shown.start + index, x(index), y(value))
            for index, value in enumerate(lines[-1][2].tolist() if with_marks else ())
            if not math.isnan(value)
        ]
        yield Chart(title, _date_ticks(runs, x), amount_ticks(y, signal.unit), strokes), marks


def _mark(series: FigureSeries, index: int, x: float, y: float) -> Mark:
    run, word = series.runs[index], series.statuses[index]
    commit = f"{run.commit.sha[:7]} {run.commit.subject[:80]}" if run.commit else ""
    level, peak, rate = _figures(series, index)
    title = "\n".join(filter(None, [f"{word}, {moment(run.started)}", commit, f"level {level}, peak {peak}", rate]))
    return Mark(
        x, y, f"{word} unlike" if series.unlike[index] else word, title, commit_url(run) or web_link(run.ci_url)
    )


def _date_ticks(runs: Sequence[Past], x: Scale) -> list[Tick]:
    span = (runs[-1].started - runs[0].started).total_seconds()
    form = "%b %Y" if span > 300 * DAY else "%b %d" if span > 2 * DAY else "%a %H:%M"
    marked = range(len(runs) - 1, -1, -max(math.ceil((len(runs) - 1) / 3), 1))
    return [(x(index), runs[index].started.strftime(form)) for index in reversed(marked)]
