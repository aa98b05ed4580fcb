"""Whether a command starts Node under its permission model, where an older Node dies of a hook that it may not read."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_RESTRICTION = re.compile(r"--(experimental-)?permission(?![\w-])|--experimental-policy")
_RUNS_PACKAGE_SCRIPTS = {"npm", "yarn", "pnpm", "--run"}
_MOST_BYTES, _MOST_WORDS = 1 << 16, 50


def is_restricted(command: Sequence[str], cwd: Path) -> bool:
    """As far as the command, the start scripts that it names and npm's scripts tell."""
    text = " ".join(command)
    words = text.split()[:_MOST_WORDS]
    if _RUNS_PACKAGE_SCRIPTS.intersection(map(os.path.basename, words)):
        text += " " + _beginning(cwd / "package.json")
    for word in words:
        if (script := _beginning(cwd / word)).startswith("#!") or word.endswith(".sh"):
            text += " " + " ".join(re.findall(r"(?:\bnode\b|NODE_OPTIONS).*", script.replace("\\\n", " ")))
    return bool(_RESTRICTION.search(text))


def _beginning(path: Path) -> str:
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size:  # to read a pipe, or a file of /proc, could take what is not ours
            with path.open("rb") as file:
                return file.read(_MOST_BYTES).decode("latin-1")
    return ""
