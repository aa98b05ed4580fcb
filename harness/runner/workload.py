"""Runs one workload from setup to teardown."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from harness.model.plan import WorkloadPlan
from harness.model.record import Ending, ProcessRecord, WorkloadRecord
from harness.model.signals import ServerPhase
from harness.runner import stopping
from harness.runner.clock import RoundClock, look_times
from harness.runner.ledger import Ledger
from harness.runner.load import LoadCounter
from harness.runner.lull import Lull
from harness.runner.process import ManagedProcess
from harness.runner.readiness import await_ready
from harness.runner.steps import Steps
from harness.runner.strays import end_strays
from harness.runner.watchdog import Over, Watchdog
from harness.runtimes.hook import Hook
from harness.sampler.loop import Sampler
from harness.scenario.digest import digest_of
from harness.targets.endings import Broken, OomCounter
from harness.targets.supervised import Supervised
from harness.targets.waiting import NEVER, TORN_DOWN_AFTER_SIGNAL_S, Waiter, in_seconds
from harness.targets.workspace import Workspace
from harness.text.printing import printable

_RUNAWAY_GRACE_S = 0.5
_SHORTEST_TEARDOWN_S, _LONGEST_TEARDOWN_S = 10.0, 600.0
_MOST_NOTES = 20


class Phase(Enum):
    SETUP = "setting up"
    STARTING = "starting"
    WARMING = "making the cases of its API, and sending each once"
    RUNNING = "running"
    EXTENDED = "running until sure"
    STOPPING = "stopping"
    TEARDOWN = "tearing down"


@dataclass(frozen=True)
class Callbacks:
    on_begin: Callable[[WorkloadRecord], None] = lambda _: None  # what to say if the harness is killed from now on
    is_unsure: Callable[[WorkloadRecord, float], bool] = lambda *_: False  # whether to go on, with this share done
    has_small_rise: Callable[[WorkloadRecord], bool] = lambda _: False  # that overtime could tell more of
    has_late_rise: Callable[[WorkloadRecord], bool] = lambda _: False  # that leaves its verdict open
    is_over: Callable[[], bool] = lambda: False  # whether to end now; asked whenever the waiter is woken
    before_teardown: Callable[[], None] = lambda: None  # all has been stopped, and the scratch folder still exists
    before_stop: Callable[[], None] = lambda: None  # all went well, and what still runs is about to be stopped


def planned_record(plan: WorkloadPlan, ending: Ending, reason: str | None) -> WorkloadRecord:
    """All that is known of a workload before it runs."""
    return WorkloadRecord(
        name=plan.name,
        ending=ending,
        ending_reason=reason,
        description=plan.description,
        owner=list(plan.owner),
        control=plan.control,
        # Nothing is known of how a process that we only attach to was started.
        settings=None if any(process.was_running for process in plan.processes) else digest_of(plan),
        manners=", ".join(filter(None, (each.http.manners for each in plan.clients if each.http))) or None,
        looks=max(len(look_times(plan.duration)), 1),
    )


class WorkloadRun:
    """It observes, and gives no verdict."""

    def __init__(
        self,
        plan: WorkloadPlan,
        folder: Path,
        waiter: Waiter,
        callbacks: Callbacks,
        hooks: Mapping[str, Sequence[Hook]] | None = None,
    ) -> None:
        """`folder` is the workload's own, directly in the run's. `hooks` are the profilers', by process."""
        self._hooks = hooks or {}
        self.plan = plan
        self.phase = Phase.SETUP
        self.processes: list[ManagedProcess] = []
        self.clock: RoundClock | None = None
        self._folder, self._waiter, self._callbacks = folder, waiter, callbacks
        self._starting = ""
        self._watchdog = Watchdog(
            plan,
            waiter,
            doing=lambda: self.doing,
            is_over=callbacks.is_over,
            goes_on=self._goes_on,
            has_small_rise=self._has_small_rise,
            has_late_rise=lambda: callbacks.has_late_rise(self._record_so_far()),
        )
        self._wait = self._watchdog.wait
        self._under_way_s: float | None = None
        self._done_before_calm: int | None = None
        self._problems: list[str] = []
        self._notes: list[str] = []
        self._ledger = Ledger([], {})

    @property
    def is_under_way(self) -> bool:
        """Whether the servers are ready, and nothing is being stopped yet."""
        return self.phase in (Phase.RUNNING, Phase.EXTENDED)

    @property
    def values(self) -> Mapping[str, str]:
        """For the slots of its templates, once it has begun."""
        return self._workspace.values

    @property
    def activity(self) -> str | None:
        """What takes long just now, such as a pull."""
        return self._workspace.activity if self.processes else None

    @property
    def doing(self) -> str:
        if self.activity:
            return self.activity
        if self.phase is Phase.STARTING:
            return f"starting {self._starting}"
        return f"{self.phase.value}, in {self.clock.label}" if self.clock and self.is_under_way else self.phase.value

    @property
    def memory_now(self) -> dict[str, float]:
        readings = ((process.plan.name, process.recorder.latest) for process in self.processes)
        return {name: reading.memory for name, reading in readings if reading}

    @property
    def left_s(self) -> float | None:
        """At most, as far as one can tell."""
        return self._watchdog.left_s

    def run(self) -> WorkloadRecord:
        began = time.monotonic()
        try:
            self._workspace = Workspace(self.plan, self._folder, self._waiter)
        except OSError as error:
            return planned_record(self.plan, Ending.BROKE, f"Could not prepare its folders: {error}.")
        self._sampler = Sampler(self.plan.interval_s, self._waiter.wake, self.plan.abort_above_bytes)
        steps, oom = Steps(self._workspace), OomCounter()
        orphaned_before = Supervised.orphaned_trees
        try:
            self._attempt(lambda: self._work(steps))
        finally:
            self._attempt(self._stop)
            self._attempt(lambda: self._notes.extend(stopping.sweep({**self._workspace.lingering}, self._waiter)))
            self._attempt(lambda: self._notes.extend(self._workspace.let_go()))
            self._attempt(self._callbacks.before_teardown)
            self._attempt(lambda: self._tear_down(steps))
            self._notes += steps.close()
            if Supervised.orphaned_trees > orphaned_before:
                seen = [stray for process in self.processes for stray in process.strays]
                self._notes += end_strays(seen, self._workspace.values["artifacts"])
            self._notes += [note for process in self.processes for note in process.notes_on_segments()] + oom.notes()
            record = self._conclude(time.monotonic() - began, steps)
        return record

    def _record_so_far(self) -> WorkloadRecord:
        record = planned_record(self.plan, Ending.INTERRUPTED, "Cut short while it ran.")
        loads = [process.counter for process in self.processes if isinstance(process.counter, LoadCounter)]
        return record.replace(
            processes=list(map(self._record_of, self.processes)),
            work=self._ledger.total,
            requests=[kind for load in loads for kind in load.requests()],
            done_before_calm=self._done_before_calm,
            connections=sum(load.connections for load in loads) if loads else None,
        )

    def _record_of(self, process: ManagedProcess) -> ProcessRecord:
        work, is_shared = self._ledger.work_of(process)
        record = process.record().replace(work=work, work_is_shared=is_shared and work is not None)
        is_wanted = process.plan.foreground and self._problems  # nobody has seen its output
        return record.replace(log_tail=process.log.tail()) if is_wanted and process.log else record

    def _attempt(self, stage: Callable[[], None]) -> None:
        try:
            stage()
        except Broken as broken:
            self._problems.append(str(broken))
        except OSError as error:
            self._problems.append(f"The harness could not go on: {error}.")

    def _work(self, steps: Steps) -> None:
        done, lull = self.work_done if self.plan.counts_work else None, Lull()
        self.processes = [
            ManagedProcess(plan, self._workspace, self._sampler, done, self._hooks.get(plan.name, ()), lull)
            for plan in self.plan.processes
        ]
        lull.switches = [process.hold_load for process in self.processes if process.plan.http]
        self._ledger = Ledger(self.processes, self._workspace.values)
        self._servers, self._clients = (
            self.processes[: len(self.plan.servers)],
            self.processes[len(self.plan.servers) :],
        )
        if rounds := self.plan.rounds:
            self.clock = RoundClock(rounds, self._sampler, self._waiter.wake)
            for process in self.processes:
                if rounds.marker and process.plan.name == rounds.source:
                    process.watch(rounds.marker, self.clock.end_round)
        for server in self._servers:
            server.watch_for_ready_line(self._servers)
        self._callbacks.on_begin(self._record_so_far())
        self._watchdog.watch(self.processes, self._sampler, self.clock)
        with suppress(Over):
            for failure in steps.run("setup", self.plan.setup, self._wait):
                raise failure
            for process in self.processes:
                process.prepare_place(self._wait)
            self._start_servers(steps)
            if any(client.plan.http and client.plan.http.openapi for client in self._clients):
                self.phase = Phase.WARMING
            else:
                self._get_under_way()
            self._run_clients()
        if not self._watchdog.abort_reason and self._waiter.signal is None:
            self._callbacks.before_stop()

    def _get_under_way(self) -> None:
        self._watchdog.begin_duration()
        self.phase = Phase.RUNNING
        for server in self._servers:
            server.recorder.phase = ServerPhase.LOADED if self._clients else ServerPhase.READY

    def work_done(self, process: ManagedProcess) -> int | None:
        return self._ledger.done_so_far(process) if self._watchdog.under_way_at != NEVER else None

    def _start_servers(self, steps: Steps) -> None:
        for server in self._servers:
            self.phase, self._starting = Phase.STARTING, server.plan.name
            server.start()
            server.locate(self._wait)
            if server.plan.ready:
                await_ready(server, server.plan.ready, self._workspace, self._wait)
            for failure in steps.run("prepare", server.plan.prepare, self._wait, server.plan):
                raise failure

    def _run_clients(self) -> None:
        clock = self.clock
        if clock:
            clock.begin()
        if clock and not clock.rounds.marker:
            while not clock.is_done:
                self._workspace.values["round"] = str(clock.completed + 1)
                self._run_clients_once()
                clock.end_round()
                self._notes += stopping.sweep_processes(self._clients, self._waiter)
                del self._notes[_MOST_NOTES:]
        elif self._clients:
            self._run_clients_once()
            if clock and clock.rounds.count:
                self._watchdog.await_last_marker(clock)
        else:
            self._wait(lambda: clock and clock.is_done)

    def _run_clients_once(self) -> None:
        for client in self._clients:
            client.start()
        for client in self._clients:
            client.locate(self._wait)
        if self.phase is Phase.WARMING:
            loads = [(each, each.counter) for each in self._clients if isinstance(each.counter, LoadCounter)]
            self._wait(lambda: all(load.is_warm or not client.is_running for client, load in loads))
            self._get_under_way()
        if awaited := [client for client in self._clients if not client.plan.is_endless_load]:
            self._wait(lambda: not any(client.is_running for client in awaited))
        else:
            self._wait(lambda: self.clock and self.clock.is_done)

    def _has_small_rise(self) -> bool:
        if has_one := self._callbacks.has_small_rise(record := self._record_so_far()):
            self._done_before_calm = sum(kind.done for kind in record.requests)
        return has_one

    def _goes_on(self, share_done: float) -> bool:
        if is_unsure := self._callbacks.is_unsure(self._record_so_far(), share_done):
            self.phase = Phase.EXTENDED
        return is_unsure

    def _stop(self) -> None:
        if self.is_under_way:
            self._under_way_s = round(time.monotonic() - self._watchdog.under_way_at, 3)
        self.phase = Phase.STOPPING
        hurried = self._watchdog.abort_reason or self._waiter.signal is not None
        for process in self.processes:
            if process.counter:
                process.counter.finish()
        self._sampler.close(last_sample=self._waiter.signal is None)
        if not self.processes:
            return
        # In good order: the clients, then the servers from last to first. In a hurry, all at once.
        groups = [self.processes] if hurried else [self._clients, *([server] for server in reversed(self._servers))]
        for group in groups:
            self._notes += stopping.stop(
                group, self._waiter, _RUNAWAY_GRACE_S if self._watchdog.abort_reason else NEVER
            )

        if (
            not self._problems
            and not self._watchdog.abort_reason
            and self._under_way_s is not None
            and not self._callbacks.is_over()
        ):
            for process in (process for process in self.processes if not process.error):
                process.check_counts()
            for client, what_it_did in self._ledger.loads_gone_astray():
                if not client.error:
                    client.blame(what_it_did)
        if not self._problems:
            self._problems += filter(None, (process.error for process in self.processes))

    def _tear_down(self, steps: Steps) -> None:
        self.phase = Phase.TEARDOWN
        deadline = in_seconds(min(max(self.plan.timeout_s or NEVER, _SHORTEST_TEARDOWN_S), _LONGEST_TEARDOWN_S))

        def wait(condition: Callable[[], bool]) -> None:
            self._waiter.wait(condition, deadline, after_signal_s=TORN_DOWN_AFTER_SIGNAL_S)

        # After an earlier failure, teardown often fails only because of it.
        failures = steps.run("teardown", self.plan.teardown, wait)
        if self._problems:
            steps.failed_logs.pop("teardown", None)
        (self._notes if self._problems else self._problems).extend(map(str, failures))

    def _conclude(self, duration_s: float, steps: Steps) -> WorkloadRecord:
        clock = self.clock
        if clock and not clock.completed and not self._problems and not self._watchdog.abort_reason:
            self._problems.append("No round was completed. Check the marker, or lengthen the duration.")
        for process in self.processes:
            process.close()
            if process.recorder.error and process.recorder.error not in self._problems:
                self._problems.append(process.recorder.error)
        artifacts = []
        with suppress(OSError):
            artifacts = self._workspace.close()

        if self._problems:
            ending = Ending.INTERRUPTED if self._watchdog.was_interrupted else Ending.BROKE
        else:
            ending = Ending.ABORTED if self._watchdog.abort_reason else Ending.COMPLETED
        duration = None if self._waiter.signal else self.plan.duration
        return self._record_so_far().replace(
            under_way_s=self._under_way_s,
            expected_s=duration.min_s if duration and not (clock and clock.is_done) else None,
            required_s=duration.min_s if duration and duration.is_range else None,
            ending=ending,
            ending_reason=printable(" ".join(filter(None, [self._watchdog.abort_reason, *self._problems]))) or None,
            duration_s=round(duration_s, 3),
            rounds=clock.completed if clock else None,
            step_logs=steps.failed_logs,
            artifacts=artifacts,
            notes=list(map(printable, self._notes)),
        )
