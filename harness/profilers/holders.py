"""From a few censuses of one heap to the holders in it, whatever the runtime.

A census is a tree of paths. Each row stands for all objects of one type that are first reached by one path.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harness.model.recording import Floats
from harness.profilers.profile import Frame, Holder, Keeping

FEWEST_CENSUSES = 3  # one interval cannot tell a leak from a step
GARBAGE = "<garbage>"  # the label of the root under which are the objects that only the collector frees
LEAST_BYTES = 15_000
_LEAST_OPAQUE_ENTRIES = 10
_LEAST_SHARE = 0.02  # of the holder that ranks first
_LEAST_SWELLING = 0.05  # of its own size, for one with no more entries than before; a full cache varies by less
_STILL_GOING = 0.25  # of the early gain has to come late too
_MOST_CONTENTS, _CONTENT_SHARE = 3, 0.1
_MOST_STEPS = 9
_PLAIN = ("int", "float", "str", "tuple", "list", "dict", "Long", "Integer", "String", "byte[]")


class PathRow(NamedTuple):
    parent: int  # the number of an earlier row, or -1
    label: str  # the step from its parent: ".cache", "[*]", or "" for a container's own insides
    type: str
    objects: int
    size: int
    entries: int = 0  # where the objects are containers that tell their length
    declared: Frame | None = None  # the code that declares the step
    is_opaque: bool = False
    address: int = 0  # of a lone object, where that lasts from census to census


def find_holders(censuses: Sequence[Sequence[PathRow]]) -> list[Holder]:
    """In order of lasting gain. A holder stays as many as it was, while what it refers to multiplies or it swells."""
    tree = _HolderTree(censuses)
    holders = []
    pending = list(tree.children[-1])
    while pending:
        number = pending.pop()
        # All that a root holds is its own gain when it multiplies itself, as suspended tasks do.
        is_whole = tree.rows[number].label == GARBAGE or (tree.rows[number].parent < 0 and tree.multiplies([number]))
        gainers = list(tree.children[number]) if is_whole else tree.multiplying_children(number)
        pending += set(tree.children[number]) - set(gainers)
        if holder := tree.holder(number, gainers):
            holders.append(holder)
    return largest_holders(holders)


def largest_holders(holders: Sequence[Holder]) -> list[Holder]:
    """Those with one path are added up: they are one container's parts, or the same holder in several workers."""
    merged: dict[tuple[str, str], Holder] = {}
    for holder in sorted(holders, key=lambda holder: -holder.size):
        if first := merged.get((holder.path, holder.type)):
            holder = replace(first, size=first.size + holder.size, entries=first.entries + holder.entries)
        merged[holder.path, holder.type] = holder
    ranked = sorted(merged.values(), key=lambda holder: -holder.lasting_size)
    # Going by the first, not by the largest: a cache that is nearly full must not hide a small leak.
    return [holder for holder in ranked if holder.is_opaque or holder.size >= _LEAST_SHARE * ranked[0].size]


def keeps_rising(amounts: Floats) -> bool:
    """In the last interval, and in all others but one of four or more. A cache that fills stops; a step is one."""
    if amounts[-1] <= amounts[-2]:
        return False
    steps = np.diff(amounts)
    return bool((steps <= 0).sum() <= len(steps) // 4 and kept_pace(amounts) >= _STILL_GOING)


def kept_pace(amounts: Floats) -> float:
    half = (len(amounts) - 1) // 2
    early, late = amounts[half] - amounts[0], amounts[-1] - amounts[-1 - half]
    return min(float(late / early), 1) if early > 0 else 0


class _HolderTree:
    """The last census, with each row's figures in all of them."""

    def __init__(self, censuses: Sequence[Sequence[PathRow]]) -> None:
        self.rows = rows = censuses[-1]
        self.children: defaultdict[int, list[int]] = defaultdict(list)
        for number, row in enumerate(rows):
            self.children[row.parent].append(number)
        figures = np.stack([_figures(census)[_matches(rows, census)] for census in censuses], axis=2)
        self._objects, self._size, self._entries, self._beneath = figures.transpose(1, 0, 2)

    def multiplies(self, numbers: Sequence[int]) -> bool:
        return keeps_rising(self._objects[numbers].sum(axis=0))

    def multiplying_children(self, number: int) -> list[int]:
        by_label = defaultdict(list)
        for child in self.children[number]:
            by_label[self.rows[child].label].append(child)
        return [child for group in by_label.values() if self.multiplies(group) for child in group]

    def holder(self, number: int, gainers: Sequence[int]) -> Holder | None:
        if not gainers and self._size[number, -1] <= self._size[number, 0]:
            return None
        sizes = self._size[number] + self._beneath[gainers].sum(axis=0)
        counts = self._entries[number]
        if not counts.any() and gainers:
            counts = max((self._objects[each] for each in gainers), key=lambda objects: objects[-1] - objects[0])
        size, entries = sizes[-1] - sizes[0], int(counts[-1] - counts[0]) if keeps_rising(counts) else 0
        if not entries and not (keeps_rising(sizes) and size >= _LEAST_SWELLING * sizes[0]):
            return None
        contents, is_opaque = self._contents(gainers)
        if size < LEAST_BYTES and not (is_opaque and entries >= _LEAST_OPAQUE_ENTRIES and size > 0):
            return None
        steps = self._steps(number)
        named = next(step for step in reversed(steps) if step.label)
        return Holder(
            _spell([step.label for step in steps if step.label]),
            named.type,
            float(size),
            entries,
            contents,
            tuple(step.declared for step in reversed(steps) if step.declared),
            is_opaque,
            Keeping.CYCLE if steps[0].label == GARBAGE else Keeping.REFERENCE,
            kept_pace=kept_pace(counts if entries else sizes),
        )

    def _steps(self, number: int) -> list[PathRow]:
        steps = []
        while number >= 0:
            steps.append(self.rows[number])
            number = self.rows[number].parent
        return steps[::-1]

    def _contents(self, gainers: Sequence[int]) -> tuple[tuple[str, ...], bool]:
        """What it holds directly and the most of, then the types that weigh the most."""
        sizes, pending, is_opaque = Counter[str](), list(gainers), False
        for number in pending:
            row = self.rows[number]
            sizes[row.type] += int(self._size[number, -1] - self._size[number, 0])
            is_opaque |= row.is_opaque and self.multiplies([number])
            pending += self.children[number]
        gains = ((self.rows[each], self._objects[each, -1] - self._objects[each, 0]) for each in pending)
        most = max((self._objects[each, -1] - self._objects[each, 0] for each in gainers), default=0)
        entries = [row.type for row, gain in gains if gain >= most / 2 and row.label and row.type not in _PLAIN]
        heavy = [name for name, size in sizes.most_common() if size >= _CONTENT_SHARE * sizes.total() > 0]
        return tuple(dict.fromkeys([*entries[:1], *heavy]))[:_MOST_CONTENTS], is_opaque


def _figures(census: Sequence[PathRow]) -> Floats:
    """For each row its objects, size, entries and the size of all beneath it. Then a row of zeros."""
    beneath = [row.size for row in census]
    for number in range(len(census) - 1, -1, -1):
        if (parent := census[number].parent) >= 0:
            beneath[parent] += beneath[number]
    figures = [(row.objects, row.size, row.entries, total) for row, total in zip(census, beneath, strict=True)]
    return np.array([*figures, (0, 0, 0, 0)], dtype=float)


def _matches(rows: Sequence[PathRow], census: Sequence[PathRow]) -> list[int]:
    """For each row its number in another census, or -1. An object that was reached another way there is still found."""
    by_step = {(row.parent, row.label, row.type): number for number, row in enumerate(census)}
    by_address = {(row.address, row.type): number for number, row in enumerate(census) if row.address}
    matches: list[int] = []
    for row in rows:
        parent = -1 if row.parent < 0 else matches[row.parent] if matches[row.parent] >= 0 else -2
        match = by_step.get((parent, row.label, row.type))
        matches.append(by_address.get((row.address, row.type), -1) if match is None else match)
    return matches


def _spell(labels: Sequence[str]) -> str:
    if len(labels) > _MOST_STEPS:
        labels = [*labels[:3], " … ", *labels[4 - _MOST_STEPS :]]
    return "".join(labels)
