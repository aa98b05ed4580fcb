"""What the second run asks of a profiler, and what it gives one to work with."""

import json
import re
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from harness.meter.live.blocks import Block
from harness.meter.live.reader import NoFigure, count_blocks
from harness.model.plan import ProcessPlan
from harness.model.runtime import Runtime
from harness.profilers.profile import Capture, Frame, Interpreter, Stack
from harness.runtimes.detect import program_of, runtime_of
from harness.runtimes.hook import Hook
from harness.runtimes.mailbox import Mailbox, Message, is_alive

# A program that ends by itself gives no notice, so the last moment comes before its expected end.
_LAST_MOMENT = 0.85
_LEAST_GAP = 0.3  # of the planned one: after a long pause the program still gets to work between two moments
_POLL_S = 0.05
_FIRST_ANSWER_S = 2.0

NO_PYTHON = (
    "No Python loaded the profiler. It needs Python 3.7 or later, started by the command itself, "
    "without -I, -E or -S and with PYTHONPATH kept, and it starts after warm-up."
)
NO_NODE = (
    "No Node answered the profiler. Its start script must keep NODE_OPTIONS, and its event loop must not be blocked."
)


@dataclass(frozen=True)
class Case:
    """What the run that failed tells about one server or client."""

    plan: ProcessPlan
    home: Path  # the user's files are named relative to it
    runtimes: frozenset[Runtime]  # of the members that grew
    resources: frozenset[str]  # that failed; "memory" stands for the live heap too
    expected_s: float  # about how long it can be profiled after its warm-up
    warmup_share: float
    rate: float  # bytes a second
    has_unjoined_threads: bool = False

    def leaks_memory_in(self, runtime: Runtime) -> bool:
        return "memory" in self.resources and runtime in self.runtimes


@dataclass
class Window:
    """The time in which a process is profiled: from the end of its warm-up, until it is closed."""

    expected_s: float
    longest_s: float
    members: Callable[[], Sequence[int]]  # the ids of its tree just now, the largest first
    values: Mapping[str, str]  # for the slots of its templates
    holding_the_load: Callable[[], AbstractContextManager[None]]  # the other processes' clients stand still meanwhile
    # Whether so many bytes are most of what it has gained from the beginning until that time.
    is_most_of_the_growth: Callable[[float, float], bool] = lambda size, until: False
    on_malloc: Callable[[], Sequence[int]] = list  # the members whose blocks can be counted, also on a host
    count_blocks: Callable[[int], Counter[Block] | NoFigure] = count_blocks
    is_abandoned: Callable[[], bool] = bool  # the harness got a signal
    pauses: list[float] = field(default_factory=list)  # for which the profilers stopped it
    is_loading: bool = False  # a profiler, in the program
    is_clear: bool = False  # a profiler has the answer
    began: float = field(default_factory=time.time)
    closed: threading.Event = field(default_factory=threading.Event)
    closed_at: float | None = None
    disturbances: int = 0
    _series: list[int] = field(default_factory=list)  # of moments, under way

    def close(self) -> None:
        self.closed_at = self.closed_at or time.time()
        self.closed.set()

    def followed(self, runtime: Runtime, so_far: Sequence[int], most: int) -> list[int]:
        """The processes of that runtime to look into: those of before, and then the largest others."""
        running = [pid for pid in self.members() if runtime_of(pid) is runtime]
        return sorted(running, key=lambda pid: pid not in so_far)[:most]

    def gap_s(self, count: int) -> float:
        return _LAST_MOMENT * self.expected_s / (count - 1)

    def moments(self, count: int) -> Iterator[int]:
        """Their numbers, evenly spaced in time. If it is closed early, the last comes at once."""
        gap_s = self.gap_s(count)
        self._series.append(count)
        try:
            for number in range(count):
                if number and self.closed.wait(max(self.began + number * gap_s - time.time(), _LEAST_GAP * gap_s)):
                    yield from [count - 1] * (not self.is_abandoned())
                    return
                yield number
        finally:
            self._series.remove(count)

    def wait_to_the_end(self, or_until: Callable[[], object] = lambda: False, later_by_s: float = 0) -> None:
        """Also of another profiler's moments, so that both see the same work."""
        while time.time() < self.began + self.longest_s + later_by_s or self._series:
            if or_until() or self.closed.wait(2 * _POLL_S):
                return

    @contextmanager
    def disturbing(self) -> Iterator[None]:
        """The tree's memory is not the program's own meanwhile."""
        self.disturbances += 1
        try:
            yield
        finally:
            self.disturbances -= 1


class Profiler(ABC):
    name: ClassVar[str]  # for the report: "In 20 s under memray"
    slowdown: ClassVar[int]  # at worst; time limits are multiplied by it
    notice: ClassVar[str] = ""  # what it does to a process that was running already
    works_in_containers: ClassVar[bool] = True  # it needs no program or library from this machine there

    @abstractmethod
    def __init__(self, case: Case, folder: Path) -> None:
        """The folder is its own, and is deleted afterwards. Raises NoProfile."""

    @staticmethod
    @abstractmethod
    def fits(case: Case) -> bool: ...

    @property
    def hook(self) -> Hook | None:
        return None

    def wrap(self, process: ProcessPlan) -> ProcessPlan:
        """The process as it is to be started, where a hook is not enough."""
        return process

    def tidy(self) -> None:  # noqa: B027
        """Called often from the process's start to its end, for one that writes more than it needs to keep."""

    def is_still_starting(self, pids: Sequence[int]) -> bool:
        """Asked of a tree whose warm-up should be over."""
        return False

    @abstractmethod
    def observe(self, window: Window) -> None:
        """In a thread of its own. It returns when it has seen enough, or soon after the window is closed."""

    def readers(self) -> Sequence[Sequence[str]]:
        """The commands to run once the process has ended, before `collect`."""
        return []

    @abstractmethod
    def collect(self) -> Capture:
        """Raises NoProfile."""


def as_it_sees(path: Path) -> str:
    """A process with files of its own has another name for what we reach through /proc."""
    return re.sub(r"^/proc/\d+/root", "", str(path))


def await_condition(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (is_met := bool(condition())) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    return is_met


def stacks_over_time(points: Sequence[Counter[Any]], frames_of: Callable[[Any], Sequence[Frame]]) -> list[Stack]:
    """From what each stack held at each moment, to what it gained since the first."""
    stacks = []
    for key in dict.fromkeys(key for point in points for key in point):
        held = np.array([point[key] for point in points], dtype=float)
        if (gained := np.maximum(held - held[0], 0)).any():
            stacks.append(Stack(tuple(frames_of(key)), gained))
    return stacks


def ask_and_wait(mailbox: Mailbox, pids: Sequence[int], seconds: float, **question: object) -> list[float]:
    """Until each thread that has a hook has answered or ended. A process that never answered gets only a moment.

    Returns the pauses that they tell of.
    """
    began = time.monotonic()

    def has_answered(answers: list[Message], pid: int) -> bool:
        threads = [answer for answer in answers if answer["pid"] == pid and is_alive(answer)]
        if not threads:
            return program_of(pid) is None or time.monotonic() > began + _FIRST_ANSWER_S
        # One that has not taken the question up by now is blocked.
        is_late = time.monotonic() > began + _FIRST_ANSWER_S
        return all(not each.get("busy") and (is_late or each["number"] == mailbox.number) for each in threads)

    mailbox.ask(pids=list(pids), takes_long=True, **question)
    await_condition(lambda: all(map(partial(has_answered, mailbox.answers()), pids)), seconds)
    return [each["pause_s"] for each in mailbox.answers() if each["number"] == mailbox.number and "pause_s" in each]


def read_points(path: Path) -> list[Message]:
    """One a line. The last may be half written."""
    points: list[Message] = []
    with suppress(OSError, ValueError):
        points += map(json.loads, path.read_bytes().splitlines())
    return points


def interpreter_of(told: Mapping[str, Any]) -> Interpreter:
    return Interpreter(
        Path(told["python"] or ""), told["version"], Path(told["stdlib"]), Path(told["cwd"]), told["runs_text"]
    )
