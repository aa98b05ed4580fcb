"""What happened in a run, without any verdict. Sizes are bytes, times seconds, and paths relative to its folder.

Every later release must read what this one writes, so a new field needs a default.
"""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import model_validator

from harness.model.checks import Checks
from harness.model.frozen import Frozen
from harness.model.known import Known
from harness.model.version import RUN_FORMAT, VERSION
from harness.text.units import Axis

Role = Literal["server", "client", "process"]  # "process" for watch and analyze
When = Literal["always", "failure", "change"]  # a mail or a notice is sent


class Machine(Frozen):
    host: str
    system: str  # "Linux 6.8.0 x86_64"
    cpu: str
    cores: int
    memory_bytes: int
    python: str
    gpus: list[str] = []


class Commit(Frozen):
    sha: str
    subject: str = ""
    branch: str | None = None
    dirty: bool = False
    repository_url: str | None = None  # the web address, without credentials: https://github.com/org/repo


class MailSettings(Frozen):
    to: list[str] = []
    sender: str | None = None
    when: When = "always"


class NotifySettings(Frozen):
    when: When = "always"


class Shard(Frozen):
    index: int  # from 1
    count: int
    all_workloads: list[str]  # of all shards together, in the scenario's order


class Control(Frozen):
    """`expect: fail`. With a `check` ("leak.memory.growth"), only that one counts."""

    check: str | None = None


class TaskKind(Frozen):
    """One row of the table of the hungriest kinds of Dask task."""

    name: str
    count: int
    max_bytes: float  # the worker's highest memory during any of them
    max_rise_bytes: float  # the largest difference between highest and lowest within one
    mean_rise_bytes: float
    max_gpu_bytes: float | None = None
    overlapped: int = 0
    failed: int = 0


class Work(Frozen):
    """Requests, or whatever the user counts."""

    done: int
    failed: int = 0


class Latency(Frozen):
    median: float
    p95: float
    p99: float


class RequestKind(Work):
    name: str
    client: str | None = None
    hung_up: int = 0  # of those done
    statuses: dict[str, int] = {}  # of those that did not hang up
    latency_s: Latency | None = None  # likewise
    latency_over_time: list[tuple[float, Latency]] = []  # by the seconds for which the load had run
    # Of an operation of an OpenAPI spec: why it was not sent, and a curl line that got a 5xx or no answer.
    left_out: str | None = None
    server_error: str | None = None


class Ending(StrEnum):
    COMPLETED = "completed"
    BROKE = "broke"
    ABORTED = "aborted"  # at abort_above, and nothing broke after that
    INTERRUPTED = "interrupted"  # the harness was stopped or killed, or its shard was lost
    SKIPPED = "skipped"


class Collections(Frozen):
    """The collections that were forced to measure a live heap."""

    count: int
    cpu_share: float  # of one core
    longest_pause_s: float
    closed_per_second: float = 0  # descriptors that the program had dropped, and left to its collector


class UnseenHeap(Frozen):
    """Why the live heap of a JVM or Node was not measured."""

    why: str  # the rest of a sentence that starts "Its live heap was not seen:"
    was_sought: bool = True  # the harness set out to measure it


class Coverage(Frozen):
    """What the reader of a file or a server states about one series."""

    until: float | None = None  # how far its source goes on, on the clock of its samples, where nothing replaced it
    missing: str | None = None  # why its samples cannot stand for the whole
    doubt: str | None = None  # why the shape of its curve may mislead
    highest_left_out: float | None = None  # of the source's figures that are in no series


class ProcessRecord(Frozen):
    name: str
    role: Role
    command: str | None = None  # as written: values from the environment are not filled in
    exit_code: int | None = None  # -N for signal N
    error: str | None = None  # how it broke, as a sentence
    samples: str | None = None
    log: str | None = None
    log_tail: str | None = None  # set when it broke
    axis: Axis = "second"
    restarts_each_round: bool = False
    is_http_client: bool = False  # the harness's own, which is no part of what is tested
    kind: str | None = None  # of a file's series: what its replicas and successors share
    began: float | None = None  # of a file's series: its first sample, on the clock that those of its kind share
    rounding_bytes: float | None = None  # the step of its sizes, where that is coarse
    coverage: Coverage | None = None  # of a file's series
    host: str | None = None  # as `host:` names it
    machine: Machine | None = None  # of that host
    memory_limit_bytes: int | None = None  # of its container or control group
    applied: Checks = Checks()
    ended_s: float | None = None  # when the measuring ended, on the clock of its samples
    overtime_s: float | None = None  # from when the workload went on only so that a live heap could be measured
    has_teardown: bool = False  # it ended by itself, in good order
    memory_is_live: bool = False  # its `memory` is what it has allocated and not freed, as under massif
    work: Work | None = None  # that was this process's
    work_is_shared: bool = False  # that is of several processes together
    collections: Collections | None = None
    unseen_heap: UnseenHeap | None = None
    programs: dict[str, float] = {}  # for each program that was seen in its tree, the share of the time
    notes: list[str] = []


class WorkloadFacts(Frozen):
    """What a workload's record and its result have in common."""

    name: str
    ending: Ending = Ending.INTERRUPTED
    ending_reason: str | None = None  # why it was skipped, broke or was aborted
    description: str | None = None
    owner: list[str] = []  # mail addresses
    control: Control | None = None
    settings: str | None = None  # a digest of what was run and how; equal digests make figures comparable
    duration_s: float | None = None
    under_way_s: float | None = None  # from when the servers were ready until the stopping began
    expected_s: float | None = None  # for how long it should have been, unless its rounds or its user ended it
    required_s: float | None = None  # likewise, from the `min` of `duration: {min, max}`
    rounds: int | None = None  # completed
    work: Work | None = None
    requests: list[RequestKind] = []  # of the harness's own clients
    connections: int | None = None  # that those opened
    done_before_calm: int | None = None  # requests, where they then stopped hanging up and renewing, in overtime
    manners: str | None = None  # how they hung up and renewed connections, which `settings` leaves out
    looks: int = 1  # how often it may be judged, for `duration: {min, max}`
    step_logs: dict[str, str] = {}  # the end of the output of a "setup" or "teardown" that failed
    artifacts: list[str] = []
    tasks: list[TaskKind] = []
    notes: list[str] = []  # leftovers, segments left in /dev/shm

    @model_validator(mode="before")
    @classmethod
    def _read_format_1(cls, data: Any) -> Any:
        """It had no ending, and wrote "pass" for a workload that ran whole."""
        if not isinstance(data, dict) or "ending" in data or "status" not in data:
            return data
        if data["status"] in ("error", "skipped"):
            ending = Ending.BROKE if data["status"] == "error" else Ending.SKIPPED
        else:
            ending = Ending.ABORTED if data.get("aborted") else Ending.COMPLETED
        return data | {"ending": ending, "ending_reason": None if ending is Ending.COMPLETED else data.get("reason")}


class WorkloadRecord(WorkloadFacts):
    """The runner's only output."""

    processes: list[ProcessRecord] = []


class RunFacts(Frozen):
    """What a run's record and its result have in common."""

    format: int = RUN_FORMAT
    harness_version: str = VERSION
    id: str  # unique to this run
    name: str
    cadence: str | None = None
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
    notify: NotifySettings = NotifySettings()
    known: list[Known] = []
    shard: Shard | None = None
    notes: list[str] = []


class RunRecord(RunFacts):
    """progress.json."""

    workloads: list[WorkloadRecord] = []
