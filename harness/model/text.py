"""Text from outside: files as people save them, and output as programs print it."""

import math
import re

# UTF-16 and UTF-32 by their BOM only: a guess reads `docker stats` as Chinese. Latin-1 fits any bytes.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def decode(data: bytes) -> str:
    """Without NULs, which a crash leaves at the end of a file, and UTF-16 without a BOM between its letters."""
    # Imported here, because programs under test import this module through `harness.track`.
    from charset_normalizer import from_bytes

    # No threshold: a log full of a terminal's escapes looks like noise, and is text all the same.
    match = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False).best()
    return str(match or "").replace("\0", "")


def without_escapes(text: str) -> str:
    """Without a terminal's colours and cursor moves."""
    return _ESCAPES.sub("", text)


def printable(text: str) -> str:
    """Keeps tabs and line feeds; other control characters and undecodable bytes become U+FFFD."""
    return _CONTROLS.sub("\ufffd", without_escapes(text).replace("\r\n", "\n").replace("\r", "\n"))
