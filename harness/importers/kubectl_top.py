"""`kubectl top` in a loop: pods, their containers, or nodes."""

import re

from harness.importers.importer import Contents, Importer, InputFile
from harness.importers.prometheus import WORKING_SET
from harness.importers.tabular.listing import Listing
from harness.importers.tabular.recordings import Dialect, read_table

_CPU, _MEMORY = "CPU(cores)", "MEMORY(bytes)"
_NAMES = ["NAMESPACE", "POD", "NAME"]
_ROW = re.compile(r"(?:[a-z0-9][a-z0-9.-]* ){1,3}\d+m \d+Mi")
_DIALECT = Dialect(
    "kubectl top's output", memory=("memory_bytes",), labels=("namespace", "pod", "name"), notes=(WORKING_SET,)
)

_LISTING = Listing(
    header=lambda words: words if _MEMORY in words and words[0] in _NAMES else None,
    is_row=lambda row: bool(re.fullmatch(r"\d+[KMG]i", row[_MEMORY])),
    implied_header=lambda words: [*_NAMES, _CPU, _MEMORY][-len(words) :] if _ROW.fullmatch(" ".join(words)) else None,
)


def _read(file: InputFile) -> Contents:
    if (grid := _LISTING.read(file)) is None:
        raise file.is_not("the output of kubectl top")
    return read_table(grid, file.hints, _DIALECT)


IMPORTER = Importer("kubectl-top", _LISTING.recognises, _read)
