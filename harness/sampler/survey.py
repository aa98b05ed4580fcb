"""What costs too much to read for every sample of a tree: its mappings, and its files in memory."""

import time
from dataclasses import dataclass

from harness.sampler.budget import Budget
from harness.sampler.ceilings import exhausted
from harness.sampler.mappings import count_mappings
from harness.sampler.memory_files import MemoryFiles
from harness.sampler.proc_member import ProcMember
from harness.sampler.proc_tree import ProcTree
from harness.sampler.tree import Reading

_CPU_SHARE, _SAVINGS_S = 0.001, 0.2
_DISCOUNT_WITH_FILES = 10  # a tree that keeps files in memory is worth more
# A figure that is not renewed looks level, and would pass. So past the budget it is still renewed within this share of
# the time that has passed, unless that would take this share of a core.
_STALEST_SHARE, _HIGHEST_CPU_SHARE = 0.1, 0.2
# A file may take another's descriptor, and mprotect splits a mapping, with no change in any figure that is sampled.
# So a member that runs is looked into again within this share of the time that it has been known, and within a limit.
_RECHECK_SHARE, _LONGEST_RECHECK_S = 1 / 3, 10.0


@dataclass(slots=True)
class _Surveyed:
    """A member, as it was when it was last looked into."""

    known_since: float
    recheck_at: float
    cpu_s: float = -1  # at the last recheck
    fds: int | None = None
    address_space: bytes = b""
    exhausted: int = 0


class Survey:
    def __init__(self, *, is_brief: bool) -> None:
        self.mappings: int | None = None
        self.exhausted: int | None = None
        self.files = MemoryFiles(is_brief=is_brief)
        self._budget = Budget(_CPU_SHARE, _SAVINGS_S)
        self._stale_at = float("inf")
        self._members: dict[ProcMember, _Surveyed] = {}

    def renew(self, tree: ProcTree, now: float, elapsed_s: float) -> None:
        if self._budget.allows(now) or now >= self._stale_at:
            began = time.thread_time()
            self._look_into(tree, now)
            discount = _DISCOUNT_WITH_FILES if self.files.files else 1
            cpu_s = time.thread_time() - began
            self._budget.spend(now, cpu_s / discount)
            self._stale_at = now + max(_STALEST_SHARE * elapsed_s, cpu_s / _HIGHEST_CPU_SHARE)

    def _look_into(self, tree: ProcTree, now: float) -> None:
        self._members = {member: self._members.get(member) or _Surveyed(now, now) for member in tree.members}
        with_other_files, self.exhausted = [], 0
        for member, last in self._members.items():
            if rechecks := now >= last.recheck_at and member.cpu_s != last.cpu_s:
                last.cpu_s = member.cpu_s
                last.recheck_at = now + min((now - last.known_since) * _RECHECK_SHARE, _LONGEST_RECHECK_S)
            if is_remapped := rechecks or member.address_space != last.address_space:
                member.mappings = count_mappings(member.folder)
            if is_reopened := rechecks or member.fds != last.fds:
                with_other_files.append(member)
            if is_remapped or is_reopened:
                last.address_space, last.fds, last.exhausted = member.address_space, member.fds, exhausted(member)
            self.exhausted |= last.exhausted
        # The kernel's limit is on each by itself.
        self.mappings = max([member.mappings for member in tree.members]) or None
        self.files.list_anew(tree, with_other_files)

    def with_files(self, tree: ProcTree, reading: Reading, now: float) -> Reading:
        return reading._replace(memory=reading.memory + self.files.unmapped_bytes(tree, now))
