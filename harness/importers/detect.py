"""Reads any file of recordings, finding its format from its content."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.importers.grid import Grid, read_grid
from harness.importers.massif import is_massif, parse_massif
from harness.importers.mprof import is_mprof, parse_mprof
from harness.importers.openfl import is_openfl, parse_openfl
from harness.importers.own import is_own, parse_own, read_large_samples
from harness.importers.source import FILE_FORMATS, Hints, read_text
from harness.importers.tables import is_nvidia_smi, is_psrecord, parse_nvidia_smi, parse_psrecord, parse_table
from harness.importers.tasks import is_task_table, parse_tasks, task_kinds
from harness.model.errors import InputError
from harness.model.record import TaskKind
from harness.model.recording import Recording


@dataclass(frozen=True)
class Contents:
    recordings: list[Recording]
    tasks: list[TaskKind] = field(default_factory=list)


def read_file(path: Path, file_format: str | None = None, hints: Hints | None = None) -> Contents:
    """At least one recording, each with at least one sample."""
    hints = hints or Hints()
    if file_format in (None, "csv") and hints == Hints() and (large := read_large_samples(path)):
        return Contents([large])
    contents = _parse(path, read_text(path), file_format, hints)
    if not (recordings := [recording for recording in contents.recordings if recording.series]):
        raise InputError(f"{path} has no measurements in it: every cell for memory is empty.")
    return Contents(recordings, contents.tasks)


def _parse(path: Path, text: str, file_format: str | None, hints: Hints) -> Contents:
    if file_format == "massif" or (not file_format and is_massif(text)):
        return Contents([parse_massif(path, text)])
    if file_format == "mprof" or (not file_format and is_mprof(text)):
        return Contents(parse_mprof(path, text))
    if file_format == "openfl" or (not file_format and is_openfl(text)):
        return Contents(parse_openfl(path, text))
    grid = None if text.lstrip().startswith(("{", "[{", "[\n", "<")) else read_grid(path, text)
    if grid is None:
        raise InputError(
            f"{path} is in no format that the harness knows ({', '.join(FILE_FORMATS[:-1])}). "
            "Save it as CSV with a time or round column and a memory column."
        )
    file_format = file_format or _table_format(grid)
    if file_format == "dask-memusage":
        if not is_task_table(grid):
            raise InputError(f"{path} lacks dask-memusage's columns task_key, min_memory_mb and max_memory_mb.")
        return Contents(parse_tasks(grid, hints), task_kinds(grid, hints))
    if file_format == "csv" and is_own(grid) and not hints.column:
        return Contents(parse_own(grid, hints))
    parse = {"psrecord": parse_psrecord, "nvidia-smi": parse_nvidia_smi}.get(file_format, parse_table)
    return Contents(parse(grid, hints))


def _table_format(grid: Grid) -> str:
    if is_task_table(grid):
        return "dask-memusage"
    if is_psrecord(grid):
        return "psrecord"
    return "nvidia-smi" if is_nvidia_smi(grid) else "csv"
