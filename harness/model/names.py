"""Users' names as file names, and the patterns that select names."""

import os
import re
from collections.abc import Container, Iterable


def file_name(name: str, taken: Container[str] = ()) -> str:
    """One harmless path component for `name`, not among `taken`: `serve[http]` becomes `serve-http`.

    It has no dot, so it can neither leave its folder nor meet one of our own files, and no capitals,
    so it stays distinct on any file system.
    """
    stem = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:80] or "unnamed"
    candidate, number = stem, 1
    while candidate in taken:
        number += 1
        candidate = f"{stem}-{number}"
    return candidate


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Only `*` and `?` are special, so that `serve[http]` selects itself. Use `fullmatch`."""
    first, *rest = (re.escape(part).replace(r"\?", ".") for part in pattern.split("*"))
    if not rest:
        return re.compile(first, re.DOTALL)
    # Atomic groups keep a pattern with many stars from backtracking for ever.
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    return re.compile(f"{first}{middle}.*{rest[-1]}", re.DOTALL)


def count_matches(paths: Iterable[str], patterns: list[re.Pattern[str]]) -> list[int]:
    """A pattern may match the whole path, or the file's name."""
    names = [(path, os.path.basename(path)) for path in paths]
    return [sum(bool(each.fullmatch(path) or each.fullmatch(name)) for path, name in names) for each in patterns]
