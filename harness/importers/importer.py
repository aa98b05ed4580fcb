"""What every reader of a format is given, and gives back. `detect.IMPORTERS` lists them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.importers.source import Hints
from harness.importers.tabular.grid import Grid, read_grid
from harness.importers.tabular.json_rows import read_json_rows
from harness.model.errors import InputError
from harness.model.record import TaskKind
from harness.model.recording import Recording

_HEAD_CHARACTERS = 100_000


@dataclass(frozen=True)
class InputFile:
    path: Path
    text: str
    hints: Hints

    @cached_property
    def head(self) -> str:
        """Enough to tell its format by."""
        return self.text[:_HEAD_CHARACTERS]

    @cached_property
    def grid(self) -> Grid | None:
        """None when it is no table."""
        if grid := read_json_rows(self.path, self.text):
            return grid
        return None if re.match(r'\s*+(?:<|\[?\s*\{\s*")', self.head) else read_grid(self.path, self.text)

    def is_not(self, what: str) -> InputError:
        """For a file whose format the user named."""
        return InputError(f"{self.path} is not {what}. Leave --format out to have its format found.")


@dataclass(frozen=True)
class Contents:
    recordings: list[Recording]
    reading: str  # what was read as what; it goes on from "FILE was read as"
    tasks: list[TaskKind] = field(default_factory=list)


@dataclass(frozen=True)
class Importer:
    name: str  # for --format
    recognises: Callable[[InputFile], bool]
    read: Callable[[InputFile], Contents]  # raises InputError for a file that is damaged, or in another format
