"""`docker stats` and `podman stats`: the table, its stream, JSON, or any --format that has MemUsage."""

import re
from collections.abc import Iterator
from dataclasses import replace

from harness.importers.importer import Contents, Importer, InputFile
from harness.importers.prometheus import WORKING_SET
from harness.importers.source import lines_of
from harness.importers.tabular.grid import DATE_LINES, Grid, Row, grid_of
from harness.importers.tabular.listing import with_times
from harness.importers.tabular.recordings import Dialect, read_table
from harness.importers.tabular.stamps import Stamp, stamp_in

_SIZE = r"\d+(?:\.\d+)?(?:e\+\d+)? ?[kKMGTPE]?i?B"
_PAIR = re.compile(rf"(?<![\w.])(?:({_SIZE}) ?/ ?({_SIZE})|-- / --)")
# Docker gives memory in binary units, and traffic in decimal ones. Podman gives both in decimal ones.
_BINARY_PAIR = re.compile(rf"(?<![\w.]){_SIZE} / [\d.]+ ?[KMGTPE]iB")
_HEADER = re.compile(r"MEM[ _]?USAGE", re.IGNORECASE)
_NAME = re.compile(r"(?<![\w.%-])(?=[\d_.-]*[A-Za-z])[A-Za-z0-9][\w.-]*(?![\w.%=-]|\x22:)")
_NO_NAME = re.compile(
    r"cpu|mem(?:ory)?|usage|name|container|id|net|i|o|io|block|pids|(?:[\d.]+(?:[nµum]?s|[mh]))+", re.I
)
_ID = re.compile(r"[0-9a-f]{12,64}")
_MEMORY = ("memusage", "mem_usage", "mem_usage_limit")
_DIALECT = Dialect("docker stats", memory=_MEMORY, notes=(WORKING_SET,))


def _recognises(file: InputFile) -> bool:
    if _HEADER.search(file.head):
        return bool(_PAIR.search(file.head))
    line = next(filter(_BINARY_PAIR.search, lines_of(file.head)), None)
    # An application's log has other sizes on the line.
    return line is not None and (_as_table(file) is not None or not re.search(_SIZE, _PAIR.sub(" ", line)))


def _read(file: InputFile) -> Contents:
    if grid := _as_table(file):
        return read_table(grid, file.hints, _DIALECT)
    dates: list[tuple[int, Stamp]] = []
    grid = grid_of(file.path, [DATE_LINES, "ID", "NAME", "MEM USAGE"], _rows(file, dates))
    if not grid.lines:
        raise file.is_not("the output of docker stats, with MemUsage")
    if grid.preview(1) or grid.preview(2):
        return read_table(with_times(grid, dates), file.hints, replace(_DIALECT, labels=_filled(grid)))
    several = "If these are several containers, record {{.Name}} too."
    return read_table(with_times(grid, dates), file.hints, replace(_DIALECT, several=several))


def _filled(grid: Grid) -> tuple[str, ...]:
    return tuple(key for key in ("name", "id") if grid.preview(grid.keys.index(key)))


def _as_table(file: InputFile) -> Grid | None:
    """JSON, or CSV under a header. Either may have columns of the user's own, such as a clock."""
    first = next((line for line in lines_of(file.head) if re.search(r"mem", line, re.IGNORECASE)), "")
    is_table = re.search(r'"mem_?usage""?:', first, re.IGNORECASE) or (
        re.search(r"\w\W?[,;\t|]\W?\w", first) and not _PAIR.search(first)
    )
    return file.grid if is_table and file.grid and file.grid.has_header else None


def _rows(file: InputFile, dates: list[tuple[int, Stamp]]) -> Iterator[Row]:
    """Whatever stands between the fields, since --format may put anything there. Fills `dates` as it goes."""
    has_binary = bool(_BINARY_PAIR.search(file.head))
    seen: set[tuple[str, str]] = set()
    for number, line in enumerate(lines_of(file.text), 1):
        pairs, rest = list(_PAIR.finditer(line)), _PAIR.sub(" ", line)
        stamp = stamp_in(rest)
        if not pairs:
            dates += [(number, stamp)] if stamp else []
            continue
        memory = next((pair for pair in pairs if not has_binary or (pair[2] or "").endswith("iB")), None)
        words = _NAME.findall(rest.replace(stamp.text, " ", 1) if stamp else rest)
        container = next((word[:12] for word in words if _ID.fullmatch(word)), "")
        name = " ".join(
            dict.fromkeys(word for word in words if not _ID.fullmatch(word) and not _NO_NAME.fullmatch(word))
        )
        name = name or " ".join(words[:1] if not container else [])  # a container that is named "memory", say
        if memory and (line.endswith("\n") or (container, name) in seen):
            seen.add((container, name))
            yield number, [stamp.text if stamp else "", container, name, memory[0]]


IMPORTER = Importer("docker-stats", _recognises, _read)
