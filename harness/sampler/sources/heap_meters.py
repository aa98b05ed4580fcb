"""How the live heap of one process is measured: a JVM's through its attach socket, Node's and Python's by a hook."""

import os
import re
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from harness.meter import procfs
from harness.model.runtime import Runtime
from harness.runtimes.detect import runtime_of
from harness.runtimes.jvm import Instances, Jvm, NotYet, Refused
from harness.runtimes.mailbox import Mailbox, Message, is_alive
from harness.sampler.sources.releases import Releases
from harness.text.units import format_size

# Before a heap has been collected once. Trials gave 0.6 s a GB for a JVM, and 1.5 s for Node.
PAUSE_S_PER_BYTE = 1.5e-9
_ANSWER_S, _POLL_S = 1.0, 0.01
_MOST_MISSED = 5  # questions in a row, after which a process's last answer no longer stands for it
_RANGE = re.compile(r"\[0x(\w+),(?: ?0x\w+,)? ?0x(\w+)[\])]")
_USED = re.compile(r"(?:heap|Gen|generation|DefNew|Tenured|ZHeap) .*?used (\d+)([BKMG])")
_USED_BY_SHENANDOAH = re.compile(r"committed, (\d+)([BKMG]) used")
_YOUNG_REGIONS = re.compile(r"(?:young|eden|survivor) \((\d+)([BKMG])\)")
_EDEN = re.compile(r"eden space (\d+)K, +(\d+)% used")
_MAPPING = re.compile(
    rb"^([0-9a-f]+)-([0-9a-f]+) (\S{4}) \S+ \S+ \d+ *(.*)\n(?:.*\n)*?Rss: *(\d+).*\n(?:.*\n)*?Anonymous: *(\d+).*\n"
    rb"(?:.*\n)*?Swap: *(\d+)",
    re.MULTILINE,
)
# Each frees native memory when the object that it belongs to has been collected.
_CLEANERS = ("DirectByteBuffer$Deallocator", "Unmapper", "ZStreamRef")
_Ranges = list[tuple[int, int]]


class HeapReading(NamedTuple):
    live: int | None  # None where no collection was to be forced
    outside: int | None  # the process's memory outside the heap, for a JVM or Node
    cpu_s: float = 0
    pause_s: float = 0
    has_shared_heap: bool = False  # ZGC keeps it in a memfd


class Unseen(NamedTuple):
    why: str  # the rest of a sentence that starts "Its live heap was not seen:"
    was_sought: bool = True


def _too_large(size: float) -> Unseen:
    return Unseen(f"collecting its {format_size(size)} would pause it for too long. `heap: on` allows a longer pause")


class JvmMeter:
    def __init__(self, pid: int, longest_pause_s: float) -> None:
        self._jvm, self._longest_pause_s = Jvm(pid), longest_pause_s
        self._refusal: Unseen | None = None
        self._code: _Ranges | None = None
        self._last_pause_s, self._last_live = 0.0, 0
        self._cleaners = self._cleaners_before = 0
        self.buffers = Releases()

    def measure(self, *, collect: bool = True) -> HeapReading | Unseen:
        try:
            return self._refusal or self._measure(collect)
        except Refused as why:
            self._refusal = Unseen(str(why))
            return self._refusal
        except (NotYet, OSError):
            return Unseen("the JVM did not answer on its attach socket")

    def count_released_buffers(self) -> float:
        """Once the cleaners have run. A histogram still has those of what it has just collected, and the next does not.

        Returns the CPU time that it took.
        """
        if self._cleaners == self._cleaners_before:
            self.buffers.take(0, 0)
            return 0
        with suppress(Refused, NotYet, OSError):
            classes, _, cpu_s = self._histogram()
            self._cleaners_before = _count_cleaners(classes)
            self.buffers.take(self._cleaners, self._cleaners_before)
            return cpu_s
        return 0

    def _histogram(self) -> tuple[dict[str, Instances], float, float]:
        """With its pause and its CPU time."""
        clock = procfs.cpu_clock(self._jvm.pid)
        began, cpu_before = time.monotonic(), time.clock_gettime(clock)
        return self._jvm.histogram(), time.monotonic() - began, time.clock_gettime(clock) - cpu_before

    def _measure(self, collect: bool) -> HeapReading | Unseen:
        layout = self._jvm.command("GC.heap_info")
        size = tenured_bytes(layout)
        if collect and self._last_pause_s + max(size - self._last_live, 0) * PAUSE_S_PER_BYTE > self._longest_pause_s:
            return _too_large(size)
        if self._code is None:
            if dumps := re.search(r"-XX:\+HeapDump(Before|After)FullGC", self._jvm.command("VM.flags")):
                raise Refused(f"with {dumps[0]}, each forced collection would write its heap to the disk")
            self._code = _ranges(self._jvm.command("Compiler.codecache", may_fail=True))  # Java 8 lacks it
        live, pause_s, cpu_s = None, 0.0, 0.0
        if collect:
            classes, pause_s, cpu_s = self._histogram()
            live, self._cleaners = sum(instances.size for instances in classes.values()), _count_cleaners(classes)
            self._last_pause_s, self._last_live = min(pause_s, cpu_s), live  # the rest is waiting for a core
        smaps = procfs.read(f"/proc/{self._jvm.pid}/smaps")
        is_shared, heap = b"/memfd:java_heap" in smaps, _ranges(layout)
        code = self._code or _generated_code(smaps)
        outside = _bytes_outside(smaps, heap + code, with_segments=is_shared) if heap or is_shared else None
        return HeapReading(live, outside, cpu_s, pause_s, is_shared)


def _count_cleaners(classes: dict[str, Instances]) -> int:
    return sum(instances.objects for name, instances in classes.items() if name.endswith(_CLEANERS))


def _ranges(text: str) -> _Ranges:
    return [(int(start, 16), int(end, 16)) for start, end in _RANGE.findall(text)]


def _generated_code(smaps: bytes) -> _Ranges:
    found = re.findall(rb"^([0-9a-f]+)-([0-9a-f]+) rwxp \S+ \S+ 0 *$", smaps, re.MULTILINE)
    return [(int(start, 16), int(end, 16)) for start, end in found]


def tenured_bytes(layout: str) -> float:
    """Most of what is young is garbage, which takes no time to collect."""
    used = _total(_USED.findall(layout) or _USED_BY_SHENANDOAH.findall(layout))
    eden = sum(int(kib) * 1024 * int(percent) / 100 for kib, percent in _EDEN.findall(layout))
    return max(used - eden - _total(_YOUNG_REGIONS.findall(layout)), 0)


def _total(amounts: list[tuple[str, str]]) -> int:
    return sum(int(amount) << 10 * "BKMG".index(unit) for amount, unit in amounts)


def _bytes_outside(smaps: bytes, ranges: _Ranges, *, with_segments: bool) -> int:
    kib = 0
    for start, end, permissions, path, resident, anonymous, swapped in _MAPPING.findall(smaps):
        if permissions.endswith(b"s"):
            is_segment = path.startswith((b"/dev/shm/", b"/memfd:", b"/SYSV", b"/dev/zero"))
            kib += int(resident) if with_segments and is_segment and not path.startswith(b"/memfd:java_heap") else 0
        elif not any(int(start, 16) < high and int(end, 16) > low for low, high in ranges):
            kib += int(anonymous) + int(swapped)
    return kib << 10


class HookMeter:
    """For all Nodes and Pythons of a tree at once. A Node's worker threads each have a heap of their own."""

    def __init__(self, mailbox: Mailbox, longest_pause_s: float) -> None:
        self._mailbox, self._longest_pause_s = mailbox, longest_pause_s
        self._paid: dict[int, int] = {}  # by thread: the last answer whose cost was counted
        self._first_asked: dict[int, int] = {}

    def measure(self, pids: Collection[int], *, collect: bool = True) -> Iterator[tuple[int, HeapReading | Unseen]]:
        """A process that has only just been asked for the first time may be left out."""
        box = self._mailbox
        with suppress(OSError):
            box.ask(
                pids=list(pids),
                collect=collect,
                longest_pause_s=self._longest_pause_s,
                pause_s_per_byte=PAUSE_S_PER_BYTE,
            )
        self._first_asked = {pid: self._first_asked.get(pid, box.number) for pid in pids}
        waiting, deadline = set(pids), time.monotonic() + _ANSWER_S
        while waiting:
            time.sleep(_POLL_S)
            answers = box.answers()
            for pid in list(waiting):
                threads = [answer for answer in answers if answer["pid"] == pid and is_alive(answer)]
                # One that missed the last question too is blocked, or busy for long.
                awaited = any(answer["number"] == box.number - 1 for answer in threads)
                is_new = not threads and self._first_asked[pid] + _MOST_MISSED > box.number
                if time.monotonic() > deadline or not (awaited or is_new):
                    waiting.remove(pid)
                    yield pid, self._add_up(pid, threads)
        for answer in box.answers():
            if not is_alive(answer):
                box.forget(answer)
                self._paid.pop(answer["thread"], None)

    def _add_up(self, pid: int, threads: list[Message]) -> HeapReading | Unseen:
        if not threads:
            return _why_no_answer(pid, self._mailbox)
        if declined := next((answer["declined"] for answer in threads if "declined" in answer), None):
            return Unseen(declined)
        if sizes := [answer["too_large"] for answer in threads if "too_large" in answer]:
            return _too_large(max(sizes))
        if max(answer["number"] for answer in threads) + _MOST_MISSED <= self._mailbox.number:
            return _BUSY
        fresh = [answer for answer in threads if self._paid.get(answer["thread"]) != answer["number"]]
        self._paid |= {answer["thread"]: answer["number"] for answer in fresh}
        outside = None
        memory = procfs.parse_status(procfs.read_or_empty(f"/proc/{pid}/status"))
        if memory and "pages" in threads[0]:
            outside = memory.anonymous + memory.swap - sum(answer["pages"] for answer in threads)
        return HeapReading(
            sum(answer["live"] for answer in threads) if all("live" in answer for answer in threads) else None,
            outside,
            sum(answer["cpu_s"] for answer in fresh),
            max((answer["pause_s"] for answer in fresh), default=0),
        )


_BUSY = Unseen("the hook got no turn to answer, or may not read its folder. Node's event loop must not be blocked")
_IGNORED = Unseen("it did not load the hook. Python ignores PYTHONPATH under -I, -E and -S")


def _why_no_answer(pid: int, mailbox: Mailbox) -> Unseen:
    if os.fsencode(mailbox.folder) in procfs.read_or_empty(f"/proc/{pid}/environ"):
        return _IGNORED if runtime_of(pid) == Runtime.PYTHON else _BUSY
    variables = " and ".join(mailbox.hook.env)
    return Unseen(f"it was started without the hook. Let its start script add to {variables}, and not replace that")
