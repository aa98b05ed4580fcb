"""CPython's small objects. They lie in aligned pools, each with a header that gives its block size twice."""

import struct

from harness.meter.live.memory import AddressSpace, Extent
from harness.meter.live.pages import LoosePages
from harness.meter.procfs import PAGE

# Blocks in use, the pool's arena, its size class, and the offsets of its first unused block and of its last.
_HEADER = struct.Struct("I28xIIII")
_ARENA_BYTES = {16 << 10: 1 << 20, 4 << 10: 256 << 10}  # by pool size, from Python 3.10 and before
_LARGEST_BLOCK = 512


class Pymalloc:
    def __init__(self) -> None:
        self.pool_size = 0
        self.pools: list[Extent] = []  # runs of them, as of the last count

    def count(self, space: AddressSpace, pages: LoosePages) -> tuple[int, list[Extent]]:
        """The live bytes, and the arenas. It claims their pools."""
        for pool_size in [self.pool_size] if self.pool_size else _ARENA_BYTES:
            live, self.pools = _count(space, pages, pool_size)
            if self.pools:
                self.pool_size = pool_size
                break
        # An arena starts up to a pool before its first. Under huge pages, its unused parts are resident too.
        return live, [(start - pool_size + PAGE, start + _ARENA_BYTES[pool_size]) for start, _ in self.pools]


def _count(space: AddressSpace, pages: LoosePages, pool_size: int) -> tuple[int, list[Extent]]:
    live, latest = 0, -1
    arenas: list[list[int]] = []
    for addresses in pages.aligned(pool_size):
        headers = _HEADER.iter_unpack(space.gather(addresses, _HEADER.size))
        for address, (count, arena, size_class, unused, last) in zip(addresses, headers, strict=True):
            size = pool_size - last
            is_pool = size in (16 * size_class + 16, 8 * size_class + 8) and size <= _LARGEST_BLOCK
            if is_pool and _HEADER.size + count * size <= unused <= pool_size and (unused - _HEADER.size) % size == 0:
                live += count * size
                if arena != latest or address != arenas[-1][1]:
                    arenas.append([address, address])
                arenas[-1][1], latest = address + pool_size, arena
    for start, end in arenas:
        pages.claim(start, end)
    return live, [(start, end) for start, end in arenas]
