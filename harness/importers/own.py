"""Our own samples and `harness.track` files, also after a spreadsheet has had them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.importers.assemble import Rows, assemble, groups_of, runs_of
from harness.importers.grid import Grid, read_grid
from harness.importers.quantities import read_numbers, read_sizes
from harness.importers.source import Hints, read_text
from harness.importers.times import read_times
from harness.model.columns import AXIS_COLUMNS, MEMBER_COLUMNS, MEMBERS_SUFFIX, OPEN_FILES, SERIES_COLUMNS
from harness.model.errors import InputError
from harness.model.recording import Floats, Recording
from harness.model.signals import SIGNALS
from harness.store.samples import read_samples

WHOLE_DEVICE = "GPU memory is the device's total, whichever process holds it."
_LARGE_BYTES = 2_000_000


def is_own(grid: Grid) -> bool:
    return "memory_bytes" in grid.keys and grid.find(*AXIS_COLUMNS.values()) is not None


def read_large_samples(path: Path) -> Recording | None:
    """A large file just as the sampler wrote it, in little time and memory. None for any other."""
    try:
        if not path.is_file() or path.stat().st_size < _LARGE_BYTES:
            return None
        with path.open("rb") as file:
            if not file.readline(100).startswith(b"time_s,memory_bytes"):
                return None
        recording = read_samples(path, path.name)
    except (InputError, OSError):
        return None
    return recording if len(recording.position) and (np.diff(recording.position) >= 0).all() else None


def parse_own(grid: Grid, hints: Hints) -> list[Recording]:
    series = {
        key: read_sizes(grid, column, hints)
        if SIGNALS[key].unit == "bytes"
        else read_numbers(grid, column, hints, whole=True)
        for key, name in SERIES_COLUMNS.items()
        if (column := grid.find(name)) is not None
    }
    for column, name in enumerate(grid.header):
        if name.startswith(OPEN_FILES):
            series[name] = read_numbers(grid, column, hints, whole=True)
    rounds = _column(grid, "round", hints)
    if rounds is not None and (origin := grid.find("origin")) is not None:
        return [
            assemble(name, "round", rounds, series, rows=rows, notes=[*grid.notes, *gpu_scope_notes(grid)])
            for name, rows in _tracked(grid, origin, rounds).items()
        ]
    for axis, name in AXIS_COLUMNS.items():
        if (position := _column(grid, name, hints)) is None:
            continue
        labels = grid.find("member")
        groups = groups_of(grid.cells(labels)) if labels is not None else {grid.path.name: np.arange(len(position))}
        members = _members_beside(grid.path, hints) if axis == "second" and labels is None else ()
        recordings = (
            assemble(label, axis, position, series, rounds=rounds, rows=rows, notes=grid.notes, from_zero=False)
            for label, rows in groups.items()
        )
        return [replace(recording, members=members) for recording in recordings]
    raise InputError(f"{grid.path} has neither times nor rounds: those columns are empty.")


def gpu_scope_notes(grid: Grid) -> list[str]:
    scope = grid.find("gpu_scope")
    return [WHOLE_DEVICE] if scope is not None and "device" in grid.cells(scope) else []


def write_members(samples: Path, members: Sequence[Recording]) -> None:
    """Stores them beside the samples, as the sampler does."""
    with samples.with_suffix(MEMBERS_SUFFIX).open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(MEMBER_COLUMNS) + "\n")
        for member in members:
            numbers = {SERIES_COLUMNS.get(key, key): values for key, values in member.series.items()}
            numbers |= {"time_s": member.position} | ({} if member.rounds is None else {"round": member.rounds})
            name = re.sub(r'^[=+@-]|[,"\s]', " ", member.name).strip()  # it must stay one cell, and no formula
            for row in range(len(member.position)):
                cells = {column: str(values[row]).replace("nan", "") for column, values in numbers.items()}
                file.write(",".join(name if column == "member" else cells.get(column, "") for column in MEMBER_COLUMNS))
                file.write("\n")


def _members_beside(path: Path, hints: Hints) -> tuple[Recording, ...]:
    beside = path.with_suffix(MEMBERS_SUFFIX)
    if not beside.is_file() or not beside.stat().st_size or (text := read_text(beside)).count("\n") < 2:
        return ()
    grid = read_grid(beside, text)
    return tuple(parse_own(grid, hints)) if grid and is_own(grid) and "member" in grid.keys else ()


def _column(grid: Grid, name: str, hints: Hints) -> Floats | None:
    if (column := grid.find(name)) is None:
        return None
    values = read_times(grid, column, hints) if name == "time_s" else read_numbers(grid, column, hints, whole=True)
    return values if np.isfinite(values).any() else None


def _tracked(grid: Grid, origin: int, rounds: Floats) -> dict[str, Rows]:
    """One recording for each origin, and for each of its processes unless they carried on one another's rounds."""
    column = grid.find("pid")
    pids = np.array(grid.cells(column) if column is not None else [""] * len(rounds))
    recordings: dict[str, Rows] = {}
    for label, rows in groups_of(grid.cells(origin)).items():
        name = label.removeprefix("'") or grid.path.name
        processes = groups_of(pids[rows].tolist())
        in_turn = (pids[rows][1:] != pids[rows][:-1]).sum() == len(processes) - 1
        if len(processes) == 1 or (in_turn and (np.diff(rounds[rows]) > 0).all()):
            recordings |= runs_of(name, rounds, rows)
        else:
            for pid, own in processes.items():
                recordings |= runs_of(f"{name} ({pid})", rounds, rows[own])
    return recordings
