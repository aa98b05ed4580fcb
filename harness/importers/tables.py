"""Tables that others wrote: psrecord's, nvidia-smi's, and any with a time or round column and a memory column."""

import re

import numpy as np

from harness.importers.assemble import Rows, assemble, groups_of
from harness.importers.grid import Grid, key_of
from harness.importers.own import WHOLE_DEVICE
from harness.importers.quantities import has_size_unit, is_missing, is_quantity, read_numbers, read_sizes
from harness.importers.source import Hints, quoted
from harness.importers.times import is_moment, read_times
from harness.model.errors import InputError, suggest
from harness.model.recording import Floats, Recording
from harness.model.units import MIB, Axis

_PSRECORD_MEMORY = ("real_mb", "mem_real")
_NVIDIA_MEMORY = re.compile(r"(?:fb_)?(?:memory_used|used_(?:gpu_)?memory)(?:_mib)?")

_TIME = re.compile(r"(?:^|_)(?:time|timestamp|datetime|date|elapsed|seconds|secs?|minutes|hours|t|ts|uptime)(?:_|$)")
_NOT_THE_CLOCK = re.compile(r"cpu|user|system|gc|response|latency|duration|zone")
_ROUND = re.compile(r"(?:rounds?|iterations?|iter|epoch|step|cycle)(?:_(?:number|num|no|id|index))?")
_MEMORY = re.compile(r"mem|heap|resident|working_set|(?:^|_)(?:(?:vm)?rss|pss|uss|v?ram|bytes|[kmg]i?b)(?:_|$)")
_NOT_IN_USE = re.compile(
    r"percent|pct|util|limit|free|avail|virtual|vsz|vms|swap|(?:^|_)(?:read|write|disk|net)(?:_|$)"
)
_COUNTS = {"fds": ("fds", "num_fds", "open_fds"), "threads": ("threads", "num_threads")}
_LABELS = ("series", "metric", "origin", "process", "container", "pod", "worker", "name", "host", "instance", "pid")


def is_psrecord(grid: Grid) -> bool:
    return "elapsed_time" in grid.keys and grid.find(*_PSRECORD_MEMORY) is not None


def is_nvidia_smi(grid: Grid) -> bool:
    names = (name.lower() for name in grid.header)
    return any(re.match(r"memory\.used|used_gpu_memory|used_memory \[mib", name) for name in names)


def parse_psrecord(grid: Grid, hints: Hints) -> list[Recording]:
    time, column = (
        grid.find("elapsed_time"),
        _named(grid, hints.column) if hints.column else grid.find(*_PSRECORD_MEMORY),
    )
    if time is None or column is None:
        raise InputError(f"{grid.path} is not psrecord's log: it lacks the column Elapsed time or Real (MB).")
    series = {"memory": read_sizes(grid, column, hints, MIB)}  # its MB are MiB
    position = read_times(grid, time, hints)
    notes = [*grid.notes, f"Memory is psrecord's column {quoted(grid.header[column])}."]
    return [assemble(grid.path.name, "second", position, series, notes=notes)]


def parse_nvidia_smi(grid: Grid, hints: Hints) -> list[Recording]:
    """A recording for each device or process."""
    used = (index for index, key in enumerate(grid.keys) if _NVIDIA_MEMORY.fullmatch(key))
    column = _named(grid, hints.column) if hints.column else next(used, None)
    column = _memory_column(grid, ()) if column is None else column
    series = {"gpu": read_sizes(grid, column, hints, MIB)}
    time = _time_column(grid)
    position = np.arange(1.0, len(grid.lines) + 1) if time is None else read_times(grid, time, hints)
    label = grid.find("pid", "index", "uuid", "gpu_uuid", "pci_bus_id", "gpu_bus_id", "serial", "name")
    groups = {"": np.arange(len(position))} if label is None else groups_of(grid.cells(label))
    is_process = "pid" in grid.keys
    notes = [*grid.notes, *([] if is_process else [WHOLE_DEVICE])]
    recordings = []
    for key, rows in groups.items():
        gaps = np.abs(np.diff(position[rows]))
        if len(gaps) > 3 and (gaps < np.quantile(gaps, 0.9) / 20).mean() > 0.45 and grid.find("index") is None:
            raise InputError(f"{grid.path} mixes several GPUs and does not say which. Add index to --query-gpu.")
        name = grid.path.name if len(groups) == 1 else f"{grid.path.name} ({'pid' if is_process else 'GPU'} {key})"
        if time is None:
            position[rows] = np.arange(1.0, len(rows) + 1)
        recordings.append(
            assemble(name, "sample" if time is None else "second", position, series, rows=rows, notes=notes)
        )
    return recordings


def parse_table(grid: Grid, hints: Hints) -> list[Recording]:
    time = _time_column(grid)
    turn = next((index for index, key in enumerate(grid.keys) if _ROUND.fullmatch(key)), None)
    rounds = None if turn is None else read_numbers(grid, turn, hints, whole=True)
    axis: Axis = "round" if time is None else "second"
    position = rounds if time is None else _times(grid, time, hints)
    if position is None:
        raise InputError(
            f"{grid.path} has no column of times or rounds. Name one time, timestamp or round "
            f"{f'(it has {_listed(grid.header)})' if grid.has_header else 'in a header line'}."
        )
    groups = _interleaved(grid, position)
    if hints.column in groups and len(groups) > 1:  # in a long table, a series is what a wide one has as a column
        groups, column = {hints.column: groups[hints.column]}, _memory_column(grid, (time, turn))
    else:
        column = _named(grid, hints.column) if hints.column else _memory_column(grid, (time, turn))
    on_gpu = re.search(r"gpu|vram|cuda|fb_used", grid.keys[column]) and hints.column is None
    series = {"gpu" if on_gpu else "memory": read_sizes(grid, column, hints)}
    for resource, names in _COUNTS.items():
        if (count := grid.find(*names)) is not None:
            series[resource] = read_numbers(grid, count, hints, whole=True)
    notes = [*grid.notes, f"Memory is the column {quoted(grid.header[column])}."]
    return [
        assemble(name, axis, position, series, rounds=rounds, rows=rows, notes=notes) for name, rows in groups.items()
    ]


def _time_column(grid: Grid) -> int | None:
    named = [index for index, key in enumerate(grid.keys) if _TIME.search(key) and not _NOT_THE_CLOCK.search(key)]
    dated = [index for index in range(len(grid.header)) if any(map(is_moment, grid.preview(index)[:1]))]
    candidates = [index for index in named + dated if grid.preview(index) and not has_size_unit(grid.preview(index)[0])]
    if grid.find("date") in candidates and grid.find("time") in candidates:
        return grid.find("time")
    return next(iter(candidates), None)


def _times(grid: Grid, column: int, hints: Hints) -> Floats:
    times = read_times(grid, column, hints)
    date = grid.find("date")
    if date is not None and date != column and re.fullmatch(r"[\d:.,]+(?: ?[ap]m)?", grid.preview(column)[0].lower()):
        return read_times(grid, date, hints) + times % 86400
    return times


def _interleaved(grid: Grid, position: Floats) -> dict[str, Rows]:
    """Several series in one column, told apart by another: only where times come more than once or go back."""
    steps = np.diff(position[np.isfinite(position)])
    for name in _LABELS:
        if (label := grid.find(name)) is not None and 1 < len(groups := groups_of(grid.cells(label))) < len(steps) / 2:
            spans = sorted((np.nanmin(position[rows]), np.nanmax(position[rows])) for rows in groups.values())
            if name == "series" or spans[1][0] <= spans[0][1]:
                return groups
    return {grid.path.name: np.arange(len(position))}


def _named(grid: Grid, name: str) -> int:
    if name in grid.header:
        return grid.header.index(name)
    if (column := grid.find(key_of(name))) is None:
        raise InputError(f"{grid.path} has no column {quoted(name)} for --column; {suggest(name, grid.header)}")
    return column


def _memory_column(grid: Grid, taken: tuple[int | None, ...]) -> int:
    counts = [grid.find(*names) for names in _COUNTS.values()]
    previews = {
        index: [cell for cell in grid.preview(index) if not is_missing(cell)]
        for index in range(len(grid.header))
        if index not in (*taken, *counts)
    }
    numeric = [index for index, cells in previews.items() if any(map(is_quantity, cells[:3])) and "%" not in cells[0]]
    named = [index for index in numeric if _MEMORY.search(grid.keys[index]) or has_size_unit(previews[index][0])]
    fitting = [index for index in named if not _NOT_IN_USE.search(grid.keys[index])]
    if len(numeric) == 1 and not re.search(r"percent|pct|cpu|util", grid.keys[numeric[0]]):
        return numeric[0]
    if len(fitting) == 1:
        return fitting[0]
    if not numeric:
        raise InputError(f"{grid.path} has no column with amounts of memory.")
    choices = [grid.header[index] for index in fitting or numeric]
    problem = "several columns could be the memory" if len(choices) > 1 else "no column is plainly the memory"
    unnamed = "" if grid.has_header else " It has no header, so its columns go by number."
    raise InputError(f"{grid.path}: {problem}.{unnamed} Choose with --column, from {_listed(choices)}.")


def _listed(names: list[str]) -> str:
    return ", ".join(map(quoted, names[:20])) + (", ..." if len(names) > 20 else "")
