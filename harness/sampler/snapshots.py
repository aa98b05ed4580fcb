"""Occasional detailed descriptions of a tree, from which `diagnosis` says what grew."""

import json
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from harness.model.snapshot import MemberSnapshot, Snapshot
from harness.runtimes.detect import program_of, runtime_of
from harness.sampler import inventory
from harness.sampler.budget import Budget
from harness.sampler.memory_kinds import MemoryKinds
from harness.sampler.proc_member import ProcMember

# Wherever warm-up turns out to have ended, a snapshot is near, and a week needs only about sixty.
_SPACING = 1.25
_SHORTEST_GAP_S = 1.0
_CPU_SHARE = 0.002
_SAVINGS_S = 0.2
_SMALLEST_CHANGE_BYTES = 250_000
_SMALLEST_CHANGE_MAPPINGS = 50


class Snapshots:
    def __init__(self, redact: Callable[[str], str]) -> None:
        self.due_s = _SHORTEST_GAP_S
        self._redact = redact
        self._budget = Budget(_CPU_SHARE, _SAVINGS_S)
        self._written: dict[int, dict[str, int | None]] = {}  # by id: the totals when each part was last written
        self._kinds: dict[ProcMember, MemoryKinds] = {}
        self._totals: object = None

    def take(
        self, members: Collection[ProcMember], files: dict[str, int], elapsed_s: float, *, last: bool = False
    ) -> str:
        """A line for the file, or nothing: when nothing has changed, or while over budget."""
        self.due_s = elapsed_s + _SHORTEST_GAP_S
        if not last and not self._budget.allows(elapsed_s):
            return ""
        self.due_s = max(self.due_s, elapsed_s * _SPACING)
        totals = [
            sum(files.values()) // _SMALLEST_CHANGE_BYTES,
            *((each.pid, each.own // _SMALLEST_CHANGE_BYTES, each.shared, each.fds, each.threads) for each in members),
            *((each.mappings // _SMALLEST_CHANGE_MAPPINGS, len(each.zombies)) for each in members),
        ]
        if totals == self._totals and not (last and any(each.is_inferred for each in self._kinds.values())):
            return ""
        began, self._totals = time.thread_time(), totals
        self._written = {member.pid: self._written.get(member.pid, {}) for member in members}
        self._kinds = {member: self._kinds.get(member) or MemoryKinds() for member in members}
        snapshot = Snapshot(
            time_s=round(elapsed_s, 3), members={str(each.pid): self._describe(each, last) for each in members}
        )
        if files:
            snapshot["files"] = self._redacted(files)
        line = json.dumps(snapshot)
        self._budget.spend(elapsed_s, time.thread_time() - began)
        return line + "\n"

    def _describe(self, member: ProcMember, thorough: bool) -> MemberSnapshot:
        described = MemberSnapshot(name=self._redact(member.name), own=member.own, held=member.held)
        described["mappings"], described["zombies"] = member.mappings, len(member.zombies)
        written = self._written[member.pid]
        if hash(program := program_of(member.pid)) != written.get("program") and (runtime := runtime_of(member.pid)):
            described["runtime"], written["program"] = runtime, hash(program)
        memory, before = member.held + member.shared, written.get("kinds")
        with suppress(OSError):
            changed = before is None or abs(memory - before) > _SMALLEST_CHANGE_BYTES
            changed |= thorough and self._kinds[member].is_inferred
            if changed and (kinds := self._kinds[member].read(member, thorough=thorough)):
                described["kinds"], written["kinds"] = self._redacted(kinds), memory
        with suppress(OSError):
            if member.fds != written.get("fds") and (fds := inventory.descriptors(member.folder)):
                described["fds"], written["fds"] = self._redacted(fds), member.fds
        with suppress(OSError):
            if member.threads != written.get("threads"):
                described["threads"], written["threads"] = (
                    self._redacted(inventory.thread_names(member.pid)),
                    member.threads,
                )
        return described

    def _redacted(self, counts: dict[str, int]) -> dict[str, int]:
        return {self._redact(key): count for key, count in counts.items()}
