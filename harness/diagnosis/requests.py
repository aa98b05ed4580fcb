"""Which request causes the growth: under `--diagnose`, a failed workload runs once more, and its load is steered."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

from harness.diagnosis.focus import growth_of, with_request_findings
from harness.diagnosis.narrowing import (
    CONNECTION,
    HANG_UP,
    REQUEST,
    SECOND,
    Burst,
    Cause,
    Left,
    Narrowing,
    Part,
    Variant,
)
from harness.load.curl import curl_line
from harness.load.order import Manner
from harness.model.finding import Finding
from harness.model.places import Here
from harness.model.plan import ProcessPlan, Rounds, WorkloadPlan
from harness.model.result import ProcessResult, WorkloadResult
from harness.model.runtime import Runtime
from harness.model.status import Status
from harness.model.verdict import CheckResult
from harness.profilers.profiler import ask_and_wait
from harness.reporter.render.progress import Progress
from harness.runner.load import LoadCounter
from harness.runner.workload import Callbacks, WorkloadRun
from harness.runtimes.mailbox import INJECTED, Mailbox
from harness.targets.scratch import Scratch, on_a_disk, within_every_programs_reach
from harness.targets.waiting import Waiter
from harness.text.printing import listing
from harness.text.units import format_duration

_LONGEST_S = 900.0
_LEAST_ROOM = 300  # it ends once it has gained twice what that run did, and so many times the least that matters
_SWEEPING = 50
_READING = 0.15  # of a burst's time, for further readings
_KEYS = 16  # so few that a cache of them is full before anything is measured
_POLL_S, _SETTLING_S, _IDLE_S, _COLLECTING_S, _READS = 0.002, 0.02, 0.3, 20.0, 5


class _Stopped(Exception):
    """With the rest of a sentence that starts "The search for the request ended early, because"."""


def with_guilty_requests(
    plan: WorkloadPlan, workload: WorkloadResult, waiter: Waiter, progress: Progress
) -> WorkloadResult:
    is_loaded = any(kind.done for kind in workload.requests) and workload.under_way_s
    if not is_loaded or waiter.signal is not None or not any(map(_leaks, workload.processes)):
        return workload
    try:
        with ExitStack() as folders:
            hunt = _Hunt(plan, workload, waiter, lambda parent: folders.enter_context(closing(Scratch(parent))))
            with progress.showing(hunt.running):
                return hunt.run()
    except OSError as error:
        return workload.replace(notes=[*workload.notes, f"The request was not looked for: {error}."])


def _leaks(process: ProcessResult) -> list[CheckResult]:
    failed = (check for check in process.told_checks if check.rule == "growth" and check.status is Status.FAIL)
    return [check for check in failed if (check.rate_per_request or 0) > 0 and not process.restarts_each_round]


def _clearest(process: ProcessResult, check: CheckResult) -> CheckResult:
    """A burst's leak may fit into resident memory's free space. So the live heap serves where it rose as much.

    One that failed by itself has had a search of its own.
    """
    for each in process.checks if check.resource == "memory" else ():
        rate = each.rate_per_request or 0
        is_alike = each.status is Status.INCONCLUSIVE and 2 * rate >= (check.rate_per_request or 0)
        if each.key == "heap.growth" and rate > 0 and (each.is_echo or is_alike):
            return each
    return check


def _steered(plan: WorkloadPlan) -> WorkloadPlan:
    """Clients with a command of their own go on as before, since the requests may depend on them."""

    def derive(process: ProcessPlan) -> ProcessPlan:
        http = process.http and replace(process.http, count=10**12, max_failed=1, renew_after=None, keep_alive=True)
        rules = tuple(rule for rule in process.checks.rules if rule.name == "growth")  # a limit puts collections off
        checks = process.checks.replace(rules=rules)
        return replace(process, http=http and replace(http, steered_keys=_KEYS), checks=checks, foreground=False)

    return replace(
        plan,
        name=f"{plan.name}, again to find the request",
        servers=tuple(map(derive, plan.servers)),
        clients=tuple(map(derive, plan.clients)),
        interval_s=min(plan.interval_s, _IDLE_S),
        duration=None,
        rounds=Rounds(1) if plan.rounds and not plan.rounds.marker else None,
        timeout_s=plan.timeout_s and plan.timeout_s + _LONGEST_S,
    )


class _Hunt:
    def __init__(
        self, plan: WorkloadPlan, workload: WorkloadResult, waiter: Waiter, scratch: Callable[[str], Scratch]
    ) -> None:
        self._workload, self._waiter = workload, waiter
        self._findings: dict[str, list[Finding]] = {each.name: [] for each in workload.processes}
        self._trouble = ""
        self._is_over = threading.Event()
        self._deadline = math.inf
        self._mailbox = Mailbox(scratch(within_every_programs_reach()).path / "hook")
        self._mailbox.folder.parent.chmod(0o711)
        self._mailbox.hook_python(INJECTED / "collect.py")
        leaking = {each.name for each in workload.processes if _leaks(each)}
        hooked = [each for each in plan.processes if each.name in leaking and isinstance(each.place, Here)]
        hooks = {each.name: [self._mailbox.hook] for each in hooked if each.heap != "off"}
        callbacks = Callbacks(is_over=self._is_over.is_set)
        self.running = WorkloadRun(_steered(plan), scratch(on_a_disk()).path / "run", waiter, callbacks, hooks)
        self._hooked: dict[str, list[int] | None] = dict.fromkeys(hooks)  # the Pythons that answer, once that is known

    def run(self) -> WorkloadResult:
        (thread := threading.Thread(target=self._conduct, name="requests", daemon=True)).start()
        record = self.running.run()
        self._is_over.set()
        self._waiter.result_of(thread.join)
        notes = [f"The search for the request ended early, because {self._trouble}. {record.ending_reason or ''}"]
        processes = [with_request_findings(each, self._findings[each.name]) for each in self._workload.processes]
        notes = [*self._workload.notes, *map(str.strip, notes if self._trouble else ())]
        return self._workload.replace(processes=processes, notes=notes)

    def _conduct(self) -> None:
        try:
            self._await(lambda: self.running.is_under_way)
            self._loads = {
                each.plan.name: each.counter for each in self.running.processes if isinstance(each.counter, LoadCounter)
            }
            self._await(lambda: all(load.is_warm for load in self._loads.values()))
            self._deadline = time.monotonic() + _LONGEST_S
            variants = list(self._variants())
            # First calls load code, and fill caches. An API's cases have had theirs; a few more sweep up.
            made = [each for each in variants if self._loads[each.kind[0]].order.openapi and each.manner == "plain"]
            for manner in ("plain", "hang_up", "plain"):
                own = {*(each for each in variants if each.manner == manner)} - {*made[_SWEEPING:]}
                self._send({each: _KEYS if self._uses(each, "key") else 1 for each in variants if each in own})
            for process in self._workload.processes:
                of_the_heap: list[Part] = []
                for check in sorted(_leaks(process), key=lambda check: check.resource != "heap"):
                    if check.resource == "memory" and of_the_heap:  # resident memory would only say it less clearly
                        self._note(process, check, of_the_heap, growth_of(process, check))
                    elif (causes := self._explain(process, check, variants)) and check.resource == "heap":
                        of_the_heap = causes
        except Exception as error:  # even a fault of our own must not cost the report
            self._trouble = str(error) if isinstance(error, _Stopped) else f"of {error!r}"
        self._is_over.set()
        self._waiter.wake()

    def _await(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self._is_over.wait(_POLL_S):
                raise _Stopped("the workload did")
            if time.monotonic() > self._deadline:
                raise _Stopped(f"its {format_duration(_LONGEST_S)} were over")

    def _variants(self) -> Iterator[Variant]:
        sent = {(kind.client, kind.name): kind for kind in self._workload.requests}
        for client, load in self._loads.items():
            cases = Counter(request.name for request in load.order.requests)
            for index, request in enumerate(load.order.requests):
                if kind := sent.get((client, request.name)):
                    after = frozenset(step.label for step in request.steps[:-1] if not request.journey)
                    ways: dict[Manner, int] = {"plain": kind.done + kind.failed, "hang_up": kind.hung_up}
                    for manner in filter(ways.__getitem__, ways):
                        yield Variant((client, kind.name), index, manner, ways[manner] / cases[kind.name], after=after)

    def _uses(self, variant: Variant, slot: str) -> bool:
        return slot in self._loads[variant.kind[0]].order.requests[variant.index].slots

    def _send(self, burst: Burst, connects: bool = False) -> Counter[str]:
        """What was done, by unit."""
        counts = Counter({CONNECTION: -sum(load.connections for load in self._loads.values())})
        for client, load in self._loads.items():
            own = {each: count for each, count in burst.items() if each.kind[0] == client}
            turns = (each for turn in range(max(own.values(), default=0)) for each in own if turn < own[each])
            load.steer([(each.index, "connect" if connects else each.manner) for each in turns])
        self._await(lambda: all(load.is_idle for load in self._loads.values()))
        for client, index in {(each.kind[0], each.index) for each in burst}:
            done = self._loads[client].steered[index]
            counts.update({REQUEST: done.done + done.failed, HANG_UP: done.hung_up, **done.statuses})
        for variant in (each for each in burst if each.manner == "plain"):
            statuses = self._loads[variant.kind[0]].steered[variant.index].statuses
            variant.status = max(statuses, key=statuses.__getitem__, default="")
        counts[CONNECTION] += sum(load.connections for load in self._loads.values())
        return counts

    def _level(self, name: str, signal: str) -> float | None:
        process = next(each for each in self.running.processes if each.plan.name == name)
        time.sleep(_SETTLING_S)
        if name in self._hooked and signal in ("heap", "memory") and (sample := process.recorder.latest):
            pythons = self._hooked[name]
            if is_first := pythons is None:
                pythons = [member.pid for member in sample.members if member.runtime in (Runtime.PYTHON, None)]
            if pythons:
                ask_and_wait(self._mailbox, pythons, _COLLECTING_S, is_first=is_first)
            self._hooked[name] = [answer["pid"] for answer in self._mailbox.answers() if answer["pid"] in sample.pids]
        for _ in range(_READS):
            if (level := process.read_now(signal)) is not None:
                return level
            self._is_over.wait(_IDLE_S)
        return None

    def _lowest_level(self, name: str, signal: str, seconds: float) -> tuple[float | None, float]:
        """And when it was read. Work in the background only ever adds to a level."""
        until, readings = time.monotonic() + seconds, list[tuple[float, float]]()
        while len(readings) < _READS and (level := self._level(name, signal)) is not None:
            readings.append((level, time.monotonic()))
            if readings[-1][1] >= until:
                break
        return min(readings) if readings else (None, until)

    def _explain(self, process: ProcessResult, check: CheckResult, variants: list[Variant]) -> list[Part]:
        """Raises _Stopped."""
        workload = self._workload
        measured = _clearest(process, check)
        growth = growth_of(process, measured)
        level, read_at = self._level(process.name, measured.resource), time.monotonic()
        most = (level or 0) + max(2 * growth, _LEAST_ROOM * check.signal.floor)

        def send(burst: Burst, connects: bool) -> Left:
            nonlocal level, read_at
            if level is None or level > most:
                raise _Stopped(f"its {measured.signal.label} {'could not be read' if level is None else 'ran away'}")
            counts: dict[str, float] = dict(self._send(burst, connects))
            self._is_over.wait(0 if burst else _IDLE_S)
            before, since = level, read_at
            level, read_at = self._lowest_level(process.name, measured.resource, _READING * (time.monotonic() - since))
            gain = 0 if level is None else level - before
            return Left(gain, {REQUEST: 0, HANG_UP: 0, **counts, SECOND: read_at - since})

        totals = {SECOND: workload.under_way_s or 1, CONNECTION: workload.connections or 0}
        narrowing = Narrowing(send, variants, growth, totals, check.signal.floor)
        try:
            narrowing.run()
        finally:
            self._note(process, check, causes := narrowing.amounts(), growth)
        if not causes:
            message = (
                "No request keeps it when it is sent by itself and the garbage is collected. It may take several "
                "requests together or more time, or be a cache that fills."
            )
            if narrowing.sizing.is_noisy:
                swing = check.signal.amount(narrowing.sizing.noise)
                message += f" Its readings swung by {swing}, which may hide a request with a small share."
            about = {"resource": check.resource, "unit": check.unit, "kind": "request"}
            self._findings[process.name].append(Finding(**about, where="several requests", amount=0, message=message))
        return causes

    def _note(self, process: ProcessResult, check: CheckResult, causes: list[Part], growth: float) -> None:
        self._findings[process.name] += [self._finding(check, *each, growth) for each in causes]

    def _finding(self, check: CheckResult, cause: Cause, amount: float, growth: float) -> Finding:
        doubt = max(abs(end - cause.each) for end in cause.interval)
        each, low, high = map(check.signal.amount, (cause.each, *cause.interval))
        spread = f"give or take {check.signal.amount(doubt)}" if doubt < cause.each / 2 else f"or from {low} to {high}"
        kept = each if check.signal.unit == "bytes" else f"{each} of its {check.signal.label}"
        command = None
        if cause.guilty:
            (client, where), index = cause.guilty[0].kind, cause.guilty[0].index
            load = self._loads[client]
            request, label = load.order.requests[index], load.label_of(index)
            name = label if label == where else f"{where} ({label})"
            text = f"{name}{f' of {client}' * (len(self._loads) > 1)} keeps {kept} {self._occasion(cause)}"
            command = curl_line(request, load.latency_of(index) / 2 if cause.unit == HANG_UP else None)
        else:
            where, text = {
                SECOND: ("the clock", f"It keeps {kept} a second, also while no request is sent"),
                CONNECTION: ("new connections", f"Each new connection keeps {kept}, whatever its requests"),
                REQUEST: ("every request", f"Every request keeps {kept}"),
                HANG_UP: ("hang-ups", f"Any request keeps {kept} each time its client hangs up"),
            }.get(cause.unit, (f"status {cause.unit}", f"Any request keeps {kept} each time it answers {cause.unit}"))
        return Finding(
            resource=check.resource,
            unit=check.unit,
            kind="request",
            where=where,
            amount=round(amount),
            message=f"{text}, {spread}. That is {min(amount / growth, 1):.0%} of the growth.",
            each=cause.each,
            interval=cause.interval,
            command=command,
        )

    def _occasion(self, cause: Cause) -> str:
        if cause.unit == HANG_UP:
            return "each time its client hangs up"
        statuses = sorted({each.status for each in cause.guilty} - {""})
        is_success = all(status[0] in "12O" for status in statuses)
        answers = f"it answers {listing(statuses, conjunction='or')}"
        if not (alike := [each for each in cause.cleared if each.status in statuses]):
            return "a request" if not cause.cleared and (is_success or len(statuses) > 1) else f"each time {answers}"
        if all(self._uses(each, "n") for each in cause.guilty) and not any(self._uses(each, "n") for each in alike):
            return f"each time {answers} to a value that it has not seen before"
        return f"for some of the requests to which {answers}"
