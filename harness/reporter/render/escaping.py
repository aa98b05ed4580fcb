"""Keeps users' names and log lines as text, wherever they are shown."""

import re
from pathlib import PurePosixPath
from urllib.parse import quote

from harness.text.printing import displayable, one_line

# Only what can start markup, so that `serve[http]` and `my_model` stay readable in the source too.
_MARKDOWN = re.compile(r"[\\`*~|$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(:]|^[#+=-]")


def for_ci_log(line: str) -> str:
    """CI runners obey a line that starts with `::`, and `##[` or `##vso[` anywhere in one."""
    return re.sub(r"^(\s*):(?=:)", r"\1: ", re.sub(r"##(?=(?:vso)?\[)", "## ", line))


def markdown(text: str) -> str:
    """What a message puts between backticks stays code."""
    parts = re.split(r"(?<![`\\])(`[^`|<>&]+`)(?!`)", one_line(text))
    escaped = "".join(part if index % 2 else _MARKDOWN.sub(r"\\\g<0>", part) for index, part in enumerate(parts))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_block(text: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}text\n{displayable(text)}\n{fence}"


def file_link(path: str) -> str | None:
    """A link to a file of the run's folder, and to nothing outside it."""
    if path.startswith("/") or ".." in PurePosixPath(path).parts:
        return None
    return quote(path, errors="surrogateescape")
