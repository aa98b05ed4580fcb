"""result.json: all that a report says, but for the curves. Sizes are bytes, times seconds, paths relative.

Every later release must read what this one writes, so a new field needs a default.
"""

import re
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from harness.model.checks import Checks
from harness.model.finding import Diagnosis, Finding
from harness.model.history import RunHistory
from harness.model.status import Exit, Status
from harness.model.units import Axis
from harness.model.verdict import CheckResult, Stats
from harness.model.version import RUN_FORMAT, VERSION

Role = Literal["server", "client", "process"]  # "process" for watch and analyze


class Machine(BaseModel):
    host: str
    system: str  # "Linux 6.8.0 x86_64"
    cpu: str
    cores: int
    memory_bytes: int
    python: str
    gpus: list[str] = []


class Commit(BaseModel):
    sha: str
    subject: str = ""
    branch: str | None = None
    dirty: bool = False
    repository_url: str | None = None  # the web address, without credentials: https://github.com/org/repo


class MailSettings(BaseModel):
    to: list[str] = []
    sender: str | None = None
    when: Literal["always", "failure"] = "always"


class Shard(BaseModel):
    index: int  # from 1
    count: int
    all_workloads: list[str]  # of all shards together, in the scenario's order


class Control(BaseModel):
    """`expect: fail`. With a `check` ("leak.memory.growth"), only that one counts."""

    check: str | None = None


def names_check(wanted: str, process: str, resource: str, rule: str) -> bool:
    """Whether a control's "leak.memory.growth" means this check. It may stop short, and a name covers its replicas."""
    names = {process, re.sub(r"-\d+$", "", process)}
    endings = ["", f".{resource}", f".{resource}.{rule}", *([f".{rule}"] if rule == "open_files" else [])]
    return any(wanted == name + ending for name in names for ending in endings)


class TaskKind(BaseModel):
    """One row of the table of the hungriest kinds of Dask task."""

    name: str
    count: int
    max_bytes: float  # the worker's highest memory during any of them
    max_rise_bytes: float  # the largest difference between highest and lowest within one
    mean_rise_bytes: float
    max_gpu_bytes: float | None = None
    overlapped: int = 0
    failed: int = 0


class ProcessResult(BaseModel):
    name: str
    role: Role
    status: Status = Status.SKIPPED  # the worst of its checks; skipped when it has none
    command: str | None = None  # as written: values from the environment are not filled in
    exit_code: int | None = None  # -N for signal N
    error: str | None = None  # how it broke, as a sentence
    samples: str | None = None
    log: str | None = None
    log_tail: str | None = None  # set when it broke
    axis: Axis = "second"
    restarts_each_round: bool = False
    applied: Checks = Checks()
    stats: dict[str, Stats] = {}
    checks: list[CheckResult] = []
    findings: list[Finding] = []  # within each resource, the largest first
    diagnosis: Diagnosis | None = None
    notes: list[str] = []


class WorkloadResult(BaseModel):
    name: str
    status: Status = Status.ERROR
    reason: str | None = None  # why it was skipped, broke or was aborted; or what became of a control
    description: str | None = None
    control: Control | None = None
    aborted: bool = False  # abort_above was reached
    settings: str | None = None  # a digest of what was run and how; equal digests make figures comparable
    duration_s: float | None = None
    rounds: int | None = None  # completed
    looks: int = 1  # how often it was judged, for `duration: {min, max}`
    processes: list[ProcessResult] = []
    step_logs: dict[str, str] = {}  # the end of the output of a "setup" or "teardown" that failed
    artifacts: list[str] = []
    tasks: list[TaskKind] = []
    notes: list[str] = []  # leftovers, segments left in /dev/shm


class RunResult(BaseModel):
    format: int = RUN_FORMAT
    harness_version: str = VERSION
    id: str  # unique to this run
    name: str
    cadence: str | None = None
    status: Status = Status.ERROR
    reason: str | None = None  # an error of the run as a whole: cut short, all skipped, a shard missing
    description: str | None = None
    started: datetime  # in UTC
    duration_s: float | None = None
    command: str | None = None  # repeats the run
    scenario: str | None = None  # a digest of the whole plan, the same for all of its shards
    vars: dict[str, str] = {}
    strict: bool = False
    cut_short: bool = False
    signal: int | None = None  # that stopped it
    machine: Machine | None = None
    commit: Commit | None = None
    ci_url: str | None = None
    cost_cpu_share: float | None = None  # our own CPU time while sampling, as a share of one core
    cost_memory_bytes: int | None = None
    email: MailSettings | None = None
    shard: Shard | None = None
    history: RunHistory | None = None
    notes: list[str] = []
    workloads: list[WorkloadResult] = []

    @property
    def exit_code(self) -> int:
        if self.signal is not None:
            return Exit.SIGNAL_BASE + self.signal
        statuses = {self.status} | {workload.status for workload in self.workloads}
        if Status.ERROR in statuses or (self.strict and Status.INCONCLUSIVE in statuses):
            return Exit.ERROR
        return Exit.FAILED if self.status is Status.FAIL else Exit.OK
