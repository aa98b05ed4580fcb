"""The keys of the harness's own clients: `http:`, `websocket:` and `grpc:`."""

import re
from typing import Annotated

from pydantic import Field

from harness.model.work import DEFAULT_KEEP_ALIVE, HttpLoad
from harness.scenario.fields import (
    OFF,
    ON,
    SCALAR,
    STRING,
    WHOLE,
    AnyValue,
    Name,
    Parsed,
    RawText,
    Regex,
    Seconds,
    Spec,
    Switch,
    one_or_many,
    short_for,
    whole,
)
from harness.scenario.work_spec import MAX_FAILED, MaxFailed
from harness.text.advice import suggest
from harness.text.units import TIME_UNITS, parse_count, parse_share

_MOST_CONCURRENCY, _MOST_WEIGHT = 1000, 1000
_GRPC_STATUSES = (
    *("OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS"),
    *("PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED"),
    *("INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED"),
)


def parse_pace(text: str) -> float:
    count, _, period = text.partition("/")
    if re.fullmatch(r"\s*\d{1,9}(\.\d*)?\s*", count) and period.strip().lower() in TIME_UNITS and float(count):
        return parse_count(count) / TIME_UNITS[period.strip().lower()]
    raise ValueError(f'"{text}" is not a rate of requests; write for example 200/s or 30/min')


def _parse_hang_up(text: str) -> float:
    if (share := 0 if text.strip().lower() in ("0", *OFF) else parse_share(text, 10**100)) > 1:
        raise ValueError(f'"{text}" is more than all requests; write from 0% to 100%')
    return share


def _parse_keep_alive(text: str) -> int | None:
    if text.lower() in ON + OFF:
        return None if text.lower() in ON else 1
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text.strip()):
        raise ValueError(f'"{text}" is unknown; write the most requests on one connection, such as 20, true or false')
    return int(text)


def _parse_method(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z-]{1,30}", text):
        raise ValueError(f'"{text}" is not a method; write for example GET or POST')
    return text.upper()


def _parse_rpc(text: str) -> str:
    if not (match := re.fullmatch(r"/?([A-Za-z_][\w.]*)[./](\w+)", text.strip(), re.ASCII)):
        raise ValueError(f'"{text}" is not a method; write package.Service/Method')
    return f"{match[1]}/{match[2]}"


def _parse_rpc_status(text: str) -> str:
    if text.upper() not in _GRPC_STATUSES:
        raise ValueError(f'"{text}" is not a status of gRPC; {suggest(text, map(str.lower, _GRPC_STATUSES))}')
    return text.upper()


def _parse_json_path(text: str) -> str:
    import jsonpath

    try:
        jsonpath.compile(text)
    except (jsonpath.JSONPathError, RecursionError):
        raise ValueError(f'"{text}" is not a JSON path; write for example $.items[0].id') from None
    return text


_Texts = Annotated[list[RawText], one_or_many(SCALAR)]
_Messages = Annotated[list[AnyValue], one_or_many()]


class AnswerSpec(Spec):
    contains: _Texts = Field([], description="Text that a good answer has. `expect: TEXT` is short for it.")
    lacks: _Texts = Field([], description="Text that a good answer does not have.")
    location: RawText | None = Field(None, description="Text in the address to which a good answer redirects.")


class CaptureSpec(Spec):
    path: Annotated[str | None, Parsed(_parse_json_path, "$", STRING)] = Field(
        None, alias="json", description="A JSON path, such as $.id."
    )
    header: Name | None = Field(None, description="The name of a header of the answer.")
    cookie: Name | None = Field(None, description="The name of a cookie.")
    regex: Regex | None = Field(None, description="A regular expression for the body. Its first group is the value.")


class MessageSpec(Spec):
    """What a request may have, and the load for all of its requests."""

    headers: dict[str, RawText] = Field({}, description="Added to each request.")
    expect: Annotated[AnswerSpec | None, short_for("contains")] = Field(None, description="What a good answer is.")
    hang_up: Annotated[float | None, Parsed(_parse_hang_up, 0, SCALAR)] = Field(
        None, description="The share that hang up. Default: 5% of those that change nothing."
    )


class _HttpMessage(MessageSpec):
    method: Annotated[str | None, Parsed(_parse_method, "GET", STRING)] = Field(
        None, description="Default: GET, or POST with a body."
    )
    body: RawText | None = Field(None, description="The body, as text.")
    document: AnyValue | None = Field(None, alias="json", description="The body, to be sent as JSON.")
    form: dict[str, _Texts] | None = Field(None, description="The body, to be sent as a form.")
    file: RawText | None = Field(None, description="A file that holds the body.")
    status: Annotated[list[Annotated[int, whole(100, 599)]], one_or_many(WHOLE)] = Field(
        [], description="The statuses that are no failure. Default: any 2xx."
    )


class _SocketMessage(MessageSpec):
    send: _Messages = Field([], description="The messages of one session: text, or YAML to be sent as JSON.")


class _RpcMessage(MessageSpec):
    method: Annotated[str | None, Parsed(_parse_rpc, "a/b", STRING)] = Field(None, description="package.Service/Method")
    document: AnyValue | None = Field(None, alias="json", description="The message. Default: an empty one.")
    send: _Messages = Field([], description="The messages, for a method that takes a stream.")
    status: Annotated[list[Annotated[str, Parsed(_parse_rpc_status, "OK", STRING)]], one_or_many()] = Field(
        [], description="The statuses that are no failure. Default: OK."
    )


class _AtPath(Spec):
    path: RawText | None = Field(None, description="Follows the url, and may have a query.")


class _Kind(Spec):
    name: Name | None = Field(None, description="Default: its method and path.")
    weight: Annotated[int, whole(1, _MOST_WEIGHT)] = Field(1, description="Its share among the requests.")


class HttpStepSpec(_HttpMessage, _AtPath):
    capture: dict[str, CaptureSpec] = Field({}, description="Values of the answer, for ${{ captured.NAME }}.")


class RequestSpec(_HttpMessage, _AtPath, _Kind):
    steps: list[HttpStepSpec] = Field([], description="A journey: requests in order, with cookies, that count as one.")


class SessionSpec(_SocketMessage, _AtPath, _Kind):
    pass


class CallSpec(_RpcMessage, _Kind):
    pass


class _Paced(Spec):
    rate: Annotated[float | None, Parsed(parse_pace, 1, STRING)] = Field(
        None, description="Such as 200/s. Default: as fast as the server answers."
    )
    concurrency: Annotated[int, whole(1, _MOST_CONCURRENCY)] = Field(
        HttpLoad.concurrency, description="The number of users, and so the most requests at once. Default: 8."
    )
    timeout: Seconds = Field(HttpLoad.timeout_s, description="For each request. Default: 10s.")
    max_failed: MaxFailed = MAX_FAILED
    keys: Annotated[int, whole(1, 10**9)] = Field(HttpLoad.keys, description="${{ key }} cycles through so many.")
    count: Annotated[int | None, whole(1, 10**12 - 1)] = Field(
        None, description="It ends after so many requests. Default: 1,000 in a round, and else when it is stopped."
    )


class _AtUrl(_Paced):
    url: RawText = Field(description="Where the requests go.")
    login: list[HttpStepSpec] = Field([], description="HTTP requests that each user makes first.")


class _Connected(_Paced):
    keep_alive: Annotated[int | None, Parsed(_parse_keep_alive, 1, SCALAR)] = Field(
        DEFAULT_KEEP_ALIVE, description="The most requests on one connection; or true, or false. Default: 20."
    )


class OpenApiSpec(Spec):
    path: RawText | None = Field(None, description="Of the spec on the server. `openapi: PATH` is short for it.")
    file: RawText | None = Field(None, description="A file that holds the spec.")
    writes: Switch = Field(False, description="Whether to send other methods than GET and HEAD too.")
    exclude: Annotated[list[Name], one_or_many()] = Field([], description="Such as /admin/* or DELETE *.")


class HttpSpec(_HttpMessage, _AtUrl, _Connected):
    openapi: Annotated[OpenApiSpec | None, short_for("path")] = Field(None, description="Send each operation of it.")
    requests: list[RequestSpec] = Field([], description="Several kinds of request. Default: one, to the url.")


class WebSocketSpec(_SocketMessage, _AtUrl):
    requests: list[SessionSpec] = Field([], description="Several kinds of session. Default: one, to the url.")


class GrpcSpec(_RpcMessage, _Connected):
    target: RawText = Field(description="HOST:PORT")
    proto: RawText | None = Field(None, description="The service's .proto file. Default: the server's reflection.")
    tls: Switch = Field(False, description="Whether the server speaks TLS.")
    requests: list[CallSpec] = Field([], description="Several kinds of call. Default: one.")


LoadSpec = HttpSpec | WebSocketSpec | GrpcSpec
