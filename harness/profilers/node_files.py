"""Whose a script in Node is."""

import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from harness.profilers.profile import USER, Authorship, Frame, relative_name

_PACKAGE = re.compile(r"(.*/node_modules/)((?:@[^/]+/)?[^/]+)/.*")


def node_frame(home: Path, url: str, function: str = "", line: int = 0) -> Frame:
    file = unquote(url.removeprefix("file://")) if url.startswith("file://") else url
    return Frame(function or "an anonymous function", file, line, None, _authorship(file, home))


@cache
def _authorship(file: str, home: Path) -> Authorship:
    if not file.startswith("/"):
        return Authorship(file, USER if file in ("[eval]", "[stdin]") else None)
    if not (package := _PACKAGE.fullmatch(file)):
        return Authorship(relative_name(Path(file), home), USER, Path(file))
    owner = package[2]
    with suppress(OSError, ValueError, KeyError, TypeError):
        owner += " " + json.loads(Path(package[1], package[2], "package.json").read_bytes())["version"]
    return Authorship(file.removeprefix(package[1]), owner, Path(file))
