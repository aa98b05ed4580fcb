"""From a few censuses of one heap to the holders in it, whatever the runtime.

A census is a tree of paths. Each row stands for all objects of one type that are first reached by one path.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from harness.model.finding import Classic
from harness.model.recording import Floats
from harness.profilers.profile import Bound, Frame, Holder, Keeping

FEWEST_CENSUSES = 3  # one interval cannot tell a leak from a step
GARBAGE = "<garbage>"  # the label of the root under which are the objects that only the collector frees
NATIVE = "<native code>"  # and of that for what only C code refers to
LEAST_BYTES = 15_000
_LEAST_OPAQUE_ENTRIES = 10
_LEAST_SHARE = 0.02  # of the holder that ranks first
_LEAST_SWELLING = 0.05  # of its own size, for one with no more entries than before; a full cache varies by less
_STILL_GOING = 0.25  # of the early gain has to come late too
_MOST_CONTENTS, _CONTENT_SHARE = 3, 0.1
_MOST_STEPS = 9
_CLASSICS: tuple[Classic, ...] = ("class loaders", "autograd graph", "tasks", "timers")  # one may bring the later ones
_PLAIN = ("int", "float", "str", "tuple", "list", "dict", "Long", "Integer", "String", "byte[]")


class PathRow(NamedTuple):
    parent: int  # the number of an earlier row, or -1
    label: str  # the step from its parent: ".cache", "[*]", or "" for a container's own insides
    type: str
    objects: int
    size: int
    entries: int = 0  # where the objects are containers that tell their length
    declared: Frame | None = None  # the code that declares the step
    address: int = 0  # of a lone object, where that lasts from census to census
    opaque: str = ""  # as of a Holder
    classic: Classic | None = None
    bound: Sequence[float] | None = None  # how much they have, or 0 if they do not tell, and the most that they may
    origins: Sequence[tuple[tuple[Frame, ...], float]] = ()  # the stacks that made the latest, with their bytes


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
    # One cache may have several containers.
    caches = {holder.path: holder for holder in sorted(holders, key=lambda holder: holder.size) if holder.bound}
    for path, largest in caches.items():
        caches[path] = replace(largest, size=sum(each.size for each in holders if each.bound and each.path == path))
    return largest_holders([*caches.values(), *(holder for holder in holders if not holder.bound)])


def largest_holders(holders: Sequence[Holder]) -> list[Holder]:
    """Those with one path are added up: they are one container's parts, or the same holder in several workers."""
    merged: dict[tuple[str, str], Holder] = {}
    for holder in sorted(holders, key=lambda holder: -holder.size):
        if first := merged.get((holder.path, holder.type)):
            bound = first.bound and holder.bound and Bound(*np.add(first.bound, holder.bound).tolist())
            totals = {name: getattr(first, name) + getattr(holder, name) for name in ("size", "entries", "unsampled")}
            holder = replace(first, bound=bound, **totals)
        merged[holder.path, holder.type] = holder
    ranked = sorted(merged.values(), key=lambda holder: -holder.lasting_size)
    # Going by the first, not by the largest: a cache that is nearly full must not hide a small leak.
    return [holder for holder in ranked if holder.opaque or holder.size >= _LEAST_SHARE * ranked[0].size]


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
        self._censuses = [(census, _matches(rows, census)) for census in censuses]
        figures = np.stack([_figures(census)[matches] for census, matches in self._censuses], axis=2)
        self._objects, self._size, self._entries, self._beneath = figures.transpose(1, 0, 2)

    def multiplies(self, numbers: Sequence[int]) -> bool:
        return keeps_rising(self._objects[numbers].sum(axis=0))

    def multiplying_children(self, number: int) -> list[int]:
        by_label = defaultdict(list)
        for child in self.children[number]:
            row = self.rows[child]  # what C code keeps has no common keeper
            by_label[row.type if self.rows[number].label == NATIVE else row.label].append(child)
        return [child for group in by_label.values() if self.multiplies(group) for child in group]

    def holder(self, number: int, gainers: Sequence[int]) -> Holder | None:
        if not gainers and self._size[number, -1] <= self._size[number, 0]:
            return None
        sizes = self._size[number] + self._beneath[gainers].sum(axis=0)
        counts = self._entries[number]
        if not counts.any() and gainers:
            counts = max((self._objects[each] for each in gainers), key=lambda objects: objects[-1] - objects[0])
        size, entries = sizes[-1] - sizes[0], int(counts[-1] - counts[0]) if keeps_rising(counts) else 0
        pace, is_garbage = kept_pace(counts if entries else sizes), self.rows[number].label == GARBAGE
        if is_garbage and not (keeps_rising(sizes) and np.diff(sizes).min() > 0):  # a collection came between
            size, entries, pace = np.ptp(sizes), 0, 0
        elif not entries and not (keeps_rising(sizes) and size >= _LEAST_SWELLING * sizes[0]):
            return None
        beneath = list(gainers)
        for each in beneath:
            beneath += self.children[each]
        growing = [each for each in beneath if is_garbage or self.multiplies([each])]
        opaque = next(filter(None, (self.rows[each].opaque for each in growing)), "")
        if size < LEAST_BYTES and not (opaque and entries >= _LEAST_OPAQUE_ENTRIES and size > 0):
            return None
        cache, bound = self._bound(number, counts) if entries else (number, None)
        steps = self._steps(cache)
        named = next(step for step in reversed(steps) if step.label)
        classic, contents = self._classic([number] * (self.rows[number].parent < 0) + growing, entries)
        contents += self._contents(gainers, beneath, sizes.argmax() if is_garbage else -1, sizes.argmin() * is_garbage)
        return Holder(
            _spell([step.label for step in steps if step.label]),
            named.type,
            float(size),
            0 if contents[:1] == ["autograd graph"] and not self._entries[number].any() else entries,
            tuple(dict.fromkeys(contents))[:_MOST_CONTENTS],
            tuple(step.declared for step in reversed(steps) if step.declared),
            opaque,
            Keeping.CYCLE if steps[0].label == GARBAGE else Keeping.REFERENCE,
            self._origins([number, *growing] if classic == "autograd graph" or not growing else growing),
            "cycles" if is_garbage else classic,
            bound,
            kept_pace=pace,
        )

    def _history(self, number: int) -> list[PathRow | None]:
        return [census[matches[number]] if matches[number] >= 0 else None for census, matches in self._censuses]

    def _bound(self, number: int, counts: Floats) -> tuple[int, Bound | None]:
        """Its own, or that of the cache whose part it is. What grows inside an entry has none."""
        cache = number
        while not self.rows[cache].bound and self.rows[cache].label != "[*]" and self.rows[cache].parent >= 0:
            cache = self.rows[cache].parent
        if not (bound := self.rows[cache].bound):
            return number, None
        told = [row.bound[0] if row and row.bound else 0 for row in self._history(cache)]
        held = np.array(told) if bound[0] else counts
        # A cache that is full has stopped growing, so this is something else of its own.
        is_filling = keeps_rising(held) and held[-1] <= bound[1]
        return (cache, Bound(held[-1], bound[1], held[-1] - held[0])) if is_filling else (number, None)

    def _classic(self, growing: Sequence[int], entries: int) -> tuple[Classic | None, list[str]]:
        """With the type that it goes by. A few tasks among many other entries are not what it keeps."""
        gains = Counter[tuple[Classic | None, str]]()
        for each in growing:
            gains[self.rows[each].classic, self.rows[each].type] += self._objects[each, -1] - self._objects[each, 0]
        common = [key for key, gain in gains.most_common() if gain >= _CONTENT_SHARE * entries]
        return next(((kind, [name]) for kind in _CLASSICS for each, name in common if each == kind), (None, []))

    def _origins(self, numbers: Sequence[int]) -> tuple[tuple[Frame, ...], ...]:
        sizes = Counter[tuple[Frame, ...]]()
        for row in (row for number in numbers for row in self._history(number) if row):
            for stack, size in row.origins:
                sizes[stack] += round(size)
        return tuple(stack for stack, _ in sizes.most_common())

    def _steps(self, number: int) -> list[PathRow]:
        steps = []
        while number >= 0:
            steps.append(self.rows[number])
            number = self.rows[number].parent
        return steps[::-1]

    def _contents(self, gainers: Sequence[int], beneath: Sequence[int], last: Any, first: Any) -> list[str]:
        """What it holds directly and the most of, then the types that weigh the most, between two censuses."""
        sizes = Counter[str]()
        for number in beneath:
            sizes[self.rows[number].type] += int(self._size[number, last] - self._size[number, first])
        gains = {each: self._objects[each, last] - self._objects[each, first] for each in beneath}
        most = max((gains[each] for each in gainers), default=0)
        rows = (self.rows[each] for each, gain in gains.items() if gain >= most / 2)
        entries = [row.type for row in rows if row.label and row.type not in _PLAIN]
        heavy = [name for name, size in sizes.most_common() if size >= _CONTENT_SHARE * sizes.total() > 0]
        return [*entries[:1], *heavy]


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
