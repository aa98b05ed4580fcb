"""A process tree through psutil, for systems without Linux's /proc. It is slower, and sees less."""

import os
import re
from collections.abc import Collection
from contextlib import suppress

import psutil

from harness.model.names import count_matches
from harness.sampler.tree import Notes, Reading, member_name


class PsutilMember:
    def __init__(self, process: psutil.Process, now: float) -> None:
        self.process = process
        self.pid = process.pid
        self.first_seen = now
        self.own = self.rss = self.threads = 0
        self.fds: int | None = None
        self.cpu_s = 0.0
        self.is_stopped = False

    @property
    def program(self) -> str:
        return describe(self.process).rpartition(" (")[0]

    @property
    def name(self) -> str:
        if not hasattr(self, "_name"):
            self._name = describe(self.process)
        return self._name


def describe(process: psutil.Process) -> str:
    try:
        facts = process.as_dict(["name", "cmdline"])
    except psutil.Error:
        facts = {}
    return member_name(process.pid, facts.get("name") or "", facts.get("cmdline") or [])


def is_alive(process: psutil.Process) -> bool:
    """Also false when its id now belongs to another process."""
    try:
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.Error:
        return False


class PsutilTree:
    def __init__(self, root: int, adopter: int | None, descend: bool) -> None:
        self.notes = Notes()
        self.notes.add("Measured through psutil: spikes between samples and pages shared by children are not seen.")
        try:
            self._root = PsutilMember(psutil.Process(root), float("-inf"))
            self._top = psutil.Process(adopter or root) if descend else None
        except psutil.NoSuchProcess:
            raise ProcessLookupError(root) from None
        self._members = {root: self._root}
        self._peak = 0
        self.births = 0
        self.cpu_s = 0.0

    @property
    def members(self) -> Collection[PsutilMember]:
        return self._members.values()

    def read(self, now: float, *, thorough: bool = False) -> Reading | None:
        children = []
        with suppress(psutil.Error):
            children = (
                [each for each in self._top.children(recursive=True) if each.pid != os.getpid()] if self._top else []
            )
        for child in children:
            if child.pid not in self._members:
                self._members[child.pid] = PsutilMember(child, now)
                self.births += 1
        self._members = {pid: member for pid, member in self._members.items() if self._refresh(member)}
        if self._root.pid not in self._members:
            return None
        memory = sum(member.own for member in self.members)
        fds = [member.fds for member in self.members if member.fds is not None]
        self._peak = max(self._peak, memory)
        rss, threads = sum(member.rss for member in self.members), sum(member.threads for member in self.members)
        processes = len({self._root.pid, *(child.pid for child in children)}) if self._top else None
        is_stopped = self._root.is_stopped or 2 * sum(each.rss for each in self.members if each.is_stopped) > rss
        return Reading(memory, rss, sum(fds) if fds else None, threads, self._peak, processes, int(is_stopped))

    def _refresh(self, member: PsutilMember) -> bool:
        """The root counts in full and each child with what only it maps, so that forks do not multiply the root."""
        process = member.process
        wanted = ["num_fds", "num_threads", "memory_info", "cpu_times", "status"]
        wanted += [] if member is self._root else ["memory_full_info"]
        try:
            facts = process.as_dict(wanted)
            sizes = process.memory_info()  # last, so that all the above is from before any exit
        except psutil.AccessDenied:
            self.notes.add(f"The harness may not read {member.name}; it is missing from the totals.")
            return False
        except psutil.Error:
            return False
        if not sizes.rss or not is_alive(process):
            return False
        member.rss, member.fds, member.threads = sizes.rss, facts["num_fds"], facts["num_threads"] or 1
        member.is_stopped, cpu_s = facts["status"] == psutil.STATUS_STOPPED, sum((facts["cpu_times"] or ())[:4])
        self.cpu_s, member.cpu_s = self.cpu_s + max(cpu_s - member.cpu_s, 0), cpu_s
        member.own = sizes.rss - getattr(sizes, "shared", 0)
        if full := facts.get("memory_full_info"):
            member.own = min(member.own, full.uss)
        elif member is not self._root:
            self.notes.add(f"The harness may not read the memory map of {member.name}, so all of its pages count.")
        return True

    def count_open_files(self, patterns: list[re.Pattern[str]]) -> list[int] | None:
        listings = []
        for member in self.members:
            with suppress(psutil.Error):
                listings.append(member.process.open_files())
        return count_matches((file.path for files in listings for file in files), patterns) if listings else None

    def peak_at_exit(self, peak_rss: int, faults: int) -> int:
        return self._peak

    def close(self) -> None:
        self._members.clear()
