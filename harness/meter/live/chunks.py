"""The bytes in use in one of glibc's arenas. For an arena at rest, both ways give mallinfo2's figure.

The free lists cost least, but a chunk of any size can slip between two of them while they are read. So they count only
if the arena stood still. Otherwise the heaps are walked chunk by chunk, which sees each address at some moment.
"""

import struct
from contextlib import suppress

from harness.meter.live.arena import BINS, HEAP_SPAN, Arenas, MallocHeap
from harness.meter.live.figures import Torn
from harness.meter.live.memory import AddressSpace
from harness.meter.procfs import PAGE

_LINKS = struct.Struct("3Q")  # a free chunk's size, and the next and the previous chunk of its list
_SIZE_AND_LINK = struct.Struct("2Q")
_SMALLEST = 32
_PREVIOUS_IN_USE, _NEVER_IN_A_HEAP = 1, 2 | 8  # bits of a chunk's size
_FIRST_LARGE_BIN, _LARGE = 111, 10_752
_BETWEEN_LOOKS = 32  # chunks, after which the arena has to be as it was
_PIECE, _MOST_PAGES = 1 << 16, 1 << 14
_MOST_SETBACKS, _FAST_TRIES = 400, 20
_FAST_SLACK = 1 << 16
_HOT_CHUNKS = 16  # a thread's cache takes up to this many from a fast bin at once


class Crowded(Exception):
    """With more free chunks than pages, walking the heaps costs less than following the lists."""


class ArenaCount:
    def __init__(self, space: AddressSpace, arenas: Arenas, arena: int) -> None:
        self._space, self._arenas, self._arena = space, arenas, arena
        self._raw = arenas.raw(space, arena)
        self._state = arenas.parse(self._raw)
        self.free_chunks = 0

    @property
    def is_crowded(self) -> bool:
        return self.free_chunks > max(self._state.system_bytes // PAGE, 1000)

    @property
    def has_stood_still(self) -> bool:
        return not self._state.is_locked and self._arenas.raw(self._space, self._arena) == self._raw

    def by_lists(self) -> int:
        state = self._state
        if state.is_locked:
            raise Torn
        top_size = self._space.words(state.top + 8, 1)[0] & ~7
        large = sum(map(self._in_bin, range(_FIRST_LARGE_BIN, BINS)))
        free = top_size + large + sum(map(self._in_bin, range(_FIRST_LARGE_BIN))) + self._in_fast_bins()
        # A chunk can leave the middle of a list and come back without a trace in the arena.
        if large != sum(map(self._in_bin, range(_FIRST_LARGE_BIN, BINS))):
            raise Torn
        heaps = self._arenas.heaps(self._space, self._arena)
        if state.top + top_size != heaps[0].end or sum(heap.end - heap.start for heap in heaps) != state.system_bytes:
            raise Torn
        if free > state.system_bytes or not self.has_stood_still:
            raise Torn
        return state.system_bytes - free

    def _in_bin(self, number: int) -> int:
        """Each chunk has to point back at the one before it, so a list with a cycle is torn too."""
        previous = ring = self._arena + 16 * number - 16
        chunk, last = self._state.bins[2 * number : 2 * number + 2]
        free, read = 0, self._space.read
        while chunk != ring:
            head, forward, back = _LINKS.unpack(read(chunk + 8, _LINKS.size))
            size = head & ~7
            if back != previous or head & _NEVER_IN_A_HEAP or size < _SMALLEST:
                raise Torn
            if size >= _LARGE and self._space.words(chunk + size, 1)[0] != size:
                raise Torn
            free, previous, chunk = free + size, chunk, forward
            self.free_chunks += 1
            if not self.free_chunks % _BETWEEN_LOOKS:
                if not self.has_stood_still:
                    raise Torn
                if self.is_crowded:
                    raise Crowded
        if previous != last:
            raise Torn
        return free

    def _in_fast_bins(self) -> int:
        """Their chunks look as if in use, so only their lists tell."""
        return sum(self._in_fast_bin(number) for number, first in enumerate(self._fast_bins()) if first)

    def _fast_bins(self) -> tuple[int, ...]:
        return self._arenas.state(self._space, self._arena).fast_bins

    def _in_fast_bin(self, number: int) -> int:
        for attempt in range(_FAST_TRIES):
            with suppress(Torn):
                # From 2.32 a link is masked with its own address. Read the wrong way, a list does not end.
                return self._follow_fast_bin(number, is_masked=attempt % 2 == 0)
        raise Torn

    def _follow_fast_bin(self, number: int, is_masked: bool) -> int:
        chunk = first = self._fast_bins()[number]
        size, count, landmark = _SMALLEST + 16 * number, 0, 0
        pages: dict[int, bytes] = {}
        while chunk:
            if chunk % 16 or chunk == landmark:
                raise Torn
            place = (chunk + 8) % PAGE
            if count < _HOT_CHUNKS or place > PAGE - _SIZE_AND_LINK.size:
                head, link = self._space.words(chunk + 8, 2)
            else:
                if (page := pages.get(chunk - chunk % PAGE)) is None:
                    if len(pages) >= _MOST_PAGES:
                        pages.clear()
                    page = pages[chunk - chunk % PAGE] = self._space.read(chunk - chunk % PAGE, PAGE)
                head, link = _SIZE_AND_LINK.unpack_from(page, place)
            count += 1
            if not count & (count - 1):  # a cycle comes back to one of these
                landmark = chunk
            chunk = link ^ (chunk + 16) >> 12 if is_masked else link
            # A chunk that was taken meanwhile leads to a list that ends too soon.
            is_hot = count == _HOT_CHUNKS or (count < _HOT_CHUNKS and not chunk)
            if head & ~7 != size or (is_hot and self._fast_bins()[number] != first):
                raise Torn
        return count * size

    def by_walking(self) -> int:
        fast, heaps = self._in_fast_bins(), self._arenas.heaps(self._space, self._arena)
        used = sum(self._walk(heap, has_top=heap is heaps[0]) for heap in heaps)
        if self._fast_bins() != self._state.fast_bins and abs(self._in_fast_bins() - fast) > _FAST_SLACK:
            raise Torn
        if fast > used or self._arenas.heaps(self._space, self._arena)[0].start != heaps[0].start:
            raise Torn
        return used - fast

    def _top(self, heap: MallocHeap) -> int:
        top = self._arenas.state(self._space, self._arena).top
        if top < heap.first_chunk or (self._arena != self._arenas.main and top >= heap.start + HEAP_SPAN):
            raise Torn
        return top

    def _walk(self, heap: MallocHeap, has_top: bool) -> int:
        """Where a header has been merged away or overwritten, it goes back a little, and further each time."""
        end = self._top(heap) if has_top else heap.end - 16
        marks = [(heap.first_chunk, 0, 0, self.free_chunks)]  # a chunk, the size of the one before, and totals so far
        length, setbacks, in_a_row, furthest = PAGE, 0, 0, 0
        while marks[-1][0] < end:
            try:
                mark, is_dense = self._walk_piece(*marks[-1], length, end)
            except Torn:
                setbacks, in_a_row = setbacks + 1, in_a_row + 1
                if setbacks > _MOST_SETBACKS:
                    raise
                end = self._top(heap) if has_top else end
                del marks[max(len(marks) - in_a_row // 2, 1) :]
                length = PAGE
                continue
            marks.append(mark)
            length = min(2 * length, _PIECE) if is_dense else PAGE // 8
            if mark[0] > furthest:
                furthest, in_a_row = mark[0], 0
        reached, _, free, self.free_chunks = marks[-1]
        return (reached if has_top else heap.end) - heap.start - free

    def _walk_piece(
        self, start: int, size: int, free: int, count: int, length: int, end: int
    ) -> tuple[tuple[int, int, int, int], bool]:
        """A chunk is free if the next one says so, and that one then has its size too."""
        data = self._space.read(start, min(length, end - start))
        words = memoryview(data).cast("Q")
        index, stop = 1, len(words)
        while index < stop:
            head = words[index]
            if not head & _PREVIOUS_IN_USE:
                if (told := words[index - 1]) != size:
                    # A large one may lose its front to malloc all the time.
                    if size < PAGE or told % 16 or not _SMALLEST <= told < end:
                        raise Torn
                    size = min(size, told)
                free += size
                count += 1
            size = head & ~7
            # An older heap ends in a fence of 16 bytes.
            if head & _NEVER_IN_A_HEAP or (size < _SMALLEST and (size, start + 8 * index + 8) != (16, end)):
                raise Torn
            index += size >> 3
        if (reached := start + 8 * index - 8) > end:
            raise Torn
        self._take(start, data, end)
        return (reached, size, free, count), size < PAGE

    def _take(self, start: int, data: bytes, end: int) -> None:
        """A piece of the heap that ends at `end`, whose chunks fit together."""
