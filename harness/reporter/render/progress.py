"""Shows what is running: one live line on a terminal, a few plain ones in a CI log. All of it goes to stderr."""

import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Protocol

from harness.model.plan import WorkloadPlan
from harness.model.result import RunResult, WorkloadResult
from harness.reporter.content.outline import Outline
from harness.reporter.content.verdict_words import badge
from harness.reporter.render.terminal import Printer
from harness.text.printing import one_line
from harness.text.units import format_duration, format_size

# Some CI services end a job that prints nothing for ten minutes.
_HEARTBEAT_S = 300.0
_ACTIVITY_S = 3.0
_REFRESHES_PER_S = 2
_MOST_PROCESSES = 4


class Running(Protocol):
    @property
    def plan(self) -> WorkloadPlan: ...

    @property
    def doing(self) -> str: ...

    @property
    def activity(self) -> str | None: ...

    @property
    def left_s(self) -> float | None: ...

    @property
    def memory_now(self) -> Mapping[str, float]: ...


class Progress:
    def __init__(self, count: int) -> None:
        self._count = count
        self._number = 1
        self._printer = Printer(stderr=True)

    def again(self) -> "Progress":
        """For a workload's second run, which is not one of those counted."""
        return Progress(1)

    def say(self, text: str) -> None:
        with suppress(OSError):  # a closed terminal must not cost the run
            self._printer.line(one_line(text))

    def verdicts(self, run: RunResult) -> None:
        """Before a diagnosis, which changes none of them."""
        for problem in Outline(run).problems:
            self.say(f"{problem.status.upper()} {problem.title}: {problem.message.partition('. ')[0].rstrip('.')}.")

    def ended(self, workload: WorkloadResult) -> None:
        took = f" ({format_duration(workload.duration_s)})" if workload.duration_s else ""
        self.say(f"{self._title(workload.name)}: {badge(workload)}{took}")
        self._number += 1

    @contextmanager
    def showing(self, running: Running) -> Iterator[None]:
        with self._live_line(running) if sys.stderr.isatty() else self._plain_lines(running):
            yield

    @contextmanager
    def _live_line(self, running: Running) -> Iterator[None]:
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        live = Live(
            get_renderable=lambda: Text(self._state(running)),
            console=Console(stderr=True),
            refresh_per_second=_REFRESHES_PER_S,
            transient=True,
            redirect_stdout=False,
        )
        live.start()
        try:
            yield
        finally:
            with suppress(OSError):
                live.stop()

    @contextmanager
    def _plain_lines(self, running: Running) -> Iterator[None]:
        stated = running.plan.stated_seconds
        self.say(
            f"{self._title(running.plan.name)}: started" + (f", for up to {format_duration(stated)}" if stated else "")
        )
        ended = threading.Event()

        def beat() -> None:
            said_at, activity = time.monotonic(), None
            while not ended.wait(min(_ACTIVITY_S, _HEARTBEAT_S)):
                if running.activity not in (None, activity) or time.monotonic() >= said_at + _HEARTBEAT_S:
                    said_at, activity = time.monotonic(), running.activity
                    self.say(self._state(running))

        threading.Thread(target=beat, name="heartbeat", daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def _title(self, name: str) -> str:
        return f"[{self._number}/{self._count}] {name}"

    def _state(self, running: Running) -> str:
        memory = [f"{name} {format_size(size)}" for name, size in running.memory_now.items()]
        left_s = running.left_s
        parts = [
            running.doing,
            ", ".join(memory[:_MOST_PROCESSES]) + ", ..." * (len(memory) > _MOST_PROCESSES),
            "" if left_s is None else f"{format_duration(round(left_s))} left",
        ]
        return one_line(f"{self._title(running.plan.name)}: {' | '.join(filter(None, parts))}")
