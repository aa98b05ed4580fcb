"""`harness run`: from a scenario to a mailed summary."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.analyzer.status import settle
from harness.diagnosis.second_run import diagnose
from harness.model.errors import InputError
from harness.model.names import file_name
from harness.model.plan import Plan, WorkloadPlan
from harness.model.result import RunResult, Shard, WorkloadResult
from harness.model.status import Status
from harness.pipeline.begin import new_run, open_folder
from harness.pipeline.deliver import check_delivery
from harness.pipeline.finish import finish
from harness.pipeline.gather import gather
from harness.pipeline.judging import is_unsure, judge_run, judge_workload
from harness.pipeline.live import LiveRun
from harness.reporter.progress import Progress
from harness.runner.waiting import Waiter, signal_name
from harness.runner.workload import Hooks, WorkloadRun
from harness.scenario.load import load_plan
from harness.shards import split
from harness.store.run_folder import save_result

_NOT_STARTED = "Not started: the run was cut short."


@dataclass(frozen=True)
class RunOptions:
    out: Path | None = None
    only: Sequence[str] = ()
    overrides: Mapping[str, str] = field(default_factory=dict)
    strict: bool = False
    diagnose: bool = False
    email: bool = False
    history: Path | None = None
    shard: tuple[int, int] | None = None
    upload: str | None = None


def run_scenario(path: Path, options: RunOptions) -> int:
    """The exit code."""
    plan = load_plan(path, options.overrides, options.only)
    run = _new_record(plan, path, options)
    plans = {workload.name: workload for workload in plan.workloads}
    workloads = [plans[result.name] for result in run.workloads]
    _check_tools(workloads)
    check_delivery(email=options.email, mail=plan.email, upload=options.upload)
    waiter = Waiter()
    with waiter.catching_signals():
        folder = open_folder(run, options.out)
        live = LiveRun(run, folder, waiter)
        progress = Progress(len(workloads))
        progress.say(f"{run.name}: recording into {folder}")
        taken: set[str] = set()
        for workload, result in zip(workloads, run.workloads, strict=True):
            if waiter.signal is None and not workload.skip:
                taken.add(stem := file_name(workload.name, taken))
                _run_workload(workload, result, folder / stem, waiter, live, progress)
                judge_workload(result, run, folder)
            if waiter.signal is None:
                progress.ended(_settled_copy(result))
        if waiter.signal is not None:
            run.signal, run.cut_short = waiter.signal, True
            run.reason = f"The run was cut short by {signal_name(waiter.signal)}."
        live.save()
        judge_run(run, folder)
        if options.diagnose and waiter.signal is None:
            _diagnose(run, workloads, folder, waiter)
        # After a signal there is no time to wait for a server.
        in_time = waiter.signal is None
        return finish(
            run,
            folder,
            history=options.history,
            email=options.email and in_time,
            upload=options.upload if in_time else None,
            deadline=live.report_deadline,
        )


def _diagnose(run: RunResult, plans: Sequence[WorkloadPlan], folder: Path, waiter: Waiter) -> None:
    try:
        save_result(folder, run)  # so that a kill from here on loses no verdict
    except OSError:
        return  # `finish` says so
    diagnose(plans, run.workloads, folder, waiter)
    if waiter.signal is not None:
        run.signal = waiter.signal
        run.notes.append(f"The diagnosis was cut short by {signal_name(waiter.signal)}. The verdicts were complete.")
    try:
        save_result(folder, run)
    except OSError as error:
        run.notes.append(f"The diagnosis is missing from result.json, which could not be rewritten: {error.strerror}.")


def _run_workload(
    plan: WorkloadPlan, result: WorkloadResult, folder: Path, waiter: Waiter, live: LiveRun, progress: Progress
) -> None:
    hooks = Hooks(on_begin=live.save, is_unsure=lambda: is_unsure(result, folder.parent))
    running = WorkloadRun(plan, result, folder, waiter, hooks)
    with live.measuring(result), progress.showing(running):
        running.run()
        gather(plan, result, folder.parent)


def _settled_copy(result: WorkloadResult) -> WorkloadResult:
    """For the progress line. The real one is settled at the end, when all inherited checks have had their chance."""
    copy = result.model_copy(deep=True)
    settle(copy, None)
    return copy


def _new_record(plan: Plan, path: Path, options: RunOptions) -> RunResult:
    run = new_run(plan.name, measured_in=path.absolute().parent)
    run.cadence, run.description, run.email = plan.cadence, plan.description, plan.email
    run.scenario, run.vars, run.strict = plan.digest, dict(plan.vars), options.strict
    names = [workload.name for workload in plan.workloads]
    if options.shard:
        index, count = options.shard
        run.shard = Shard(index=index, count=count, all_workloads=names)
        names = split.assign({each.name: each.stated_seconds for each in plan.workloads}, count)[index - 1]
    run.workloads = [
        WorkloadResult(
            name=workload.name,
            status=Status.SKIPPED,
            reason=workload.skip or _NOT_STARTED,
            description=workload.description,
            control=workload.control,
            settings=workload.digest,
        )
        for workload in plan.workloads
        if workload.name in names
    ]
    return run


def _check_tools(workloads: Sequence[WorkloadPlan]) -> None:
    for workload in workloads:
        needs_valgrind = not workload.skip and any(process.sampler == "massif" for process in workload.processes)
        if needs_valgrind and not shutil.which("valgrind"):
            raise InputError(f"{workload.name} has `sampler: massif`, which needs valgrind on the PATH. Install it.")
