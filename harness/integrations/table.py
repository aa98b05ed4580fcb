"""A CSV file that threads and processes append to at the same time."""

import csv
import fcntl
import io
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from harness.sampler.gpu import GpuReading

Row = Iterable[str | float | None]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# A lock on a file keeps other processes out, but not our own threads.
_lock = threading.RLock()
# A fork waits for the row that is being made. Else the child would inherit the locks of an import, or of NVML.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class SharedCsv:
    def __init__(self, path: str | os.PathLike[str], columns: Sequence[str]) -> None:
        self.path = Path(path).absolute()
        self._header = _line(columns)
        self._has_warned = False

    def create(self) -> None:
        """Raises OSError, or ValueError for a file that holds something else."""
        self._write(b"")

    def append(self, make_row: Callable[[], Row]) -> None:
        """The row is made under the lock, so rows are in order. A failure is a warning: the program must go on."""
        try:
            with _lock:
                self._write(_line(make_row()))
        except (OSError, ValueError) as error:
            if not self._has_warned:
                self._has_warned = True
                warnings.warn(f"harness: a row for {self.path} was lost: {error}", RuntimeWarning, stacklevel=2)

    def _write(self, line: bytes) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with _lock, self.path.open("a+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            size = os.fstat(file.fileno()).st_size
            if size and os.pread(file.fileno(), len(self._header), 0) != self._header:
                raise ValueError(f"{self.path} has other columns. Move it away, or give another path.")
            was_cut_short = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write((b"" if size else self._header) + b"\n" * was_cut_short + line)


def gpu_scope(reading: GpuReading | None) -> str | None:
    return None if reading is None else "device" if reading.is_device_total else "process"


def _line(cells: Row) -> bytes:
    text = io.StringIO()
    guarded = (f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in cells)
    csv.writer(text).writerow(guarded)
    return text.getvalue().removesuffix("\r\n").encode("utf-8", "replace") + b"\n"
