"""One resource of one process across a history, in plots and rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harness.history.entries import RECENT_RUNS
from harness.history.overview import FigureSeries
from harness.history.past import Past, diff_url
from harness.model.recording import Floats
from harness.model.status import Status
from harness.reporter.charts.axes import Scale, Tick, amount_ticks
from harness.reporter.charts.chart import Chart, Kind, Stroke, padded, thin
from harness.reporter.content.verdict_words import word_for_stored
from harness.reporter.content.wording import moment
from harness.text.addresses import web_link
from harness.text.printing import capitalized
from harness.text.units import DAY, rate_scale

_COLUMNS = 300
_RUNS_LISTED = 30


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


def commit_url(run: Past) -> str | None:
    commit = run.commit
    return web_link(f"{commit.repository_url}/commit/{commit.sha}") if commit and commit.repository_url else None


def page_of(run: Past) -> str:
    """In the dashboard's folder."""
    return f"runs/{run.number}.html"


def panel_of(series: FigureSeries) -> Panel:
    count = len(series.runs)
    recent = range(max(count - RECENT_RUNS, 0), count)
    varies = np.ptp(series.level[recent.start :]) > 0 or Status.FAIL in series.statuses[recent.start :]
    rows = [
        RunRow(
            series.runs[index],
            _word(series, index),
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
    run, word = series.runs[index], _word(series, index)
    commit = f"{run.commit.sha[:7]} {run.commit.subject[:80]}" if run.commit else ""
    level, peak, rate = _figures(series, index)
    title = "\n".join(filter(None, [f"{word}, {moment(run.started)}", commit, f"level {level}, peak {peak}", rate]))
    return Mark(x, y, f"{word} unlike" if series.unlike[index] else word, title, f"../{page_of(run)}")


def _date_ticks(runs: Sequence[Past], x: Scale) -> list[Tick]:
    span = (runs[-1].started - runs[0].started).total_seconds()
    form = "%b %Y" if span > 300 * DAY else "%b %d" if span > 2 * DAY else "%a %H:%M"
    marked = range(len(runs) - 1, -1, -max(math.ceil((len(runs) - 1) / 3), 1))
    return [(x(index), runs[index].started.strftime(form)) for index in reversed(marked)]


def _word(series: FigureSeries, index: int) -> str:
    return word_for_stored(series.statuses[index], series.failures_are_known[index])
