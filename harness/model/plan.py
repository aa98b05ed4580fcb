"""A scenario after validation and expansion: exactly what the runner will do."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from signal import Signals
from typing import Literal

from harness.model.checks import Checks
from harness.model.frozen import NOT_IN_DIGEST
from harness.model.known import Known
from harness.model.places import Container, Here, Place, RunningContainer, RunningProcess
from harness.model.record import Control, MailSettings, NotifySettings, Role
from harness.model.template import Command, Template
from harness.model.work import Gauge, HttpLoad, WorkFromMetric, WorkFromOutput

DEFAULT_INTERVAL_S = 0.5
DEFAULT_READY_TIMEOUT_S = 60.0
DEFAULT_GRACE_S = 10.0

HeapMode = Literal["auto", "on", "off"]


@dataclass(frozen=True)
class Ready:
    kind: Literal["http", "tcp", "log", "command"]
    target: Template | Command
    timeout_s: float = DEFAULT_READY_TIMEOUT_S
    also_from: tuple[str, ...] = ()  # the other processes whose output may have the line
    waits_on: bool = field(default=False, metadata=NOT_IN_DIGEST)  # past the timeout, while it is plainly starting
    # With an open port, it is ready once this URL gets any answer but "not yet".
    answers_at: str | None = field(default=None, metadata=NOT_IN_DIGEST, repr=False)


@dataclass(frozen=True)
class Stop:
    signal: Signals = Signals.SIGTERM
    grace_s: float = DEFAULT_GRACE_S
    command: Command | None = None


@dataclass(frozen=True, repr=False)
class StepPlan(Command):
    """A command of setup, prepare or teardown."""

    user: str | None = None


@dataclass(frozen=True)
class ProcessPlan:
    name: str
    role: Role
    command: Command
    checks: Checks
    cwd: Template | None = None  # relative to the workload's folder
    env: Mapping[str, Template] = field(default_factory=dict)
    ready: Ready | None = None
    stop: Stop = Stop()
    place: Place = field(default=Here(), metadata=NOT_IN_DIGEST)  # which spells it in its own way
    tree: bool = True
    exit_codes: tuple[int, ...] = (0,)
    sampler: Literal["proc", "massif"] = "proc"
    heap: HeapMode = "auto"
    pprof: Template | None = None  # the address of a Go program's /debug/pprof
    http: HttpLoad | None = None  # a load of any protocol: the harness's own generator takes the command's place
    work: WorkFromOutput | WorkFromMetric | None = None
    to: tuple[str, ...] = field(default=(), metadata=NOT_IN_DIGEST)  # the servers that a client's work is for
    gauges: tuple[Gauge, ...] = ()
    user: str | None = None
    files: tuple[tuple[Template, Template], ...] = ()  # for the scratch folder: each one's name and content
    prepare: tuple[StepPlan, ...] = ()
    foreground: bool = field(default=False, metadata=NOT_IN_DIGEST)  # it is the one of `harness watch`
    replica_of: str | None = field(default=None, metadata=NOT_IN_DIGEST)

    @property
    def was_running(self) -> bool:
        """The harness does not start it, and never stops it."""
        return isinstance(self.place, RunningProcess | RunningContainer)

    @property
    def keeps_our_output(self) -> bool:
        """And our input. Under load it would print a line for each request."""
        return self.foreground and (self.role != "server" or self.was_running)

    @property
    def is_in_container(self) -> bool:
        return isinstance(self.place, Container)

    @property
    def open_file_patterns(self) -> list[str]:
        return [rule.pattern for rule in self.checks.rules if rule.pattern]

    @property
    def is_endless_load(self) -> bool:
        """It goes on for as long as the rest of its workload does."""
        return self.http is not None and self.http.count is None


def load_client(name: str, http: HttpLoad, env: Mapping[str, Template]) -> ProcessPlan:
    return ProcessPlan(name, "client", Command(()), Checks(), env=env, heap="off", http=http)


@dataclass(frozen=True)
class Rounds:
    count: int | None = None  # None: as many as fit in the duration
    marker: re.Pattern[str] | None = None  # None: the harness runs the clients once for each round
    source: str | None = None  # the process that prints the marker
    timeout_s: float | None = None


@dataclass(frozen=True)
class Duration:
    min_s: float
    max_s: float
    is_range: bool = field(default=False, metadata=NOT_IN_DIGEST)  # it was written as {min, max}
    # Past `max_s`, it may go on until this while a longer run would tell.
    until_sure_s: float = field(default=0, metadata=NOT_IN_DIGEST)


@dataclass(frozen=True)
class WorkloadPlan:
    name: str
    servers: tuple[ProcessPlan, ...] = ()
    clients: tuple[ProcessPlan, ...] = ()
    interval_s: float = DEFAULT_INTERVAL_S
    duration: Duration | None = None
    rounds: Rounds | None = None
    setup: tuple[StepPlan, ...] = ()
    teardown: tuple[StepPlan, ...] = ()
    env: Mapping[str, Template] = field(default_factory=dict)
    timeout_s: float | None = field(default=None, metadata=NOT_IN_DIGEST)
    abort_above_bytes: float | None = field(default=None, metadata=NOT_IN_DIGEST)
    control: Control | None = field(default=None, metadata=NOT_IN_DIGEST)
    known: tuple[Known, ...] = field(default=(), metadata=NOT_IN_DIGEST)
    skip: str | None = field(default=None, metadata=NOT_IN_DIGEST)
    description: str | None = field(default=None, metadata=NOT_IN_DIGEST)
    owner: tuple[str, ...] = field(default=(), metadata=NOT_IN_DIGEST)
    folder: Path = field(default=Path(), metadata=NOT_IN_DIGEST)  # of the file that declares it
    ports: tuple[str, ...] = field(default=(), metadata=NOT_IN_DIGEST)  # the slots to fill with free ports
    secrets: Mapping[str, str] = field(default_factory=dict, metadata=NOT_IN_DIGEST, repr=False)  # by slot name
    warnings: tuple[str, ...] = field(default=(), metadata=NOT_IN_DIGEST)  # each with its file and line
    withheld: tuple[str, ...] = field(default=(), metadata=NOT_IN_DIGEST)  # variables that no command inherits

    @property
    def processes(self) -> tuple[ProcessPlan, ...]:
        return self.servers + self.clients

    @property
    def counts_work(self) -> bool:
        return any(process.http or process.work for process in self.processes)

    @property
    def users(self) -> set[str]:
        steps = (*self.setup, *self.teardown, *(step for process in self.processes for step in process.prepare))
        return {user for user in (*(each.user for each in self.processes), *(each.user for each in steps)) if user}

    @property
    def stated_seconds(self) -> float | None:
        """How long it takes at most, where the scenario says so."""
        if self.skip:
            return 0
        return self.duration.max_s if self.duration else None


@dataclass(frozen=True)
class Plan:
    name: str
    workloads: tuple[WorkloadPlan, ...]
    cadence: str | None = None
    description: str | None = None
    email: MailSettings | None = None
    notify: NotifySettings = field(default_factory=NotifySettings)
    vars: Mapping[str, str] = field(default_factory=dict)

    @property
    def warnings(self) -> list[str]:
        found = list(dict.fromkeys(warning for workload in self.workloads for warning in workload.warnings))
        if (running := [each for each in self.workloads if not each.skip]) and all(each.control for each in running):
            found.append("warning: only controls would run, so no program of yours is tested; add a workload")
        return found
