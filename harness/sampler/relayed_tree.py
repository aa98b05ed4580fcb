"""A tree that /proc cannot reach. It answers from the latest figures that another thread has received."""

import re
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from harness.sampler.tree import Notes, Reading


@dataclass
class RelayedMember:
    pid: int  # where it runs. It means nothing on this machine
    name: str
    program: str
    runtime: str | None
    own: int
    rss: int
    fds: int | None
    threads: int
    first_seen: float = float("-inf")


@dataclass
class Figures:
    reading: Reading
    cpu_s: float
    members: list[RelayedMember] = field(default_factory=list)
    mappings: int | None = None
    exhausted: int | None = None
    open_files: list[int] | None = None
    machine_memory_and_swap: tuple[int, int] | None = None
    memory_limit: int | None = None


class RelayedTree:
    def __init__(self, first: Figures, stale_after_s: float) -> None:
        self.notes = Notes()
        self.births = 0
        self.figures = first
        self.snapshots: list[dict[str, Any]] = []  # that have yet to be written
        self.peak: int | None = None
        self.is_gone = False
        self._stale_after_s = stale_after_s
        self._received_at = time.monotonic()

    def update(self, figures: Figures) -> None:
        self._received_at = now = time.monotonic()
        known = {member.pid: member.first_seen for member in self.members}
        for member in figures.members:
            member.first_seen = known.get(member.pid, now)
        self.figures = figures
        self.births += sum(member.pid not in known for member in figures.members)

    def is_stale(self, now: float) -> bool:
        """Old figures, repeated, would pass for a level curve."""
        return not self.is_gone and now - self._received_at > self._stale_after_s

    @property
    def cpu_s(self) -> float:
        return self.figures.cpu_s

    @property
    def members(self) -> Collection[RelayedMember]:
        return self.figures.members

    def read(self, now: float, *, thorough: bool = False) -> Reading | None:
        return None if self.is_gone else self.figures.reading

    def count_open_files(self, patterns: list[re.Pattern[str]]) -> list[int] | None:
        return self.figures.open_files

    def peak_at_exit(self, peak_rss: int, faults: int) -> int:
        return self.peak or self.figures.reading.peak

    def close(self) -> None:
        """It holds nothing."""
