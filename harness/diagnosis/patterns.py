"""Folds many similar names into one pattern, such as */events.out.tfevents.*"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping

_DELETED = " (deleted)"
# A word with a digit in it, or a name from mkstemp.
_VARIABLE = re.compile(r"(?<=tmp)[a-z0-9_]{6,8}\b|(?<![^\W_])[0-9a-f]{6,}(?![^\W_])|\d[^\W_]*")
_STARS = re.compile(r"\*(?:[-_.]*\*)+")


def fold_name(name: str) -> str:
    return _STARS.sub("*", _VARIABLE.sub(lambda part: "*" if _varies(part) else part[0], name))


def _varies(part: re.Match[str]) -> bool:
    return any(map(str.isdigit, part[0])) or part.string[: part.start()].endswith("tmp")


def fold_paths(amounts: Mapping[str, float]) -> dict[str, float]:
    """Keys that are no paths stay as they are, and so does a path that is alone of its kind."""
    groups: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for key in amounts:
        groups[_shape(key)].append(key)
    # Random names have no shape in common, but a folder and an ending.
    for shape, keys in list(groups.items()):
        if len(keys) == 1 and keys[0].startswith("/") and abs(amounts[keys[0]]) == 1:
            folder, name = posixpath.split(keys[0].removesuffix(_DELETED))
            groups[f"*{posixpath.splitext(name)[1]}", shape[1], folder] += groups.pop(shape)
    folded: defaultdict[str, float] = defaultdict(int)
    for shape, keys in groups.items():
        folded[keys[0] if len(keys) == 1 else _pattern(keys, shape[0]) + shape[1]] += sum(amounts[key] for key in keys)
    return dict(folded)


def _shape(key: str) -> tuple[str, ...]:
    if not key.startswith("/"):
        return key, ""
    return fold_name(posixpath.basename(key.removesuffix(_DELETED))), _DELETED * key.endswith(_DELETED)


def _pattern(paths: list[str], folded_name: str) -> str:
    folders, names = map(set, zip(*(posixpath.split(path.removesuffix(_DELETED)) for path in paths), strict=True))
    name = names.pop() if len(names) == 1 else folded_name
    return posixpath.join(folders.pop() if len(folders) == 1 else "*", name)
