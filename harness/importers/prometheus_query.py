"""What is deployed, as recordings: one for each life of each series that a query matches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from harness.importers.assemble import Rows
from harness.importers.importer import Contents
from harness.importers.prometheus import LIFE, Labels, TimeSeries, recordings_of
from harness.importers.prometheus_server import PrometheusServer, is_selector, step_for
from harness.importers.source import Hints, quoted
from harness.model.errors import HarnessError
from harness.model.recording import Floats
from harness.model.units import HOUR, MINUTE, format_duration, plural

_FEWEST_SAMPLES = 3
_LATE_SHARE, _LATE_S = 0.1, 15 * MINUTE  # of the time asked for: the samples end too early if they do by both
# Without start times: a process that loses this share at once, after living so long, was restarted. Collectors and
# allocators give memory back far more often.
_FALL, _SHORTEST_LIFE_S = 0.25, HOUR
_PLACES = ("instance", "pod")


def read_query(
    server: PrometheusServer, query: str, start: float, end: float, hints: Hints
) -> tuple[Contents, list[str]]:
    """With notes on the answer as a whole. Raises HarnessError when there is nothing to judge."""
    found = [each for each in server.series(query, start, end) if np.isfinite(each.values).any()]
    if not found:
        lack = f"{server.url} has no samples of {quoted(query, 200)} in the last {format_duration(end - start)}"
        raise HarnessError(f"{lack}, so nothing was tested. Check the metric's name and its labels.")
    # cAdvisor's instance is the kubelet, whose own restarts are not those of the containers.
    metric = "container_start_time_seconds" if "container_" in query else "process_start_time_seconds"
    starts = server.starts(metric, start, end)
    # A container that has an id gets a new one, and so a new series, when it is restarted.
    is_blind = not starts and not all("id" in each.labels for each in found) and not server.has(metric, start, end)
    lives = [life for each in found for life in _lives(each, _falls(each) if is_blind else _restarts(each, starts))]
    lasting = [life for life in lives if np.isfinite(life.values).sum() >= _FEWEST_SAMPLES] or lives
    contents = recordings_of(lasting, hints, server.url, query)
    first, last = min(each.times[0] for each in found), max(each.times[-1] for each in found)
    how = "raw samples" if is_selector(query) else f"a value every {format_duration(step_for(end - start))}"
    reading = f"{server.url} was read as {contents.reading} It has {how} from {_moment(first)} to {_moment(last)}."
    notes = [f"Prometheus warned: {quoted(warning, 300)}" for warning in list(server.warnings)[:5]]
    if len(lasting) < len(lives):
        notes.append(
            f"Left out, with under {_FEWEST_SAMPLES} samples: {plural(len(lives) - len(lasting), 'life', 'lives')}."
        )
    if end - last > max(_LATE_SHARE * (end - start), _LATE_S):
        notes.append(f"The last sample is {format_duration(end - last)} old, so this says nothing of what runs now.")
    if is_blind:
        notes.append(
            f"The server has no {metric}, so a fall of {_FALL:.0%} after an hour or more is taken for a restart. "
            "Other restarts that keep their labels cannot be seen, and may hide a leak."
        )
    return replace(contents, reading=reading), notes


def _restarts(series: TimeSeries, starts: Sequence[tuple[Labels, Floats]]) -> Rows:
    own = [times for labels, times in starts if _is_of(series.labels, labels)]
    return np.unique(np.searchsorted(series.times, np.concatenate([np.empty(0), *own])))


def _falls(series: TimeSeries) -> Rows:
    falls = np.flatnonzero(series.values[1:] < (1 - _FALL) * series.values[:-1]) + 1
    lengths = np.diff(series.times[falls], prepend=series.times[0])
    return falls[lengths >= _SHORTEST_LIFE_S]


def _lives(series: TimeSeries, cuts: Rows) -> Iterator[TimeSeries]:
    cuts = cuts[(cuts > 0) & (cuts < len(series.times))]
    for number, (times, values) in enumerate(
        zip(np.split(series.times, cuts), np.split(series.values, cuts), strict=True), 1
    ):
        yield TimeSeries({**series.labels, LIFE: f"life {number}"} if len(cuts) else series.labels, times, values)


def _is_of(labels: Labels, start_labels: Labels) -> bool:
    shared = (labels.keys() & start_labels.keys()) - {"__name__"}
    return not shared.isdisjoint(_PLACES) and all(labels[key] == start_labels[key] for key in shared)


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
