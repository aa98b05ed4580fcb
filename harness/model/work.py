"""The parts of a plan that drive a workload, count its work, and read its gauges."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harness.model.frozen import NOT_IN_DIGEST
from harness.model.signals import Signal
from harness.model.template import Command, Template

DEFAULT_MAX_FAILED = 0.01
DEFAULT_COUNT_A_ROUND = 1000
DEFAULT_KEEP_ALIVE, DEFAULT_HANG_UP = 20, 0.05
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
WEBSOCKET = "WebSocket"  # in the place of a method
_LARGEST_BODY_BYTES = 100_000_000


def refusal_of_body(path: Path) -> str | None:
    """It is held in memory. One that is missing may be made by `setup`."""
    if os.path.exists(path) and not (path.is_file() and path.stat().st_size <= _LARGEST_BODY_BYTES):
        return f"{path} is no plain file within the limit of {_LARGEST_BODY_BYTES // 10**6} MB; send a smaller one"
    return None


@dataclass(frozen=True)
class JsonScalar:
    text: Template
    is_quoted: bool  # else it is a number, true, false or null if it reads as one


JsonValue = JsonScalar | tuple["JsonValue", ...] | Mapping[str, "JsonValue"]


@dataclass(frozen=True)
class Expectation:
    contains: tuple[Template, ...] = ()
    lacks: tuple[Template, ...] = ()
    location: Template | None = None


@dataclass(frozen=True)
class HttpRequest:
    """Also a WebSocket's session, a gRPC call, a journey, or a step of one."""

    name: str
    url: Template
    method: str = "GET"
    label: str = "GET /"  # in sentences
    headers: Mapping[str, Template] = field(default_factory=dict)
    body: Template | None = None
    json: JsonValue | None = None
    file: Template | None = None
    weight: int = 1
    statuses: tuple[int | str, ...] = ()  # none for any 2xx
    form: tuple[Mapping[str, Template], ...] | None = None  # one field in each, since a name may repeat
    send: tuple[Template | JsonValue, ...] = ()
    expect: Expectation = Expectation()
    captures: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # by slot: from where, and what
    steps: tuple["HttpRequest", ...] = ()
    hang_up: float | None = field(default=None, metadata=NOT_IN_DIGEST)  # None: the default, if it changes nothing


@dataclass(frozen=True)
class OpenApi:
    path: Template | None = None  # on the server
    file: Template | None = None
    writes: bool = False
    exclude: tuple[str, ...] = ()


@dataclass(frozen=True)
class Focus:
    """Once each request has been sent, only those with these names are."""

    names: tuple[str, ...]
    rate: float  # a second


@dataclass(frozen=True)
class HttpLoad:
    requests: tuple[HttpRequest, ...]
    rate: float | None = None  # a second; None for as fast as the server answers
    concurrency: int = 8
    keep_alive: bool = True
    timeout_s: float = 10.0
    max_failed: float = DEFAULT_MAX_FAILED
    keys: int = 1000
    count: int | None = None  # None: until it is stopped
    renew_after: int | None = field(default=DEFAULT_KEEP_ALIVE, metadata=NOT_IN_DIGEST)  # so many requests
    is_impatient: bool = field(default=False, metadata=NOT_IN_DIGEST)  # its timeouts are meant, and so are hang-ups
    login: tuple[HttpRequest, ...] = ()
    protocol: Literal["http", "websocket", "grpc"] = "http"
    proto: Template | None = None
    openapi: OpenApi | None = None  # its one request then has only the address, the headers and the hang-ups
    # It sends only what `--diagnose` asks for, and with so many keys at most.
    steered_keys: int | None = field(default=None, metadata=NOT_IN_DIGEST)
    focus: Focus | None = field(default=None, metadata=NOT_IN_DIGEST)

    @property
    def manners(self) -> str:
        """What its digest leaves out, since a scenario keeps that. Empty if it neither hangs up nor renews."""
        shares = [
            DEFAULT_HANG_UP * (self.protocol != "http" or step.method in SAFE_METHODS)
            if step.hang_up is None
            else step.hang_up
            for request in self.requests
            for step in request.steps or [request]
        ]
        hang_up = f"hang_up={'/'.join(f'{100 * share:g}%' for share in shares)}" * any(shares)
        keep_alive = f"keep_alive={self.renew_after}" * bool(self.renew_after)
        return " ".join(filter(None, [keep_alive, hang_up, "impatient" * self.is_impatient]))


@dataclass(frozen=True)
class MetricSelector:
    """`sessions{kind="user"}`. The samples that have these labels are added up."""

    name: str
    labels: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        labels = ",".join(f'{name}="{value}"' for name, value in self.labels)
        return f"{self.name}{{{labels}}}" if labels else self.name


@dataclass(frozen=True)
class WorkFromOutput:
    marker: re.Pattern[str]
    failed: re.Pattern[str] | None = None
    max_failed: float = DEFAULT_MAX_FAILED


@dataclass(frozen=True)
class WorkFromMetric:
    url: Template
    metric: MetricSelector
    failed: MetricSelector | None = None
    max_failed: float = DEFAULT_MAX_FAILED


@dataclass(frozen=True)
class Gauge:
    signal: Signal = field(metadata=NOT_IN_DIGEST)
    name: str
    scale: float = 1  # bytes for each unit of what is read
    url: Template | None = None
    metric: MetricSelector | None = None
    command: Command | None = None
