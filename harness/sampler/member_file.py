"""NAME.members.csv as it grows, and which programs a tree ran."""

import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from harness.model.columns import MEMBER_AGE_S, MEMBER_COLUMNS
from harness.sampler.append_file import AppendFile
from harness.sampler.budget import Budget
from harness.sampler.sample_file import header
from harness.sampler.tree import Member, Tree

# All are recorded this many times in the time that has passed, but never more rarely than the longest gap.
_SAMPLES, _SAMPLES_WHEN_ALONE, _LONGEST_GAP_S = 50, 10, 10.0
# A newcomer may not live long, so it is recorded this many times in its own age. So many of them are, an hour.
_SAMPLES_OF_A_NEWCOMER, _NEWCOMERS_AN_HOUR, _NEWCOMERS_AT_ONCE = 12, 60, 200
_MOST_PROGRAMS, _MOST_NAMED = 500, 30


def _next_turn(elapsed_s: float, samples: int = _SAMPLES) -> float:
    return elapsed_s + min(elapsed_s / samples, _LONGEST_GAP_S)


class MemberFile:
    def __init__(self, path: Path, redact: Callable[[str], str], *, may_restart: bool = False) -> None:
        """`may_restart`: even a single member is recorded, so that its lives can be told apart."""
        self.file = AppendFile(path, header(MEMBER_COLUMNS))
        self.due_s = 0.0
        self._redact = redact
        self._all_due_s = 0.0
        self._has_had_members = may_restart
        self._known: set[int] = set()
        self._followed: dict[int, float] = {}  # newcomers, with when each is due
        self._newcomers = Budget(_NEWCOMERS_AN_HOUR / 3600, _NEWCOMERS_AT_ONCE)
        self._presence: defaultdict[str, float] = defaultdict(float)
        self._present_s = self._watched_s = 0.0

    @property
    def programs(self) -> dict[str, float]:
        """For each program that was seen, the share of the time."""
        seen = sorted(self._presence.items(), key=lambda entry: -entry[1])[:_MOST_NAMED]
        return {self._redact(name): round(seconds / (self._watched_s or 1), 3) for name, seconds in seen}

    def note_programs(self, tree: Tree, seconds: float = 0) -> None:
        self._watched_s += seconds
        if len(self._presence) < _MOST_PROGRAMS:
            for program in {member.program for member in tree.members}:
                self._presence[program] += seconds

    def record(self, tree: Tree, now: float, elapsed_s: float, round_cell: str) -> None:
        """Call it when it is due, and when the tree has new members."""
        if of_all := elapsed_s >= self._all_due_s:
            self._all_due_s = _next_turn(elapsed_s)
            self.note_programs(tree, elapsed_s - self._present_s)
            self._present_s = elapsed_s
        self.due_s = self._all_due_s
        if len(tree.members) == 1 and not self._has_had_members:
            self.due_s = _next_turn(elapsed_s, _SAMPLES_WHEN_ALONE)
            return
        self._follow_newcomers(tree, now, elapsed_s)
        lasting = [member for member in tree.members if now - member.first_seen >= MEMBER_AGE_S]
        self._has_had_members |= len(lasting) > 1
        if self._has_had_members:
            due = [each for each in lasting if of_all or elapsed_s >= self._followed.get(each.pid, self._all_due_s)]
            self._write(due, elapsed_s, round_cell)
            for member in due if self._followed else ():
                self._follow(member, now, elapsed_s)
        self.due_s = min([self.due_s, *self._followed.values()])

    def _follow_newcomers(self, tree: Tree, now: float, elapsed_s: float) -> None:
        pids = {member.pid for member in tree.members}
        if pids == self._known:
            return
        self._followed = {pid: due_s for pid, due_s in self._followed.items() if pid in pids}
        for pid in [
            member.pid for member in tree.members if member.pid not in self._known and math.isfinite(member.first_seen)
        ]:
            if self._newcomers.allows(now):
                self._newcomers.spend(now, 1)
                self._followed[pid] = elapsed_s + MEMBER_AGE_S
        self._known = pids
        self.note_programs(tree)

    def _write(self, members: list[Member], elapsed_s: float, round_cell: str) -> None:
        time_cell, redact = f"{elapsed_s:.3f}", self._redact
        self.file.waiting += [
            f"{time_cell},{redact(each.name)},{each.own},{'' if each.fds is None else each.fds},{each.threads},"
            f"{round_cell}\n"
            for each in members
        ]

    def _follow(self, member: Member, now: float, elapsed_s: float) -> None:
        if member.pid in self._followed:
            gap_s = (now - member.first_seen) / _SAMPLES_OF_A_NEWCOMER
            self._followed[member.pid] = elapsed_s + gap_s
            if elapsed_s + gap_s > _next_turn(elapsed_s):
                del self._followed[member.pid]
