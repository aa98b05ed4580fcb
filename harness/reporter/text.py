"""Keeps users' names and log lines as text, wherever they are shown."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from urllib.parse import quote

from harness.model.text import printable

# Beyond control characters: what XML forbids, and what reorders the text around it.
_DISPLACING = re.compile("[\u2028-\u202e\u2066-\u2069\ufffe\uffff]")
# Only what can start markup, so that `serve[http]` and `my_model` stay readable in the source too.
_MARKDOWN = re.compile(r"[\\`*~|$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(:]|^[#+=-]")


def displayable(text: str) -> str:
    if text.isascii() and text.isprintable():  # nearly all of a page
        return text
    return _DISPLACING.sub("\ufffd", printable(text))


def one_line(text: str) -> str:
    return " ".join(displayable(text).split())


def paragraphs(text: str | None) -> list[str]:
    """Lines are joined, to flow at any width; an empty line or an item of a list starts anew."""
    parts = re.split(r"\n\s*\n|\n(?=\s*(?:[-*]|\d+\.) )", displayable(text or ""))
    return [line for part in parts if (line := one_line(part))]


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def last_lines(text: str, most: int) -> str:
    return "\n".join(clip(line, 300) for line in displayable(text).rstrip().split("\n")[-most:])


def listing(words: Sequence[str], most: int = 6, conjunction: str = "and") -> str:
    """`a, b and c`, or `a, b and 7 more`."""
    shown = list(words) if len(words) <= most else [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def for_ci_log(line: str) -> str:
    """CI runners obey a line that starts with `::`, and `##[` or `##vso[` anywhere in one."""
    return re.sub(r"^(\s*):(?=:)", r"\1: ", re.sub(r"##(?=(?:vso)?\[)", "## ", line))


def markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(r"\\\g<0>", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_block(text: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}text\n{displayable(text)}\n{fence}"


def web_link(url: str | None) -> str | None:
    """The address, if it is one that a link may point to."""
    if url and re.match(r"https?://", url):
        return quote(url, safe=":/?#@&=+,;%", errors="replace")
    return None


def file_link(path: str) -> str | None:
    """A link to a file of the run's folder, and to nothing outside it."""
    if path.startswith("/") or ".." in PurePosixPath(path).parts:
        return None
    return quote(path, errors="surrogateescape")
