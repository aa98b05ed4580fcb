"""A process tree on Linux."""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator

from harness.model.names import count_matches
from harness.sampler import procfs
from harness.sampler.budget import Budget
from harness.sampler.crowd import Crowd
from harness.sampler.proc_member import HighWater, ProcMember
from harness.sampler.shared_pages import SharedPages
from harness.sampler.tree import Notes, Reading

# A `children` file may skip a child while its sibling exits, so all are read again this often.
_FULL_SEARCH_S = 5.0
_CROWD = 8  # with more members, a tree is read as a `Crowd`
_SEARCH_CPU_SHARE = 0.002
_SEARCH_SAVINGS_S = 0.1


class ProcTree:
    segments_folder = "/dev/shm"  # as its members see it

    def __init__(self, root: int, adopter: int | None, descend: bool) -> None:
        self.notes = Notes()
        self._adopter = adopter
        self._descend = descend
        self._high_water = HighWater()
        self._pages = SharedPages(self.notes)
        self._crowd = Crowd()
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
        self._may_have_other_zombies = False
        self._bereaved: set[int] = set()  # the parents of members that have ended since the last search
        self.births = 0
        self._departed_cpu_s = self._unseen_cpu_s = self._waited_for_cpu_s = 0.0

    @property
    def cpu_s(self) -> float:
        # A parent is told of its children's time when it waits for them, also of those too brief to have been seen.
        waited_for = self._waited_for_cpu_s + sum([member.children_cpu_s for member in self.members])
        self._unseen_cpu_s = max(self._unseen_cpu_s, waited_for - self._departed_cpu_s)
        return self._departed_cpu_s + self._unseen_cpu_s + sum([member.cpu_s for member in self.members])

    @property
    def mapped_shared_bytes(self) -> int:
        """The part of its memory that is mapped shared memory."""
        return max(self._pages.segment_bytes if len(self._members) > 1 else 0, *(each.shared for each in self.members))

    @property
    def members(self) -> Collection[ProcMember]:
        return self._members.values()

    def read(self, now: float, *, thorough: bool = False) -> Reading | None:
        members: Collection[ProcMember] = self._members.values()
        if thorough:
            for member in members:
                member.expire()
        elif len(members) > _CROWD:
            members = self._crowd.due(members, now)
        changed = self._has_newborn
        ran = now >= self._full_search_at or len(self._members) > _CROWD
        for member in members:
            if member.refresh(now):
                changed = True
            if member.has_run:
                ran = True
        if ran and self._descend and self._search(members, now):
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
                self._may_have_other_zombies = True
                self._bereaved.add(member.stat.parent)
                self._departed_cpu_s += member.cpu_s + member.children_cpu_s
                self._waited_for_cpu_s += member.children_cpu_s
                self._members.pop(member.pid).close()
            memory = self._pages.total(self.members, now)
            # Between fork and exec, a child has a copy of every descriptor of its parent.
            counted = [member for member in self.members if not member.is_newborn]
            self._has_newborn = len(counted) < len(self._members)
        else:
            memory, counted, self._has_newborn = root.held + root.shared, [root], False
        rss = threads = zombies = stopped_rss = 0
        fds = None
        for member in counted:
            rss += member.rss
            threads += member.threads
            if member.zombies:
                zombies += len(member.zombies)
            if member.stat.state == procfs.STOPPED:
                stopped_rss += member.rss
            if member.fds is not None:
                fds = (fds or 0) + member.fds
            elif not member.gone:
                self.notes.add(f"The harness may not count the descriptors of {member.name}.")
        marks.bound = max(marks.bound, memory)
        self._may_have_other_zombies |= zombies > 0
        is_stopped = stopped_rss > 0 and (root.stat.state == procfs.STOPPED or 2 * stopped_rss > rss)
        processes = len(counted) + zombies if self._descend else None
        return Reading(memory, rss, fds, threads, marks.bound, processes, int(is_stopped))

    def _search(self, refreshed: Iterable[ProcMember], now: float) -> bool:
        """Whether there are new members, which takes a new process id, or other zombies."""
        load = os.pread(self._load_file, 128, 0)
        full = now >= self._full_search_at
        if not full and load.endswith(self._newest_pid) and not self._may_have_other_zombies:
            for member in refreshed:
                member.has_run = False
            return False
        if not self._search_budget.allows(now):
            return False
        self._may_have_other_zombies = False
        earlier_pid, self._newest_pid = self._newest_pid, load[load.rfind(b" ") :]
        if full:
            self._full_search_at = now + _FULL_SEARCH_S
        began, before, zombies_changed = time.thread_time(), len(self._members), False
        parents = None if self._has_children_files else procfs.parents()
        waiting = [each for each in self.members if (full or each.has_run or each.is_put_off) and not each.gone]
        if not full:
            waiting = self._parents_among(waiting, range(int(earlier_pid) + 1, int(self._newest_pid) + 1))
        self._bereaved.clear()
        if self._adopter is not None:
            waiting += self._admit(self._adopter, _children(self._adopter, 1, parents), self._root, now, set())
        while waiting:
            member = waiting.pop()
            member.has_run = False
            children, known = list(_children(member.pid, member.stat.threads, parents)), member.zombies
            zombies = known.intersection(child for child, _ in children)
            waiting += self._admit(member.pid, children, member, now, zombies)
            member.zombies, zombies_changed = zombies, zombies_changed or zombies != known
        self._search_budget.spend(now, time.thread_time() - began)
        return len(self._members) > before or zombies_changed

    def _parents_among(self, members: list[ProcMember], new_pids: range) -> list[ProcMember]:
        """It is cheaper to ask a few new processes for their parents than many threads for their children."""
        has_wrapped = new_pids.start > new_pids.stop
        if has_wrapped or len(new_pids) >= sum([member.threads for member in members]):
            return members
        parents = self._bereaved.union(procfs.parents(new_pids).values())
        return [member for member in members if member.pid in parents or member.zombies]

    def _admit(
        self, pid: int, children: Iterable[tuple[int, str]], origin: ProcMember, now: float, zombies: set[int]
    ) -> list[ProcMember]:
        """The new members among these children of `pid`. Those that have ended go into `zombies`."""
        admitted = []
        for child, thread in children:
            # `watch --pid` may be given our own parent.
            if child in self._members or child in zombies or child == os.getpid():
                continue
            try:
                member = ProcMember(child, now, self._high_water)
            except OSError:
                continue
            member.most_file = origin.most_file  # a fork starts with its parent's high-water mark
            member.refresh(now)
            if member.gone or member.stat.parent not in (pid, self._adopter):
                if member.stat.state == procfs.ZOMBIE and member.stat.parent == pid:
                    zombies.add(child)
                member.close()
                continue
            if member.stat.flags & procfs.FORKED_WITHOUT_EXEC:
                member.is_fork, member.spawning_thread = True, thread
                # What it holds beyond its parent may also be pages that the parent has freed since.
                member.private = member.own = max(min(member.held - origin.held, member.faults * procfs.PAGE), 0)
                member.inherited = member.held - member.private
            if len(self._members) == 1:
                self._pages.forget(self.members)  # what was shared before the root was last alone
            self._members[child] = member
            self.births += 1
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
