"""What this process holds just now."""

import ctypes
import gc
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.sampler.heap import Heap, UnknownAllocatorError
from harness.sampler.own import read_own

# The live heap; resident memory, which also has what bypasses malloc; descriptors; and threads.
Levels = tuple[float, ...]


def less(these: Levels, those: Levels, times: float = 1) -> Levels:
    return tuple(this - times * that for this, that in zip(these, those, strict=True))


@contextmanager
def reading_levels(*, trims: bool = True) -> Iterator[Callable[[], Levels]]:
    """Each reading first collects the garbage.

    Where the allocator has no count, as in a free-threaded Python, tracemalloc keeps one. That slows the program.
    """
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if trims else None
    try:
        live_bytes, must_trace = Heap().live_bytes, False
    except UnknownAllocatorError:
        live_bytes, must_trace = (lambda: tracemalloc.get_traced_memory()[0]), not tracemalloc.is_tracing()

    trimmed_to = 0

    def read() -> Levels:
        nonlocal trimmed_to
        gc.collect()
        own = read_own()
        if trim and own.memory != trimmed_to:  # that is slow, and what it returns is soon taken again
            trim(0)
            trimmed_to = (own := read_own()).memory
        return live_bytes(), own.memory, own.fds or 0, own.threads

    if must_trace:
        tracemalloc.start()
    try:
        yield read
    finally:
        if must_trace:
            tracemalloc.stop()
