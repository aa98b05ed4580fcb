"""`--diagnose`: runs each failed workload again under profilers. Whatever goes wrong costs only the diagnosis."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from harness.diagnosis.explain import Explanation, explain
from harness.diagnosis.memory_findings import Observations
from harness.diagnosis.pace import pace_of
from harness.diagnosis.profiled_run import ProfiledProcess, ProfiledRun
from harness.diagnosis.schedule import schedule
from harness.diagnosis.suspects import runtimes_that_grew, suspects
from harness.model.finding import Diagnosis
from harness.model.places import ComposeService, Host
from harness.model.plan import ProcessPlan, WorkloadPlan
from harness.model.result import ProcessResult, WorkloadResult
from harness.model.runtime import Runtime
from harness.profilers.kinds import PROFILERS
from harness.profilers.profile import NoProfile
from harness.profilers.profiler import Case
from harness.reporter.render.progress import Progress
from harness.store.files import write_atomically
from harness.store.samples import load_recording
from harness.store.snapshots import load_snapshots
from harness.targets.scratch import Scratch, on_a_disk
from harness.targets.waiting import Waiter, signal_name
from harness.text.printing import printable

_COLLECTED = {Runtime.JVM, Runtime.NODE, Runtime.GO}
_STACKS_SUFFIX = ".folded"
_ON_A_HOST = "No profiler can be loaded on another host. Run it here, or with `container:`."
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
        self._plan, self._workload, self._folder, self._waiter = plan, workload, folder, waiter
        self._progress = progress
        self._plans = {process.name: process for process in plan.processes}
        self._resources = {name: failed for name, failed in suspects(workload).items() if name in self._plans}
        self._processes = {process.name: process for process in workload.processes if process.name in self._resources}
        self._homes: dict[str, Path] = {}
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
        return self._workload.replace(
            processes=[self._processes.get(each.name, each) for each in self._workload.processes]
        )

    def _profile(self) -> None:
        with closing(Scratch(on_a_disk())) as folder:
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
            if record.ending_reason and self._waiter.signal is None:
                for each in profiled:
                    if diagnosis := self._processes[each.name].diagnosis:
                        message = f"{diagnosis.message} The profiled run ended early: {record.ending_reason}"
                        self._change(each.name, diagnosis=diagnosis.replace(message=message))

    def _prepare(self, process: ProcessResult, stem: Path) -> ProfiledProcess:
        """Raises NoProfile."""
        recording, plan = load_recording(self._folder, process), self._plans[process.name]
        if recording is None or process.restarts_each_round:
            raise NoProfile(_RESTARTED if recording else "Its samples are gone.")
        if isinstance(plan.place, Host):
            raise NoProfile(_ON_A_HOST)
        if isinstance(plan.place, ComposeService) and plan.place.has_replicas:
            raise NoProfile(_REPLICATED)
        timing = schedule(process, recording, self._workload.rounds)
        runtimes = runtimes_that_grew(process, plan, load_snapshots(self._folder, process), timing.warmup_s)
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
        profilers, declined = [], self._declined[process.name]
        for number, kind in enumerate(PROFILERS):
            if plan.is_in_container and not kind.works_in_containers:
                declined += [f"{kind.name} cannot be loaded into a container."] if kind.fits(case) else []
                continue
            try:
                profilers += [kind(case, stem.with_suffix(f".{number}"))] if kind.fits(case) else []
            except NoProfile as reason:
                declined.append(str(reason))
        if not profilers:
            raise NoProfile(" ".join(declined) or _why_none_fits(case))
        pace = pace_of(process, recording, timing.warmup_s, is_collected=bool(runtimes & _COLLECTED))
        pace.slowdown = max(profiler.slowdown for profiler in profilers)
        return ProfiledProcess(process.name, timing, pace, profilers)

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


def _home(plan: ProcessPlan, folder: Path) -> Path:
    """The scenario's folder, unless the program is started outside it."""
    is_known = plan.cwd and all(slot.value is not None for slot in plan.cwd.slots)
    started_in = (folder / plan.cwd.fill({})).resolve() if plan.cwd and is_known else folder
    return folder if started_in.is_relative_to(folder.resolve()) else started_in


def _why_none_fits(case: Case) -> str:
    if "memory" in case.resources and Runtime.OTHER in case.runtimes:
        return "The harness cannot look into the code that this interpreter runs. Use its own heap profiler."
    return "The harness traces threads to their line only in Python, and descriptors only in Python and Node."
