"""The harness's side of memray: one folder for each server or client, shared with the Pythons in its tree."""

import json
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from harness.model.plan import ProcessPlan, WorkloadPlan
from harness.model.template import Template
from harness.profilers.profile import Curve, Frame, Interpreter, NoProfile, Profile, Stack
from harness.runtimes import mailbox
from harness.sampler import heap

_INJECTED = Path(__file__).with_name("injected")
_REQUIREMENT = "memray>=1.15,<2"
# All that memray imports to track and to read, in one version or another.
_BORROWED = ("memray", "typing_extensions", "rich", "pygments")
_MOST_CAPTURES = 16
_SHORTEST_SHARE = 0.4  # of the longest capture: a process that comes and goes holds nothing for long


class NoPython(NoProfile):
    pass


@dataclass(frozen=True)
class Journal:
    """What one Python process told."""

    path: Path
    events: list[dict[str, Any]]

    def event(self, *names: str) -> dict[str, Any]:
        return next((event for event in self.events if event["event"] in names), {})

    def curve(self, name: str) -> Curve | None:
        points = [(event["time"], event[name]) for event in self.events if event.get(name)]
        return Curve(*np.array(points, dtype=float).T) if points else None

    @property
    def span_s(self) -> float:
        return float(self.events[-1]["time"] - self.event("tracking")["time"])

    @property
    def rise(self) -> float:
        curve = self.curve("resident")
        return float(curve.values.max() - curve.values[0]) if curve else 0

    @property
    def is_busy(self) -> bool:
        return not self.event("stopped", "missing", "failed") and psutil.pid_exists(self.event("found")["pid"])


class Memray:
    name = "memray"
    slowdown = 10

    def __init__(self, folder: Path, expected_s: float, *, tree: bool) -> None:
        """`expected_s` is about how long tracking will last."""
        self._folder, self._tree = folder, tree
        borrowed = folder / "borrowed"
        borrowed.mkdir(parents=True)
        for spec in filter(None, map(find_spec, _BORROWED)):
            source = Path(spec.origin or "")
            source = source.parent if spec.submodule_search_locations else source
            (borrowed / source.name).symlink_to(source)
        shutil.copy(mailbox.INJECTED / "sitecustomize.py", folder)
        shutil.copy(_INJECTED / "tracker.py", folder / "_harness_hook_tracker.py")
        shutil.copy(heap.__file__, folder / "heap.txt")
        settings = {"expected_s": expected_s, "abi": EXTENSION_SUFFIXES[0], "borrowed": [str(borrowed)]}
        (folder / "settings.json").write_text(json.dumps(settings))

    def wrap(self, process: ProcessPlan, workload: WorkloadPlan) -> ProcessPlan:
        env = {**workload.env, **process.env}
        theirs = env.get("PYTHONPATH", Template((os.environ.get("PYTHONPATH", ""),)))
        rest = (os.pathsep, *theirs.parts) if any(theirs.parts) else ()
        # Arrow's own allocator takes memory in large blocks, which hide who asked for it.
        arrow = {"ARROW_DEFAULT_MEMORY_POOL": Template(("system",))}
        return replace(process, env={**arrow, **env, "PYTHONPATH": Template((str(self._folder), *rest))})

    def start(self) -> None:
        (self._folder / "start").touch()

    def stop(self) -> None:
        (self._folder / "stop").touch()

    @property
    def is_busy(self) -> bool:
        """Whether some process is tracking, or about to."""
        return any(journal.is_busy for journal in self._journals())

    def readers(self) -> list[list[str]]:
        """The commands to run before `profiles`."""
        commands = []
        for journal in self._worth_reading():
            tracking = journal.event("tracking")
            # A program that embeds Python may give itself as the executable.
            python = tracking["python"] if "python" in Path(tracking["python"] or "").name else sys.executable
            files = (str(journal.path.with_suffix(suffix)) for suffix in (".bin", ".stacks"))
            commands.append([python, "-I", str(_INJECTED / "reader.py"), *files, tracking["cwd"], *tracking["path"]])
        return commands

    def profiles(self) -> list[Profile]:
        """Raises NoProfile."""
        if profiles := [profile for journal in self._worth_reading() if (profile := _load(journal))]:
            return profiles
        journals = self._journals()
        for journal in journals:
            if missing := journal.event("missing"):
                python = missing["python"]
                raise NoProfile(f"{python} has no memray. Install it there: {python} -m pip install '{_REQUIREMENT}'")
            if failed := journal.event("failed"):
                raise NoProfile(f"memray could not track {failed['python']}: {failed['error']}.")
        if journals:
            raise NoProfile("memray left no capture that could be read.")
        raise NoPython(
            "No Python loaded the profiler. It needs Python 3.7 or later, started by the command itself, "
            "without -I, -E or -S and with PYTHONPATH kept, and it starts after warm-up."
        )

    def _worth_reading(self) -> list[Journal]:
        tracked = [journal for journal in self._journals() if journal.event("tracking")]
        if not self._tree:
            return tracked[:1]
        longest_s = max((journal.span_s for journal in tracked), default=0)
        lasting = [journal for journal in tracked if journal.span_s >= _SHORTEST_SHARE * longest_s]
        return sorted(lasting, key=lambda journal: -journal.rise)[:_MOST_CAPTURES]

    def _journals(self) -> list[Journal]:
        """The oldest process first."""
        journals = []
        for path in sorted(self._folder.glob("*.jsonl")):
            events: list[dict[str, Any]] = []
            with suppress(OSError, ValueError):  # the last line may be half written
                events += map(json.loads, path.read_bytes().splitlines())
            journals.append(Journal(path, events))
        return [journal for journal in journals if journal.event("found")]


def _load(journal: Journal) -> Profile | None:
    try:
        read = json.loads(journal.path.with_suffix(".stacks").read_bytes())
    except (OSError, ValueError):
        return None
    if not read["times"]:
        return None
    stacks = [
        Stack(tuple(Frame(*frame) for frame in stack["frames"]), np.array(stack["held"], dtype=float), stack["mapped"])
        for stack in read["stacks"]
    ]
    told = journal.event("tracking")
    return Profile(
        np.array(read["times"], dtype=float),
        [
            stack
            for stack in stacks
            if not any(frame.file.endswith("_harness_hook_tracker.py") for frame in stack.frames)
        ],
        saw_the_end=journal.event("stopped").get("why") != "request",
        live=journal.curve("live"),
        resident=journal.curve("resident"),
        interpreter=Interpreter(
            Path(told["python"] or ""), told["version"], Path(told["stdlib"]), Path(told["cwd"]), told["runs_text"]
        ),
    )
