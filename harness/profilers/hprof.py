"""A census of a JVM's heap dump by path, as holders.py reads it. Only names and sizes are read from the dump."""

import mmap
import re
import struct
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.profilers.holders import PathRow
from harness.profilers.profile import UNKNOWN, Frame
from harness.runtimes.jvm import source_name

# From heapDumper.cpp in HotSpot, for ids of 8 bytes.
_UTF8, _LOAD_CLASS, _HEAP_DUMPS = 0x01, 0x02, (0x0C, 0x1C)
_CLASS, _INSTANCE, _OBJECT_ARRAY, _PRIMITIVE_ARRAY = 0x20, 0x21, 0x22, 0x23
_ROOT_BYTES = {0xFF: 8, 0x01: 16, 0x02: 16, 0x03: 16, 0x04: 12, 0x05: 8, 0x06: 12, 0x07: 8, 0x08: 16}
_ROOT_TITLES = {0x01: "a JNI reference", 0x03: "a local variable", 0x08: "a thread"}
_REFERENCE = 2
_WIDTHS = {_REFERENCE: 8, 4: 1, 5: 2, 6: 4, 7: 8, 8: 1, 9: 2, 10: 4, 11: 8}
_ARRAYS = {
    4: "boolean[]",
    5: "char[]",
    6: "float[]",
    7: "double[]",
    8: "byte[]",
    9: "short[]",
    10: "int[]",
    11: "long[]",
}
_ID, _COUNT, _SHORT = (struct.Struct(code).unpack_from for code in (">Q", ">I", ">H"))
_INSTANCE_HEAD, _ARRAY_HEAD = struct.Struct(">Q4xQI").unpack_from, struct.Struct(">Q4xI").unpack_from

_HEADER_BYTES, _COMPRESSED_BYTES = 12, 4
_PLATFORM = ("java.", "javax.", "jdk.", "sun.", "com.sun.")
_COLLECTIONS = re.compile(r"java\.util\.(?!logging)|java\.lang\.(ThreadLocal\$|String|AbstractStringBuilder)")
# By package: the fields of a cache that tell how much it has, and the most that it may.
_BOUNDS = {
    "com.github.benmanes.caffeine.cache": ("weightedSize", "maximum"),
    "com.google.common.cache": ("totalWeight", "maxSegmentWeight"),
}
_LOADER, _LONG = "<class loader>", 11
_NOT_KEEPING = {("java.lang.ref.Reference", "referent"), ("java.lang.ref.Reference", "discovered")}
_MOST_ROWS, _DEEPEST = 300_000, 40


def is_platform(name: str) -> bool:
    return name.startswith(_PLATFORM) or name.rstrip("[]") + "[]" in _ARRAYS.values()


def simple_name(name: str) -> str:
    """Without its package, and without the address that a lambda's class has."""
    return name.partition("/")[0].partition("+0x")[0].rpartition(".")[2]


@dataclass
class _JavaClass:
    name: str
    parent: int
    loader: int
    statics: list[tuple[str, int]]
    fields: list[tuple[str, int]]  # its own, each with its type
    # With those that it inherits:
    size: int = 0
    references: list[tuple[str, str]] = field(default_factory=list)  # each one's label, and the class that declares it
    read: Callable[[Any, int], tuple[int, ...]] | None = None
    bound_at: tuple[int, ...] = ()  # the offsets of a cache's fields


def take_census(path: Path, frame_of: Callable[[str], Frame], growing: Collection[str]) -> list[PathRow]:
    """`frame_of` tells whose a class is. `growing` are the classes that have more and more instances."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _Census(_Dump(data), frame_of, growing).take()


class _Dump:
    def __init__(self, data: mmap.mmap) -> None:
        self.data = data
        self.offsets: dict[int, int] = {}  # of each object's record
        self.classes: dict[int, _JavaClass] = {}
        self.roots: list[tuple[int, int]] = []
        self._strings: dict[int, str] = {}
        self._class_names: dict[int, str] = {}
        at = data.find(b"\0") + 13
        while at < len(data):
            tag, (length,), at = data[at], _COUNT(data, at + 5), at + 9
            if tag == _UTF8:
                self._strings[_ID(data, at)[0]] = data[at + 8 : at + length].decode("utf-8", "replace")
            elif tag == _LOAD_CLASS:
                self._class_names[_ID(data, at + 4)[0]] = source_name(
                    self._strings[_ID(data, at + 16)[0]].replace("/", ".")
                )
            elif tag in _HEAP_DUMPS:
                self._index(at, at + length)
            at += length

    def _index(self, at: int, end: int) -> None:
        data, offsets = self.data, self.offsets
        while at < end:
            tag = data[at]
            if tag == _INSTANCE:
                identity, _, length = _INSTANCE_HEAD(data, at + 1)
                offsets[identity], at = at, at + 25 + length
            elif tag in (_PRIMITIVE_ARRAY, _OBJECT_ARRAY):
                identity, count = _ARRAY_HEAD(data, at + 1)
                offsets[identity] = at
                at += 25 + 8 * count if tag == _OBJECT_ARRAY else 18 + count * _WIDTHS[data[at + 17]]
            elif tag == _CLASS:
                at = self._read_class(at + 1)
            else:
                self.roots.append((tag, _ID(data, at + 1)[0]))
                at += 1 + _ROOT_BYTES[tag]

    def _read_class(self, at: int) -> int:
        data = self.data
        (identity,), (parent,), (loader,) = _ID(data, at), _ID(data, at + 12), _ID(data, at + 20)
        statics, fields = [], []
        (count,), at = _SHORT(data, at + 66), at + 68  # HotSpot writes no constant pool
        for _ in range(count):
            if data[at + 8] == _REFERENCE:
                statics.append((self._strings[_ID(data, at)[0]], _ID(data, at + 9)[0]))
            at += 9 + _WIDTHS[data[at + 8]]
        (count,), at = _SHORT(data, at), at + 2
        for _ in range(count):
            fields.append((self._strings[_ID(data, at)[0]], data[at + 8]))
            at += 9
        self.classes[identity] = _JavaClass(self._class_names.get(identity, "?"), parent, loader, statics, fields)
        return at

    def laid_out(self, identity: int) -> _JavaClass:
        kind = self.classes[identity]
        if kind.read is None:
            lineage, layout, kind.size = list(self._lineage(kind)), ">", _HEADER_BYTES
            is_soft = any(each.name == "java.lang.ref.SoftReference" for each in lineage)  # kept until memory is short
            wanted, offsets = _BOUNDS.get(kind.name.rpartition(".")[0], ()), {}
            for owner in lineage:
                for name, code in owner.fields:
                    if code == _LONG and name in wanted:
                        offsets[name] = struct.calcsize(layout)
                    keeps = code == _REFERENCE and (
                        (owner.name, name) not in _NOT_KEEPING or (is_soft and name == "referent")
                    )
                    layout += "Q" if keeps else f"{_WIDTHS[code]}x"
                    kind.size += _COMPRESSED_BYTES if code == _REFERENCE else _WIDTHS[code]
                    if keeps:
                        kind.references.append(("" if _COLLECTIONS.match(owner.name) else f".{name}", owner.name))
            kind.bound_at = tuple(offsets[name] for name in wanted) if len(offsets) == len(wanted) else ()
            kind.size, kind.read = -(-kind.size // 8) * 8, struct.Struct(layout).unpack_from
        return kind

    def _lineage(self, kind: _JavaClass | None) -> Iterator[_JavaClass]:
        while kind:
            yield kind
            kind = self.classes.get(kind.parent)


class _Census:
    def __init__(self, dump: _Dump, frame_of: Callable[[str], Frame], growing: Collection[str]) -> None:
        self._dump, self._frame_of = dump, frame_of
        # Where loaders pile up, their classes are no roots: they last only while something keeps the loader.
        self._loaded_by: defaultdict[int, list[_JavaClass]] = defaultdict(list)
        for kind in dump.classes.values():
            if (at := dump.offsets.get(kind.loader)) and dump.classes[_ID(dump.data, at + 13)[0]].name in growing:
                self._loaded_by[kind.loader].append(kind)
        self._rows: list[list[Any]] = []  # parent, label, class, objects, size, declaring class, depth, rarer facts
        self._numbers: dict[tuple[int, str, str], int] = {}
        self._queue: deque[tuple[int, str, str, int]] = deque()  # parent, label, declaring class, offset

    def take(self) -> list[PathRow]:
        """Static fields are the best names, and the user's own come first."""
        classes = [kind for kind in self._dump.classes.values() if kind.loader not in self._loaded_by]
        classes.sort(key=lambda kind: kind.name)
        owners = [(kind, self._frame_of(kind.name).authorship) for kind in classes if kind.statics]
        for level in (0, 1):
            for kind, authorship in owners:
                if not is_platform(kind.name) and (authorship is not None and authorship.is_users) != level:
                    self._add_statics(kind)
            self._spread(levels=None if level else 2)
        for kind in classes:
            if is_platform(kind.name):
                self._add_statics(kind)
        self._spread()
        for wanted in (0x08, 0x03, 0x01, None):
            for tag, identity in self._dump.roots:
                if wanted in (tag, None):
                    self._reach(-1, _ROOT_TITLES.get(tag, "the JVM"), "", identity)
            self._spread()
        return [
            PathRow(parent, label, simple_name(kind), objects, size, 0, self._frame_of(by) if by else None, **facts)
            for parent, label, kind, objects, size, by, _, facts in self._rows
        ]

    def _add_statics(self, kind: _JavaClass, loader: int = -1) -> None:
        for name, identity in kind.statics:
            if not name.startswith("<"):  # the dump's own, such as <resolved_references>
                label = f"{simple_name(kind.name)}.{name}" if loader < 0 else f".{name}"
                self._reach(loader, label, kind.name, identity)

    def _reach(self, parent: int, label: str, owner: str, identity: int) -> None:
        if offset := self._dump.offsets.pop(identity, None):
            self._queue.append((parent, label, owner, offset))
        elif identity in self._dump.classes and self._dump.classes[identity].loader in self._loaded_by and parent >= 0:
            self._reach(parent, label, owner, self._dump.classes[identity].loader)

    def _spread(self, levels: int | None = None) -> None:
        while self._queue and levels != 0:
            for _ in range(len(self._queue)):
                self._visit(*self._queue.popleft())
            levels = levels and levels - 1

    def _visit(self, parent: int, label: str, owner: str, at: int) -> None:
        dump, data = self._dump, self._dump.data
        if data[at] == _INSTANCE:
            kind = dump.laid_out(_ID(data, at + 13)[0])
            assert kind.read is not None
            number = self._count(parent, label, kind.name, owner, kind.size)
            for (step, declarer), identity in zip(kind.references, kind.read(data, at + 25), strict=True):
                if identity:
                    self._reach(number, step, declarer if step else "", identity)
            facts = self._rows[number][7]
            if kind.loader in self._loaded_by:
                self._reach(number, f".{_LOADER}", "", kind.loader)
            for loaded in self._loaded_by.get(_ID(data, at + 1)[0], ()) if self._loaded_by else ():
                facts.update(classic="class loaders", opaque=UNKNOWN)
                self._add_statics(loaded, number)
            if kind.name == "java.nio.DirectByteBuffer":
                facts["opaque"] = UNKNOWN
            if kind.bound_at and (bound := [_ID(data, at + 25 + each)[0] for each in kind.bound_at])[1] < 1 << 62:
                facts["bound"] = list(map(sum, zip(facts.get("bound", (0, 0)), bound, strict=True)))
            return
        (count,) = _COUNT(data, at + 13)
        if data[at] == _PRIMITIVE_ARRAY:
            self._count(parent, label, _ARRAYS[data[at + 17]], owner, 16 + count * _WIDTHS[data[at + 17]])
            return
        name = dump.classes[_ID(data, at + 17)[0]].name
        number = self._count(parent, label, name, owner, 16 + count * _COMPRESSED_BYTES)
        for identity in filter(None, struct.unpack_from(f">{count}Q", data, at + 25)):
            self._reach(number, "", "", identity)

    def _count(self, parent: int, label: str, kind: str, owner: str, size: int) -> int:
        number = self._numbers.get((parent, label, kind))
        if number is None:
            number = self._numbers[parent, label, kind] = self._row(parent, label, kind, owner)
        row = self._rows[number]
        row[3] += 1
        row[4] += size
        return number

    def _row(self, parent: int, label: str, kind: str, owner: str) -> int:
        """The links of a list and the nodes of a tree are one row, however deep they lie."""
        rows, depth = self._rows, self._rows[parent][6] + 1 if parent >= 0 else 0
        if depth > _DEEPEST or (parent >= 0 and len(rows) >= _MOST_ROWS):
            return parent
        is_insides = kind.endswith("[]") or ("$" in kind and _COLLECTIONS.match(kind))
        earlier = parent
        while earlier >= 0 and not kind.endswith("[]"):
            if rows[earlier][2] == kind and (rows[earlier][1] == label or earlier == parent) and (is_insides or label):
                return earlier
            earlier = (
                rows[earlier][0] if (label and not is_platform(kind)) or (is_insides and not rows[earlier][1]) else -1
            )
        rows.append([parent, label or ("" if is_insides else "[*]"), kind, 0, 0, owner, depth, {}])
        return len(rows) - 1
