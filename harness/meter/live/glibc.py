"""The live bytes of glibc's malloc, and its large blocks that have a mapping of their own."""

import struct
import time
from contextlib import suppress

from harness.meter.live.arena import Arenas
from harness.meter.live.chunks import ArenaCount, Crowded
from harness.meter.live.figures import Torn
from harness.meter.live.memory import AddressSpace, align
from harness.meter.live.pages import LoosePages
from harness.meter.live.thread_caches import ThreadCaches
from harness.meter.procfs import PAGE

_RETRY_S, _LONGEST_WAIT_S = 0.001, 1.0
_WALKED_PER_S, _WALK_TRIES = 2e9, 5  # bytes, at best
_HEADER = struct.Struct("2Q")
_MAPPED = (2, PAGE - 16 + 2)  # the low bits of such a block's size, before 2.43 and since


class Glibc:
    def __init__(self, space: AddressSpace, arenas: Arenas) -> None:
        self.arenas = arenas
        self.caches = ThreadCaches(space, arenas)
        self._crowded: set[int] = set()
        self._blocks: dict[int, int] = {}

    @property
    def mapped_blocks(self) -> list[tuple[int, int]]:
        """The address and the size of each, as of the last read."""
        return list(self._blocks.items())

    def in_arenas(self, space: AddressSpace) -> tuple[int, bool]:
        """The bytes in use, thread caches included, and whether every arena stood still."""
        counts = [self._in_arena(space, arena) for arena in self.arenas.all(space)]
        return sum(used for used, _ in counts), all(is_exact for _, is_exact in counts)

    def _in_arena(self, space: AddressSpace, arena: int) -> tuple[int, bool]:
        # The longer a walk would take, the longer it pays to wait for a still moment.
        until = time.monotonic() + min(self.arenas.state(space, arena).system_bytes / _WALKED_PER_S, _LONGEST_WAIT_S)
        with suppress(Crowded):
            while arena not in self._crowded:
                with suppress(Torn):
                    if self._shows_its_work(space, arena):
                        used = ArenaCount(space, self.arenas, arena).by_lists()
                        if self._shows_its_work(space, arena):
                            return used, True
                if time.monotonic() > until:
                    break
                time.sleep(_RETRY_S)
        for _ in range(_WALK_TRIES):
            with suppress(Torn):
                count = ArenaCount(space, self.arenas, arena)
                used = count.by_walking()
                (self._crowded.add if count.is_crowded else self._crowded.discard)(arena)
                return used, count.has_stood_still
        raise Torn

    def _shows_its_work(self, space: AddressSpace, arena: int) -> bool:
        """A lone thread takes no lock. Unless it sleeps, it may have been halted with a chunk in no list at all."""
        return arena != self.arenas.main or (stat := space.stat()).threads > 1 or stat.state == b"S"

    def claim_likely_blocks(self, space: AddressSpace, pages: LoosePages, mapped: int) -> None:
        """Those of the last read, and those that follow a gap. The kernel lists neighbours as one mapping."""
        known, self._blocks = list(self._blocks), {}
        self._claim(space, pages, known)
        if sum(self._blocks.values()) != mapped:
            self._claim(space, pages, [start for start, _ in pages.runs()])

    def claim_other_blocks(self, space: AddressSpace, pages: LoosePages, mapped: int) -> int:
        """The bytes in all of them."""
        most = max(mapped, self.arenas.mapped_bytes(space))
        for addresses in pages.aligned(PAGE):
            if sum(self._blocks.values()) == most:
                break
            self._claim(space, pages, addresses)
        return sum(self._blocks.values()) if self.arenas.overcounts_mapped else mapped

    def _claim(self, space: AddressSpace, pages: LoosePages, addresses: list[int]) -> None:
        most = self.arenas.mapped_bytes(space)
        for address in addresses:
            while address in pages:
                before, head = _HEADER.unpack(space.gather([address], _HEADER.size))
                size = align(head & ~7, PAGE)
                if before or head % PAGE not in _MAPPED or not 0 < size <= most:
                    break
                self._blocks[address] = size
                pages.claim(address, address + size)
                address += size
