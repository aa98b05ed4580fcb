"""`--diagnose`: runs each failed workload again under a profiler. Whatever goes wrong costs only the diagnosis."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import psutil

from harness.diagnosis.explain import Evidence, Explanation, explain
from harness.diagnosis.profiled_run import ProfiledRun, Target
from harness.diagnosis.schedule import schedule, suspects
from harness.model.files import write_atomically
from harness.model.finding import Diagnosis
from harness.model.plan import WorkloadPlan
from harness.model.result import ProcessResult, WorkloadResult
from harness.model.snapshot import Snapshot
from harness.model.text import printable
from harness.profilers.massif import Massif, is_native, other_runtime, shows_python
from harness.profilers.memray import Memray, NoPython
from harness.profilers.profile import NoProfile
from harness.reporter.progress import Progress
from harness.store.samples import load_recording
from harness.store.snapshots import load_snapshots
from harness.targets.secrets import Secrets
from harness.targets.waiting import Waiter, signal_name

_STACKS_SUFFIX = ".folded"
_RESTARTED = "It starts anew in each round, so no stack can hold memory from one round to the next."


def diagnose(
    plans: Sequence[WorkloadPlan], workloads: Sequence[WorkloadResult], folder: Path, waiter: Waiter, progress: Progress
) -> list[WorkloadResult]:
    """The workloads have been settled, and come back with other findings and diagnoses only."""
    return [_Diagnosing(*pair, folder, waiter, progress).run() for pair in zip(plans, workloads, strict=True)]


class _Diagnosing:
    def __init__(
        self, plan: WorkloadPlan, workload: WorkloadResult, folder: Path, waiter: Waiter, progress: Progress
    ) -> None:
        self._plan, self._workload, self._folder, self._waiter = plan, workload, folder, waiter
        self._progress = progress
        self._processes = {process.name: process for process in suspects(workload)}
        self._plans = {process.name: process for process in plan.processes}
        self._secrets = Secrets(plan.secrets)
        self._without_python: list[str] = []

    def run(self) -> WorkloadResult:
        trouble = "The profiled run could not be made."
        try:
            self._profile({name: self._is_native(process) for name, process in self._processes.items()})
            if self._without_python and shutil.which("valgrind"):
                self._profile(dict.fromkeys(self._without_python, True))
        except Exception as error:  # even a fault of our own must not cost the report
            trouble = f"The diagnosis failed: {error!r}."
        if self._waiter.signal is not None:
            trouble = f"The diagnosis was cut short by {signal_name(self._waiter.signal)}."
        for process in list(self._processes.values()):
            if process.diagnosis is None:
                self._give_up(process, None, trouble)
        return self._workload.replace(
            processes=[self._processes.get(each.name, each) for each in self._workload.processes]
        )

    def _is_native(self, process: ProcessResult) -> bool:
        return is_native(self._plans[process.name], self._plan, self._snapshots[process.name])

    def _may_be_native(self, process: ProcessResult) -> bool:
        return not self._plans[process.name].pid and not shows_python(self._snapshots[process.name])

    @cached_property
    def _snapshots(self) -> dict[str, list[Snapshot]]:
        return {name: load_snapshots(self._folder, process) for name, process in self._processes.items()}

    def _profile(self, natives: dict[str, bool]) -> None:
        """`natives` says of each process to profile whether it needs massif."""
        if not natives or self._waiter.signal is not None:
            return
        with tempfile.TemporaryDirectory(prefix="harness-", dir=_disk_folder(), ignore_cleanup_errors=True) as scratch:
            targets = []
            for number, (name, native) in enumerate(natives.items()):
                try:
                    targets.append(self._target(self._processes[name], native, Path(scratch, str(number))))
                except NoProfile as reason:
                    self._give_up(self._processes[name], None, str(reason))
            if not targets:
                return
            run = ProfiledRun(self._plan, self._workload.duration_s or 0, targets, Path(scratch), self._waiter)
            with self._progress.showing(run.running):
                record = run.run(then=lambda: self._conclude(run))
            if record.ending_reason and self._waiter.signal is None:
                for target in targets:
                    if diagnosis := self._processes[target.name].diagnosis:
                        message = f"{diagnosis.message} The profiled run ended early: {record.ending_reason}"
                        self._change(target.name, diagnosis=diagnosis.model_copy(update={"message": message}))

    def _target(self, process: ProcessResult, native: bool, folder: Path) -> Target:
        recording = load_recording(self._folder, process)
        if recording is None or process.restarts_each_round:
            raise NoProfile(_RESTARTED if recording else "Its samples are gone.")
        if runtime := other_runtime(self._snapshots[process.name]):
            raise NoProfile(f"Neither memray nor massif sees the code that {runtime} runs. Use its own heap profiler.")
        timing = schedule(process, recording, self._workload.rounds)
        share = timing.warmup_s / (timing.warmup_s + timing.expected_s or 1)
        tree = self._plans[process.name].tree
        profiler = Massif(folder, share) if native else Memray(folder, timing.expected_s, tree=tree)
        return Target(process.name, timing, profiler)

    def _conclude(self, run: ProfiledRun) -> None:
        """Raises nothing, since teardown is still to come."""
        for target in run.targets:
            process, profiler = self._processes[target.name], target.profiler.name
            try:
                if explanation := _unless_signalled(partial(self._explain, target), self._waiter):
                    self._keep(process, explanation, run.remarks)
            except NoProfile as reason:
                advice = ""
                if isinstance(reason, NoPython) and self._may_be_native(process):
                    self._without_python.append(target.name)
                    advice = "" if shutil.which("valgrind") else "A native program needs valgrind on the PATH."
                self._give_up(process, profiler, " ".join(filter(None, [str(reason), advice, *run.remarks])))
            except Exception as error:
                self._give_up(process, profiler, f"Its profile could not be used: {error!r}.")

    def _explain(self, target: Target) -> Explanation:
        profiler, rate = target.profiler.name, target.schedule.rate
        evidence = Evidence(profiler, target.profiles(), target.memory_curve, rate, self._plan.folder)
        return explain(self._processes[target.name], evidence, self._clean)

    def _keep(self, process: ProcessResult, explanation: Explanation, remarks: Sequence[str]) -> None:
        changes = {"message": self._clean(" ".join([explanation.diagnosis.message, *remarks]))}
        if explanation.folded:
            stacks = Path(str(process.samples)).with_suffix(_STACKS_SUFFIX)
            with suppress(OSError):  # that costs only the flame graph
                write_atomically(self._folder / stacks, explanation.folded)
                changes["stacks"] = stacks.as_posix()
        diagnosis = explanation.diagnosis.model_copy(update=changes)
        self._change(process.name, findings=explanation.findings, diagnosis=diagnosis)

    def _give_up(self, process: ProcessResult, profiler: str | None, reason: str) -> None:
        self._change(
            process.name, diagnosis=Diagnosis(profiler=profiler, message=self._clean(f"No diagnosis. {reason}"))
        )

    def _change(self, name: str, **changes: object) -> None:
        self._processes[name] = self._processes[name].replace(**changes)

    def _clean(self, text: str) -> str:
        return printable(self._secrets.redact(text))


def _unless_signalled(work: Callable[[], Explanation], waiter: Waiter) -> Explanation | None:
    """A large profile takes seconds to rank, which a signal does not leave."""
    outcome: Future[Explanation] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)
        waiter.wake()

    if waiter.signal is None:
        threading.Thread(target=attempt, name="ranking", daemon=True).start()
    return outcome.result() if waiter.wait(outcome.done, after_signal_s=0) else None


def _disk_folder() -> str:
    """Captures on a file system in memory would count as the workload's growth."""
    mounts = sorted(psutil.disk_partitions(all=True), key=lambda mount: -len(mount.mountpoint))
    usual = tempfile.gettempdir()
    kind = next((mount.fstype for mount in mounts if Path(usual).is_relative_to(mount.mountpoint)), None)
    return "/var/tmp" if kind == "tmpfs" and os.access("/var/tmp", os.W_OK) else usual
