"""From heap snapshots of one Node thread to its holders.

V8 keeps an object's id from snapshot to snapshot. An object that is not in all of them is charged to the nearest one
on its path that is. So a full cache gains as much as it loses, and only what keeps more and more is left.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness.profilers.holders import LEAST_BYTES, keeps_rising, kept_pace
from harness.profilers.node_files import node_frame
from harness.profilers.profile import UNKNOWN, USER, Bound, Frame, Holder
from harness.profilers.v8_snapshot import EPHEMERON, HeapSnapshot

_MOST_NAMED, _MOST_ASKED, _CACHE_DEPTH = 3000, 10, 3
_MOST_STEPS = 8
_MOST_CONTENTS, _CONTENT_SHARE = 3, 0.1
_LEAST_SWELLING = 0.05
_MOST_SOURCE_BYTES = 100 << 20
_WEAK = ("WeakSet", "WeakMap", "WeakRef")
_PLAIN = ("Object", "Array", "Map", "Set", "SafeMap", "SafeSet", "")
_TIMERS = "Node's active timers"
# Any other class that has no script is native, and its instances may own memory that no snapshot shows.
_COUNTED = re.compile(r"Promise|Date|RegExp|DataView|Arguments|Weak.*|.*(Error|Array|Buffer|Generator|Iterator|Proxy)")
_NODES_FIELD = re.compile(r"_*[a-z]{1,20}([A-Z][a-z]{1,20}){0,3}")  # its own source is not on the disk
_NAME = re.compile(r"#?[A-Za-z_$][\w$]*")
_TABLE = re.compile(r"pair in WeakMap \(table @(\d+)\)$")
_SYMBOL = re.compile(r"<symbol ?([\w.#$ -]*)>")

_Place = tuple[int, str, str]  # the id of the lasting object, and the kind and name of the edge from it
Declared = tuple[str, int, float, float]  # a cache's class, its entries, how much it has, and the most that it may


@dataclass
class _Charge:
    size: int = 0
    entries: Counter[str] = field(default_factory=Counter)  # the outermost objects, by type
    sizes: Counter[str] = field(default_factory=Counter)  # by type
    functions: Counter[str] = field(default_factory=Counter)  # by script
    first: str = ""  # the type of what the edge leads to


def holders_in(
    paths: Sequence[Path], home: Path, bounds_of: Callable[[list[int]], dict[int, Declared]]
) -> list[Holder]:
    """One snapshot is in memory at a time, beside the last. `bounds_of` tells which of some objects are caches."""
    last = HeapSnapshot(paths[-1])
    lasting = reduce(np.intersect1d, (HeapSnapshot(path).ids.copy() for path in paths[:-1]), last.ids)
    charges = [*(_charges(HeapSnapshot(path), lasting) for path in paths[:-1]), _charges(last, lasting)]
    gains = {place: charges[-1][place].size - charges[0][place].size for place in {*charges[0], *charges[-1]}}
    namer, groups = _Namer(last, home), defaultdict(list)
    largest = sorted(gains, key=lambda place: -abs(gains[place]))[:_MOST_NAMED]
    wholes = {place: list(namer.wholes(place[0])) for place in largest[:_MOST_ASKED]}
    bounds = bounds_of(sorted({identity for each in wholes.values() for identity in each}))
    for place in largest:
        whole = next((identity for identity in wholes.get(place, ()) if identity in bounds), None)
        name = namer.name((whole, "", ""), "") if whole else namer.name(place, charges[-1][place].first)
        groups[*name, bounds[whole] if whole else None].append(place)
    holders = []
    for (path, kind, scripts, told), places in groups.items():
        series = [_total([each[place] for place in places]) for each in charges]
        sizes = np.array([charge.size for charge in series], dtype=float)
        gained = sizes[-1] - sizes[0]
        if (
            kind in _WEAK
            or gained < max(LEAST_BYTES, _LEAST_SWELLING * sizes[0])
            or (len(sizes) > 2 and not keeps_rising(sizes))
        ):
            continue
        entries, by_type = series[-1].entries - series[0].entries, series[-1].sizes - series[0].sizes
        heavy = [name for name, size in by_type.most_common() if size >= _CONTENT_SHARE * gained]
        outermost = sorted(entries, key=lambda name: (name in _PLAIN or name == "string", -entries[name]))[:1]
        callbacks = [name for name, _ in by_type.most_common() if name.startswith("function ") and path == _TIMERS]
        contents = tuple(name for name in dict.fromkeys([*callbacks[:1], *outermost, *heavy]) if name)[:_MOST_CONTENTS]
        # Where the path has only Node's own objects, whoever made the listeners is the one to ask.
        listeners = [script for script, _ in (series[-1].functions - series[0].functions).most_common(3)]
        declared = tuple(node_frame(home, script) for script in (*scripts, *listeners))
        most, pace = max(entries.values(), default=0), kept_pace(sizes) if len(sizes) > 2 else 1
        if told:  # each of its containers has every entry
            most = max(
                max((charges[-1][each].entries - charges[0][each].entries).values(), default=1) for each in places
            )
        bound = Bound(*told[2:], told[2] * most / told[1]) if told else None
        holders.append(
            Holder(
                path,
                told[0] if told else kind,
                gained,
                most,
                contents,
                declared,
                UNKNOWN * any(map(namer.is_native, by_type)),
                classic="timers" if path == _TIMERS else None,
                bound=bound,
                unsampled=by_type["ArrayBuffer"],
                kept_pace=pace,
            )
        )
    return holders


def _total(charges: Sequence[_Charge]) -> _Charge:
    total = _Charge(sum(charge.size for charge in charges))
    for charge in charges:
        total.entries.update(charge.entries)
        total.sizes.update(charge.sizes)
        total.functions.update(charge.functions)
    return total


def _charges(heap: HeapSnapshot, lasting: NDArray[np.int64]) -> defaultdict[_Place, _Charge]:
    parents, types = heap.parents(), heap.type_keys()
    insides = heap.are("array", "hidden")
    names = {
        key: heap.type_name(node)
        for key, node in zip(*(each.tolist() for each in np.unique(types, return_index=True)), strict=True)
    }
    plain = [key for key, name in names.items() if name in _PLAIN]
    # One link of a list refers to the next, but it is the list that grows.
    links = (types == types[parents]) & ~np.isin(types, plain) & heap.are("object")
    is_lasting = np.isin(heap.ids, lasting)
    is_anchor = (is_lasting & heap.are("object", "closure", "synthetic") & ~links).tolist()
    is_insides, is_link = insides.tolist(), links.tolist()
    is_function, parent_of, sizes, type_of = (
        each.tolist() for each in (heap.are("closure"), parents, heap.sizes, types)
    )
    charges: defaultdict[_Place, _Charge] = defaultdict(_Charge)
    charge_of: dict[int, _Charge] = {}
    is_open: dict[int, bool] = {}  # whether what it refers to is still an entry of the holder, and not a part of one
    scripts: dict[int, str] = {}
    for node in heap.order[1:]:
        if is_anchor[node]:
            continue
        parent, name = parent_of[node], names[type_of[node]]
        if is_anchor[parent] or parent == 0:
            kind, edge = heap.edge(heap.via[node])
            is_named = kind in ("property", "context")
            charge = charges[int(heap.ids[parent]), kind if is_named else "", edge if is_named else ""]
            charge.first = charge.first or (name if is_named else "")
            is_entry = not (is_named and name in _PLAIN and name != "Object")
        else:
            charge, is_entry = charge_of[parent], is_open[parent] or is_link[node]
        charge_of[node], is_open[node] = charge, (is_entry and is_insides[node]) or (not is_entry and is_anchor[parent])
        charge.size += sizes[node]
        charge.sizes[name] += sizes[node]
        if is_entry and not is_insides[node]:
            charge.entries[name] += 1
        if is_function[node]:
            if type_of[node] not in scripts:
                scripts[type_of[node]] = heap.script_of(node)
            charge.functions[scripts[type_of[node]]] += 1
    return charges


@cache
def _is_imported(variable: str, file: str) -> bool:
    with suppress(OSError), open(file, "rb") as source:
        taken = rf"(?<![\w$.]){re.escape(variable)}(?![\w$])[\w$\s,:}}]*=\s*require\([^()]*\)[\w$.]*\s*[;,\n]"
        return bool(re.search(taken.encode(), source.read(_MOST_SOURCE_BYTES)))
    return False


class _Namer:
    """Spells a path from the nearest variable or class, with no key that is the program's data."""

    def __init__(self, heap: HeapSnapshot, home: Path) -> None:
        self._heap, self._home = heap, home
        self._by_id = np.argsort(heap.ids)

    def _node(self, identity: int) -> int:
        return int(self._by_id[np.searchsorted(self._heap.ids, identity, sorter=self._by_id)])

    def wholes(self, identity: int) -> Iterator[int]:
        """The ids of the objects whose part it is, and not whose entry."""
        heap, node = self._heap, self._node(identity)
        for _ in range(_CACHE_DEPTH):
            if heap.kind(node) == "object" and heap.type_name(node) not in _PLAIN:
                yield int(heap.ids[node])
            if node == 0 or heap.edge(heap.via[node])[0] != "property":
                return
            node = heap.parent(node)

    def is_native(self, kind: str) -> bool:
        node = self._instances.get(kind)
        return node is not None and kind not in _PLAIN and not (_COUNTED.fullmatch(kind) or self._script_of_class(node))

    @cached_property
    def _instances(self) -> dict[str, int]:
        """The youngest of each class."""
        objects = np.flatnonzero(self._heap.are("object"))
        objects = objects[np.argsort(-self._heap.ids[objects])]
        chosen = objects[np.unique(self._heap.type_keys()[objects], return_index=True)[1]]
        return {self._heap.type_name(node): node for node in chosen.tolist()}

    def name(self, place: _Place, first: str) -> tuple[str, str, tuple[str, ...]]:
        """The path, the holder's type, and the scripts that declare its steps, the last step first."""
        heap = self._heap
        node = self._node(place[0])
        step = self._step(node, place[1], place[2])
        steps = [step] if step not in ("", "[*]") else []
        scripts: list[str] = []
        kind = (first if steps else "") or heap.type_name(node) or first or "scope"
        from_class: tuple[str, str, tuple[str, ...]] | None = None
        for _ in range(_MOST_STEPS * 4):
            if heap.is_context(node) and steps and (script := self._script_of_scope(node)):
                if not script.startswith("node:"):
                    return self._spelled(steps[0].lstrip("."), steps[1:], script), kind, (*scripts, script)
            elif variable := self._variable(node):
                scripts += [heap.script_of(node)] if heap.kind(node) == "closure" else []
                return self._spelled(variable[0], steps, variable[1]), kind, (*scripts, variable[1])
            title = heap.type_name(node)
            if title in ("Timeout", "TimersList") and all(step.startswith("._idle") for step in steps):
                return _TIMERS, "list", ()
            if title == "global" and steps:
                return "globalThis" + "".join(steps), kind, tuple(scripts)
            elif heap.kind(node) == "object" and title not in _PLAIN:
                scripts += filter(None, [self._script_of_class(node)])
                from_class = from_class or (title + "".join(steps), kind, tuple(scripts))
            if heap.kind(node) == "synthetic" or node == 0 or len(steps) >= _MOST_STEPS:
                break
            parent, edge = heap.parent(node), heap.edge(heap.via[node])
            if table := _TABLE.search(edge[1]):  # what hangs on a key is the WeakMap's, and not the key's
                parent = self._node(int(table[1]))
            if (step := self._step(parent, *edge)) and [step] != steps[:1]:
                steps.insert(0, step)
            node = parent
        return from_class or ("".join(steps).lstrip(".") or "Node itself", kind, tuple(scripts))

    def _spelled(self, variable: str, steps: Sequence[str], script: str) -> str:
        authorship = node_frame(self._home, script).authorship
        return f"{variable}{''.join(steps)} in {authorship.name if authorship else script}"

    def _step(self, source: int, kind: str, name: str) -> str:
        heap = self._heap
        if kind == "context":
            return f".{name}"
        if kind != "property":
            is_entry = kind == "element" or EPHEMERON in name or (heap.kind(source) == "array" and name.isdigit())
            return "[*]" if is_entry else ""
        if symbol := _SYMBOL.fullmatch(name):
            return f".{symbol[1]}" if symbol[1].startswith("#") else f"[{symbol[1]}]"
        is_nodes_own = heap.type_name(source) not in _PLAIN and not self._script_of_class(source).startswith(
            ("/", "file:")
        )
        is_field = name.encode() in self._words or (is_nodes_own and _NODES_FIELD.fullmatch(name))
        return f".{name}" if _NAME.fullmatch(name) and is_field else "[*]"

    def _variable(self, node: int) -> tuple[str, str] | None:
        found = [(name, self._script_of_scope(scope)) for scope, name in self._heap.variables_for(node)]
        frames: list[tuple[Frame, str, str]] = [
            (node_frame(self._home, script), name, script) for name, script in found
        ]
        owned = [
            ((_is_imported(name, frame.file), frame.authorship.owner != USER), name, script)
            for frame, name, script in frames
            if frame.authorship and frame.authorship.owner and name != "this"
        ]
        return min(owned, key=lambda entry: entry[0])[1:] if owned else None

    def _script_of_scope(self, context: int) -> str:
        function = self._heap.function_in(context)
        return "" if function is None else self._heap.script_of(function)

    def _script_of_class(self, node: int) -> str:
        prototype = self._heap.property(node, "__proto__")
        constructor = prototype and self._heap.property(prototype, "constructor")
        return self._heap.script_of(constructor) if constructor else ""

    @cached_property
    def _words(self) -> set[bytes]:
        """Those in the program's code. An object's other keys may be anyone's names or tokens."""
        words, room = {b"error", b"close", b"data", b"end", b"exit", b"message"}, _MOST_SOURCE_BYTES
        for script in sorted(self._heap.scripts):
            with suppress(OSError), open(node_frame(self._home, script).file, "rb") as file:
                room -= len(source := file.read(max(room, 0)))
                words.update(re.findall(rb"[A-Za-z_$][\w$]*", source))
        return words
