"""Waits for a workload, and watches for all that may end it meanwhile: a signal, a crash, a limit or its time."""

import time
from collections.abc import Callable, Sequence

from harness.load.order import CALM
from harness.model.plan import WorkloadPlan
from harness.runner.clock import RoundClock, look_times
from harness.runner.process import ManagedProcess
from harness.sampler.loop import Sampler
from harness.targets.endings import Broken
from harness.targets.waiting import NEVER, Waiter, in_seconds, signal_name
from harness.text.units import format_duration, format_size, plural

_LAST_MARKER_WAIT_S = 10.0  # after the clients have ended, where rounds have no time limit of their own
_LAST_ROUND_LAG_S = 2.0
# Overtime lasts until there are enough collections. It is this share of the duration at least, and at most the
# duration or this long.
_LEAST_OVERTIME, _OVERTIME_FOR_A_BRIEF_RUN_S, _OVERTIME_POLL_S = 0.1, 90.0, 0.5
_CONFIRMING = 0.5  # of the duration, for a small rise
_SETTLING, _LEAST_SETTLING_S = 0.1, 3.0  # of the duration, for a rise at its very end


class Over(Exception):
    """The workload ends here, and that is no error."""


class Watchdog:
    def __init__(
        self,
        plan: WorkloadPlan,
        waiter: Waiter,
        *,
        doing: Callable[[], str],
        is_over: Callable[[], bool],
        goes_on: Callable[[float], bool],
        has_small_rise: Callable[[], bool],
        has_late_rise: Callable[[], bool],
    ) -> None:
        """`goes_on` is asked at each look but the last, with the share of the longest duration that is done."""
        self.abort_reason: str | None = None
        self.was_interrupted = False
        self.under_way_at = self._timeout_at = NEVER
        self._plan, self._waiter = plan, waiter
        self._doing, self._is_over, self._goes_on = doing, is_over, goes_on
        self._has_small_rise, self._has_late_rise = has_small_rise, has_late_rise
        self._may_settle = True
        self._looks: list[float] = []
        self._overtime: tuple[float, float] | None = None  # its earliest and its latest end
        self._clock: RoundClock | None = None

    @property
    def left_s(self) -> float | None:
        by_duration = self._looks[-1] - time.monotonic() if self._looks else None
        known = [left for left in (by_duration, self._clock and self._clock.left_s) if isinstance(left, float)]
        return max(min(known), 0) if known else None

    def watch(self, processes: Sequence[ManagedProcess], sampler: Sampler, clock: RoundClock | None) -> None:
        """Before the first wait. The workload's timeout runs from here."""
        self._processes, self._sampler, self._clock = processes, sampler, clock
        self._timeout_at = in_seconds(self._plan.timeout_s)

    def begin_duration(self) -> None:
        self.under_way_at = time.monotonic()
        self._looks = [in_seconds(seconds) for seconds in look_times(self._plan.duration)]

    def await_last_marker(self, clock: RoundClock) -> None:
        """A server may print it just after its clients have left."""
        if not self.wait(lambda: clock.is_done, in_seconds(None if clock.rounds.timeout_s else _LAST_MARKER_WAIT_S)):
            raise self._missing_rounds(clock, "had printed its marker for only")

    def wait(self, condition: Callable[[], object], deadline: float = NEVER) -> bool:
        """Raises Broken or Over when something else happens first."""
        while True:
            self._check_events()
            if condition():
                return True
            self._check_time()
            if time.monotonic() >= deadline:
                return False
            limits = [deadline, self._timeout_at, *self._looks[:1], self._clock.deadline if self._clock else NEVER]
            self._waiter.sleep(min(limits))

    def _check_events(self) -> None:
        if self._waiter.signal is not None:
            if any(process.plan.foreground for process in self._processes):
                raise Over  # for `harness watch`, Ctrl-C is an ordinary end
            self.was_interrupted = True
            raise Broken(f"Cut short by {signal_name(self._waiter.signal)} while {self._doing()}.")
        if self._sampler.error:
            raise Broken(self._sampler.error)
        if self._sampler.over_limit is not None and self._plan.abort_above_bytes is not None:
            held, limit = format_size(self._sampler.over_limit), format_size(self._plan.abort_above_bytes)
            self.abort_reason = f"Stopped at {held} of memory, over its abort_above limit of {limit}."
            raise Over
        clock = self._clock
        for process in self._processes:
            if not process.has_just_ended():
                continue
            if clock and clock.rounds.count and not clock.is_done and process.plan.name == clock.rounds.source:
                raise self._missing_rounds(clock, "ended after")
            if process.plan.role == "server" and not self._last_round_is_over():
                raise process.blame_for_leaving()

    def _last_round_is_over(self) -> bool:
        """Its marker, or its clients' exit, may be a moment behind a server that has done its part."""
        clock = self._clock
        if clock is None or clock.completed + 1 != clock.rounds.count:
            return clock is not None and clock.is_done
        clients = self._processes[len(self._plan.servers) :]

        def is_over() -> bool:
            return clock.is_done if clock.rounds.marker else all(client.command_has_ended for client in clients)

        return self._waiter.wait(is_over, in_seconds(_LAST_ROUND_LAG_S), after_signal_s=0)

    def _check_time(self) -> None:
        if self._is_over():
            raise Over
        now, clock = time.monotonic(), self._clock
        if self._looks and now >= self._looks[0]:
            self._sampler.flush()
            share_done = (now - self.under_way_at) / (self._plan.stated_seconds or 1)
            if len(self._looks) > 1 and self._goes_on(share_done):
                self._looks = [look for look in self._looks[:-1] if look > time.monotonic()] + self._looks[-1:]
            elif settling_s := self._time_to_settle(now):
                self._looks = [in_seconds(settling_s)]
            elif self._goes_into_overtime(now):
                self._looks = [now + _OVERTIME_POLL_S]
            else:
                raise Over
        if now >= self._timeout_at:
            raise self._timed_out(
                f"Timed out after {format_duration(self._plan.timeout_s or 0)} while {self._doing()}."
            )
        if clock and now >= clock.deadline:
            limit = format_duration(clock.rounds.timeout_s or 0)
            raise self._timed_out(f"Timed out in {clock.label}, which did not end within its limit of {limit}.")

    def _time_to_settle(self, now: float) -> float:
        """Timers fire on the minute, as durations end. A little more time tells such a job from the start of a leak."""
        may_settle, self._may_settle = self._may_settle, False
        settling_s = max(_SETTLING * (now - self.under_way_at), _LEAST_SETTLING_S)
        return settling_s if may_settle and now + 2 * settling_s < self._timeout_at and self._has_late_rise() else 0

    def _goes_into_overtime(self, now: float) -> bool:
        is_needed = any(process.needs_overtime for process in self._processes)
        if self._overtime is None and (is_needed or self._is_to_be_confirmed()):
            for process in self._processes:
                process.begin_overtime()
                if not is_needed:
                    process.tell_load(CALM)
            took_s = now - self.under_way_at
            least_s = took_s * (_LEAST_OVERTIME if is_needed else _CONFIRMING)
            self._overtime = now + least_s, now + max(took_s, _OVERTIME_FOR_A_BRIEF_RUN_S)
        earliest, latest = self._overtime or (now, now)
        return now < min(latest if is_needed else earliest, self._timeout_at - 2 * _OVERTIME_POLL_S)

    def _is_to_be_confirmed(self) -> bool:
        """A small rise may be the garbage of the connections that our own load has renewed."""
        return any(process.plan.is_endless_load for process in self._processes) and self._has_small_rise()

    def _timed_out(self, reason: str) -> Broken:
        running = [process for process in self._processes if process.is_running]
        source = self._clock.rounds.source if self._clock else None
        suspects = [each for each in running if each.plan.role != "server" or each.plan.name == source]
        for process in suspects or running[-1:]:
            process.blame("was still running at the time limit")
        return Broken(reason)

    def _missing_rounds(self, clock: RoundClock, what_it_did: str) -> Broken:
        source = next(process for process in self._processes if process.plan.name == clock.rounds.source)
        rounds = f"{clock.completed:,} of {plural(clock.rounds.count or 0, 'round')}"
        hint = "" if clock.completed else ". Check that the marker matches its output"
        return source.blame(f"{what_it_did} {rounds}{hint}")
