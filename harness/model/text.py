"""Text from outside: files as people save them, and output as programs print it."""

import codecs
import re

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a BOM; else what Windows calls ANSI."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return data.decode("utf-32", "replace")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    head = data[:200]
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if high_bytes.count(0) > len(high_bytes) / 2:
            return data.decode(encoding, "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def without_escapes(text: str) -> str:
    """Without a terminal's colours and cursor moves."""
    return _ESCAPES.sub("", text)


def printable(text: str) -> str:
    """Keeps tabs and line feeds; other control characters and undecodable bytes become U+FFFD."""
    return _CONTROLS.sub("\ufffd", without_escapes(text).replace("\r\n", "\n").replace("\r", "\n"))
