"""`ps` in a loop, with the columns PID and RSS; or `ps aux` through grep. RSS is in KiB."""

import re

from harness.importers.importer import Contents, Importer, InputFile
from harness.importers.tabular.listing import Listing
from harness.importers.tabular.recordings import Dialect, read_table
from harness.model.units import KIB

_AUX = ["USER", "PID", "%CPU", "%MEM", "VSZ", "RSS", "TTY", "STAT", "START", "TIME", "COMMAND"]
_AUX_ROW = re.compile(r"\S+ \d+ [\d.,]+ [\d.,]+ \d+ \d+ \S+ [A-Za-z][<NLsl+]* \S+ \d+:[\d.:]+ \S")
_COMMANDS = {"COMMAND", "CMD"}
# Columns that hold one word, so that the others can be counted.
_ONE_WORD = {*_AUX[:-1], "UID", "PPID", "SZ", "C", "PSR", "STIME", "S", "NI", "PRI", "NLWP", "ELAPSED"}
_DIALECT = Dialect("ps's output", memory=("rss",), unit_bytes=KIB, labels=("command", "cmd", "pid"), lists_all=True)


def _header(words: list[str]) -> list[str] | None:
    is_its = {"PID", "RSS"} <= set(words) and words[0] in ("PID", "USER", "UID") and words[-1] in _ONE_WORD | _COMMANDS
    return words if is_its and _ONE_WORD.issuperset(words[:-1]) else None


_LISTING = Listing(
    header=_header,
    is_row=lambda row: row["PID"].isdigit() and row["RSS"].isdigit(),
    implied_header=lambda words: _AUX if _AUX_ROW.match(" ".join(words)) else None,
)


def _read(file: InputFile) -> Contents:
    if (grid := _LISTING.read(file)) is None:
        raise file.is_not("the output of ps, with the columns PID and RSS")
    return read_table(grid, file.hints, _DIALECT)


IMPORTER = Importer("ps", _LISTING.recognises, _read)
