"""The harness's side of massif, for programs that are not Python."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.model.plan import ProcessPlan, WorkloadPlan
from harness.model.snapshot import Snapshot
from harness.model.template import Command
from harness.profilers.heap_trees import read_heap_trees
from harness.profilers.profile import Frame, NoProfile, Profile, Stack
from harness.sampler.tree import KERNEL_NAME_LENGTH

_MASSIF = (
    *("valgrind", "--quiet", "--tool=massif", "--vgdb=no", "--trace-children=yes", "--max-threads=3000"),
    *("--time-unit=ms", "--detailed-freq=1", "--max-snapshots=128", "--threshold=0.01", "--fullpath-after="),
)
_PYTHON = re.compile(r"python|pypy")
_OTHER_RUNTIME = re.compile(r"(node|deno|bun|java|dotnet|ruby|perl|php|beam)(?![a-z_])")
_POINTS = 64
_MOST_FILES = 16
_SHORTEST_SHARE = 0.4  # of the longest profile
_LONGEST_WARMUP_SHARE = 0.7


def is_native(process: ProcessPlan, workload: WorkloadPlan, snapshots: Sequence[Snapshot]) -> bool:
    """Whether it is plain, before any second run, that there is no Python in it."""
    if process.sampler == "massif":
        return True
    word = process.command.words[0]
    if process.command.shell or any(slot.value is None for slot in word.slots):
        return False
    program = word.fill({})
    cwd = repr(process.cwd) if process.cwd else ""
    path = workload.folder / cwd / program if "/" in program else shutil.which(program)
    name = os.path.basename(program)[:KERNEL_NAME_LENGTH]
    members = _names(snapshots)
    if not path or _PYTHON.match(name) or not members or not all(each.startswith(name) for each in members):
        return False
    try:
        with open(path, "rb") as file:
            return file.read(4) == b"\x7fELF"
    except OSError:
        return False


def shows_python(snapshots: Sequence[Snapshot]) -> bool:
    """Massif would blame the interpreter for all that such a process allocates."""
    return any(map(_PYTHON.match, _names(snapshots)))


def other_runtime(snapshots: Sequence[Snapshot]) -> str | None:
    """The interpreter or virtual machine that holds most of a tree without Python. Massif would blame it too."""
    looks = snapshots[-1]["members"].values() if snapshots else ()
    largest = max(looks, key=lambda look: look["own"], default=None)
    match = _OTHER_RUNTIME.match(largest["name"]) if largest and not shows_python(snapshots) else None
    return match[1] if match else None


def _names(snapshots: Sequence[Snapshot]) -> list[str]:
    return [look["name"] for snapshot in snapshots[-2:] for look in snapshot["members"].values()]


@dataclass(frozen=True, repr=False)
class _Prefixed(Command):
    prefix: tuple[str, ...] = ()

    def argv(self, values: Mapping[str, str]) -> list[str]:
        return [*self.prefix, *super().argv(values)]


class Massif:
    """It runs from the program's start to its end, and writes only then."""

    name = "massif"
    slowdown = 30

    def __init__(self, folder: Path, warmup_share: float) -> None:
        """Raises NoProfile."""
        if not shutil.which("valgrind"):
            raise NoProfile("A native program is profiled with massif, which needs valgrind on the PATH. Install it.")
        self._folder, self._warmup_share = folder, warmup_share
        folder.mkdir(parents=True)

    def wrap(self, process: ProcessPlan, workload: WorkloadPlan) -> ProcessPlan:
        stem = f"{str(self._folder).replace('%', '%%')}/%p"
        prefix = (*_MASSIF, f"--massif-out-file={stem}.massif", f"--log-file={stem}.log")
        command = _Prefixed(process.command.words, process.command.shell, prefix)
        return replace(process, command=command, stop=replace(process.stop, grace_s=max(process.stop.grace_s, 30)))

    def profiles(self, warm_at: float | None) -> list[Profile]:
        """`warm_at` is the earliest that warm-up can have ended. Raises NoProfile."""
        paths = sorted(self._folder.glob("*.massif"), key=lambda path: -path.stat().st_size)[:_MOST_FILES]
        profiles = [profile for path in paths if (profile := self._load(path, warm_at or 0))]
        if not profiles:
            raise NoProfile("massif left no heap profile. It writes one as the program ends, unless that is killed.")
        longest_s = max(np.ptp(profile.times) for profile in profiles)
        return [profile for profile in profiles if np.ptp(profile.times) >= _SHORTEST_SHARE * longest_s]

    def _load(self, path: Path, warm_at: float) -> Profile | None:
        trees = list(read_heap_trees(path))
        if not trees:
            return None
        # It takes a snapshot only when the heap changes, so each one holds until the next.
        taken = np.array([tree.time for tree in trees]) / 1000
        ended = path.stat().st_mtime
        length_s = max(taken[-1], ended - path.with_suffix(".log").stat().st_mtime)  # the log is made at the start
        began = ended - length_s
        warmup_s = min(max(self._warmup_share * length_s, warm_at - began), _LONGEST_WARMUP_SHARE * length_s)
        times = np.linspace(max(warmup_s, taken[0]), length_s, _POINTS)
        chosen = [trees[index].held for index in np.searchsorted(taken, times, side="right") - 1]
        stacks = []
        for calls in sorted({calls for held in chosen for calls in held if calls}):
            curve = np.array([held[calls] for held in chosen], dtype=float)
            stacks.append(Stack(tuple(Frame(*call) for call in calls), np.maximum(curve - curve[0], 0)))
        return Profile(began + times, stacks, saw_the_end=True)
