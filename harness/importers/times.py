"""A column of cells as seconds: elapsed times, epoch times, dates or times of day."""

import re
from datetime import UTC, datetime

import numpy as np
from dateutil import parser

from harness.importers.grid import Grid
from harness.importers.quantities import is_missing, read_numbers
from harness.importers.source import Hints, quoted
from harness.model.recording import Floats
from harness.model.units import DAY, TIME_UNITS

_UNITS = {**TIME_UNITS, "millis": 1e-3, "msec": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")
_DAY_OR_MONTH_FIRST = re.compile(r"\d\d?([/.-])\d\d?\1\d{2,4}\b")
_DATE = re.compile(r"\d+([/.-])\w+\1\d+|\d:\d\d|\d{8}T\d|[a-z]{3}.* \d{4}", re.IGNORECASE)
# Epoch times from 2001 to 2128, in seconds; no run is that long.
_EPOCH = (1e9, 5e9)
# Spreadsheets count days from 1900: these are 2009 to 2064.
_SPREADSHEET_DAYS = (40_000, 60_000)


def is_moment(cell: str) -> bool:
    return bool(_DATE.search(cell)) and not re.fullmatch(r"\d{1,3}(?:\.\d{3})+", cell)


def read_times(grid: Grid, column: int, hints: Hints) -> Floats:
    """From any origin. NaN for an empty cell."""
    preview = [cell for cell in grid.preview(column) if not is_missing(cell)]
    if any(map(is_moment, preview[:3])):
        return _moments(grid, column)
    named = [_UNITS[word] for word in grid.keys[column].split("_") if word in _UNITS]
    times = read_numbers(grid, column, hints, {**_UNITS, "": named[-1] if named else 1})
    if named or np.isnan(times).all():
        return times
    earliest, span = float(np.nanmin(times)), float(np.nanmax(times) - np.nanmin(times))
    for per_second in (1, 1e3, 1e6, 1e9):
        if _EPOCH[0] <= earliest / per_second < _EPOCH[1]:
            return times / per_second
    like_dates = span < len(times) / 24 or "date" in grid.keys[column]
    if like_dates and _SPREADSHEET_DAYS[0] < earliest < _SPREADSHEET_DAYS[1]:
        grid.notes.append(f"Column {quoted(grid.header[column])} was read as a spreadsheet's dates, in days.")
        return times * DAY
    if "elapsed" not in grid.keys[column] and not any(cell[-1].isalpha() for cell in preview):
        name = quoted(grid.header[column])
        grid.notes.append(f"Column {name} names no unit, and was read as seconds. Name it time_ms for milliseconds.")
    return times


def _moments(grid: Grid, column: int) -> Floats:
    cells = grid.cells(column)
    first = next(cell for cell in cells if not is_missing(cell))
    if not _DAY_OR_MONTH_FIRST.match(first):
        times = _parse_all(grid, cells, day_first=False)
        if not re.search(r"\d{4}|\d[/-]\w", re.sub(r"[.,]\d+", "", first)):  # times of day start again at midnight
            known = np.isfinite(times)
            times[known] += DAY * np.cumsum(np.diff(times[known], prepend=0) < -DAY / 2)
        return times
    readings = [_parse_all(grid, cells, day_first=day_first) for day_first in (False, True)]
    spans = [float(np.nanmax(times) - np.nanmin(times)) for times in readings]
    shorter = readings[int(np.argmin(spans))]
    # Read the wrong way round, the next day is a month away: among samples less than a day apart, that tells.
    if spans[0] == spans[1] or np.nanmedian(np.abs(np.diff(shorter))) < DAY:
        return shorter
    for times in readings:
        if any(int(re.split(r"\D", cell)[times is not readings[1]]) > 12 for cell in cells if not is_missing(cell)):
            return times
    raise grid.error(0, f"{quoted(first)} may have the day or the month first. Save the dates as 2026-12-31.")


def _parse_all(grid: Grid, cells: list[str], *, day_first: bool) -> Floats:
    times = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        if not is_missing(cell):
            try:
                times[row] = _seconds(cell, day_first)
            except (ValueError, OverflowError):
                raise grid.error(row, f"{quoted(cell)} is not a time. Write it as 2026-12-31 23:59:59.") from None
    return times


def _seconds(cell: str, day_first: bool) -> float:
    if clock := _CLOCK.fullmatch(cell):
        hours, minutes, seconds = clock[1], int(clock[2]), float(clock[3].replace(",", "."))
        if hours is None and seconds.is_integer() and clock[3].isdigit():
            return minutes * 3600 + seconds * 60  # 14:30
        return int(hours or 0) * 3600 + minutes * 60 + seconds
    if not is_moment(cell):
        raise ValueError(cell)
    try:
        moment = datetime.fromisoformat(cell.replace("/", "-"))
    except ValueError:
        without_zone_name = re.sub(r" (?![AP]M$)[A-Z]{2,5}$", "", cell)
        moment = parser.parse(without_zone_name, dayfirst=day_first, default=datetime(2000, 1, 1))
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
