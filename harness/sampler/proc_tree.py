"""A process tree on Linux."""

import os
import re
import time
from collections.abc import Collection, Iterator

from harness.model.names import count_matches
from harness.sampler import procfs
from harness.sampler.budget import Budget
from harness.sampler.proc_member import HighWater, ProcMember
from harness.sampler.shared_pages import SharedPages
from harness.sampler.tree import Notes, Reading

# A `children` file may skip a child while its sibling exits, so all are read again this often.
_FULL_SEARCH_S = 5.0
_SEARCH_CPU_SHARE = 0.002
_SEARCH_SAVINGS_S = 0.1


class ProcTree:
    def __init__(self, root: int, adopter: int | None, descend: bool) -> None:
        self.notes = Notes()
        self._adopter = adopter
        self._descend = descend
        self._high_water = HighWater()
        self._pages = SharedPages(self.notes)
        self._search_budget = Budget(_SEARCH_CPU_SHARE, _SEARCH_SAVINGS_S)
        self._has_children_files = os.path.exists(f"/proc/self/task/{os.getpid()}/children")
        try:
            self._root = ProcMember(root, float("-inf"), self._high_water)
        except FileNotFoundError:
            raise ProcessLookupError(root) from None
        self._members = {root: self._root}
        self._load_file = os.open("/proc/loadavg", os.O_RDONLY)
        self._newest_pid = b""
        self._full_search_at = float("-inf")
        self._reading: Reading | None = None
        self._has_newborn = False

    @property
    def members(self) -> Collection[ProcMember]:
        return self._members.values()

    def read(self, now: float, *, thorough: bool = False) -> Reading | None:
        if thorough:
            for member in self._members.values():
                member.expire()
        changed = self._has_newborn
        ran = now >= self._full_search_at
        for member in self._members.values():
            if member.refresh(now):
                changed = True
            if member.has_run:
                ran = True
        if ran and self._descend and self._search(now):
            changed = True
        if self._root.gone:
            return None
        if changed or (self._pages.count_is_owed and self._pages.can_count(now)):
            self._reading = self._add_up(now)
        return self._reading

    def _add_up(self, now: float) -> Reading:
        root, marks = self._root, self._high_water
        if self._reading is None and self._adopter is None:
            marks.bound = 0  # from before we attached
        if len(self._members) > 1:
            for member in [member for member in self.members if member.gone]:
                self._members.pop(member.pid).close()
            memory = self._pages.total(self.members, now)
            # Between fork and exec, a child has a copy of every descriptor of its parent.
            counted = [member for member in self.members if not member.is_newborn]
            self._has_newborn = len(counted) < len(self._members)
        else:
            memory, counted, self._has_newborn = root.held + root.shared, [root], False
        rss = threads = 0
        fds = None
        for member in counted:
            rss += member.rss
            threads += member.threads
            if member.fds is not None:
                fds = (fds or 0) + member.fds
            elif not member.gone:
                self.notes.add(f"The harness may not count the descriptors of {member.name}.")
        marks.bound = max(marks.bound, memory)
        return Reading(memory, rss, fds, threads, marks.bound)

    def _search(self, now: float) -> bool:
        """Whether there are new members. There can be none unless the kernel has handed out a new id."""
        load = os.pread(self._load_file, 128, 0)
        full = now >= self._full_search_at
        if not full and load.endswith(self._newest_pid):
            for member in self._members.values():
                member.has_run = False
            return False
        if not self._search_budget.allows(now):
            return False
        self._newest_pid = load[load.rfind(b" ") :]
        if full:
            self._full_search_at = now + _FULL_SEARCH_S
        began, before = time.thread_time(), len(self._members)
        parents = None if self._has_children_files else procfs.parents()
        waiting = [member for member in self.members if (full or member.has_run) and not member.gone]
        if self._adopter is not None:
            waiting += self._admit_children(self._adopter, 1, self._root, parents, now)
        while waiting:
            member = waiting.pop()
            member.has_run = False
            waiting += self._admit_children(member.pid, member.stat.threads, member, parents, now)
        self._search_budget.spend(now, time.thread_time() - began)
        return len(self._members) > before

    def _admit_children(
        self, pid: int, threads: int, origin: ProcMember, parents: dict[int, int] | None, now: float
    ) -> list[ProcMember]:
        admitted = []
        for child, thread in _children(pid, threads, parents):
            if child in self._members:
                continue
            try:
                member = ProcMember(child, now, self._high_water)
            except OSError:
                continue
            member.most_file = origin.most_file  # a fork starts with its parent's high-water mark
            member.refresh(now)
            if member.gone or member.stat.parent not in (pid, self._adopter):
                member.close()
                continue
            if member.stat.flags & procfs.FORKED_WITHOUT_EXEC:
                member.is_fork, member.spawning_thread = True, thread
                # What it holds beyond its parent may also be pages that the parent has freed since.
                member.private = member.own = max(min(member.held - origin.held, member.faults * procfs.PAGE), 0)
            if len(self._members) == 1:
                self._pages.forget(self.members)  # what was shared before the root was last alone
            self._members[child] = member
            admitted.append(member)
        return admitted

    def count_open_files(self, patterns: list[re.Pattern[str]]) -> list[int] | None:
        paths: list[str] = []
        readable = False
        for member in self.members:
            try:
                paths += [] if member.is_newborn else member.open_files()
                readable = True
            except PermissionError:
                self.notes.add(f"The harness may not list the open files of {member.name}.")
        return count_matches(paths, patterns) if readable else None

    def peak_at_exit(self, peak_rss: int, faults: int) -> int:
        if self._descend:  # wait4's figures include the children that the root waited for
            self._high_water.note(self._root, peak_rss, faults)
        return self._high_water.bound

    def close(self) -> None:
        for member in self.members:
            member.close()
        os.close(self._load_file)


def _children(pid: int, threads: int, parents: dict[int, int] | None) -> Iterator[tuple[int, str]]:
    """Each child, with the folder of the thread that started it."""
    if parents is not None:
        yield from ((child, f"/proc/{pid}") for child, parent in parents.items() if parent == pid)
        return
    try:
        thread_ids = os.listdir(f"/proc/{pid}/task") if threads > 1 else [str(pid)]
    except OSError:
        return
    for thread_id in thread_ids:
        folder = f"/proc/{pid}/task/{thread_id}"
        yield from ((int(child), folder) for child in procfs.read_or_empty(f"{folder}/children").split())
