"""From the samples in a run's folder to its verdicts."""

from pathlib import Path

import numpy as np

from harness.analyzer.judge import judge, needs_longer
from harness.analyzer.status import ALL_SKIPPED, run_status, settle
from harness.diagnosis.outside import findings_from_snapshots
from harness.model.recording import Recording
from harness.model.result import RunResult, WorkloadResult
from harness.model.status import Status
from harness.store.samples import load_recording
from harness.store.snapshots import load_snapshots


def judge_workload(workload: WorkloadResult, run: RunResult, folder: Path) -> None:
    """Judges the processes that have not been judged yet. `settle` then gives the workload its status."""
    machine_memory = run.machine.memory_bytes if run.machine else None
    for process in workload.processes:
        if process.stats or process.checks:
            continue
        recording = load_recording(folder, process)
        if recording is None:
            process.samples = None
            if workload.status is Status.ERROR:
                continue  # it never ran, and the workload's reason says why
        recording = recording or Recording(process.name, np.empty(0), {})
        judgement = judge(recording, process.applied, machine_memory_bytes=machine_memory, looks=workload.looks)
        process.stats, process.checks = judgement.stats, judgement.checks
        if not process.stats and process.applied.rules:
            process.notes.append("It ended before its first sample, so nothing is known about it.")
        if process.samples:
            process.findings = findings_from_snapshots(process, load_snapshots(folder, process))


def judge_run(run: RunResult, folder: Path) -> None:
    """Call it once, when no workload will run any more."""
    for workload in run.workloads:
        judge_workload(workload, run, folder)
    is_one_of_several = run.shard is not None and run.shard.count > 1
    for workload in run.workloads:
        settle(workload, None if is_one_of_several else run.workloads)
    run.status = run_status(run)
    if not run.reason and all(workload.status is Status.SKIPPED for workload in run.workloads):
        if is_one_of_several:
            run.status = Status.PASS  # the other shards may have work; merging them settles it
        else:
            run.reason = ALL_SKIPPED


def is_unsure(workload: WorkloadResult, folder: Path) -> bool:
    """Whether a workload that is still running should go on."""
    recordings = ((load_recording(folder, process), process.applied) for process in workload.processes)
    return any(each and needs_longer(each, checks, looks=workload.looks) for each, checks in recordings)
