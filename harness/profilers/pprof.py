"""Go: the lines that gained the most between its heap profiles, and those at which goroutines pile up."""

import math
import re
import time
from collections import Counter
from pathlib import Path

import numpy as np

from harness.model.runtime import Runtime
from harness.profilers.profile import (
    USER,
    Allocator,
    Authorship,
    Capture,
    Frame,
    NoProfile,
    Profile,
    Readings,
    relative_name,
)
from harness.profilers.profiler import Case, Profiler, Window, stacks_over_time
from harness.runtimes.hook import Hook
from harness.runtimes.pprof import Unreachable, fetch

_MOMENTS = 16
_TIMEOUT_S = 30.0
_SAMPLE_BYTES, _OWN_SAMPLE_BYTES = 8192, 512 << 10  # at Go's own rate, a leak of a few MB is noise
_FEWEST_SAMPLES = 5
_HEAD = re.compile(r"(\d+)(?:: (\d+) \[.*\])? @")
_CALL = re.compile(r"^#\t0x\w+\t+(.+?)\+0x\w+\t+(.+):(\d+)$", re.MULTILINE)
_PERIOD = re.compile(r"@ heap/(\d+)")
_MODULE = re.compile(r"(?:.*/pkg/mod/)?(([^@]+)@(v[^/]+)/.*)")
_VENDORED = re.compile(r".*/vendor/(([^/]+\.[^/]+/[^/]+(?:/[^/]+(?=/))?).*)")

_Calls = tuple[tuple[str, str, str], ...]


class Pprof(Profiler):
    name = "pprof"
    slowdown = 2
    notice = "it is asked for profiles, and collects its garbage for each"

    def __init__(self, case: Case, folder: Path) -> None:
        if case.plan.pprof is None:
            raise NoProfile(
                'A Go program is profiled through its own endpoint. Import _ "net/http/pprof", serve it on loopback, '
                "and give http://127.0.0.1:PORT/debug/pprof as --pprof, or as the process's `pprof:` in a scenario."
            )
        self._url, self._home = case.plan.pprof, case.home
        self._times: list[float] = []
        self._points: dict[str, list[Counter[_Calls]]] = {"heap": [], "goroutine": []}
        self._trouble = "it ended too soon"
        self._least_bytes = _FEWEST_SAMPLES * _OWN_SAMPLE_BYTES * case.plan.was_running

    @staticmethod
    def fits(case: Case) -> bool:
        # A packed program has nothing by which to tell that it is Go, but `pprof:` says so.
        is_said_to_be_go = case.plan.pprof is not None and case.leaks_memory_in(Runtime.NATIVE)
        return case.leaks_memory_in(Runtime.GO) or is_said_to_be_go or "goroutines" in case.resources

    @property
    def hook(self) -> Hook:
        return Hook(None, {"GODEBUG": f"memprofilerate={_SAMPLE_BYTES}"})

    def observe(self, window: Window) -> None:
        for _ in window.moments(_MOMENTS):
            try:
                texts = {kind: fetch(self._url.fill(window.values), kind, _TIMEOUT_S) for kind in self._points}
            except Unreachable as why:
                self._trouble = str(why)
                continue
            self._times.append(time.time())
            for kind, text in texts.items():
                self._points[kind].append(parse_profile(text))

    def collect(self) -> Capture:
        if len(self._times) < 2:
            raise NoProfile(f"There are no profiles to compare: {self._trouble}.")
        files = {file for points in self._points.values() for calls in points[-1] for _, file, _ in calls}
        root = next((file.partition("runtime/pprof/")[0] for file in files if "runtime/pprof/" in file), "")

        def frames(calls: _Calls) -> list[Frame]:
            return [
                Frame(name, file, int(line), None, self._authorship(name, file, root)) for name, file, line in calls
            ]

        times = np.array(self._times)
        live = Readings(times, np.array([point.total() for point in self._points["heap"]], dtype=float))
        heap, goroutines = (stacks_over_time(points, frames) for points in self._points.values())
        heap = [stack for stack in heap if stack.held[-1] >= self._least_bytes]
        return Capture(
            [
                Profile(times, heap, False, live=live, allocator=Allocator.COLLECTOR),
                Profile(times, goroutines, False, resource="goroutines"),
            ]
        )

    def _authorship(self, function: str, file: str, root: str) -> Authorship:
        """`root` is the standard library's folder, which -trimpath leaves empty."""
        if module := _MODULE.fullmatch(file):
            return Authorship(module[1], f"{module[2]} {module[3]}", Path(file))
        is_trimmed_standard = "." not in file.partition("/")[0] and not function.startswith("main.")
        if file.startswith(root) if root else is_trimmed_standard:
            return Authorship(file.removeprefix(root))
        if vendored := _VENDORED.fullmatch(file):
            return Authorship(vendored[1], vendored[2], Path(file))
        return Authorship(relative_name(Path(file), self._home) if file.startswith("/") else file, USER, Path(file))


def parse_profile(text: str) -> Counter[_Calls]:
    """Bytes in use, or goroutines, by stack."""
    title, _, body = text.partition("\n")
    period = _PERIOD.search(title)
    amounts = Counter[_Calls]()
    for record in body.split("\n\n"):
        if (head := _HEAD.match(record)) and (count := int(head[1])):
            amount = float(head[2] or count)
            if period and int(period[1]) > 2:  # it is twice the sampling rate
                amount /= 1 - math.exp(-amount / count / (int(period[1]) / 2))
            amounts[tuple(_CALL.findall(record))] += round(amount)
    return amounts
