"""The keys of a scenario. `harness schema` is made from these classes."""

import re
from signal import Signals
from typing import Annotated, Any, Literal

from pydantic import Field

from harness.model.plan import DEFAULT_GRACE_S, DEFAULT_INTERVAL_S, DEFAULT_READY_TIMEOUT_S, HeapMode
from harness.model.record import When
from harness.scenario import limits
from harness.scenario.checks import ChecksField
from harness.scenario.fields import (
    COMMAND,
    OFF,
    ON,
    SCALAR,
    STRING,
    SWITCH,
    WHOLE,
    Name,
    Parsed,
    Prose,
    RawCommand,
    RawText,
    Regex,
    Seconds,
    Short,
    Size,
    Spec,
    StopSignal,
    Switch,
    choice,
    one_or_many,
    short_for,
    whole,
)
from harness.scenario.known import KnownSpec
from harness.scenario.nodes import Node, Table, table_at
from harness.scenario.place_spec import ENGINE_HELP, ContainerSpec, Engine
from harness.scenario.settings import parse_interval
from harness.scenario.traffic_spec import GrpcSpec, HttpSpec, LoadSpec, WebSocketSpec
from harness.scenario.work_spec import GaugeSpec, WorkSpec
from harness.text.units import parse_duration


def _parse_skip(text: str) -> str:
    if text.lower() in ON:
        raise ValueError("write the reason, which every report shows, as in `skip: Waiting for the driver fix.`")
    return "" if text.lower() in OFF else text.strip()


def _parse_address(text: str) -> str:
    if not text.isprintable() or not re.fullmatch(r"[^@<>,;\s]+@[^@<>,;\s]+|[^<>]*<[^@<>\s]+@[^@<>\s]+>", text):
        raise ValueError(f'"{text}" is not a mail address; write one such as team@example.org, or a list of them')
    return text


def _expectation(node: Node) -> Node:
    return node if isinstance(node, Table) else table_at({"status": node}, node)


Address = Annotated[str, Parsed(_parse_address, "", STRING)]


def _parse_heap_mode(text: str) -> str:
    if (word := text.lower()) not in ("auto", *ON, *OFF):
        raise ValueError(f'"{text}" is unknown; write auto, on or off. Limits on the heap go under checks')
    return "on" if word in ON else "off" if word in OFF else word


class ReadySpec(Spec):
    http: RawText | None = Field(None, description="Ready when this URL answers with 2xx.")
    tcp: RawText | None = Field(None, description="Ready when HOST:PORT, or a PORT on loopback, accepts a connection.")
    log: RawText | None = Field(None, description="Ready when the output matches this regular expression.")
    command: RawCommand | None = Field(None, description="Ready when this command exits 0.")
    timeout: Seconds = Field(DEFAULT_READY_TIMEOUT_S, description="Default: 60s, and longer while it is starting.")


class StopSpec(Spec):
    signal: StopSignal = Field(Signals.SIGTERM, description="Default: TERM.")
    grace: Annotated[float, Parsed(parse_duration, 0, STRING)] = Field(
        DEFAULT_GRACE_S, description="How long before it is killed. Default: 10s."
    )
    command: RawCommand | None = Field(None, description="Stops it, in place of the signal.")


class PidSpec(Spec):
    file: RawText | None = Field(None, description="A file that holds the real process's id.")
    command: RawCommand | None = Field(None, description="A command that prints it.")


class StepSpec(Spec):
    command: RawCommand = Field(description="Must exit 0.")
    shell: Switch = Field(False, description="Run it with /bin/sh.")
    user: Name | None = Field(None, description="Run it as this user.")


Steps = Annotated[list[Annotated[StepSpec, short_for("command", schema=COMMAND)]], one_or_many()]


class _Observed(Spec):
    """The keys that a service of a compose file can have too."""

    exit_codes: Annotated[list[Annotated[int, whole(-64, 255)]], one_or_many(WHOLE)] = Field(
        [0], description="The exit codes that are no error. Default: [0]."
    )
    stop: StopSpec | None = Field(None, description="How the harness stops it.")
    tree: Switch = Field(True, description="false measures this process alone, without its children.")
    heap: Annotated[HeapMode, Parsed(_parse_heap_mode, "auto", SWITCH)] = Field(
        "auto", description="auto, on or off: whether to measure its live heap. on also does so under a limit."
    )
    pprof: RawText | None = Field(None, description="The URL of a Go program's /debug/pprof.")
    work: WorkSpec | None = Field(None, description="How to count the work that it does.")
    gauges: dict[str, GaugeSpec] = Field({}, description="Figures of its own, which are judged like any resource.")
    checks: ChecksField = Field(None, description="Overrides the workload's, key by key; or off.")


class ProcessSpec(_Observed):
    name: Name = Field(description="Unique within the workload.")
    command: RawCommand | None = Field(None, description="A line that is split into words, or a list of words.")
    shell: Switch = Field(False, description="Run the commands of this process with /bin/sh.")
    cwd: RawText | None = Field(None, description="Default: the folder of the file that declares it.")
    env: dict[str, RawText] = Field({}, description="Added to the environment.")
    replicas: Annotated[int | None, whole(1, limits.REPLICAS)] = Field(None, description="Runs NAME-1, NAME-2, ...")
    host: RawText | None = Field(None, description="Runs it on this host, over ssh. Empty: on this machine.")
    container: Annotated[ContainerSpec | None, short_for("image")] = Field(None, description="Runs it in a container.")
    pid: PidSpec | None = Field(None, description="Names the real process, where the command is only a launcher.")
    sampler: Annotated[Literal["proc", "massif"], choice("proc", "massif")] = Field(
        "proc", description="massif measures the heap with valgrind."
    )
    user: Name | None = Field(None, description="Runs as this user, who can then use the scratch folder.")
    files: dict[str, RawText] = Field({}, description="For each name in the scratch folder, a file to fill in.")


class ClientSpec(ProcessSpec):
    http: Annotated[HttpSpec | None, short_for("url")] = Field(None, description="A load, in place of a command.")
    websocket: Annotated[WebSocketSpec | None, short_for("url")] = Field(None, description="A load of WebSockets.")
    grpc: GrpcSpec | None = Field(None, description="A load of gRPC calls.")
    to: Annotated[list[Name], one_or_many()] = Field([], description="The servers that its work is for.")

    @property
    def load(self) -> LoadSpec | None:
        return self.http or self.websocket or self.grpc


class ServiceSpec(_Observed):
    ready: ReadySpec | None = Field(None, description="What comes after the stack waits for this probe.")


class ComposeSpec(Spec):
    file: RawText = Field(description="The compose file. Each of its services is a process, NAME-SERVICE.")
    engine: Engine = Field(None, description=ENGINE_HELP)
    services: dict[str, ServiceSpec] = Field({}, description="For a service, the keys that are its own.")


class ServerSpec(ProcessSpec):
    compose: Annotated[ComposeSpec | None, short_for("file")] = Field(
        None, description="A stack, in place of a command."
    )
    prepare: Steps = Field([], description="Commands to run once it is ready, before the clients. Not judged.")
    ready: ReadySpec | None = Field(None, description="What comes after this server waits for this probe.")


class RoundsSpec(Spec):
    count: Annotated[int | None, whole(1, 10**9)] = Field(None, description="May be left out with a duration.")
    marker: Regex | None = Field(None, description="A regular expression for the line that ends a round.")
    source: Name | None = Field(None, alias="from", description="The process that prints the marker.")
    timeout: Seconds | None = Field(None, description="The time limit for each round.")


class DurationSpec(Spec):
    min: Seconds = Field(description="It runs at least this long.")
    max: Seconds = Field(description="It goes on up to this long while a verdict is unclear.")

    @property
    def is_range(self) -> bool:
        return self._source["min"] is not self._source["max"]


class ExpectSpec(Spec):
    status: Annotated[Literal["fail", "pass"], choice("fail", "pass")] = Field(
        "fail", description="`expect: fail` is short for it."
    )
    fail: Name | None = Field(None, description="The check that must fail: PROCESS.RESOURCE.RULE.")


class WorkloadSpec(Spec):
    name: Name = Field(description="Unique within the scenario.")
    description: Prose | None = Field(None, description="Shown in the reports.")
    owner: Annotated[list[Address], one_or_many()] = Field([], description="Who gets the mail for its problems.")
    matrix: dict[str, Annotated[list[RawText], one_or_many(SCALAR)]] = Field(
        {}, description="One workload for each combination of values."
    )
    skip: Annotated[str, Parsed(_parse_skip, "", SCALAR, shown=True)] = Field("", description="Why it is not run.")
    expect: Annotated[ExpectSpec | None, Short(_expectation, STRING)] = Field(
        None, description="fail makes it a control, which passes only if a check catches it."
    )
    known: list[KnownSpec] = Field([], description="Leaks that have a ticket, and are excused for a time.")
    duration: Annotated[DurationSpec | None, short_for("min", "max")] = Field(
        None, description="Counted once the servers are ready. Then all is stopped, and that is fine."
    )
    timeout: Seconds | None = Field(None, description="Counted from the start of setup. What still runs is an error.")
    abort_above: Size | None = Field(None, description="Stop and fail when the processes together hold more.")
    rounds: Annotated[RoundsSpec | None, short_for("count", schema=WHOLE)] = Field(
        None, description="Read from a marker; or else the harness runs the clients once for each."
    )
    env: dict[str, RawText] = Field({}, description="Added to the environment of all its commands.")
    setup: Steps = Field([], description="Commands to run first. Not measured.")
    teardown: Steps = Field([], description="Commands to run last, whatever happened. Not measured.")
    servers: list[ServerSpec] = Field([], description="Started in order, and stopped when the clients are done.")
    clients: list[ClientSpec] = Field([], description="Started together, and run to their end.")
    checks: ChecksField = Field(None, description="Overrides the scenario's, key by key; or off.")


class SamplingSpec(Spec):
    interval: Annotated[float, Parsed(parse_interval, 1, STRING)] = Field(
        DEFAULT_INTERVAL_S, description="The time between samples. Default: 0.5s."
    )


WhenField = Annotated[When, choice("always", "failure", "change")]
_WHEN = "failure sends nothing for a run that exits 0, and change nothing for a run that ends like the one before."


class EmailSpec(Spec):
    to: Annotated[list[Address], one_or_many()] = Field([], description="The recipients.")
    sender: Address | None = Field(None, alias="from", description="The sender.")
    when: WhenField = Field("always", description=_WHEN)


class NotifySpec(Spec):
    when: WhenField = Field("always", description=_WHEN)


class FileSpec(Spec):
    """A memory-growth scenario. Keys that start with x- are ignored, and can hold anchors."""

    name: Name | None = Field(None, description="Starts the mail's subject. Default: the file's name.")
    cadence: Name | None = Field(None, description="Any word, such as weekly.")
    description: Prose | None = Field(None, description="The write-up at the top of the reports.")
    include: Annotated[list[RawText], one_or_many()] = Field([], description="Files to build on; this one wins.")
    vars: dict[str, RawText] = Field({}, description="Values for ${{ vars.NAME }}, which --set overrides.")
    sampling: SamplingSpec | None = Field(None, description="How often to measure.")
    email: EmailSpec | None = Field(None, description="Where --email sends the summary.")
    notify: NotifySpec | None = Field(None, description="When --notify sends a notice to the team's chat.")
    checks: ChecksField = Field(None, description="The defaults for every process.")
    workloads: list[WorkloadSpec] = Field([], description="Run one after another.")


def json_schema() -> dict[str, Any]:
    schema = FileSpec.model_json_schema()
    for model in (schema, *schema["$defs"].values()):
        model["patternProperties"] = {"^x-": {}}
        for key in model["properties"].values():
            # Defaults are stored parsed (60.0 for 60s), which is not what a user would write.
            key.pop("default", None)
            key.pop("title", None)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "Scenario"}
