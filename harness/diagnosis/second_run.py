"""`--diagnose`: runs each failed workload again under profilers. Whatever goes wrong costs only the diagnosis."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from harness.diagnosis.explain import Explanation, explain
from harness.diagnosis.focus import focused, request_findings, with_request_findings
from harness.diagnosis.memory_findings import Observations
from harness.diagnosis.pace import pace_of
from harness.diagnosis.profiled_run import ProfiledProcess, ProfiledRun
from harness.diagnosis.schedule import for_a_visit, schedule
from harness.diagnosis.suspects import members_that_grew, runtimes_that_grew, suspects
from harness.model.finding import Diagnosis
from harness.model.places import ComposeService, Host, RunningProcess
from harness.model.plan import ProcessPlan, WorkloadPlan
from harness.model.result import ProcessResult, WorkloadResult
from harness.model.runtime import Runtime
from harness.model.status import Status
from harness.profilers.attach.visits import folder_within_reach
from harness.profilers.blocks import Blocks
from harness.profilers.kinds import PROFILERS, VISITS
from harness.profilers.pprof import Pprof
from harness.profilers.profile import NoProfile
from harness.profilers.profiler import Case, Profiler
from harness.reporter.render.progress import Progress
from harness.store.files import write_atomically
from harness.store.samples import load_recording
from harness.store.snapshots import load_snapshots
from harness.targets.scratch import Scratch, on_a_disk
from harness.targets.waiting import Waiter, signal_name
from harness.text.printing import last_lines, printable
from harness.text.units import format_latency

_COLLECTED = {Runtime.JVM, Runtime.NODE, Runtime.GO}
_CAUSES = ("holder", "class", "stack", "blocks", "allocator")
_STACKS_SUFFIX = ".folded"
_ON_A_HOST = "No profiler can be loaded on another host. Run it here, or with `container:`."
_ONLY_READ = "Add --inject for the holder and the line."
_REPLICATED = "No profiler can be loaded into a service with replicas. Give it one replica."
_RESTARTED = "It starts anew in each round, so no stack can hold memory from one round to the next."


def diagnose(
    plans: Sequence[WorkloadPlan], workloads: Sequence[WorkloadResult], folder: Path, waiter: Waiter, progress: Progress
) -> list[WorkloadResult]:
    """The workloads have been settled, and come back with the same statuses."""
    return [_Diagnosing(*pair, folder, waiter, progress).run() for pair in zip(plans, workloads, strict=True)]


class _Diagnosing:
    def __init__(
        self, plan: WorkloadPlan, workload: WorkloadResult, folder: Path, waiter: Waiter, progress: Progress
    ) -> None:
        self._workload, self._folder, self._waiter, self._progress = workload, folder, waiter, progress
        self._plans = {process.name: process for process in plan.processes}
        self._resources = {name: failed for name, failed in suspects(workload).items() if name in self._plans}
        for process in workload.processes:
            # One that was running already is looked into whatever the verdict: a short look may miss a slow leak.
            if "memory" in process.stats and process.name in self._plans and self._plans[process.name].was_running:
                self._resources[process.name] = self._resources.get(process.name, frozenset()) | {"memory"}
        failed = [process for process in workload.processes if process.name in self._resources]
        self._processes = {process.name: with_request_findings(process, []) for process in failed}
        # Another process may need other requests to leak.
        self._plan, self._share_of_work = focused(plan, workload, failed[0]) if len(failed) == 1 else (plan, 1.0)
        self._homes: dict[str, Path] = {}
        self._pauses: dict[str, Sequence[float]] = {}
        self._declined: dict[str, list[str]] = {name: [] for name in self._processes}

    def run(self) -> WorkloadResult:
        trouble = "The profiled run could not be made."
        try:
            if self._processes and self._waiter.signal is None:
                self._profile()
        except Exception as error:  # even a fault of our own must not cost the report
            trouble = f"The diagnosis failed: {error!r}."
        if self._waiter.signal is not None:
            trouble = f"The diagnosis was cut short by {signal_name(self._waiter.signal)}."
        for name, process in list(self._processes.items()):
            if process.diagnosis is None:
                self._give_up(name, None, [trouble])
            if self._plans[name].was_running:
                self._processes[name] = _after_a_visit(self._processes[name], self._pauses.get(name))
        processes = [
            with_request_findings(self._processes.get(each.name, each), request_findings(each))
            for each in self._workload.processes
        ]
        return self._workload.replace(processes=processes)

    def _profile(self) -> None:
        parent = on_a_disk()
        for place in (plan.place for plan in self._plan.processes):
            if isinstance(place, RunningProcess) and place.longest_pause_s:
                parent = folder_within_reach(place.pid, parent)
        with closing(Scratch(parent)) as folder:
            scratch = folder.path
            os.chmod(scratch, 0o711)  # a process of another user has to reach its hooks
            Path(scratch, "run").mkdir(mode=0o700)
            profiled = []
            for number, process in enumerate(list(self._processes.values())):
                try:
                    profiled.append(self._prepare(process, Path(scratch, str(number))))
                except NoProfile as reason:
                    self._give_up(process.name, None, [str(reason)])
            if not profiled:
                return
            run = ProfiledRun(self._plan, self._workload, profiled, scratch, self._waiter, self._progress.say)
            with self._progress.showing(run.running):
                record = run.run(then=lambda: self._conclude(run))
            self._pauses = {each.name: each.window.pauses for each in profiled if each.window}
            if record.ending_reason and self._waiter.signal is None:
                for each in profiled:
                    if diagnosis := self._processes[each.name].diagnosis:
                        message = f"{diagnosis.message} The profiled run ended early: {record.ending_reason}"
                        if tail := next(filter(None, (process.log_tail for process in record.processes)), None):
                            message += f" Its last words: {last_lines(tail, 2)}"
                        self._change(each.name, diagnosis=diagnosis.replace(message=message))

    def _prepare(self, process: ProcessResult, stem: Path) -> ProfiledProcess:
        """Raises NoProfile."""
        recording, plan = load_recording(self._folder, process), self._plans[process.name]
        if recording is None or process.restarts_each_round:
            raise NoProfile(_RESTARTED if recording else "Its samples are gone.")
        if isinstance(plan.place, ComposeService) and plan.place.has_replicas:
            raise NoProfile(_REPLICATED)
        timing = schedule(process, recording, self._workload.rounds)
        snapshots = load_snapshots(self._folder, process)
        runtimes, grown = runtimes_that_grew(process, plan, snapshots, timing.warmup_s), []
        pace = pace_of(process, recording, timing.warmup_s, is_collected=bool(runtimes & _COLLECTED))
        if pace.per == "request":
            pace.rate, pace.heap_rate = pace.rate / self._share_of_work, pace.heap_rate / self._share_of_work
        if plan.was_running:
            grown = members_that_grew(snapshots, timing.warmup_s)[1]
            timing = for_a_visit(timing, is_sampled=Runtime.GO in runtimes)
        share = timing.warmup_s / (timing.warmup_s + timing.expected_s)
        case = Case(
            plan,
            _home(plan, self._plan.folder),
            runtimes,
            self._resources[process.name],
            timing.expected_s,
            share,
            timing.rate,
            any(finding.classic == "unjoined threads" for finding in process.findings),
        )
        self._homes[process.name] = case.home
        profilers = _profilers_for(case, stem, self._declined[process.name])
        pace.slowdown = max(profiler.slowdown for profiler in profilers)
        return ProfiledProcess(process.name, timing, pace, profilers, grown)

    def _conclude(self, run: ProfiledRun) -> None:
        """Raises nothing, since teardown is still to come."""
        for each in run.profiled:
            remarks = self._declined[each.name]
            try:
                if explanation := self._waiter.result_of(partial(self._explain, each, remarks)):
                    self._keep(each.name, explanation, [*remarks, *run.remarks])
            except NoProfile as reason:
                self._give_up(each.name, each.profilers[0].name, [str(reason), *remarks, *run.remarks])
            except Exception as error:
                self._give_up(each.name, each.profilers[0].name, [f"Its profile could not be used: {error!r}."])

    def _explain(self, profiled: ProfiledProcess, remarks: list[str]) -> Explanation:
        """Raises NoProfile, once it has added each profiler's reason to the remarks."""
        if not profiled.window:
            raise NoProfile("It did not get through its warm-up." if profiled.memory else "It did not get to run.")
        captures = {}
        for profiler in profiled.profilers:
            try:
                captures[profiler.name] = capture = profiler.collect()
                remarks += capture.remarks
            except NoProfile as reason:
                remarks.append(str(reason))
            except Exception as error:  # the others may still have the answer
                remarks.append(f"What was seen under {profiler.name} could not be read: {error!r}.")
        if not captures:
            raise NoProfile("")
        process, window = self._processes[profiled.name], profiled.window
        observations = Observations(
            captures,
            self._resources[process.name],
            profiled.memory_readings,
            (window.began, window.closed_at or window.began),
            profiled.pace,
            self._homes[process.name],
        )
        return explain(process, observations)

    def _keep(self, name: str, explanation: Explanation, remarks: Sequence[str]) -> None:
        diagnosis = explanation.diagnosis.replace(message=self._joined([explanation.diagnosis.message, *remarks]))
        if explanation.folded:
            stacks = Path(str(self._processes[name].samples)).with_suffix(_STACKS_SUFFIX)
            with suppress(OSError):  # that costs only the flame graph
                write_atomically(self._folder / stacks, explanation.folded)
                diagnosis = diagnosis.replace(stacks=stacks.as_posix())
        self._change(name, findings=explanation.findings, checks=explanation.checks, diagnosis=diagnosis)

    def _give_up(self, name: str, profiler: str | None, reasons: Sequence[str]) -> None:
        self._change(name, diagnosis=Diagnosis(profiler=profiler, message=self._joined(["No diagnosis.", *reasons])))

    def _change(self, name: str, **changes: object) -> None:
        self._processes[name] = self._processes[name].replace(**changes)

    def _joined(self, sentences: Sequence[str]) -> str:
        return printable(" ".join(dict.fromkeys(filter(None, sentences))))


def _profilers_for(case: Case, stem: Path, declined: list[str]) -> list[Profiler]:
    """Raises NoProfile. Where some will do, the reasons of the others are added to `declined`."""
    place, kinds, profilers = case.plan.place, PROFILERS, []
    if isinstance(place, RunningProcess):
        kinds = (*(VISITS if place.longest_pause_s else ()), Pprof)
        declined += [_ONLY_READ] * (not place.longest_pause_s and any(kind.fits(case) for kind in VISITS))
    elif isinstance(place, Host):
        declined.append(_ON_A_HOST)
        kinds = ()
    for number, kind in enumerate(kinds):
        if case.plan.is_in_container and not kind.works_in_containers:
            declined += [f"{kind.name} cannot be loaded into a container."] if kind.fits(case) else []
            continue
        try:
            profilers += [kind(case, stem.with_suffix(f".{number}"))] if kind.fits(case) else []
        except NoProfile as reason:
            declined.append(str(reason))
    # A profiler in the program sees more, and puts blocks of its own into the count.
    if Blocks.fits(case) and (not profilers or Runtime.OTHER in case.runtimes or case.plan.was_running):
        profilers.append(Blocks(case, stem))
    if not profilers:
        raise NoProfile(" ".join(declined) or _why_none_fits(case))
    return profilers


def _after_a_visit(process: ProcessResult, pauses: Sequence[float] | None) -> ProcessResult:
    """With notes on how it was disturbed, and on what was found where no failed check would show that."""
    assert process.diagnosis is not None
    notes, longest_s = [], max(pauses or (), default=None)
    if longest_s:
        total = format_latency(sum(pauses or ()))
        notes.append(f"The diagnosis paused it for at most {format_latency(longest_s)} at a time, and {total} in all.")
    if all(check.status is not Status.FAIL for check in process.checks):
        causes = [each for each in process.findings[:1] if each.kind in _CAUSES]
        said = " ".join([*(each.message for each in causes), process.diagnosis.message])
        said = said.replace("We could not tell why.", "Nothing was found that explains a growth.")
        notes.append(f"No check failed, but it was looked into. {said}")
    diagnosis = process.diagnosis.replace(longest_pause_s=longest_s and round(longest_s, 4))
    return process.replace(notes=[*process.notes, *notes], diagnosis=diagnosis)


def _home(plan: ProcessPlan, folder: Path) -> Path:
    """The scenario's folder, unless the program is started outside it."""
    if isinstance(plan.place, RunningProcess):
        with suppress(OSError):
            return Path(os.readlink(f"/proc/{plan.place.pid}/cwd"))
    is_known = plan.cwd and all(slot.value is not None for slot in plan.cwd.slots)
    started_in = (folder / plan.cwd.fill({})).resolve() if plan.cwd and is_known else folder
    return folder if started_in.is_relative_to(folder.resolve()) else started_in


def _why_none_fits(case: Case) -> str:
    if case.plan.was_running:
        return "Only the memory of a process that was running already is looked into."
    return "The harness traces threads to their line only in Python, and descriptors only in Python and Node."
