"""From a record and the samples in its folder to verdicts."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.analyzer.conduct import objections_to_workload
from harness.analyzer.evidence import Circumstances
from harness.analyzer.judge import judge, needs_longer
from harness.analyzer.status import conclude
from harness.analyzer.succession import with_succession
from harness.diagnosis.outside import findings_from_snapshots
from harness.model.record import Ending, Machine, ProcessRecord, RunRecord, Work, WorkloadRecord
from harness.model.recording import Recording
from harness.model.result import ProcessResult, RunResult, WorkloadResult
from harness.model.status import Status
from harness.store.samples import load_recording
from harness.store.snapshots import load_snapshots


def judge_run(run: RunRecord, folder: Path) -> RunResult:
    return conclude(run, [judge_workload(workload, folder, run.machine) for workload in run.workloads])


def judge_workload(workload: WorkloadRecord, folder: Path, machine: Machine | None = None) -> WorkloadResult:
    """With the verdicts of its checks. `settle` then gives it its status."""
    processes = [_judge_process(process, workload, machine, folder) for process in workload.processes]
    return WorkloadResult(**dict(workload) | {"processes": _with_successions(processes, folder)})


def _with_successions(processes: list[ProcessResult], folder: Path) -> list[ProcessResult]:
    kinds: dict[str, list[ProcessResult]] = {}
    for process in processes:
        if process.kind is not None and process.began is not None and process.checks:
            kinds.setdefault(process.kind, []).append(process)
    changed: dict[str, ProcessResult] = {}
    for kind, alike in kinds.items():
        if len({process.began for process in alike}) > 1:
            judged = [(process, recording) for process in alike if (recording := load_recording(folder, process))]
            changed |= {process.name: process for process in with_succession(kind, judged)}
    return [changed.get(process.name, process) for process in processes]


def _judge_process(
    record: ProcessRecord, workload: WorkloadRecord, machine: Machine | None, folder: Path
) -> ProcessResult:
    process = ProcessResult(**dict(record))
    recording = load_recording(folder, record)
    if recording is None:
        process = process.replace(samples=None)
        if workload.ending in (Ending.BROKE, Ending.INTERRUPTED):
            return process  # it never ran, and the workload's reason says why
        recording = Recording(record.name, np.empty(0), {})
    recording = _with_all_work(recording, record.work or workload.work)
    machine = record.machine or machine
    machine_memory = machine.memory_bytes if machine else None
    judgement = judge(
        recording,
        record.applied,
        machine_memory_bytes=machine_memory,
        memory_limit_bytes=record.memory_limit_bytes,
        circumstances=_circumstances_of(record, workload),
        floor=record.rounding_bytes,
    )
    process = process.replace(
        stats=judgement.stats,
        checks=judgement.checks,
        error=record.error or (judgement.error and f"{record.name}: {judgement.error}"),
        notes=[*record.notes, *judgement.notes],
    )
    if not process.stats and record.applied.rules:
        return process.replace(notes=[*record.notes, "It ended before its first sample, so nothing is known about it."])
    until = np.inf if record.overtime_s is None else record.overtime_s  # collections then undo what had piled up
    snapshots = [snapshot for snapshot in load_snapshots(folder, process) if snapshot["time_s"] <= until]
    return process.replace(findings=findings_from_snapshots(process, snapshots))


def _circumstances_of(process: ProcessRecord, workload: WorkloadRecord) -> Circumstances:
    others = (each for each in workload.processes if each.name != process.name)
    return Circumstances(
        is_live=workload.duration_s is not None or process.ended_s is not None,
        ended_at=process.coverage.until if process.coverage else process.ended_s,
        overtime_at=process.overtime_s,
        coverage=process.coverage,
        has_teardown=process.has_teardown,
        programs=process.programs,
        work=process.work,
        work_is_shared=process.work_is_shared,
        has_uncounted_work=any(each.role == "client" and (each.work is None or each.work_is_shared) for each in others),
        unseen_heap=process.unseen_heap,
        collections=process.collections,
        of_the_workload=list(objections_to_workload(workload)),
    )


def _with_all_work(recording: Recording, work: Work | None) -> Recording:
    """A tool may print its total only when it is stopped, which is after the last sample."""
    counted = recording.series.get("work")
    if work is None or counted is None or np.nanmax(counted) > 0:
        return recording
    return replace(recording, series={**recording.series, "work": np.append(counted[:-1], work.done)})


def is_unsure(workload: WorkloadRecord, share_done: float, folder: Path) -> bool:
    """Whether a workload should go on, with this share of its longest duration done.

    Past that it goes on only where a longer run would tell, and nothing has failed.
    """
    if share_done >= 1:
        checks = [check for process in judge_workload(workload, folder).processes for check in process.checks]
        return any(check.run_for for check in checks) and all(check.status is not Status.FAIL for check in checks)
    recordings = ((load_recording(folder, process), process.applied) for process in workload.processes)
    return any(each and needs_longer(each, checks, share_done) for each, checks in recordings)


def has_late_rise(workload: WorkloadRecord, folder: Path) -> bool:
    """That came with a new process. In one that was there all along, a rise that ends soon may have hit a limit."""
    processes = judge_workload(workload, folder).processes
    if any(check.status is Status.FAIL for each in processes for check in each.checks):
        return False
    late = (each for each in processes if any(check.decided_by == "late_rise" for check in each.checks))
    recordings = filter(None, (load_recording(folder, each) for each in late))
    counts = (each.series["processes"] for each in recordings if "processes" in each.series)
    return any(np.nanmax(each[-3:]) > np.nanmedian(each) for each in counts)


def has_small_rise(workload: WorkloadRecord, folder: Path) -> bool:
    checks = (check for process in judge_workload(workload, folder).processes for check in process.checks)
    return any(check.decided_by in ("small_rise", "little_work") for check in checks)
