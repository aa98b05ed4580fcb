"""Writes one process's samples, its members' samples and its snapshots as the run goes."""

import csv
import io
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from harness.model.columns import (
    BASE_COLUMNS,
    MACHINE_COLUMNS,
    MEMBER_COLUMNS,
    MEMBERS_SUFFIX,
    OPEN_FILES,
    SERIES_COLUMNS,
    SNAPSHOTS_SUFFIX,
)
from harness.model.names import compile_pattern
from harness.sampler.append_file import AppendFile
from harness.sampler.gpu import DEVICE_TOTAL_NOTE, Gpus
from harness.sampler.machine_memory import memory_and_swap_in_use
from harness.sampler.proc_tree import ProcTree
from harness.sampler.snapshots import Snapshots
from harness.sampler.tree import Notes, Reading, Tree

_FLUSH_S, _FLUSH_SHARE = 0.9, 0.125  # the most that a kill of the harness can lose, in seconds and of the whole
_MACHINE_S = 5.0
_LONG_LIVED_S = 1.0
# Members are recorded this many times in the time that has passed, but never more rarely than the longest gap.
_MEMBER_SAMPLES, _LONGEST_MEMBER_GAP_S = 50, 10.0
# A fall to under this share, this close to the exit, is the program's teardown.
_TEARDOWN_SHARE, _TEARDOWN_S, _MOST_TAKEN_BACK = 0.98, 0.3, 64
_PEAK_CELL = len(BASE_COLUMNS)


class Recorder:
    """A client that is run anew for each round has one recorder, and a new tree each time."""

    def __init__(
        self,
        path: Path,
        *,
        has_rounds: bool = False,
        open_files: Sequence[str] = (),
        gpus: Gpus | None = None,
        redact: Callable[[str], str] = str,
    ) -> None:
        self.tree: Tree | None = None
        self.reading: Reading | None = None  # the latest, while there is a tree
        self.origin: float | None = None  # when the first tree began
        self.notes = Notes()
        self._patterns = [compile_pattern(pattern) for pattern in open_files]
        self._gpus = gpus
        self._has_rounds = has_rounds
        self._redact = redact
        columns = [*BASE_COLUMNS, SERIES_COLUMNS["peak"], *MACHINE_COLUMNS]
        columns += [SERIES_COLUMNS["gpu"]] * bool(gpus) + ["round"] * has_rounds
        self._samples = AppendFile(path, _header([*columns, *(OPEN_FILES + pattern for pattern in open_files)]))
        self._members = AppendFile(path.with_suffix(MEMBERS_SUFFIX), _header(MEMBER_COLUMNS))
        self._details = AppendFile(path.with_suffix(SNAPSHOTS_SUFFIX))
        self._snapshots = Snapshots(redact)
        self._cells = ""
        self._recent: deque[tuple[float, int, str]] = deque(maxlen=_MOST_TAKEN_BACK)
        self._flush_s = self._machine_s = self._members_s = 0.0
        self._has_had_members = False
        self._gpu_is_device_total: bool | None = None

    @property
    def error(self) -> str | None:
        return self._samples.error or self._members.error or self._details.error

    def begin(self, tree: Tree, now: float) -> None:
        self.tree = tree
        self._recent.clear()
        self.origin = now if self.origin is None else self.origin

    def sample(self, now: float, round_number: int, *, thorough: bool = False) -> bool:
        """False once the process is exiting. This runs for every sample, so each step is skipped when it can be."""
        tree = self.tree
        assert tree is not None and self.origin is not None
        reading, counts = tree.read(now, thorough=thorough), None
        if reading and self._patterns:
            counts = tree.count_open_files(self._patterns)
            reading = tree.read(now)  # it may have begun to exit, and closed its files, meanwhile
        if reading is None:
            return False
        if reading is not self.reading:
            self.reading = reading
            memory, rss, fds, threads, peak = reading
            self._cells = f"{memory},{rss},{_cell(fds)},{threads},{peak}"
        elapsed_s = now - self.origin
        rest = ",,"
        if elapsed_s >= self._machine_s:
            self._machine_s = elapsed_s + _MACHINE_S
            rest = ",{},{}".format(*memory_and_swap_in_use())
        if self._gpus:
            rest += f",{self._gpu_cell(self._gpus, tree)}"
        if self._has_rounds:
            rest += f",{round_number}"
        if self._patterns:
            rest += "".join(f",{count}" for count in counts) if counts else "," * len(self._patterns)
        row = f"{elapsed_s:.3f},{self._cells}{rest}\n"
        self._samples.waiting.append(row)
        self._recent.append((elapsed_s, reading.memory, row))
        if elapsed_s >= self._members_s:
            self._record_members(tree, now, elapsed_s, round_number)
        if elapsed_s >= self._flush_s:
            self._flush_s = elapsed_s + min(elapsed_s * _FLUSH_SHARE, _FLUSH_S)
            if elapsed_s >= self._snapshots.due_s:
                self.snapshot(now)
            self.flush()
        return True

    def snapshot(self, now: float, *, last: bool = False) -> None:
        if isinstance(self.tree, ProcTree) and self.origin is not None:
            line = self._snapshots.take(self.tree.members, now - self.origin, last=last)
            self._details.waiting += [line] if line else []

    def _record_members(self, tree: Tree, now: float, elapsed_s: float, round_number: int) -> None:
        self._members_s = elapsed_s + min(elapsed_s / _MEMBER_SAMPLES, _LONGEST_MEMBER_GAP_S)
        if len(tree.members) == 1 and not self._has_had_members:
            return
        lasting = [member for member in tree.members if now - member.first_seen >= _LONG_LIVED_S]
        self._has_had_members |= len(lasting) > 1
        start, end = f"{elapsed_s:.3f},", f",{round_number if self._has_rounds else ''}\n"
        if self._has_had_members:
            self._members.waiting += [
                f"{start}{self._redact(each.name)},{each.own},{_cell(each.fds)},{each.threads}{end}" for each in lasting
            ]

    def _gpu_cell(self, gpus: Gpus, tree: Tree) -> int | str:
        reading = gpus.read({member.pid for member in tree.members})
        if reading is None:
            return ""
        if reading.is_device_total:
            self.notes.add(DEVICE_TOTAL_NOTE)
        elif self._gpu_is_device_total:
            # NVML shows the process after all, now that it uses the GPU. The totals so far were not its own.
            self.notes.pop(DEVICE_TOTAL_NOTE, None)
            self._samples.blank_column(_PEAK_CELL + 1 + len(MACHINE_COLUMNS))
            self._recent.clear()
        self._gpu_is_device_total = reading.is_device_total
        return reading.used

    def end(self, *, exited: bool = False, usage: tuple[int, int] | None = None) -> None:
        """`usage` is the peak RSS and the faults from wait4, which see a spike after the last sample."""
        if self.tree is None:
            return
        if exited and self.reading:
            self._amend_the_end(self.tree.peak_at_exit(*usage) if usage else self.reading.peak)
        for note in self.tree.notes:
            self.notes.add(self._redact(note))
        self.tree.close()
        self.tree = self.reading = None
        self.flush()

    def _amend_the_end(self, peak: int) -> None:
        """A program that frees its memory on the way out is exiting too, though the kernel does not know it yet."""
        times, sizes, rows = zip(*self._recent, strict=True)
        kept = len(rows)
        while kept > 1 and times[kept - 1] > times[-1] - _TEARDOWN_S and sizes[kept - 1] <= sizes[kept - 2]:
            kept -= 1
        before_the_fall = sizes[kept - 1]
        while kept < len(rows) and sizes[kept] >= _TEARDOWN_SHARE * before_the_fall:
            kept += 1
        cells = rows[kept - 1].split(",")
        cells[_PEAK_CELL] = str(peak)
        self._samples.take_back("".join(rows[kept - 1 :]))
        self._samples.waiting.append(",".join(cells))

    def flush(self) -> None:
        self._samples.flush()
        self._members.flush()
        self._details.flush()

    def close(self) -> None:
        self.end()
        for file in (self._samples, self._members, self._details):
            file.close()


def _cell(count: int | None) -> int | str:
    return "" if count is None else count


def _header(columns: Sequence[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(columns)
    return line.getvalue()
