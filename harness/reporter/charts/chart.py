"""What a plot shows, in coordinates from 0 to 1. The page draws it as SVG and the mail as PNG."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

import numpy as np

from harness.model.history import PastRun, Trend
from harness.model.recording import Floats, Recording
from harness.model.result import ProcessResult
from harness.model.signals import OPEN_FILES, RESOURCES, SIGNALS, Signal
from harness.model.status import Status, worst
from harness.model.verdict import CheckResult, Sketch
from harness.reporter.charts.axes import Scale, Tick, amount_ticks, position_ticks
from harness.text.printing import capitalized
from harness.text.units import Axis, Unit, format_number, format_span

Kind = Literal["curve", "base", "mean", "limit", "peak", "fit"]
Points = list[tuple[float, float]]
_Level = tuple[Kind, str, float | None, float]  # a horizontal line: its label, from where, and how high

_MOST_ROUND_MARKS = 40
# For each running total that is drawn as a pace: the least that fills its strip, and a pace in words.
_PACES: dict[str, tuple[float, Callable[[float], str]]] = {
    "work": (0.001, lambda pace: f"{format_number(pace)} requests a second"),
    "cpu": (1e4, lambda pace: f"{format_number(round(pace / 1e4, 2))}% of a core"),
}
_LIMIT_REACH = 4  # in heights of a healthy curve: a limit further above it would flatten it


@dataclass(frozen=True)
class Stroke:
    kind: Kind
    label: str  # for the legend; may be empty
    points: Points  # none, for a limit that is far above the plot


@dataclass(frozen=True)
class Chart:
    title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    strokes: list[Stroke]
    checks: Sequence[CheckResult] = ()
    status: Status = Status.SKIPPED  # the worst of the checks on it
    warmup: float | None = None
    warmup_label: str = ""
    rounds: list[float] = field(default_factory=list)
    rounds_label: str = ""
    strips: Sequence["Strip"] = ()
    ranges: Sequence[float] = ()  # what 0 and 1 stand for, across and then up; so that a page can tell its values
    unit: Unit = "count"
    axis: Axis = "second"


@dataclass(frozen=True)
class Strip:
    """A pace over the same times as its chart, drawn small under it: CPU time, or work."""

    label: str
    points: Points


def charts_of(
    process: ProcessResult, recording: Recording, columns: int, last_good: Mapping[str, Sketch] | None = None
) -> list[Chart]:
    """Memory and gauges always; the other counts when a check on them is worth a look. Worst first."""
    charts = []
    for key in recording.series:
        if (signal := _signal(recording, key)).kind == "evidence":
            continue
        checks = [check for check in process.checks if _series_key(check) == key]
        remarkable = any(check.status is Status.FAIL or check.limit is not None for check in checks)
        unclear = any(check.status is Status.INCONCLUSIVE for check in checks) and _varies(recording.series[key])
        if signal.unit == "count" and signal.kind != "gauge" and not remarkable and not unclear:
            continue
        name = capitalized(signal.label if key == signal.key else f"open files matching {key.removeprefix(OPEN_FILES)}")
        for member in (*recording.members, *recording.heaps):
            if key in member.series and (own := [check for check in checks if check.member == member.name]):
                what = "Private memory" if key == "memory" else name
                charts.append(_chart(f"{what} of {member.name}", member, key, own, None, columns))
        stats = process.stats.get(key)
        whole = [check for check in checks if check.member is None]
        charts.append(
            _chart(
                name, recording, key, whole, stats.warmup_end if stats else None, columns, (last_good or {}).get(key)
            )
        )
    return sorted(charts, key=lambda chart: chart.status.rank)


def never_drawn(process: ProcessResult) -> set[str]:
    """The signals that `charts_of` has no use for."""
    in_question = {each.resource for each in process.checks if each.status is not Status.PASS or each.limit is not None}
    drawn = {key for key in RESOURCES if SIGNALS[key].unit == "bytes"} | in_question | _PACES.keys()
    return SIGNALS.keys() - drawn


def overlay(signal: Signal, base: Recording, new: Recording, columns: int) -> Chart:
    """The same series of two runs, each from its own start."""
    kinds: tuple[tuple[Kind, Recording], ...] = (("base", base), ("curve", new))
    curves = [(kind, *_measured(recording, signal.key)) for kind, recording in kinds]
    x = Scale(0, max(float(position[-1] - position[0]) for _, position, _ in curves) or 1)
    low, high = min(values.min() for *_, values in curves), max(values.max() for *_, values in curves)
    y = padded(float(low), float(high), _least_span(float(high), signal, 0.1))
    strokes = [
        Stroke(kind, "base" if kind == "base" else "new", thin(position - position[0], values, x, y, columns))
        for kind, position, values in curves
    ]
    title, ticks = (
        _titled(capitalized(signal.label), new.axis),
        (position_ticks(x, new.axis), amount_ticks(y, signal.unit)),
    )
    return Chart(title, *ticks, strokes, ranges=(x.low, x.high, y.low, y.high), unit=signal.unit, axis=new.axis)


def across_runs(trend: Trend, runs: Sequence[PastRun]) -> Chart | None:
    """Level and peak in the runs that are comparable with this one."""
    figures: tuple[tuple[Kind, str, list[float | None]], ...] = (
        ("base", "peak", trend.peak),
        ("curve", "level", trend.level),
    )
    lines = [
        (kind, label, [(i, value) for i, value in enumerate(values) if value is not None and i not in trend.unlike])
        for kind, label, values in figures
    ]
    known = [point for *_, points in lines for point in points]
    if len({index for index, _ in known}) < 2:
        return None
    (first, last), (low, high) = ((min(column), max(column)) for column in zip(*known, strict=True))
    x, y = Scale(first, last), padded(low, high, _least_span(high, trend.signal, 0.1))
    marked = range(int(last), int(first) - 1, -math.ceil((last - first) / 4))
    return Chart(
        title=f"{capitalized(trend.signal.label)} across runs",
        x_ticks=[(x(index), f"{runs[index].started:%b %d}") for index in reversed(marked)],
        y_ticks=amount_ticks(y, trend.signal.unit),
        strokes=[Stroke(kind, label, [(x(i), y(value)) for i, value in points]) for kind, label, points in lines],
    )


def _signal(recording: Recording, key: str) -> Signal:
    gauges = {gauge.key: gauge for gauge in recording.gauges}
    return gauges.get(key) or SIGNALS["fds" if key.startswith(OPEN_FILES) else key]


def _series_key(check: CheckResult) -> str:
    return f"{OPEN_FILES}{check.pattern}" if check.rule == "open_files" else check.resource


def _varies(values: Floats) -> bool:
    return bool(np.nanmax(values) > np.nanmin(values))


def _measured(recording: Recording, key: str) -> tuple[Floats, Floats]:
    position, values = recording.position, recording.series[key]
    known = np.isfinite(values) & np.isfinite(position)
    return (position, values) if known.all() else (position[known], values[known])


def _titled(title: str, axis: Axis) -> str:
    return title if axis == "second" else f"{title}, by {'bytes allocated and freed' if axis == 'byte' else axis}"


def _chart(
    title: str,
    recording: Recording,
    key: str,
    checks: Sequence[CheckResult],
    settled: float | None,
    columns: int,
    last_good: Sketch | None = None,
) -> Chart:
    signal = _signal(recording, key)
    position, values = _measured(recording, key)
    start, end = float(position[0]), float(position[-1])
    x = Scale(0 if 0 < start < end / 20 else start, end if end > start else start + 1)
    # Each rule may cut warm-up at its own place. The shade is that of the check which matters most.
    cuts = [check.warmup_end for check in sorted(checks, key=lambda check: check.status.rank) if check.rule != "peak"]
    cut = next((cut for cut in (*cuts, settled) if cut is not None), start)
    steady = values[min(int(np.searchsorted(position, cut)), len(values) - 1) :]
    status = worst(check.status for check in checks)
    levels = list(_levels(checks, signal, cut, steady, float(values.max())))
    y = _value_scale(values, steady, levels, signal, zoom=status is Status.FAIL)

    strokes = []
    if last_good:
        its_position, its_values = unpacked(last_good)
        later = its_values[len(its_values) // 4 :]
        y = (
            padded(min(y.low, float(later.min())), max(y.high, float(later.max())), 0)
            if (later < y.low).any() or (later > y.high).any()
            else y
        )
        strokes.append(Stroke("base", "last good run", thin(its_position, its_values, x, y, columns)))
    for kind, label, since, value in levels:
        line = [(0 if since is None else max(x(since), 0), y(value)), (1.0, y(value))]
        strokes.append(Stroke(kind, label, line) if value <= y.high else Stroke(kind, f"{label} (above the plot)", []))
    for check in checks:
        if (fit := check.fit) and check.value is not None and (check.status is not Status.PASS or check.limit):
            line = [(x(fit.start), y(fit.start_value)), (x(fit.end), y(fit.end_value))]
            rate = signal.rate(check.value, check.per or "second")
            strokes.append(Stroke("fit", f"fitted rise, {rate}", line))
    strokes.append(Stroke("curve", "", thin(position, values, x, y, columns)))  # last, to lie on top
    rounds, rounds_label = _round_marks(recording, x)
    warm = cut > start
    return Chart(
        title=_titled(title, recording.axis),
        x_ticks=position_ticks(x, recording.axis),
        y_ticks=amount_ticks(y, signal.unit),
        strokes=strokes,
        checks=checks,
        status=status,
        warmup=min(x(cut), 1) if warm else None,
        warmup_label=f"warm-up, {format_span(cut - start, recording.axis)}" if warm else "",
        rounds=rounds,
        rounds_label=rounds_label,
        strips=list(_strips(recording, x, columns)) if key == "memory" else (),
        ranges=[float(f"{edge:.7g}") for edge in (x.low, x.high, y.low, y.high)],
        unit=signal.unit,
        axis=recording.axis,
    )


def unpacked(sketch: Sketch) -> tuple[Floats, Floats]:
    heights = np.frombuffer(bytes.fromhex(sketch.heights), np.uint8) / 255
    return np.linspace(sketch.start, sketch.end, len(heights)), sketch.low + heights * (sketch.high - sketch.low)


def thumbnail_of(sketch: Sketch) -> Chart:
    position, values = unpacked(sketch)
    x, y = Scale(sketch.start, sketch.end), padded(sketch.low, sketch.high, max(sketch.high / 10, 1))
    return Chart("", [], [], [Stroke("curve", "", thin(position, values, x, y, len(values)))])


def _strips(recording: Recording, x: Scale, columns: int) -> Iterator[Strip]:
    for key, (least, describe) in _PACES.items():
        if key not in recording.series or recording.axis != "second":
            continue
        position, totals = _measured(recording, key)
        if position[-1] > position[0]:
            edges = np.linspace(position[0], position[-1], min(len(position) // 2, columns // 4) + 1)
            paces = np.maximum(np.diff(np.interp(edges, position, totals)) / np.diff(edges), 0)
            # Start-up would flatten the rest.
            top = max(float(paces[len(paces) // 10 :].max()), least)
            heights = np.minimum(paces / top, 1).tolist()
            points = [(x(float(edge)), y) for y, pair in zip(heights, pairwise(edges), strict=True) for edge in pair]
            yield Strip(f"{capitalized(SIGNALS[key].label)}: {describe(float(np.median(paces)))} at the median", points)


def _levels(
    checks: Sequence[CheckResult], signal: Signal, cut: float, steady: Floats, highest: float
) -> Iterator[_Level]:
    mean = next((check.mean for check in checks if check.mean is not None), float(steady.mean()))
    yield "mean", f"mean {signal.amount(mean)}", cut, mean
    for check in checks:
        if check.limit is None or check.rule == "growth":
            continue
        limit = signal.amount(check.limit)
        if check.rule == "mean_max":
            yield "limit", f"limit: mean + {limit}", check.warmup_end or cut, mean + check.limit
        else:
            yield "limit", f"{'peak ' if check.rule == 'peak' else ''}limit {limit}", None, check.limit
        if check.rule == "peak" and check.value is not None and check.value > highest * 1.02:
            yield "peak", f"peak between samples {signal.amount(check.value)}", None, check.value


def _value_scale(values: Floats, steady: Floats, levels: Sequence[_Level], signal: Signal, *, zoom: bool) -> Scale:
    """A healthy curve's noise is not blown up to look like a trend; a failing one's start-up does not hide its rise."""
    low, high = float(values.min()), max([float(values.max()), *(at for kind, *_, at in levels if kind == "peak")])
    least = _least_span(high, signal, 0.01 if zoom else 0.1)
    rise = max(float(np.ptp(steady)), least)
    if zoom and steady.min() - low > 2 * rise:
        low = float(steady.min()) - rise / 2
    reach = high + (1 if zoom else _LIMIT_REACH) * max(high - low, least)
    within = [at for *_, at in levels if at <= reach]
    return padded(min([low, *within]), max([high, *within]), least)


def _least_span(high: float, signal: Signal, share: float) -> float:
    return max(abs(high) * share, 1000 if signal.unit == "bytes" else 4)


def padded(low: float, high: float, least: float) -> Scale:
    margin = max((least - (high - low)) / 2, (high - low) * 0.08)
    return Scale(max(low - margin, 0) if low >= 0 else low - margin, high + margin)


def thin(position: Floats, values: Floats, x: Scale, y: Scale, columns: int) -> Points:
    """The lowest and the highest sample of each column, so that no spike is lost."""
    if len(values) > 2 * columns:
        is_first = np.zeros(len(values) + 1, dtype=bool)
        is_first[0] = is_first[np.searchsorted(position, x.low + np.arange(columns) * x.span / columns)] = True
        firsts, keep = np.flatnonzero(is_first[:-1]), np.zeros(len(values), dtype=bool)
        keep[0] = keep[-1] = True
        sizes = np.diff(firsts, append=len(values))
        for extreme in (np.minimum, np.maximum):
            at = np.flatnonzero(values == np.repeat(extreme.reduceat(values, firsts), sizes))
            keep[at[np.searchsorted(at, firsts)]] = True
        position, values = position[keep], values[keep]
    shares = ((each - scale.low) / (scale.high - scale.low) for each, scale in ((position, x), (values, y)))
    points = list(zip(*(each.tolist() for each in shares), strict=True))
    return points if len(points) > 1 else [points[0], (0.01, points[0][1])]


def _round_marks(recording: Recording, x: Scale) -> tuple[list[float], str]:
    if recording.rounds is None or recording.axis == "round":
        return [], ""
    within = np.flatnonzero(np.isfinite(recording.rounds))
    starts = within[np.flatnonzero(np.diff(recording.rounds[within], prepend=0))]
    every = next(n * 10**p for p in range(10) for n in (1, 2, 5) if len(starts) <= _MOST_ROUND_MARKS * n * 10**p)
    marks = [x(float(recording.position[index])) for index in starts[::every]]
    return [mark for mark in marks if 0 <= mark <= 1], "rounds" if every == 1 else f"every {every:,} rounds"
