"""Which processes of a workload to profile, and what in them grew, going by the run that failed."""

import os
import shutil
from collections.abc import Sequence
from signal import SIGABRT, SIGKILL

from harness.model.finding import DIAGNOSED
from harness.model.members import Snapshot
from harness.model.places import RunningProcess
from harness.model.plan import ProcessPlan
from harness.model.record import Ending
from harness.model.result import ProcessResult, WorkloadResult
from harness.model.runtime import Runtime
from harness.model.status import Status
from harness.runtimes.detect import runtime_named, runtime_of

_DIAGNOSED = {resource: "memory" if resource == "heap" else resource for resource in DIAGNOSED}
_SHARE_OF_THE_MOST = 0.25  # a member that gained less than this share of what another did is left alone
_LEAST_GAIN_BYTES = 100_000
_PLAIN_GAIN_BYTES = 200e6


def suspects(workload: WorkloadResult) -> dict[str, frozenset[str]]:
    """The resources to explain, by process. A control has them if it was caught."""
    is_wanted = workload.status is (Status.PASS if workload.control else Status.FAIL) or workload.ending is Ending.BROKE
    if not is_wanted or workload.under_way_s is None:  # what never got ready would not the second time
        return {}
    found = {}
    for process in workload.processes:
        failed = {_DIAGNOSED.get(check.resource) for check in process.checks if check.status is Status.FAIL}
        if resources := frozenset(filter(None, [*failed, "memory" * _may_have_run_out(process)])):
            found[process.name] = resources
    measured = [process for process in workload.processes if "memory" in process.stats]
    if (
        workload.ending is Ending.ABORTED
        and measured
        and not any("memory" in resources for resources in found.values())
    ):
        most = max(measured, key=lambda process: process.stats["memory"].max - process.stats["memory"].min)
        found[most.name] = found.get(most.name, frozenset()) | {"memory"}
    return found


def _may_have_run_out(process: ProcessResult) -> bool:
    """It died, too soon for a verdict. The kernel kills such a process, and Node aborts."""
    is_unsure = any(check.resource == "memory" and check.status is Status.INCONCLUSIVE for check in process.checks)
    stats = process.stats.get("memory")
    if not (process.error and is_unsure and stats):
        return False
    return stats.max - stats.min > _PLAIN_GAIN_BYTES or abs(process.exit_code or 0) % 128 in (SIGKILL, SIGABRT)


def runtimes_that_grew(
    process: ProcessResult, plan: ProcessPlan, snapshots: Sequence[Snapshot], warmup_s: float
) -> frozenset[Runtime]:
    if plan.sampler == "massif":
        return frozenset({Runtime.NATIVE})
    members, grown = members_that_grew(snapshots, warmup_s)
    if not members:
        return frozenset({_runtime_by_command(plan)})
    present, grew = set(members.values()), {members[pid] for pid in grown}
    failed = {check.resource for check in process.told_checks if check.status is Status.FAIL}
    if failed and "memory" not in failed:  # what grew is then not in the members' memory
        return frozenset(present - {Runtime.NATIVE} or present)
    return frozenset(grew | (present & {Runtime.JVM, Runtime.NODE} if "heap" in failed else set()))


def members_that_grew(snapshots: Sequence[Snapshot], warmup_s: float) -> tuple[dict[int, Runtime], list[int]]:
    """The runtimes of all members, and the ids of those that gained the most."""
    # The very last may have caught the program cleaning up.
    last = max(snapshots[-2:], key=lambda each: sum(member["own"] for member in each["members"].values()), default=None)
    members = {pid: member for pid, member in last["members"].items() if "runtime" in member} if last else {}
    if not members:
        return {}, []
    first = next((each for each in snapshots if each["time_s"] >= warmup_s), snapshots[0])["members"]
    gains = {pid: member["own"] - (first[pid]["own"] if pid in first else 0) for pid, member in members.items()}
    if max(gains.values()) < _LEAST_GAIN_BYTES:
        gains = {pid: member["own"] for pid, member in members.items()}
    grown = [pid for pid, gain in gains.items() if gain >= _SHARE_OF_THE_MOST * max(gains.values())]
    runtimes = {int(pid): Runtime(member["runtime"]) for pid, member in members.items()}
    return runtimes, [int(pid) for pid in sorted(grown, key=lambda pid: -gains[pid])]


def _runtime_by_command(plan: ProcessPlan) -> Runtime:
    """For one that was too brief for a snapshot, or on a system that has none."""
    if isinstance(plan.place, RunningProcess):
        return runtime_of(plan.place.pid) or Runtime.OTHER
    word = plan.command.words[0]
    if plan.command.shell or any(slot.value is None for slot in word.slots):
        return Runtime.PYTHON
    program = word.fill({})
    if named := runtime_named(os.path.basename(program)):
        return named
    try:
        with open(shutil.which(program) or program, "rb") as file:
            return Runtime.NATIVE if file.read(4) == b"\x7fELF" else Runtime.PYTHON
    except OSError:
        return Runtime.PYTHON
