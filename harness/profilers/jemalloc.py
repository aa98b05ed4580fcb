"""Native code: jemalloc's sampling profiler, preloaded. It costs a tenth of what massif does."""

import math
import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from ctypes.util import find_library as find_by_name
from functools import cache
from pathlib import Path

import numpy as np

from harness.model.runtime import Runtime
from harness.profilers import symbols
from harness.profilers.profile import Allocator, Capture, Frame, NoProfile, Profile
from harness.profilers.profiler import Case, Profiler, Window, stacks_over_time
from harness.runtimes.hook import Hook
from harness.runtimes.mailbox import Mailbox

_POINTS = 32
_MOST_PROCESSES = 16
_LOG_SAMPLE_BYTES = 13
_FOR_THREADS = 8, 13  # in the place of that and of the interval: each leaves only 300 bytes from malloc
_LOG_INTERVALS = (17, 28)  # it dumps after so many bytes were allocated, and not by time
_DUMP = re.compile(r"heap\.(\d+)\.(\d+)\.i\d+\.heap")
_STACK = re.compile(r"^@ (.*)\n +t\*: (\d+): (\d+)", re.MULTILINE)
_MAPPING = re.compile(r"^([0-9a-f]+)-([0-9a-f]+) \S+ ([0-9a-f]+) \S+ \d+ +(/.*)$", re.MULTILINE)


@cache
def find_library() -> str | None:
    return find_by_name("jemalloc")


class Jemalloc(Profiler):
    name = "jemalloc"
    slowdown = 3
    works_in_containers = False

    def __init__(self, case: Case, folder: Path) -> None:
        self._folder = Mailbox(folder).answers_folder
        if not find_library():
            raise NoProfile("Its native processes are profiled with jemalloc. Install it (libjemalloc2).")
        # The leak alone then brings a dump for each point.
        self._log_interval = int(np.clip(math.log2(case.rate * case.expected_s / _POINTS + 1), *_LOG_INTERVALS))
        self._log_sample = _LOG_SAMPLE_BYTES
        if case.has_unjoined_threads:
            self._log_sample, self._log_interval = _FOR_THREADS
        self._kept: defaultdict[int, dict[int, Path]] = defaultdict(dict)  # by process, and by point
        self._names: dict[int, str] = {}
        self._window: Window | None = None

    @staticmethod
    def fits(case: Case) -> bool:
        return case.leaks_memory_in(Runtime.NATIVE) and bool(find_library() or case.runtimes != {Runtime.NATIVE})

    @property
    def hook(self) -> Hook:
        sampling = f"prof:true,lg_prof_sample:{self._log_sample},lg_prof_interval:{self._log_interval}"
        settings = f"{sampling},prof_prefix:{self._folder}/heap"
        return Hook(self._folder, {"LD_PRELOAD": find_library() or "", "MALLOC_CONF": settings})

    def tidy(self) -> None:
        """Keeps the latest dump of each process in each span of time. A busy program writes hundreds a second."""
        window = self._window
        dumps = sorted(
            (int(match[2]), int(match[1]), match[0])
            for match in map(_DUMP.fullmatch, os.listdir(self._folder))
            if match
        )
        kept = {path.name for points in self._kept.values() for path in points.values()}
        for _, pid, name in dumps:
            if name not in kept:
                with suppress(OSError):
                    since_s = (self._folder / name).stat().st_mtime - window.began if window else -1
                    point = max(math.ceil(since_s * _POINTS / window.expected_s), 0) if window else 0
                    if earlier := self._kept[pid].get(point):
                        earlier.unlink()
                    self._kept[pid][point] = self._folder / name

    def observe(self, window: Window) -> None:
        self._window = window

        def note_the_native_processes() -> None:
            for pid in window.followed(Runtime.NATIVE, list(self._names), _MOST_PROCESSES):
                with suppress(OSError):
                    self._names.setdefault(pid, Path(f"/proc/{pid}/comm").read_text("utf-8", "replace").strip())

        window.wait_to_the_end(note_the_native_processes)

    def collect(self) -> Capture:
        self.tidy()
        profiles = [profile for pid in self._names if (profile := self._load(pid))]
        if not profiles:
            raise NoProfile(
                "jemalloc left no profiles to compare. The program may be linked statically, have an allocator of its "
                "own, map its memory itself, or clear LD_PRELOAD; or this jemalloc was built without profiling."
            )
        return Capture(profiles)

    def _load(self, pid: int) -> Profile | None:
        assert self._window is not None
        closed_at = self._window.closed_at or math.inf  # after that it may be cleaning up
        paths = [path for _, path in sorted(self._kept[pid].items()) if path.stat().st_mtime <= closed_at]
        dumps = [(path.stat().st_mtime, path.read_text("utf-8", "replace")) for path in paths]
        dumps = [(moment, text) for moment, text in dumps if "MAPPED_LIBRARIES" in text]
        if len(dumps) < 3:
            return None
        taken = np.array([moment for moment, _ in dumps])
        times = np.linspace(max(taken[0], self._window.began), taken[-1], _POINTS)
        held = [parse_dump(text, self._log_sample) for _, text in dumps]
        points = [held[index] for index in np.searchsorted(taken, times, side="right") - 1]
        frames = _resolve(
            {address for point in points for stack in point for address in stack}, dumps[-1][1], self._names[pid]
        )
        stacks = stacks_over_time(
            points, lambda stack: [frame for address in stack for frame in frames.get(address, ())]
        )
        return Profile(times, stacks, True, allocator=Allocator.PROFILERS)


def parse_dump(text: str, log_sample: int) -> Counter[tuple[int, ...]]:
    """Bytes by stack, scaled up from the samples as jeprof does."""
    held = Counter[tuple[int, ...]]()
    for addresses, count, size in _STACK.findall(text):
        if int(count) and int(size):
            scale = 1 / (1 - math.exp(-int(size) / int(count) / 2**log_sample))
            held[tuple(int(address, 16) for address in addresses.split())] += round(int(size) * scale)
    return held


def _resolve(addresses: set[int], dump: str, process: str) -> dict[int, list[Frame]]:
    mappings = [(int(low, 16), int(high, 16), path) for low, high, _, path in _MAPPING.findall(dump)]
    frames = {}
    for library in dict.fromkeys(path for _, _, path in mappings if "libjemalloc" not in path):
        spans = [(low, high) for low, high, path in mappings if path == library]
        inside = [address for address in addresses if any(low <= address < high for low, high in spans)]
        base = spans[0][0] if inside and symbols.is_relocated(library) else 0
        # A return address is just past its call.
        resolved = symbols.resolve(library, [address - base - 1 for address in inside]) if inside else {}
        # One file may be several programs, as Redis is. The kernel knows the name that it was started by.
        alias = Path(library).with_name(process)
        shown = str(alias) if alias.exists() and alias.samefile(library) else library
        for address in inside:
            frames[address] = [each._replace(library=each.library and shown) for each in resolved[address - base - 1]]
    return frames
