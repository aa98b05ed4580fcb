"""Reads the live bytes of one process."""

import os
import re
import struct
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TypeVar

from harness.meter import procfs
from harness.meter.live.arena import find_arenas
from harness.meter.live.blocks import Block, BlockCount
from harness.meter.live.executable import read_executable
from harness.meter.live.figures import Declined, Lack, LiveBytes, NoFigure, Torn
from harness.meter.live.glibc import Glibc
from harness.meter.live.go import GoHeap, heap_extents
from harness.meter.live.memory import AddressSpace, Region
from harness.meter.live.pages import LoosePages
from harness.meter.live.pymalloc import Pymalloc
from harness.meter.live.rights import why_refused

__all__ = ["Lack", "LiveBytes", "LiveReader", "NoFigure", "count_blocks"]

_AT_ENTRY, _AT_RANDOM = 9, 25
_TRIES = 3
_COUNTING_S = 20.0
_Figure = TypeVar("_Figure")
_LIBC = re.compile(rb"/libc(\.so\.6|-2\.[\d.]+so)( \(deleted\))?$")
_LIBPYTHON = re.compile(rb"/libpython\d[^/]*$|\.cpython-\d[^/]*$")
_OTHER_MALLOC = re.compile(rb"(?:/lib|-)(jemalloc|tcmalloc|mimalloc|musl)(?:[^/]*|/libc.so)$")
_PLAIN_MALLOC = re.compile(rb"(^|\0)PYTHONMALLOC=malloc")
# Beside more than this outside them, the allocators are nearly empty. A thread's stack seldom uses more than its share.
_OUTSIDE_FACTOR, _OUTSIDE_BYTES, _STACK_BYTES = 8, 1 << 20, 128 << 10

_GONE = NoFigure("it has ended", Lack.GONE)
_TORN = NoFigure("it changed too fast to be read, or its allocator's records are damaged", Lack.PASSING)


class LiveReader:
    """For one thread at a time. It keeps no file open between reads."""

    def __init__(self, pid: int, longest_s: float = 3.0) -> None:
        """A read gives up after `longest_s`."""
        self._pid, self._longest_s = pid, longest_s
        stat = procfs.read_or_empty(f"/proc/{pid}/stat")
        self._start_ticks = procfs.parse_stat(stat).start_ticks if stat else None
        self._image: _Image | None = None

    def read(self) -> LiveBytes | NoFigure:
        return self._attempt(_Image.read)

    def _attempt(self, read: "Callable[[_Image, AddressSpace], _Figure]") -> _Figure | NoFigure:
        if (folder := self._folder()) is None:
            return _GONE
        try:
            with closing(AddressSpace(folder, self._longest_s)) as space:
                figure = self._read(space, read)
        except Declined as declined:
            figure = declined.figure
        except PermissionError:
            figure = NoFigure(why_refused(folder), Lack.RIGHTS)
        except (Torn, ProcessLookupError):
            figure = _TORN
        except OSError as error:
            is_lacking = os.path.exists(f"{folder}/exe")  # a process that is ending has lost that
            figure = NoFigure(f"{error.filename} failed: {error.strerror}", Lack.UNKNOWN) if is_lacking else _TORN
        return figure if self._folder() else _GONE

    def _folder(self) -> str | None:
        """None once it has ended. A first thread that ends before the others no longer leads to their memory."""
        folder = f"/proc/{self._pid}"
        with suppress(OSError, IndexError):
            stat = procfs.parse_stat(procfs.read(f"{folder}/stat"))
            if stat.start_ticks == self._start_ticks:
                return "/proc/" + os.listdir(f"{folder}/task")[1] if stat.state == procfs.ZOMBIE else folder
        return None

    def _read(self, space: AddressSpace, read: "Callable[[_Image, AddressSpace], _Figure]") -> _Figure | NoFigure:
        data = procfs.read(f"{space.folder}/auxv")
        vector = dict(struct.iter_unpack("2Q", data[: len(data) - len(data) % 16]))
        if not data.strip(b"\0"):
            raise Torn  # in the middle of exec
        if _AT_RANDOM not in vector or _AT_ENTRY not in vector:
            raise Declined("only the heaps of x86-64 programs can be read")
        # The kernel draws these bytes at each exec, also where addresses stay the same.
        token = space.read(vector[_AT_RANDOM], 16)
        try:
            if self._image is None or self._image.token != token:
                self._image = _Image(space, token, vector[_AT_ENTRY])
            for _ in range(_TRIES):
                with suppress(Torn):
                    return read(self._image, space)
            return _TORN
        finally:
            space.read(vector[_AT_RANDOM], 16)  # torn if the address space was left meanwhile


def count_blocks(pid: int) -> Counter[Block] | NoFigure:
    return LiveReader(pid, _COUNTING_S)._attempt(_Image.count_blocks)


class _Image:
    """What is known of a process between one exec and the next."""

    def __init__(self, space: AddressSpace, token: bytes, entry: int) -> None:
        self.token, self._entry = token, entry
        executable = read_executable(space.folder, entry)
        self._is_python = executable.is_python
        self._go = GoHeap(space, executable.go_variables, executable.go_build) if executable.go_variables else None
        self._glibc: Glibc | None = None
        self._pymalloc = Pymalloc()

    def read(self, space: AddressSpace) -> LiveBytes:
        return self._read_go(space, self._go) if self._go else self._read_malloc(space)

    def count_blocks(self, space: AddressSpace) -> Counter[Block]:
        self._read_malloc(space)
        assert self._glibc is not None
        count, size = BlockCount(space, self._is_python), self._pymalloc.pool_size
        count.add_mapped(self._glibc.mapped_blocks)
        count.add_arenas(self._glibc.arenas)
        count.add_pools([pool for start, end in self._pymalloc.pools for pool in range(start, end, size)], size)
        return count.blocks

    def _read_go(self, space: AddressSpace, go: GoHeap) -> LiveBytes:
        """What cgo takes from malloc is outside."""
        regions = space.regions()
        heap = heap_extents(space, regions)
        pages = LoosePages(space, regions, heap)
        live, collections, metadata = go.count(space, pages)
        if live > sum(end - start for start, end in heap):
            raise Declined("Go's heap is not where it is expected")
        return LiveBytes(live, *_divide(space, pages, metadata), collections)

    def _read_malloc(self, space: AddressSpace) -> LiveBytes:
        glibc = self._glibc = self._glibc or self._find_glibc(space)
        mapped, heaps, regions = glibc.arenas.mapped_bytes(space), glibc.arenas.extents(space), space.regions()
        pages = LoosePages(space, regions, heaps)
        in_arenas, is_exact = glibc.in_arenas(space)
        live = in_arenas - glibc.caches.cached_bytes(space, heaps, pages)
        glibc.claim_likely_blocks(space, pages, mapped)
        self._is_python = self._is_python or any(map(_LIBPYTHON.search, {region.name for region in regions}))
        small, small_arenas = self._pymalloc.count(space, pages) if self._is_python else (0, [])
        if self._is_python and not small_arenas and not _PLAIN_MALLOC.search(procfs.read(f"{space.folder}/environ")):
            raise Declined(
                "this Python keeps its objects in an allocator that cannot be read, as free-threaded builds and "
                "PYTHONMALLOC=mimalloc do"
            )
        live += glibc.claim_other_blocks(space, pages, mapped)
        for extent in small_arenas + glibc.arenas.extents(space):  # the heaps may have grown
            pages.claim(*extent)
        kept, outside = _divide(space, pages)
        most_outside = _OUTSIDE_FACTOR * kept + _OUTSIDE_BYTES + _STACK_BYTES * space.stat().threads
        if outside > most_outside and not small_arenas:  # where there are pools, the allocator is known
            raise Declined("nearly all of its memory is outside glibc's malloc, as with an allocator of its own")
        if live < 0:
            raise Torn
        return LiveBytes(live + small, kept, outside, is_smeared=not is_exact)

    def _find_glibc(self, space: AddressSpace) -> Glibc:
        regions = space.regions()
        program = next((each.inode for each in regions if each.start <= self._entry < each.end), None)
        data = [region for region in regions if region.rights == b"rw-p" and region.inode]
        in_libc = [region for region in data if _LIBC.search(region.name)]
        if arenas := find_arenas(space, in_libc or [region for region in data if region.inode == program]):
            return Glibc(space, arenas)
        raise Declined(_why_no_arena(regions))


def _why_no_arena(regions: list[Region]) -> str:
    if other := next(filter(None, (_OTHER_MALLOC.search(region.name) for region in regions)), None):
        return f"it allocates with {other[1].decode()}, and only glibc's malloc can be read"
    return "it has not used glibc's malloc, or uses a version that is not known"


def _divide(space: AddressSpace, pages: LoosePages, metadata: int = 0) -> tuple[int, int]:
    """Its anonymous memory within the allocators, and outside them."""
    outside = max(pages.remaining_bytes() - metadata, 0)
    if (memory := procfs.parse_status(procfs.read(f"{space.folder}/status"))) is None:
        raise Torn
    whole = memory.anonymous + memory.swap
    return max(whole - outside, 0), min(outside, whole)
