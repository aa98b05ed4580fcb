"""Finds a pattern in a program's output as it arrives."""

import codecs
import re
from collections.abc import Callable

from harness.model.text import without_escapes

# Of a line that has not ended, only this much is kept, so endless output costs no memory.
_KEPT_CHARACTERS = 4096


class LineWatcher:
    """A line counts once, as soon as it matches, even before its end is printed."""

    def __init__(self, pattern: re.Pattern[str], on_match: Callable[[], None]) -> None:
        self._search = pattern.search
        self._on_match = on_match
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._open_line = ""
        self._open_line_counted = False

    def feed(self, data: bytes) -> None:
        text = without_escapes(self._open_line + self._decode(data))
        *lines, open_line = text.replace("\r", "\n").split("\n")
        for line in lines:
            if not self._open_line_counted and self._search(line):
                self._on_match()
            self._open_line_counted = False
        if not self._open_line_counted and self._search(open_line):
            self._open_line_counted = True
            self._on_match()
        self._open_line = open_line[-_KEPT_CHARACTERS:]
