"""One more run of a workload, with some of its processes under a profiler. It writes only into a scratch folder."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from harness.diagnosis.schedule import Schedule
from harness.model.plan import Duration, ProcessPlan, WorkloadPlan
from harness.model.record import WorkloadRecord
from harness.model.units import format_duration, format_size
from harness.profilers.massif import Massif
from harness.profilers.memray import Memray
from harness.profilers.profile import Curve, NoProfile, Profile
from harness.runner.process import ManagedProcess
from harness.runner.workload import Hooks, WorkloadRun
from harness.targets.auxiliary import AuxiliaryCommand
from harness.targets.supervised import Launch
from harness.targets.waiting import Waiter, in_seconds

_POLL_S = 0.1
_SLOWEST_INTERVAL_S = 0.25
_ANSWER_S = 10.0  # for a Python to say that it has started, or stopped
_SPARE_S = 120.0
_LONGEST_START_S = 1800.0
_READING_S = 300.0
_MOST_DISK_BYTES = 1e9
_MOST_SHARE_OF_FREE_DISK = 0.25


@dataclass
class Target:
    name: str
    schedule: Schedule
    profiler: Memray | Massif
    started: float | None = None  # when its warm-up ended; like the times in `memory`, since the epoch
    is_done: bool = False
    memory: list[tuple[float, float]] = field(default_factory=list)

    @property
    def memory_curve(self) -> Curve:
        return Curve(*np.array(self.memory, dtype=float).reshape(-1, 2).T)

    def profiles(self) -> list[Profile]:
        """Raises NoProfile."""
        if not self.memory:
            raise NoProfile("It did not get to run.")
        return self.profiler.profiles(self.started) if isinstance(self.profiler, Massif) else self.profiler.profiles()


class ProfiledRun:
    def __init__(
        self, plan: WorkloadPlan, took_s: float, targets: Sequence[Target], scratch: Path, waiter: Waiter
    ) -> None:
        """`took_s` is how long the workload took when it was judged."""
        self.targets = targets
        self.remarks: list[str] = []  # what went wrong, or cut it short
        self._scratch, self._waiter = scratch, waiter
        self._disk_bytes = min(_MOST_DISK_BYTES, _MOST_SHARE_OF_FREE_DISK * shutil.disk_usage(scratch).free)
        self._memrays = [target.profiler for target in targets if isinstance(target.profiler, Memray)]
        self._is_over = False
        hooks = Hooks(is_over=lambda: self._is_over, before_stop=self._stop_tracking, before_teardown=self._read)
        self.running = WorkloadRun(self._derive(plan, took_s), scratch / "run", waiter, hooks)

    def run(self, then: Callable[[], None]) -> WorkloadRecord:
        """`then` is called once the profiles are there, and before what setup has built is removed."""
        self._then = then
        ended = threading.Event()
        watcher = threading.Thread(target=self._watch, args=[ended], name="diagnosis", daemon=True)
        watcher.start()
        try:
            return self.running.run()
        finally:
            ended.set()
            watcher.join()

    def _derive(self, plan: WorkloadPlan, took_s: float) -> WorkloadPlan:
        """The same work, with more patience for each step, and a time limit for the whole."""
        profilers = {target.name: target.profiler for target in self.targets}
        slowdown = max(profiler.slowdown for profiler in profilers.values())

        def derive(process: ProcessPlan) -> ProcessPlan:
            ready = process.ready and replace(process.ready, timeout_s=process.ready.timeout_s * slowdown)
            process = replace(process, ready=ready, sampler="proc")
            return profilers[process.name].wrap(process, plan) if process.name in profilers else process

        schedules = [target.schedule for target in self.targets]
        outside_s = max(took_s - min(each.span_s for each in schedules), 0)
        starting_s = min(slowdown * max(each.warmup_s for each in schedules), _LONGEST_START_S)
        rounds = plan.rounds and replace(plan.rounds, timeout_s=(plan.rounds.timeout_s or 0) * slowdown or None)
        lasted_s = plan.duration and min(max(took_s, plan.duration.min_s), plan.duration.max_s)
        return replace(
            plan,
            name=f"{plan.name}, again under {' and '.join(sorted({each.name for each in profilers.values()}))}",
            servers=tuple(map(derive, plan.servers)),
            clients=tuple(map(derive, plan.clients)),
            interval_s=min(plan.interval_s, _SLOWEST_INTERVAL_S),
            duration=Duration(lasted_s, lasted_s) if lasted_s else None,
            rounds=rounds,
            timeout_s=2 * outside_s + starting_s + max(each.window_s for each in schedules) + _SPARE_S,
        )

    def _watch(self, ended: threading.Event) -> None:
        while not ended.wait(_POLL_S):
            with suppress(OSError):  # a full disk, say: the time limit still holds
                processes = {process.plan.name: process for process in self.running.processes}
                for target in self.targets:
                    if target.name in processes:
                        self._tend(target, processes[target.name])
                if not self._is_over and self._used_bytes() > self._disk_bytes:
                    self.remarks.append(f"Profiling ended early, at its {format_size(self._disk_bytes)} of disk.")
                    self._is_over = True
                self._is_over |= all(target.is_done for target in self.targets)
            self._waiter.wake()

    def _tend(self, target: Target, process: ManagedProcess) -> None:
        now, origin, reading = time.time(), process.recorder.origin, process.recorder.reading
        if origin is None or target.is_done:
            return
        if reading and process.is_running:
            target.memory.append((now, reading.memory))
        memray = target.profiler if isinstance(target.profiler, Memray) else None
        if target.started is None:
            if time.monotonic() >= origin + target.schedule.warmup_s and self.running.is_under_way:
                target.started = now
                if memray:
                    memray.start()
            return
        tracked_s = now - target.started
        is_in_vain = memray and _ANSWER_S < tracked_s < 2 * _ANSWER_S and not memray.is_busy
        if tracked_s >= target.schedule.window_s or is_in_vain:
            target.is_done = True
            if memray:
                memray.stop()

    def _used_bytes(self) -> int:
        return sum(path.stat().st_size for kind in ("bin", "massif") for path in self._scratch.glob(f"*/*.{kind}"))

    def _stop_tracking(self) -> None:
        """Before any signal, since a program's own clean-up frees the leak."""
        for memray in self._memrays:
            memray.stop()
        self._waiter.wait(
            lambda: not any(each.is_busy for each in self._memrays), in_seconds(_ANSWER_S), after_signal_s=0
        )

    def _read(self) -> None:
        deadline = in_seconds(_READING_S)
        # Without debuginfod, which would fetch symbols over the network.
        env = {name: value for name, value in os.environ.items() if not name.startswith(("DEBUGINFOD_", "HARNESS_"))}
        for command in (command for memray in self._memrays for command in memray.readers()):
            if self._waiter.signal is not None:
                return
            reader = AuxiliaryCommand(Launch(command, self._scratch, env), self._waiter.wake)
            in_time = self._waiter.wait(lambda reader=reader: reader.has_ended, deadline, after_signal_s=0)  # type: ignore[misc]
            reader.close()
            if not in_time:
                self.remarks.append(f"Reading the captures took over {format_duration(_READING_S)}, and was given up.")
                break
            if reader.exit_code != 0:
                self.remarks.append(f"The reader of a capture {reader.ending}: {reader.output.rpartition(chr(10))[2]}")
        if self._waiter.signal is None:
            self._then()
