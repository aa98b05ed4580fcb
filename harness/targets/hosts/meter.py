"""Measures one tree on a host, in the way that the recorder would here."""

import json
import threading
import time
from collections.abc import Callable, Sequence

from harness.model.names import compile_pattern
from harness.runtimes.detect import runtime_of
from harness.sampler.cgroup import ControlGroup
from harness.sampler.machine_memory import memory_and_swap_in_use
from harness.sampler.proc_tree import ProcTree
from harness.sampler.snapshots import Snapshots
from harness.sampler.survey import Survey
from harness.targets.hosts.wire import Message

_YOUNG_S, _DENSEST_S = 1.0, 0.02
_SURVEYS, _LONGEST_SURVEY_GAP_S = 50, 5.0


class Meter:
    def __init__(self, tree: ProcTree, gap_s: float, patterns: Sequence[str], send: Callable[[Message], None]) -> None:
        self._tree, self._gap_s, self._send = tree, gap_s, send
        self._patterns = [compile_pattern(pattern) for pattern in patterns]
        self._survey, self._snapshots = Survey(is_brief=False), Snapshots(str)
        self._began = time.monotonic()
        self._read_at = self._survey_at = float("-inf")
        self._runtimes: dict[tuple[int, str], str | None] = {}
        self._surroundings: Message = {}
        self._lock, self._ended = threading.Lock(), threading.Event()

    def run(self) -> None:
        while not self._ended.wait(_DENSEST_S if time.monotonic() < self._began + _YOUNG_S else self._gap_s):
            self.report()

    def report(self, *, thorough: bool = False) -> None:
        with self._lock:
            now = time.monotonic()
            if not self._ended.is_set() and not (thorough and now < self._read_at + _DENSEST_S):
                self._read_at = now
                self._send(self._read(now, thorough))

    def end(self, usage: tuple[int, int] | None) -> int | None:
        """Returns its peak."""
        with self._lock:
            if self._ended.is_set():
                return None
            self._ended.set()
            peak = self._tree.peak_at_exit(*usage) if usage else None
            self._tree.close()
            self._survey.files.close()
            return peak

    def _read(self, now: float, thorough: bool) -> Message:
        tree, age_s = self._tree, now - self._began
        reading = tree.read(now, thorough=thorough)
        open_files = tree.count_open_files(self._patterns) if reading and self._patterns else None
        if reading is None or (self._patterns and tree.read(now) is None):
            return {"gone": True}
        if now >= self._survey_at:
            self._survey_at = now + min(age_s / _SURVEYS, _LONGEST_SURVEY_GAP_S)
            self._survey.renew(tree, now, age_s)
            limit = ControlGroup(next(iter(tree.members)).pid).memory_limit()
            self._surroundings = {"machine_memory_and_swap": memory_and_swap_in_use(), "memory_limit": limit}
        programs = [(each.pid, each.program) for each in tree.members]
        self._runtimes = {key: self._runtimes.get(key) or runtime_of(key[0]) for key in programs}
        figures = {
            "reading": self._survey.with_files(tree, reading, now) if self._survey.files.are_followed else reading,
            "cpu_s": tree.cpu_s,
            "members": [
                [each.pid, each.name, key[1], self._runtimes[key], each.own, each.rss, each.fds, each.threads]
                for each, key in zip(tree.members, programs, strict=True)
            ],
            "mappings": self._survey.mappings,
            "exhausted": self._survey.exhausted,
            "open_files": open_files,
        }
        message: Message = {"figures": figures | self._surroundings, "notes": list(tree.notes)}
        is_due = age_s >= self._snapshots.due_s
        if is_due and (line := self._snapshots.take(tree.members, self._survey.files.unmapped_sizes(), age_s)):
            message["snapshot"] = json.loads(line)
        return message
