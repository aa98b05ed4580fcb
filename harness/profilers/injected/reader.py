"""Usage: reader.py CAPTURE OUTPUT CWD MEMRAY_FOLDER... Boils a capture down to what each stack held over time.

Only the memray that wrote a capture is sure to read it, so this runs in the workload's environment.
"""

from __future__ import annotations

import json
import os
import re
import signal
import sys
from bisect import bisect_left
from importlib import import_module
from itertools import accumulate
from typing import Any

_POINTS = 64
_MOST_STACKS = 1500
_SMALLEST_SHARE = 1e-4  # of the largest stack
_EVALUATORS = ("_PyEval_EvalFrameDefault", "_TAIL_CALL_")
_DUMPED = re.compile(
    rb"\n(?:NATIVE_FRAME_ID ip=(\S+) index=(\d+)|SEGMENT_HEADER filename=(.*) num_segments=\d+ addr=(\S+)"
    rb"|SEGMENT (\S+) (\S+))"
)


def main(capture: str, output: str, cwd: str, *folders: str) -> None:
    if os.path.isdir(cwd):
        os.chdir(cwd)  # a library may have been loaded by a relative path
    sys.path.extend(folders)
    memray = import_module("memray")
    reader = memray.FileReader(capture)
    times = [snapshot.time / 1000 for snapshot in reader.get_memory_snapshots()]
    points = [round(point * (len(times) - 1) / (_POINTS - 1)) for point in range(_POINTS)] if times else []
    held = [(record, _held(record, points)) for record in reader.get_temporal_allocation_records(merge_threads=True)]
    held.sort(key=lambda entry: -sum(entry[1]))
    held = [entry for entry in held[:_MOST_STACKS] if sum(entry[1]) > _SMALLEST_SHARE * sum(held[0][1])]
    addresses = Addresses(memray, capture, max((record.native_stack_id for record, _ in held), default=0))
    stacks = [
        {"frames": _frames(record, addresses), "held": curve, "mapped": record.allocator == memray.AllocatorType.MMAP}
        for record, curve in held
    ]
    with open(output, "w", encoding="utf-8") as file:
        json.dump({"times": [times[point] for point in points], "stacks": stacks}, file)


def _held(record: Any, points: list[int]) -> list[int]:
    changes = [0] * (len(points) + 1)
    for interval in record.intervals:
        changes[bisect_left(points, interval.allocated_before_snapshot)] += interval.n_bytes
        if interval.deallocated_before_snapshot is not None:
            changes[bisect_left(points, interval.deallocated_before_snapshot)] -= interval.n_bytes
    return list(accumulate(changes[:-1]))


def _frames(record: Any, addresses: Addresses) -> list[list[Any]]:
    """Innermost first, each [function, file, line, library]. Python's have no library."""
    python = [[*frame, None] for frame in record.stack_trace()]
    native = addresses.frames(record)
    inner = next((index for index, frame in enumerate(native) if frame[0].startswith(_EVALUATORS)), len(native))
    if sum(frame[0].startswith(_EVALUATORS) for frame in native) == 1 and "-packages/" in native[-1][3]:
        # Unwinding stopped in an extension without unwind tables, just after it called back.
        return native[:inner] + python[:1] + native[inner + 1 :] + python[1:]
    merged, rest = [], iter(native[inner:])
    try:
        hybrid = record.hybrid_stack_trace()
    except (AssertionError, IndexError):  # memray's own pairing fails where unwinding lost frames
        return native[:inner] + python
    for frame in hybrid[inner:]:
        if frame[0].startswith(_EVALUATORS):
            # The two stacks do not pair up, as in a greenlet. Only the innermost native frames are sure.
            return native[:inner] + python
        if [*frame, None] in python:
            merged.append([*frame, None])
        else:
            merged.append(next((each for each in rest if not each[0].startswith(_EVALUATORS)), [*frame, ""]))
    return native[:inner] + (merged if [frame for frame in merged if frame[3] is None] == python else python)


class Addresses:
    """Finds the library of each native frame. Wheels are stripped, and only memray's dump tells addresses."""

    def __init__(self, memray: Any, capture: str, last_frame: int) -> None:
        self._calls: list[tuple[int, int]] = []  # a frame's address, and its caller's number
        self._segments: list[tuple[int, int, str, int]] = []
        self._resolved: dict[int, list[list[Any]]] = {}
        ours, theirs = os.pipe()
        pid = os.fork()
        if not pid:
            try:
                os.close(ours)
                os.dup2(theirs, 1)
                memray.dump_all_records(capture)
                import_module("ctypes").CDLL(None).fflush(None)
            finally:
                os._exit(0)
        os.close(theirs)
        with os.fdopen(ours, "rb") as dump:
            while len(self._calls) < last_frame and self._parse(dump.read(1 << 20) + dump.readline()):
                pass
            os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)

    def _parse(self, lines: bytes) -> bool:
        for address, caller, library, base, offset, size in _DUMPED.findall(b"\n" + lines):
            if address:
                self._calls.append((_number(address), int(caller)))
            elif base:
                self._library = os.fsdecode(library), _number(base)
            else:
                start = self._library[1] + _number(offset)
                self._segments.append((start, start + _number(size), *self._library))
        return bool(lines)

    def frames(self, record: Any) -> list[list[Any]]:
        frames: list[list[Any]] = []
        number, depth = record.native_stack_id, 0
        while 0 < number <= len(self._calls):
            address, number = self._calls[number - 1]
            depth += 1
            if address not in self._resolved:
                # One address gives several frames where calls were inlined.
                self._resolved[address] = self._place(address, record.native_stack_trace(depth)[len(frames) :])
            frames += self._resolved[address]
        return frames

    def _place(self, address: int, symbols: list[tuple[str, str, int]]) -> list[list[Any]]:
        matches = (segment[2:] for segment in reversed(self._segments) if segment[0] <= address < segment[1])
        library, base = next(matches, ("", 0))
        return [
            [hex(address - base) if name == "<unknown>" else name, "" if file == "<unknown>" else file, line, library]
            for name, file, line in symbols
        ]


def _number(text: bytes) -> int:
    return 0 if text == b"(nil)" else int(text, 16)


if __name__ == "__main__":
    main(*sys.argv[1:])
