"""What costs too much to read for every sample of a tree: its mappings, and its files in memory."""

import time

from harness.sampler.budget import Budget
from harness.sampler.ceilings import exhausted
from harness.sampler.mappings import count_mappings
from harness.sampler.memory_files import MemoryFiles
from harness.sampler.proc_tree import ProcTree
from harness.sampler.tree import Reading

_CPU_SHARE, _SAVINGS_S = 0.001, 0.2
_DISCOUNT_WITH_FILES = 10  # a tree that keeps files in memory is worth more
# A figure that is not renewed looks level, and would pass. So past the budget it is still renewed within this share of
# the time that has passed, unless that would take this share of a core.
_STALEST_SHARE, _HIGHEST_CPU_SHARE = 0.1, 0.2


class Survey:
    def __init__(self, *, is_brief: bool) -> None:
        self.mappings: int | None = None
        self.exhausted: int | None = None
        self.files = MemoryFiles(is_brief=is_brief)
        self._budget = Budget(_CPU_SHARE, _SAVINGS_S)
        self._stale_at = float("inf")

    def renew(self, tree: ProcTree, now: float, elapsed_s: float) -> None:
        if self._budget.allows(now) or now >= self._stale_at:
            began = time.thread_time()
            self.mappings = count_mappings(tree.members, now)
            self.exhausted = exhausted(tree.members).value
            self.files.list_anew(tree, now)
            discount = _DISCOUNT_WITH_FILES if self.files.files else 1
            cpu_s = time.thread_time() - began
            self._budget.spend(now, cpu_s / discount)
            self._stale_at = now + max(_STALEST_SHARE * elapsed_s, cpu_s / _HIGHEST_CPU_SHARE)

    def with_files(self, tree: ProcTree, reading: Reading) -> Reading:
        return reading._replace(memory=reading.memory + self.files.unmapped_bytes(tree))
