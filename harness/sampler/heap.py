"""The bytes that this process has allocated and not freed.

Resident memory hides a leak for as long as it fits in what was freed before, as after an earlier test.
The allocators' own counts do not.
"""

import ctypes
import re
import sys

_TYPICAL_BLOCK_BYTES = 64
_REPORT_BYTES = 1 << 14
_ALLOCATED = re.compile(rb"# bytes in allocated blocks\s*=\s*([\d,]+)")


class _MallocInfo(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = [
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    ]


class Heap:
    def __init__(self) -> None:
        self._libc = libc = ctypes.CDLL(None)
        self._report = ctypes.create_string_buffer(_REPORT_BYTES)
        if hasattr(libc, "mallinfo2"):
            libc.mallinfo2.restype = _MallocInfo
        libc.fmemopen.restype = ctypes.c_void_p

    def live_bytes(self) -> int:
        """Without glibc 2.33, only Python's small objects."""
        info = self._libc.mallinfo2() if hasattr(self._libc, "mallinfo2") else _MallocInfo()
        return int(info.uordblks + info.hblkhd) + self._small_object_bytes()

    def release_free_pages(self) -> None:
        if hasattr(self._libc, "malloc_trim"):
            self._libc.malloc_trim(0)

    def _small_object_bytes(self) -> int:
        """They live outside malloc. This is the report of sys._debugmallocstats, which itself can only print."""
        report = getattr(getattr(ctypes, "pythonapi", None), "_PyObject_DebugMallocStats", None)
        if report and (stream := ctypes.c_void_p(self._libc.fmemopen(self._report, _REPORT_BYTES, b"w"))):
            report(stream)
            self._libc.fclose(stream)
            if allocated := _ALLOCATED.search(self._report.value):
                return int(allocated[1].replace(b",", b""))
        return sys.getallocatedblocks() * _TYPICAL_BLOCK_BYTES
