"""A file that the user gave, and what they said about how to read it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.model.errors import InputError
from harness.model.text import decode, without_escapes

FILE_FORMATS = ("csv", "massif", "mprof", "psrecord", "openfl", "dask-memusage", "nvidia-smi", "table")

_SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Hints:
    """The options that settle what a file leaves open."""

    column: str | None = None
    unit_bytes: float | None = None
    decimal: Literal[".", ","] | None = None


def read_text(path: Path) -> str:
    """With a line feed for every kind of line end, and without what cannot be seen."""
    try:
        data = path.read_bytes()
    except IsADirectoryError:
        raise InputError(
            f"{path} is a folder. Give the files in it; for a run's folder, use `harness report`."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if data.startswith(_SPREADSHEETS):
        raise InputError(f"{path} is a spreadsheet or an archive. Save it as CSV, or unpack it.")
    text = decode(data).rstrip("\x1a")  # old Windows tools leave a Ctrl-Z
    if len(re.findall("[\x01-\x06\x10-\x19]", text[:10_000])) > 3:
        raise InputError(f"{path} is not text. If it is compressed, unpack it first.")
    if not text or text.isspace():
        raise InputError(f"{path} is empty.")
    text = without_escapes(text).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return re.sub("[\u00a0\u202f]", " ", re.sub("[\ufeff\u200b]", "", text))


def bad_line(path: Path, line: int, message: str) -> InputError:
    return InputError(f"{path}:{line}: {message}")


def quoted(text: str) -> str:
    """A user's text, short and harmless enough for a message."""
    shown = "".join(character if character.isprintable() else "?" for character in text[:60])
    return f'"{shown}{"..." if len(text) > 60 else ""}"'
