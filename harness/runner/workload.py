"""Runs one workload from setup to teardown."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.model.plan import WorkloadPlan
from harness.model.result import WorkloadResult
from harness.model.status import Status
from harness.model.text import printable
from harness.model.units import format_duration, format_size, plural
from harness.runner import stopping
from harness.runner.clock import RoundClock, look_times
from harness.runner.endings import Broken, OomCounter
from harness.runner.process import ManagedProcess
from harness.runner.readiness import await_ready, follow_launcher
from harness.runner.segments import describe_left_segments, list_segments
from harness.runner.site import Site
from harness.runner.steps import Steps
from harness.runner.waiting import NEVER, Waiter, in_seconds, signal_name
from harness.sampler.gpu import Gpus
from harness.sampler.loop import Sampler

_LAST_MARKER_WAIT_S = 10.0  # after the clients have ended, where rounds have no time limit of their own
_LAST_ROUND_LAG_S = 2.0
_RUNAWAY_GRACE_S = 0.5
_SHORTEST_TEARDOWN_S, _LONGEST_TEARDOWN_S = 10.0, 600.0
_MOST_NOTES = 20


class _Over(Exception):
    """The workload ends here, and that is no error."""


@dataclass(frozen=True)
class Hooks:
    on_begin: Callable[[], None] = lambda: None  # the result now names every file
    is_unsure: Callable[[], bool] = lambda: False  # whether to go on past a duration's min
    is_over: Callable[[], bool] = lambda: False  # whether to end now; asked whenever the waiter is woken
    before_teardown: Callable[[], None] = lambda: None  # all has been stopped, and the scratch folder still exists
    before_stop: Callable[[], None] = lambda: None  # all went well, and what still runs is about to be stopped


class WorkloadRun:
    """Fills in `result`, but for the verdicts: its status is `error`, or else `pass` until it has been judged."""

    def __init__(self, plan: WorkloadPlan, result: WorkloadResult, folder: Path, waiter: Waiter, hooks: Hooks) -> None:
        self.plan = plan
        self.result = result
        self._phase = "setting up"
        self.processes: list[ManagedProcess] = []
        self.clock: RoundClock | None = None
        self._folder, self._waiter, self._hooks = folder, waiter, hooks
        self._timeout_at = NEVER
        self._looks: list[float] = []
        self._problems: list[str] = []

    @property
    def doing(self) -> str:
        in_rounds = self._phase.startswith("running")
        return f"{self._phase}, in {self.clock.label}" if self.clock and in_rounds else self._phase

    @property
    def memory_now(self) -> dict[str, float]:
        readings = ((process.plan.name, process.recorder.reading) for process in self.processes)
        return {name: reading.memory for name, reading in readings if reading}

    @property
    def left_s(self) -> float | None:
        """At most, as far as one can tell."""
        by_duration = self._looks[-1] - time.monotonic() if self._looks else None
        known = [left for left in (by_duration, self.clock and self.clock.left_s) if isinstance(left, float)]
        return max(min(known), 0) if known else None

    def run(self) -> None:
        began = time.monotonic()
        self._timeout_at = in_seconds(self.plan.timeout_s)
        self.result.looks = max(len(look_times(self.plan.duration)), 1)
        try:
            self._site = Site(self.plan, self._folder, self._waiter)
        except OSError as error:
            self.result.status, self.result.reason = Status.ERROR, f"Could not prepare its folders: {error}."
            return
        self._sampler = Sampler(self.plan.interval_s, self._waiter.wake, self.plan.abort_above_bytes)
        segments, steps, oom = list_segments(), Steps(self._site), OomCounter()
        try:
            self._attempt(lambda: self._work(steps))
        finally:
            self._attempt(self._stop)
            self._attempt(self._hooks.before_teardown)
            self._attempt(lambda: self._tear_down(steps))
            self.result.notes += steps.close() + describe_left_segments(segments) + oom.notes()
            self._conclude(time.monotonic() - began)

    def _attempt(self, stage: Callable[[], None]) -> None:
        try:
            stage()
        except Broken as broken:
            self._problems.append(str(broken))
        except OSError as error:
            self._problems.append(f"The harness could not go on: {error}.")

    def _work(self, steps: Steps) -> None:
        gpus = Gpus.open()
        self.processes = [ManagedProcess(plan, self._site, self._sampler, gpus) for plan in self.plan.processes]
        self.result.processes = [process.result for process in self.processes]
        self._servers, self._clients = (
            self.processes[: len(self.plan.servers)],
            self.processes[len(self.plan.servers) :],
        )
        if rounds := self.plan.rounds:
            self.clock = RoundClock(rounds, self._sampler, self._waiter.wake)
            for process in self.processes:
                if rounds.marker and process.plan.name == rounds.source:
                    process.watch(rounds.marker, self.clock.end_round)
        self._hooks.on_begin()
        with suppress(_Over):
            for failure in steps.run("setup", self.plan.setup, self._wait):
                raise failure
            self._start_servers()
            self._phase = "running"
            self._looks = [in_seconds(seconds) for seconds in look_times(self.plan.duration)]
            self._run_clients()
        if not self.result.aborted and self._waiter.signal is None:
            self._hooks.before_stop()

    def _start_servers(self) -> None:
        for server in self._servers:
            self._phase = f"starting {server.plan.name}"
            server.start()
            follow_launcher(server, self._site, self._wait)
            if server.plan.ready:
                await_ready(server, server.plan.ready, self._site, self._wait)

    def _run_clients(self) -> None:
        clock = self.clock
        if clock:
            clock.begin()
        if clock and not clock.rounds.marker:
            while not clock.is_done:
                self._site.values["round"] = str(clock.completed + 1)
                self._run_clients_once()
                clock.end_round()
                self.result.notes += stopping.sweep_processes(self._clients, self._waiter)
                del self.result.notes[_MOST_NOTES:]
        elif self._clients:
            self._run_clients_once()
            if clock and clock.rounds.count:
                self._await_last_marker(clock)
        else:
            self._wait(lambda: clock and clock.is_done)

    def _run_clients_once(self) -> None:
        for client in self._clients:
            client.start()
        for client in self._clients:
            follow_launcher(client, self._site, self._wait)
        self._wait(lambda: not any(client.is_running for client in self._clients))

    def _await_last_marker(self, clock: RoundClock) -> None:
        """A server may print it just after its clients have left."""
        if not self._wait(lambda: clock.is_done, in_seconds(None if clock.rounds.timeout_s else _LAST_MARKER_WAIT_S)):
            raise self._missing_rounds(clock, "had printed its marker for only")

    def _wait(self, condition: Callable[[], object], deadline: float = NEVER) -> bool:
        """Raises Broken or _Over when something else happens first."""
        while True:
            self._check_events()
            if condition():
                return True
            self._check_time()
            if time.monotonic() >= deadline:
                return False
            limits = [deadline, self._timeout_at, *self._looks[:1], self.clock.deadline if self.clock else NEVER]
            self._waiter.sleep(min(limits))

    def _check_events(self) -> None:
        if self._waiter.signal is not None:
            if any(process.plan.foreground for process in self.processes):
                raise _Over  # for `harness watch`, Ctrl-C is an ordinary end
            raise Broken(f"Cut short by {signal_name(self._waiter.signal)} while {self.doing}.")
        if self._sampler.error:
            raise Broken(self._sampler.error)
        if self._sampler.over_limit is not None and self.plan.abort_above_bytes is not None:
            self.result.aborted = True
            held, limit = format_size(self._sampler.over_limit), format_size(self.plan.abort_above_bytes)
            self.result.reason = f"Stopped at {held} of memory, over its abort_above limit of {limit}."
            raise _Over
        clock = self.clock
        for process in self.processes:
            if not process.has_just_ended():
                continue
            if clock and clock.rounds.count and not clock.is_done and process.plan.name == clock.rounds.source:
                raise self._missing_rounds(clock, "ended after")
            if process.plan.role == "server" and not self._last_round_is_over():
                raise process.blame_for_leaving()

    def _last_round_is_over(self) -> bool:
        """Its marker, or its clients' exit, may be a moment behind a server that has done its part."""
        clock = self.clock
        if clock is None or clock.completed + 1 != clock.rounds.count:
            return clock is not None and clock.is_done

        def is_over() -> bool:
            return clock.is_done if clock.rounds.marker else all(client.launcher_has_ended for client in self._clients)

        return self._waiter.wait(is_over, in_seconds(_LAST_ROUND_LAG_S), after_signal_s=0)

    def _check_time(self) -> None:
        if self._hooks.is_over():
            raise _Over
        now, clock = time.monotonic(), self.clock
        if self._looks and now >= self._looks[0]:
            self._sampler.flush()
            if len(self._looks) == 1 or not self._hooks.is_unsure():
                raise _Over
            self._looks = [look for look in self._looks[:-1] if look > time.monotonic()] + self._looks[-1:]
            self._phase = "running until sure"
        if now >= self._timeout_at:
            raise self._timed_out(f"Timed out after {format_duration(self.plan.timeout_s or 0)} while {self.doing}.")
        if clock and now >= clock.deadline:
            limit = format_duration(clock.rounds.timeout_s or 0)
            raise self._timed_out(f"Timed out in {clock.label}, which did not end within its limit of {limit}.")

    def _timed_out(self, reason: str) -> Broken:
        running = [process for process in self.processes if process.is_running]
        source = self.clock.rounds.source if self.clock else None
        suspects = [each for each in running if each.plan.role != "server" or each.plan.name == source]
        for process in suspects or running[-1:]:
            process.blame("was still running at the time limit")
        return Broken(reason)

    def _missing_rounds(self, clock: RoundClock, what_it_did: str) -> Broken:
        source = next(process for process in self.processes if process.plan.name == clock.rounds.source)
        rounds = f"{clock.completed:,} of {plural(clock.rounds.count or 0, 'round')}"
        hint = "" if clock.completed else ". Check that the marker matches its output"
        return source.blame(f"{what_it_did} {rounds}{hint}")

    def _stop(self) -> None:
        self._phase = "stopping"
        hurried = self.result.aborted or self._waiter.signal is not None
        self._sampler.close(last_look=self._waiter.signal is None)
        if not self.processes:
            return
        # In good order: the clients, then the servers from last to first. In a hurry, all at once.
        groups = [self.processes] if hurried else [self._clients, *([server] for server in reversed(self._servers))]
        for group in groups:
            self.result.notes += stopping.stop(group, self._site, _RUNAWAY_GRACE_S if self.result.aborted else NEVER)

        if not self._problems:
            self._problems += filter(None, (process.result.error for process in self.processes))

    def _tear_down(self, steps: Steps) -> None:
        self._phase = "tearing down"
        deadline = in_seconds(min(max(self.plan.timeout_s or NEVER, _SHORTEST_TEARDOWN_S), _LONGEST_TEARDOWN_S))

        def wait(condition: Callable[[], bool]) -> None:
            self._waiter.wait(condition, deadline, after_signal_s=stopping.TORN_DOWN_AFTER_SIGNAL_S)

        # After an earlier failure, teardown often fails only because of it.
        failures = steps.run("teardown", self.plan.teardown, wait)
        if self._problems:
            steps.failed_logs.pop("teardown", None)
        (self.result.notes if self._problems else self._problems).extend(map(str, failures))
        self.result.step_logs = steps.failed_logs

    def _conclude(self, duration_s: float) -> None:
        result, clock = self.result, self.clock
        if clock and not clock.completed and not self._problems and not result.aborted:
            self._problems.append("No round was completed. Check the marker, or lengthen the duration.")
        for process in self.processes:
            process.close()
            if process.recorder.error and process.recorder.error not in self._problems:
                self._problems.append(process.recorder.error)

        def clean(text: str) -> str:
            return printable(self._site.secrets.redact(text))

        result.status = Status.ERROR if self._problems else Status.PASS
        result.reason = (
            clean(" ".join(filter(None, [result.reason if result.aborted else None, *self._problems]))) or None
        )
        result.notes = list(map(clean, result.notes))
        result.duration_s = round(duration_s, 3)
        result.rounds = clock.completed if clock else None
        with suppress(OSError):
            result.artifacts = self._site.close()
