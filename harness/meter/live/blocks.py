"""Counts a running process's live blocks by their Python type, their C++ class or their size. It only reads.

The process goes on meanwhile, so each block is seen at some moment, and what its allocator caches counts as live.
"""

import re
import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from harness.meter.live.arena import Arenas
from harness.meter.live.chunks import ArenaCount
from harness.meter.live.figures import Torn
from harness.meter.live.memory import AddressSpace

PYTHON, CPP = "python", "c++"
Block = tuple[str, str, int]  # its language and its type, which may both be empty, and its size

_HEAD_BYTES = 64
_TYPE_AT = (1, 3, 5)  # words: after nothing, after the collector's header, and after a managed dict too
_MOST_REFERENCES, _LOWEST_ADDRESS, _MOST_ASKED = 1 << 33, 1 << 20, 500_000
_FLAGS_AT, _IS_A_TYPE = 168, 1 << 31
_NAME, _MANGLED = re.compile(rb"[A-Za-z_][\w.]{0,199}(?=\0)"), re.compile(rb"\*?([NSZ1-9][\w$.]{1,500})\0")
_POOL = struct.Struct("I4xQ24xII")  # blocks in use, the first free one, and the offsets of the first unused and last
_TRIES = 5


class BlockCount:
    def __init__(self, space: AddressSpace, is_python: bool) -> None:
        self.blocks = Counter[Block]()
        self._space, self._is_python = space, is_python
        constants = (each for each in space.regions() if each.inode and each.rights in (b"r--p", b"r-xp"))
        self._edges = [edge for each in constants for edge in (each.start, each.end)]
        self._types: dict[int, str] = {}
        self._classes: dict[int, str] = {}

    def add_arenas(self, arenas: Arenas) -> None:
        for arena in arenas.all(self._space):
            for _ in range(_TRIES):
                with suppress(Torn):
                    self.blocks += _ArenaWalk(self._space, arenas, arena, self).blocks()
                    break
            else:
                raise Torn

    def add_mapped(self, blocks: Iterable[tuple[int, int]]) -> None:
        for address, size in blocks:
            self.blocks[self.name(memoryview(self._space.gather([address], _HEAD_BYTES)).cast("Q"), 2, size)] += 1

    def add_pools(self, pools: Sequence[int], pool_size: int) -> None:
        for address in pools:
            data = self._space.gather([address], pool_size) + bytes(_HEAD_BYTES)
            (count, free, unused, last), words, freed = _POOL.unpack_from(data), memoryview(data).cast("Q"), set()
            while 0 < free - address < pool_size and free - address not in freed:
                freed.add(free - address)
                free = words[(free - address) >> 3]
            if count and (size := pool_size - last) > 0:
                places = range(_POOL.size, min(unused, pool_size), size)
                self.blocks.update(self.name(words, at >> 3, size) for at in places if at not in freed)

    def name(self, words: Sequence[int], at: int, size: int) -> Block:
        if self._is_python:
            for offset in _TYPE_AT:
                if 8 * offset < size and 0 < words[at + offset - 1] < _MOST_REFERENCES:
                    address = words[at + offset]
                    if name := self._types[address] if address in self._types else self._python_type(address):
                        return PYTHON, name, size
        if bisect_right(self._edges, table := words[at]) % 2:
            if table not in self._classes:
                self._classes[table] = self._cpp_class(table)
            if name := self._classes[table]:
                return CPP, name, size
        return "", "", size

    def _python_type(self, address: int) -> str:
        """A type's type, or that one's, is `type`, which is its own."""
        if address < _LOWEST_ADDRESS or address % 8 or address >> 47:
            return ""
        found = None
        with suppress(Torn):
            _, meta, _, name = self._space.words(address, 4)
            root = self._space.words(meta, 2)[1]
            _, again, _, roots_name = self._space.words(root, 4)
            is_type = again == root and self._space.read(roots_name, 5) == b"type\0"
            if is_type and self._space.words(meta + _FLAGS_AT, 1)[0] & _IS_A_TYPE:
                found = _NAME.match(self._space.gather([name], 201))
        if found or len(self._types) < _MOST_ASKED:
            self._types[address] = found[0].decode() if found else ""
        return found[0].decode() if found else ""

    def _cpp_class(self, table: int) -> str:
        """Before its table of virtual methods lies its type's information, which stripping leaves."""
        with suppress(Torn):
            offset, information = self._space.words(table - 16, 2)
            name = self._space.words(information + 8, 1)[0]
            is_constant = bisect_right(self._edges, name) % 2  # and so none of the program's data
            if not offset and is_constant and (found := _MANGLED.match(self._space.gather([name], 503))):
                return found[1].decode()
        return ""


class _ArenaWalk(ArenaCount):
    def __init__(self, space: AddressSpace, arenas: Arenas, arena: int, count: BlockCount) -> None:
        super().__init__(space, arenas, arena)
        self._name = count.name
        self._pieces: list[tuple[int, Counter[Block]]] = []

    def blocks(self) -> Counter[Block]:
        for heap in (heaps := self._arenas.heaps(self._space, self._arena)):
            self._walk(heap, has_top=heap is heaps[0])
        total = Counter[Block]()
        for _, blocks in self._pieces:
            total.update(blocks)
        return total

    def _take(self, start: int, data: bytes, end: int) -> None:
        while self._pieces and start <= self._pieces[-1][0] < end:  # the walk has gone back
            self._pieces.pop()
        words = memoryview(data + self._space.gather([start + len(data)], _HEAD_BYTES)).cast("Q")
        index, stop, found = 1, len(data) >> 3, []
        while index < stop:
            size = words[index] & ~7
            following = index + (size >> 3)
            head = words[following] if following < stop else self._space.gather([start + 8 * following], 8)[0]
            if head & 1 and size > 16:
                found.append(self._name(words, index + 1, size - 8))
            index = following
        self._pieces.append((start, Counter(found)))
