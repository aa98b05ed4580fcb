"""The harness's side of memray: one folder for each server or client, shared with the Pythons in its tree."""

import json
import sys
import time
from dataclasses import dataclass, replace
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from harness.model.plan import ProcessPlan
from harness.model.runtime import Runtime
from harness.model.template import Template
from harness.profilers.profile import Capture, Frame, NoProfile, Profile, Readings, Stack
from harness.profilers.profiler import (
    NO_PYTHON,
    Case,
    Profiler,
    Window,
    await_condition,
    interpreter_of,
    read_points,
)
from harness.runtimes.hook import Hook
from harness.runtimes.mailbox import Mailbox
from harness.sampler import heap

_INJECTED = Path(__file__).with_name("injected")
_REQUIREMENT = "memray>=1.15,<2"
# All that memray imports to track and to read, in one version or another.
_BORROWED = ("memray", "typing_extensions", "rich", "pygments")
_MOST_CAPTURES = 16
_ANSWER_S = 10.0  # for a Python to say that it has started, or stopped
_SHORTEST_SHARE = 0.4  # of the longest capture: a process that comes and goes holds nothing for long


@dataclass(frozen=True)
class Journal:
    """What one Python process told."""

    path: Path
    events: list[dict[str, Any]]

    def event(self, *names: str) -> dict[str, Any]:
        return next((event for event in self.events if event["event"] in names), {})

    def curve(self, name: str) -> Readings | None:
        points = [(event["time"], event[name]) for event in self.events if event.get(name)]
        return Readings(*np.array(points, dtype=float).T) if points else None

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


class Memray(Profiler):
    name = "memray"
    slowdown = 10
    works_in_containers = False

    def __init__(self, case: Case, folder: Path) -> None:
        self._folder, self._tree = folder, case.plan.tree
        self._mailbox = Mailbox(folder)
        self._mailbox.hook_python(_INJECTED / "tracker.py", Path(heap.__file__))
        borrowed = folder / "borrowed"
        borrowed.mkdir()
        for spec in filter(None, map(find_spec, _BORROWED)):
            source = Path(spec.origin or "")
            source = source.parent if spec.submodule_search_locations else source
            (borrowed / source.name).symlink_to(source)
        settings = {"expected_s": case.expected_s, "abi": EXTENSION_SUFFIXES[0], "borrowed": [str(borrowed)]}
        (folder / "settings.json").write_text(json.dumps(settings))

    @staticmethod
    def fits(case: Case) -> bool:
        return case.leaks_memory_in(Runtime.PYTHON)

    @property
    def hook(self) -> Hook:
        return self._mailbox.hook

    def wrap(self, process: ProcessPlan) -> ProcessPlan:
        """Arrow's own allocator takes memory in large blocks, which hide who asked for it."""
        return replace(process, env={"ARROW_DEFAULT_MEMORY_POOL": Template(("system",)), **process.env})

    def observe(self, window: Window) -> None:
        (self._folder / "start").touch()
        # Loading memray takes a second or more, which a short window cannot spare.
        window.is_loading = True
        await_condition(lambda: window.closed.is_set() or self._has_begun, _ANSWER_S)
        window.is_loading = False
        loaded_s = time.time() - window.began
        window.wait_to_the_end(lambda: self._has_failed, later_by_s=min(loaded_s, _ANSWER_S))
        (self._folder / "stop").touch()
        await_condition(lambda: not self._is_busy, _ANSWER_S)

    @property
    def _has_begun(self) -> bool:
        return any(journal.event("tracking", "missing", "failed") for journal in self._journals())

    @property
    def _has_failed(self) -> bool:
        return all(journal.event("missing", "failed") for journal in self._journals())

    @property
    def _is_busy(self) -> bool:
        """Whether some process is tracking, or about to."""
        return any(journal.is_busy for journal in self._journals())

    def readers(self) -> list[list[str]]:
        commands = []
        for journal in self._worth_reading():
            tracking = journal.event("tracking")
            # A program that embeds Python may give itself as the executable.
            python = tracking["python"] if "python" in Path(tracking["python"] or "").name else sys.executable
            files = (str(journal.path.with_suffix(suffix)) for suffix in (".bin", ".stacks"))
            commands.append([python, "-I", str(_INJECTED / "reader.py"), *files, tracking["cwd"], *tracking["path"]])
        return commands

    def collect(self) -> Capture:
        if profiles := [profile for journal in self._worth_reading() if (profile := _load(journal))]:
            return Capture(profiles)
        journals = self._journals()
        for journal in journals:
            if missing := journal.event("missing"):
                python = missing["python"]
                raise NoProfile(f"{python} has no memray. Install it there: {python} -m pip install '{_REQUIREMENT}'")
            if failed := journal.event("failed"):
                raise NoProfile(f"memray could not track {failed['python']}: {failed['error']}.")
        if journals:
            raise NoProfile("memray left no capture that could be read.")
        raise NoProfile(NO_PYTHON)

    def _worth_reading(self) -> list[Journal]:
        tracked = [journal for journal in self._journals() if journal.event("tracking")]
        if not self._tree:
            return tracked[:1]
        longest_s = max((journal.span_s for journal in tracked), default=0)
        lasting = [journal for journal in tracked if journal.span_s >= _SHORTEST_SHARE * longest_s]
        return sorted(lasting, key=lambda journal: -journal.rise)[:_MOST_CAPTURES]

    def _journals(self) -> list[Journal]:
        """The oldest process first."""
        journals = [Journal(path, read_points(path)) for path in sorted(self._mailbox.answers_folder.glob("*.jsonl"))]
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
        [stack for stack in stacks if not any(Path(frame.file).name.startswith("_harness_") for frame in stack.frames)],
        saw_the_end=journal.event("stopped").get("why") != "request",
        live=journal.curve("live"),
        resident=journal.curve("resident"),
        interpreter=interpreter_of(told),
    )
