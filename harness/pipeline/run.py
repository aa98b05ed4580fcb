"""`harness run`: from a scenario to a mailed summary."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness.analyzer.known import with_known
from harness.analyzer.status import conclude, settle
from harness.delivery.kinds import check_delivery
from harness.delivery.outlet import Destinations
from harness.diagnosis.requests import with_guilty_requests
from harness.diagnosis.second_run import diagnose
from harness.model.plan import Plan, WorkloadPlan
from harness.model.record import Ending, RunRecord, Shard
from harness.model.result import RunResult
from harness.pipeline.begin import new_run, open_folder
from harness.pipeline.finish import NOWHERE, Outcome, finish
from harness.pipeline.judging import judge_workload
from harness.pipeline.live import LiveRun, without_our_secrets
from harness.reporter.render.progress import Progress
from harness.runner.massif_sampler import check_installed
from harness.runner.workload import planned_record
from harness.scenario.digest import digest_of_plan
from harness.scenario.load import load_plan
from harness.shards import split
from harness.store.masking import without_secrets
from harness.store.run_folder import save_result
from harness.targets.accounts import check_users
from harness.targets.descriptors import make_room_for
from harness.targets.waiting import Waiter, signal_name
from harness.text.secrets import learn_from_named

_NOT_STARTED = "Not started: the run was cut short."


@dataclass(frozen=True)
class RunOptions:
    out: Path | None = None
    only: Sequence[str] = ()
    overrides: Mapping[str, str] = field(default_factory=dict)
    strict: bool = True
    diagnose: bool = False
    history: Path | None = None
    baseline: Path | None = None
    known: Path | None = None
    shard: tuple[int, int] | None = None
    destinations: Destinations = NOWHERE


@dataclass(frozen=True)
class PreparedRun:
    """A run in whose scenario, tools and settings nothing was found wrong."""

    record: RunRecord
    plans: Sequence[WorkloadPlan]
    options: RunOptions


def prepare_run(path: Path, options: RunOptions) -> PreparedRun:
    plan = load_plan(path, options.overrides, options.only, options.known)
    learn_from_named(plan.vars)
    plans, shard = _share_of(plan, options.shard)
    record = new_run(plan.name, measured_in=path.absolute().parent).replace(
        cadence=plan.cadence,
        description=plan.description,
        email=plan.email,
        notify=plan.notify,
        known=[entry for workload in plan.workloads for entry in workload.known],
        scenario=digest_of_plan(plan),
        vars=dict(plan.vars),
        strict=options.strict,
        shard=shard,
        workloads=[planned_record(each, Ending.SKIPPED, each.skip or _NOT_STARTED) for each in plans],
    )
    for workload in plans:
        if not workload.skip:
            check_installed(workload)
            check_users(workload)
            make_room_for(workload)
    check_delivery(record, options.destinations)
    return PreparedRun(record, list(map(without_our_secrets, plans)), options)


def run_scenario(prepared: PreparedRun, waiter: Waiter, progress: Progress) -> Outcome:
    record, options = prepared.record, prepared.options
    folder = open_folder(record, options.out)
    live = LiveRun(record, folder, waiter)
    progress.say(f"{record.name}: recording into {folder}")
    for warning in dict.fromkeys(warning for plan in prepared.plans for warning in plan.warnings):
        progress.say(warning)
    judged = []
    for plan, workload in zip(prepared.plans, record.workloads, strict=True):
        if waiter.signal is None and not plan.skip:
            workload = live.run(plan, progress.showing)
        judged.append(judge_workload(workload, folder, record.machine))
        if waiter.signal is None:
            progress.ended(settle(with_known(judged[-1], record), None))
    if waiter.signal is None:
        live.update()
    else:
        reason = f"The run was cut short by {signal_name(waiter.signal)}."
        live.update(signal=waiter.signal, cut_short=True, reason=reason)
    run = conclude(live.record, judged)
    if options.diagnose and waiter.signal is None:
        run = with_diagnoses(run, prepared.plans, folder, waiter, progress)
    return finish(
        run,
        folder,
        history=options.history,
        baseline=options.baseline,
        destinations=options.destinations,
        waiter=waiter,
    )


def with_diagnoses(
    run: RunResult, plans: Sequence[WorkloadPlan], folder: Path, waiter: Waiter, progress: Progress
) -> RunResult:
    try:
        save_result(folder, run)  # so that a kill from here on loses no verdict
    except OSError:
        return run  # `finish` says so
    again = progress.again()
    again.verdicts(without_secrets(run))
    hunted = [with_guilty_requests(*pair, waiter, again) for pair in zip(plans, run.workloads, strict=True)]
    if hunted != run.workloads:
        with suppress(OSError):  # the next attempt will say so
            save_result(folder, run.replace(workloads=hunted))
    run = run.replace(workloads=diagnose(plans, hunted, folder, waiter, again))
    if waiter.signal is not None:
        note = f"The diagnosis was cut short by {signal_name(waiter.signal)}. The verdicts were complete."
        run = run.replace(signal=waiter.signal, notes=[*run.notes, note])
    try:
        save_result(folder, run)
    except OSError as error:
        note = f"The diagnosis is missing from result.json, which could not be rewritten: {error.strerror}."
        return run.replace(notes=[*run.notes, note])
    return run


def _share_of(plan: Plan, shard: tuple[int, int] | None) -> tuple[Sequence[WorkloadPlan], Shard | None]:
    if shard is None:
        return plan.workloads, None
    index, count = shard
    names = split.assign({each.name: each.stated_seconds for each in plan.workloads}, count)[index - 1]
    plans = [workload for workload in plan.workloads if workload.name in names]
    return plans, Shard(index=index, count=count, all_workloads=[workload.name for workload in plan.workloads])
