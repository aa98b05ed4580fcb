"""What the harness and its load generator tell each other: an order in a file, and a tally on each line of output."""

import json
import re
import signal
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self
from urllib.parse import SplitResult, quote, urlsplit

# Text, and slots that are filled for each request: ["/item/", {"slot": "key", "as": "url"}].
Parts = list[str | dict[str, str]]
Manner = Literal["plain", "hang_up", "connect"]  # of a request that is steered. The last closes its connection
TALLY_PREFIX = "\x1etally "
# By default these signals do nothing, so they cannot hurt a generator that is starting or ending.
HOLD, RELEASE, CALM = signal.SIGURG, signal.SIGWINCH, signal.SIGCHLD
DRAINED = TALLY_PREFIX + "drained"  # the line that it prints when it is held, and no request is open
LATENCY_STEP = 1.02  # latencies are counted by their power of this, in seconds
ORIGIN = re.compile(r"[^/]*//[^/?#]*")
_JSON_WORD = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|true|false|null")
SPELLINGS: dict[str, Callable[[str], str]] = {
    "text": str,
    "url": lambda text: quote(text, ""),
    "digits": lambda text: text.zfill(9),
    "link": lambda text: text[origin.end() if (origin := ORIGIN.match(text)) else 0 :].lstrip("/"),
    "in_json": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "json": lambda text: text if _JSON_WORD.fullmatch(text) else json.dumps(text, ensure_ascii=False),
}


def fill(parts: Parts, values: Mapping[str, str]) -> str:
    return "".join([part if isinstance(part, str) else SPELLINGS[part["as"]](values[part["slot"]]) for part in parts])


@dataclass(frozen=True, eq=False)
class OrderedStep:
    """One HTTP request, WebSocket session or gRPC call."""

    label: str
    method: str
    url: Parts
    headers: dict[str, Parts] = field(default_factory=dict)
    messages: list[Parts] = field(default_factory=list)  # for HTTP, its body
    file: str | None = None
    statuses: list[str] = field(default_factory=list)  # none for the protocol's good ones
    hang_up: float | None = None  # None: the default share, if it changes nothing
    contains: list[Parts] = field(default_factory=list)
    lacks: list[Parts] = field(default_factory=list)
    location: Parts | None = None
    captures: dict[str, list[str]] = field(default_factory=dict)  # by slot: from where, and what
    room: int = 0  # for its answer, where that is needed whole
    # Of a case that was made from an OpenAPI spec:
    is_made: bool = False
    may_be_html: bool = False
    gives: dict[str, str] = field(default_factory=dict)  # by slot: the JSON path of an id that others take
    defaults: dict[str, str] = field(default_factory=dict)  # by slot: its value until an answer has given one


@dataclass(frozen=True)
class OrderedRequest:
    steps: list[OrderedStep]
    weight: int = 1
    journey: str | None = None  # its name, if it is one
    name: str = ""

    @classmethod
    def of(cls, document: dict[str, Any]) -> Self:
        return cls([OrderedStep(**step) for step in document.pop("steps")], **document)

    @property
    def slots(self) -> set[str]:
        texts = (text for step in self.steps for text in (step.url, *step.headers.values(), *step.messages))
        return {part["slot"] for text in texts for part in text if isinstance(part, dict)}


@dataclass(frozen=True)
class Order:
    requests: list[OrderedRequest]
    rate: float | None
    concurrency: int
    keep_alive: int | None  # the most requests on one connection
    timeout_s: float
    max_failed: float
    keys: int
    count: int | None
    # So that no other round or client repeats an `n`, and the keys go on where the last round left off.
    first_n: int = 1
    n_step: int = 1
    sent_before: int = 0
    is_impatient: bool = False  # its timeouts are hang-ups
    login: list[OrderedStep] = field(default_factory=list)
    protocol: str = "http"
    proto: str | None = None
    secrets: dict[str, str] = field(default_factory=dict)  # to mask before an answer is cut short
    # It then sends only the bursts that appear in this file, each a list of requests' indexes with their Manner.
    steered_by: str | None = None
    steered_keys: int | None = None
    focus: tuple[list[str], float] | None = None  # after one of each, only the requests with these names, at this rate
    # Its `path` or `file`, `writes`, `exclude`, and a `folder` for the cases. Those then take the one request's place.
    openapi: dict[str, Any] | None = None

    @classmethod
    def of(cls, document: dict[str, Any]) -> Self:
        document["login"] = [OrderedStep(**step) for step in document["login"]]
        return cls(list(map(OrderedRequest.of, document.pop("requests"))), **document)

    @property
    def steps(self) -> list[OrderedStep]:
        return [*self.login, *(step for request in self.requests for step in request.steps)]

    @property
    def server(self) -> SplitResult:
        return urlsplit(fill(self.requests[0].steps[0].url, defaultdict(lambda: "1")))


@dataclass
class Counts:
    """Of one kind of request."""

    done: int = 0
    failed: int = 0
    hung_up: int = 0  # of those done
    checked: int = 0  # of those done, the ones whose answer was seen to be good
    statuses: Counter[str] = field(default_factory=Counter)
    latencies: Counter[str] = field(default_factory=Counter)  # by the power of LATENCY_STEP
    failures: Counter[str] = field(default_factory=Counter)  # by description, which starts with the request
    remedies: dict[str, str] = field(default_factory=dict)  # likewise
    led_to: str | None = None  # the latest redirect that `expect` did not ask for

    def add(self, more: "Counts") -> None:
        for name in ("done", "failed", "hung_up", "checked"):
            setattr(self, name, getattr(self, name) + getattr(more, name))
        for name in ("statuses", "latencies", "failures"):
            getattr(self, name).update(getattr(more, name))
        self.remedies, self.led_to = self.remedies | more.remedies, more.led_to or self.led_to


@dataclass
class Tally:
    """What has happened since the one before."""

    kinds: dict[int, Counts] = field(default_factory=lambda: defaultdict(Counts))  # by the index of the request
    connections: int = 0
    elapsed_s: float = 0
    is_idle: bool = False  # it has sent all that it was asked to, or is about to begin
    requests: list[OrderedRequest] | None = None  # that it has made of a spec
    left_out: dict[str, str] = field(default_factory=dict)  # why, for each of that spec's other operations
    gave_up: str | None = None  # the rest of a sentence that starts with the client's name

    @classmethod
    def of(cls, document: dict[str, Any]) -> Self:
        document["requests"] = document["requests"] and list(map(OrderedRequest.of, document["requests"]))
        return cls({int(index): Counts(**each) for index, each in document.pop("kinds").items()}, **document)
