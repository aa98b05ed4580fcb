"""One more run of a workload, with some of its processes under profilers. It writes only into a scratch folder."""

import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from harness.diagnosis.pace import Pace
from harness.diagnosis.ranking import late_rise
from harness.diagnosis.schedule import Schedule
from harness.model.places import Here, Host
from harness.model.plan import Duration, ProcessPlan, WorkloadPlan
from harness.model.record import WorkloadFacts, WorkloadRecord
from harness.profilers.blocks import ON_MALLOC
from harness.profilers.profile import Readings
from harness.profilers.profiler import Profiler, Window
from harness.runner.process import ManagedProcess
from harness.runner.workload import Callbacks, WorkloadRun
from harness.targets.auxiliary import AuxiliaryCommand
from harness.targets.supervised import Launch
from harness.targets.waiting import NEVER, Waiter, in_seconds
from harness.text.printing import last_lines
from harness.text.units import format_duration, format_size

_POLL_S = 0.1
_SLOWEST_INTERVAL_S = 0.25
_LAST_LOOK_S = 120.0  # for the profilers to finish, once the workload is over
_SPARE_S = 120.0  # for their pauses
_ANSWERED_S = 0.2  # for the requests that are under way when the clients are held
_UNDOING_S = 2.0  # after a signal
_LONGEST_START_S, _SPARE_START_S = 1800.0, 30.0
_READING_S, _READING_ONCE_CLEAR_S = 300.0, 15.0
_MOST_OF_THE_GROWTH = 0.5
_MOST_DISK_BYTES = 2e9
_MOST_SHARE_OF_FREE_DISK = 0.25
_MOST_FAILED = 0.5
_PROFILERS_BYTES = 512e6


@dataclass
class ProfiledProcess:
    name: str
    schedule: Schedule
    pace: Pace
    profilers: Sequence[Profiler]
    grown: Sequence[int] = ()  # of one that was running already: the members to look into
    window: Window | None = None  # from the end of its warm-up
    observers: list[threading.Thread] = field(default_factory=list)
    memory: list[tuple[float, float]] = field(default_factory=list)  # seconds since the epoch, and bytes

    @property
    def memory_readings(self) -> Readings:
        return Readings(*np.array(self.memory, dtype=float).reshape(-1, 2).T)

    @property
    def is_observed(self) -> bool:
        return any(observer.is_alive() for observer in self.observers)

    def is_most_of_the_growth(self, size: float, until: float) -> bool:
        assert self.window is not None
        began, pace = self.window.began, self.pace
        whole = pace.to_explain(late_rise(self.memory_readings, began, until) or 0, began, until)
        return bool(pace.rate) and size >= _MOST_OF_THE_GROWTH * whole


class ProfiledRun:
    def __init__(
        self,
        plan: WorkloadPlan,
        judged: WorkloadFacts,
        profiled: Sequence[ProfiledProcess],
        scratch: Path,
        waiter: Waiter,
        say: Callable[[str], None],
    ) -> None:
        """`say` is told of each stage."""
        self._tell, self._warm_by = say, NEVER
        self.profiled = profiled
        self.remarks: list[str] = []  # what went wrong, or cut it short
        self._scratch, self._waiter = scratch, waiter
        self._disk_bytes = min(_MOST_DISK_BYTES, _MOST_SHARE_OF_FREE_DISK * shutil.disk_usage(scratch).free)
        self._is_over = False
        self._one_pause = threading.Lock()
        hooks = {each.name: [profiler.hook for profiler in each.profilers if profiler.hook] for each in profiled}
        callbacks = Callbacks(
            is_over=lambda: self._is_over, before_stop=self._stop_observing, before_teardown=self._read
        )
        self.running = WorkloadRun(self._derive(plan, judged), scratch / "run", waiter, callbacks, hooks)

    def run(self, then: Callable[[], None]) -> WorkloadRecord:
        """`then` is called once the profiles are there, and before what setup has built is removed."""
        self._then = then
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="diagnosis", daemon=True)
        if not any(each.was_running for each in self.running.plan.processes):
            self._say("starting and warming up", self._starting_s)
        self._warm_by = in_seconds(self._starting_s)
        self._watcher.start()
        try:
            return self.running.run()
        finally:
            self._stop_watching()

    def _say(self, stage: str, limit_s: float) -> None:
        self._tell(f"Diagnosis: {stage} (at most {format_duration(round(limit_s))})")

    def _derive(self, plan: WorkloadPlan, judged: WorkloadFacts) -> WorkloadPlan:
        """The same work, with more patience for each step, and a time limit for the whole."""
        profilers = {each.name: each.profilers for each in self.profiled}
        slowdown = max(profiler.slowdown for group in profilers.values() for profiler in group)

        def derive(process: ProcessPlan) -> ProcessPlan:
            ready = process.ready and replace(process.ready, timeout_s=process.ready.timeout_s * slowdown)
            process = replace(process, ready=ready, sampler="proc", heap="off", foreground=False)
            if http := process.http:  # a pause is no failure of the load
                # But where requests failed, the leak may be in those that timed out.
                has_failed = any(each.failed for each in judged.requests if each.client == process.name)
                timeout_s = http.timeout_s * (1 if has_failed or http.is_impatient else slowdown)
                max_failed = 1 if has_failed else max(http.max_failed, _MOST_FAILED)
                process = replace(process, http=replace(http, timeout_s=timeout_s, max_failed=max_failed))
            for profiler in profilers.get(process.name, ()):
                process = profiler.wrap(process)
            return process

        schedules = [each.schedule for each in self.profiled]
        outside_s = max((judged.duration_s or 0) - min(each.span_s for each in schedules), 0)
        warming_s = min(slowdown * max(each.warmup_s for each in schedules), _LONGEST_START_S)
        self._starting_s = 2 * outside_s + warming_s + _SPARE_START_S
        timeout_s = self._starting_s + max(each.window_s for each in schedules) + _SPARE_S
        rounds = plan.rounds and replace(plan.rounds, timeout_s=(plan.rounds.timeout_s or 0) * slowdown or None)
        names = dict.fromkeys(group[0].name for group in profilers.values())
        limit = plan.abort_above_bytes
        # Snapshots and forked copies count as the workload's memory.
        room = min(max(limit or 0, _PROFILERS_BYTES), psutil.virtual_memory().available / 4)
        return replace(
            plan,
            name=f"{plan.name}, {'now' if plan.processes[0].was_running else 'again'} under {' and '.join(names)}",
            servers=tuple(map(derive, plan.servers)),
            clients=tuple(map(derive, plan.clients)),
            interval_s=min(plan.interval_s, _SLOWEST_INTERVAL_S),
            duration=plan.duration and Duration(timeout_s, timeout_s),  # the profilers end it
            rounds=rounds,
            timeout_s=timeout_s,
            abort_above_bytes=limit and limit + room,
        )

    def _watch(self) -> None:
        while not self._ended.wait(_POLL_S):
            with suppress(OSError):  # a full disk, say: the time limit still holds
                processes = {process.plan.name: process for process in self.running.processes}
                for each in self.profiled:
                    if each.name in processes:
                        self._tend(each, processes[each.name])
                if not self._is_over and self._used_bytes() > self._disk_bytes:
                    self.remarks.append(f"Profiling ended early, at its {format_size(self._disk_bytes)} of disk.")
                    self._is_over = True
                is_late = time.monotonic() > self._warm_by
                self._is_over |= all(not each.is_observed if each.window else is_late for each in self.profiled)
            self._waiter.wake()

    def _tend(self, profiled: ProfiledProcess, process: ManagedProcess) -> None:
        origin, reading, window = process.recorder.origin, process.recorder.latest, profiled.window
        for profiler in profiled.profilers:
            profiler.tidy()
        if reading and process.is_running and not (window and window.disturbances):
            profiled.memory.append((time.time(), reading.memory))
        clock = self.running.clock
        done = self.running.work_done(process) if profiled.pace.per == "request" else clock and clock.completed
        profiled.pace.done += [(time.time(), done)] if isinstance(done, int) else []
        if window and not process.is_running:
            window.close()
        if window or origin is None or not self.running.is_under_way:
            return
        if process.plan.was_running and not (reading and any(member.runtime for member in reading.members)):
            return
        timing = profiled.schedule
        if time.monotonic() >= origin + timing.warmup_s and (not clock or clock.completed >= timing.warmup_rounds):
            may_wait = not process.plan.was_running and time.monotonic() < self._warm_by - _SPARE_START_S / 3
            if may_wait and any(profiler.is_still_starting(_members(process)) for profiler in profiled.profilers):
                return
            # Work of a fixed size takes longer under a profiler.
            longest_s = timing.expected_s if self.running.plan.duration else timing.window_s
            window = Window(
                timing.expected_s,
                longest_s,
                lambda: [pid for pid in profiled.grown if pid in _members(process)] or _members(process),
                self.running.values,
                partial(self._holding_the_load, process),
                profiled.is_most_of_the_growth,
                partial(_on_malloc, process, profiled.grown),
                process.count_blocks,
                lambda: self._waiter.signal is not None,
            )
            names = " and ".join(profiler.name for profiler in profiled.profilers)
            self._say(
                f"looking into {profiled.name} with {names}, for about {format_duration(timing.expected_s)}",
                longest_s + _SPARE_S,
            )
            if process.plan.was_running:
                self._tell(f"Diagnosis: {profiled.profilers[0].notice}.")
            for profiler in profiled.profilers:
                observer = threading.Thread(target=self._observe, args=[profiler, window], name="profiler", daemon=True)
                profiled.observers.append(observer)
            profiled.window = window
            for observer in profiled.observers:
                observer.start()

    def _observe(self, profiler: Profiler, window: Window) -> None:
        try:
            profiler.observe(window)
        except Exception as error:
            self.remarks.append(f"Profiling under {profiler.name} failed: {error!r}.")

    @contextmanager
    def _holding_the_load(self, paused: ManagedProcess) -> Iterator[None]:
        """A client that stands still while its server does has no request to time out."""
        clients = [each for each in self.running.processes if each.plan.role == "client" and each is not paused]
        # Only our own descendants are ever signalled.
        pids = [pid for client in clients if isinstance(client.plan.place, Here) for pid in _members(client)]
        with self._one_pause:
            try:
                _signal(pids, signal.SIGSTOP)
                time.sleep(_ANSWERED_S if pids else 0)
                yield
            finally:
                _signal(pids, signal.SIGCONT)

    def _used_bytes(self) -> int:
        used = 0
        for path in (*self._scratch.glob("*/*.massif"), *self._scratch.glob("*/answers/*")):
            with suppress(FileNotFoundError):
                used += path.lstat().st_size
        return used

    def _stop_observing(self, patience_s: float = _LAST_LOOK_S) -> None:
        """Before any signal, since a program's own clean-up frees the leak."""
        for each in self.profiled:
            if each.window:
                each.window.close()
        undoing_s = _UNDOING_S * any(each.was_running for each in self.running.plan.processes)
        self._waiter.wait(
            lambda: not any(each.is_observed for each in self.profiled),
            in_seconds(patience_s),
            after_signal_s=undoing_s,
        )

    def _stop_watching(self) -> None:
        self._ended.set()
        self._watcher.join()

    def _read(self) -> None:
        self._stop_observing(_LAST_LOOK_S / 10)
        self._stop_watching()
        is_clear = all(each.window and each.window.is_clear for each in self.profiled)
        deadline = in_seconds(limit_s := _READING_ONCE_CLEAR_S if is_clear else _READING_S)
        self._say("reading what was captured", limit_s)
        # Without debuginfod, which would fetch symbols over the network.
        env = {name: value for name, value in os.environ.items() if not name.startswith(("DEBUGINFOD_", "HARNESS_"))}
        for command in (
            command for each in self.profiled for profiler in each.profilers for command in profiler.readers()
        ):
            if self._waiter.signal is not None:
                return
            reader = AuxiliaryCommand(Launch(command, self._scratch, env), self._waiter.wake)
            in_time = self._waiter.wait(lambda reader=reader: reader.has_ended, deadline, after_signal_s=0)  # type: ignore[misc]
            reader.close()
            if not in_time:
                self.remarks.append(f"Reading the captures took over {format_duration(limit_s)}, and was given up.")
                break
            if reader.exit_code != 0:
                self.remarks.append(f"The reader of a capture {reader.ending}: {last_lines(reader.output, 6)}")
        if self._waiter.signal is None:
            self._then()


def _members(process: ManagedProcess) -> list[int]:
    sample = process.recorder.latest
    if sample is None or sample.is_relayed:
        return []
    return [member.pid for member in sorted(sample.members, key=lambda member: -member.own)]


def _on_malloc(process: ManagedProcess, grown: Sequence[int]) -> list[int]:
    sample = process.recorder.latest
    if sample is None or (sample.is_relayed and not isinstance(process.plan.place, Host)):
        return []
    members = sorted(sample.members, key=lambda member: (member.pid not in grown, -member.own))
    return [member.pid for member in members if member.runtime in ON_MALLOC]


def _signal(pids: Sequence[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
