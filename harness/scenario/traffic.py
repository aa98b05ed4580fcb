"""An `http:`, `websocket:` or `grpc:` client, as a part of its plan."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from harness.model.template import Slot, Template
from harness.model.work import (
    DEFAULT_COUNT_A_ROUND,
    WEBSOCKET,
    Expectation,
    HttpLoad,
    HttpRequest,
    JsonScalar,
    JsonValue,
    OpenApi,
    refusal_of_body,
)
from harness.scenario.fields import Spec
from harness.scenario.nodes import Items, Node, Table, Text, text_at
from harness.scenario.scope import NAME, Scope
from harness.scenario.traffic_spec import AnswerSpec, CaptureSpec, GrpcSpec, HttpSpec, HttpStepSpec, LoadSpec
from harness.scenario.work import plan_url
from harness.text.advice import missing_extra

_IN_A_HEADER_NAME = frozenset("!#$%&'*+.^`|~-_")
_CONTENTS = ("body", "json", "form", "file", "send")


def plan_load(spec: LoadSpec, scope: Scope) -> HttpLoad:
    fixed, scope = scope, scope.add({"n": None, "key": None})
    login: tuple[HttpRequest, ...] = ()
    if isinstance(spec, GrpcSpec):
        base = _target(spec, fixed)
    else:
        login, scope = _login(spec, scope)
        base = plan_url(spec.url, scope, ("http", "https") if isinstance(spec, HttpSpec) else ("ws", "wss"))
    requests = [_journey(each, spec, base, scope) for each in spec.requests] or [_request([spec], base, scope)]
    names = [request.name for request in requests]
    for name in {name for name in names if names.count(name) > 1}:
        scope.report(spec.at("requests"), f'two requests are named "{name}"; give each a name of its own')
    most_uses = getattr(spec, "keep_alive", None)
    return HttpLoad(
        requests=tuple(requests),
        rate=spec.rate,
        concurrency=spec.concurrency,
        keep_alive=most_uses != 1,
        timeout_s=spec.timeout,
        max_failed=spec.max_failed,
        keys=spec.keys,
        count=spec.count or (DEFAULT_COUNT_A_ROUND if "round" in scope.names else None),
        renew_after=None if most_uses == 1 else most_uses,
        is_impatient=spec.max_failed == 1 and spec.timeout < HttpLoad.timeout_s,
        login=login,
        protocol="http" if isinstance(spec, HttpSpec) else "grpc" if isinstance(spec, GrpcSpec) else "websocket",
        proto=fixed.template(spec.proto) if isinstance(spec, GrpcSpec) and spec.proto else None,
        openapi=_openapi(spec, fixed) if isinstance(spec, HttpSpec) else None,
    )


def _openapi(load: HttpSpec, scope: Scope) -> OpenApi | None:
    if (spec := load.openapi) is None:
        return None
    if scope.needs_env and not find_spec("schemathesis"):
        scope.report(load.at("openapi"), missing_extra("`openapi`", "schemathesis", "openapi"))
    for key in filter(load.has, ("requests", "method", "status", "expect", *_CONTENTS)):
        scope.report(load.at(key), f"with `openapi`, the spec says what is sent; give {key} a client of its own")
    if (spec.path is None) == (spec.file is None) or not (spec.path or "/").startswith("/"):
        scope.report(load.at("openapi"), "give a path on the server, such as /openapi.json, or {file: api.yaml}")
    path, file = (None if each is None else scope.template(each) for each in (spec.path, spec.file))
    return OpenApi(path, file, spec.writes, tuple(spec.exclude))


def _target(spec: GrpcSpec, scope: Scope) -> Template:
    if scope.needs_env and not all(map(find_spec, ("grpc", "grpc_reflection", "grpc_tools"))):
        scope.report(spec.at(), missing_extra("A `grpc:` client", "grpcio with its reflection and tools", "grpc"))
    host, _, port = spec.target.rpartition(":")
    if "/" in spec.target or not ((host and port) or "${{" in spec.target):
        scope.report(spec.target, f'"{spec.target}" is not a target; write HOST:PORT, such as 127.0.0.1:50051')
        return Template(())
    return plan_url(text_at(f"grpc{'s' * spec.tls}://{spec.target}", spec.target), scope, ("grpc", "grpcs"))


def _login(spec: Any, scope: Scope) -> tuple[tuple[HttpRequest, ...], Scope]:
    """Of the load it takes only the headers. For a WebSocket its paths begin at the server's root."""
    base = replace(scope, mistakes=[]).template(spec.url)  # its mistakes are told later
    base = base if isinstance(spec, HttpSpec) else _origin(base)
    steps = []
    for step in spec.login:
        if step.hang_up:
            scope.report(step.at("hang_up"), "a login does not hang up; remove this")
        # A header that needs a value is left out until that has been captured.
        known = {name: text for name, text in spec.headers.items() if _is_known(text, scope)}
        request = _request([step.model_copy(update={"headers": known | step.headers})], base, scope)
        if any(slot.is_captured and slot.name not in scope.names for slot in base.slots):
            scope.report(spec.url, "the login needs this url too; move the captured value into a request's path")
        steps.append(replace(request, hang_up=0))
        scope = scope.add(dict.fromkeys(request.captures))
    return tuple(steps), scope


def _is_known(text: Text, scope: Scope) -> bool:
    return all(
        slot.name in scope.names for slot in replace(scope, mistakes=[]).template(text).slots if slot.is_captured
    )


def _journey(own: Any, load: LoadSpec, base: Template, scope: Scope) -> HttpRequest:
    if not (specs := getattr(own, "steps", None)):
        request = _request([own, load], base, scope)
        return replace(request, name=own.name or request.name, weight=own.weight)
    if own.has("path") or not own.name:
        scope.report(own.at("steps"), "a journey has a name, and its paths go into its steps")
    steps = []
    for spec in specs:
        step = _request([spec, own, load], base, scope)
        if spec.hang_up and spec.capture:
            scope.report(spec.at("hang_up"), "a step that captures needs its answer; let another one hang up")
        # The steps that follow may depend on it, even if only for a cookie.
        is_needed = spec.capture or (spec is not specs[-1] and spec.hang_up is None)
        steps.append(replace(step, hang_up=0) if is_needed else step)
        scope = scope.add(dict.fromkeys(step.captures))
    return HttpRequest(own.name or "?", steps[0].url, label=own.name or "?", weight=own.weight, steps=tuple(steps))


def _request(specs: Sequence[Any], base: Template, scope: Scope) -> HttpRequest:
    """What the first of `specs` does not say, it takes from the next."""

    def said(key: str, among: Sequence[Spec] = specs) -> Any:
        return next((getattr(spec, key) for spec in among if key in spec.model_fields_set), None)

    content = [spec for spec in specs if any(map(spec.has, _CONTENTS))][:1]
    if content and len(keys := list(filter(content[0].has, _CONTENTS))) > 1:
        scope.report(content[0].at(), f"a request has one body; keep one of {' and '.join(keys)}")
    body, document, form, file, send = (said(key, content) for key in ("body", "document", "form", "file", "send"))
    url = base if (path := said("path", specs[:1])) is None else _joined(base, path, scope)
    if isinstance(specs[-1], GrpcSpec):
        if not (method := said("method")):
            scope.report(specs[0].at(), '"method" is missing; add it, as in grpc.health.v1.Health/Check')
        label, send, document = str(method), send if document is None else [document], None
    else:
        method = said("method") or ("POST" if content else "GET")
        method = method if isinstance(specs[-1], HttpSpec | HttpStepSpec) else WEBSOCKET
        label = f"{method} /{repr(url).partition('://')[2].partition('/')[2]}"
    for name, value in (header for spec in specs for header in spec.headers.items()):
        is_name = name and name.isascii() and all(each.isalnum() or each in _IN_A_HEADER_NAME for each in name)
        if not is_name or not value.isprintable():
            scope.report(value, f'the header "{name}" needs a name without spaces, and a value of one line')
    if any(slot.is_captured for slot in _origin(url).slots):
        scope.report(specs[-1].at("url"), "a captured value cannot name the server; use it in the path")
    captures = said("capture", specs[:1]) or {}
    return HttpRequest(
        name=label,
        url=url,
        method=method,
        label=label,
        headers={name.title(): scope.template(value) for spec in specs[::-1] for name, value in spec.headers.items()},
        body=None if body is None else scope.template(body),
        json=None if document is None else _json(document, scope),
        file=None if file is None else _file(file, scope),
        statuses=tuple(next(filter(None, (getattr(spec, "status", None) for spec in specs)), ())),
        form=None if form is None else tuple({str(name): scope.template(each)} for name in form for each in form[name]),
        send=tuple(scope.template(each) if isinstance(each, Text) else _json(each, scope) for each in send or ()),
        expect=_expectation(said("expect"), method, scope),
        captures={f"captured.{name}": _capture(name, each, scope) for name, each in captures.items()},
        hang_up=said("hang_up"),
    )


def _origin(url: Template) -> Template:
    """Up to its third slash."""
    slashes = 0
    for index, part in enumerate(url.parts):
        text = part if isinstance(part, str) else part.value or ""
        if slashes + text.count("/") > 2:
            start = "/".join(text.split("/")[: 3 - slashes])
            return Template((*url.parts[:index], start if isinstance(part, str) else replace(part, value=start)))
        slashes += text.count("/")
    return url


def _joined(base: Template, source: Text, scope: Scope) -> Template:
    path = scope.template(source)
    if path.parts and isinstance(first := path.parts[0], Slot) and first.is_captured:  # as from a Location header
        return Template((*_origin(base).parts, "/", replace(first, name=f"{first.name}/link"), *path.parts[1:]))
    if not source.startswith(("/", "?")):
        scope.report(source, f'a path begins with /; write "/{source}", and the host under url')
    *start, last = base.parts or ("",)
    return Template((*start, last.removesuffix("/") if isinstance(last, str) else last, *path.parts))


def _json(node: Node, scope: Scope) -> JsonValue:
    if isinstance(node, Table):
        return {str(key): _json(value, scope) for key, value in node.items()}
    if isinstance(node, Items):
        return tuple(_json(item, scope) for item in node)
    assert isinstance(node, Text)
    return JsonScalar(scope.template(node), node.is_quoted)


def _file(source: Text, scope: Scope) -> Template:
    template = scope.template(source)
    if any(slot.name in ("n", "key") or slot.is_captured for slot in template.slots):
        scope.report(source, "one file is sent with every request; for a body that varies, use body or json")
    elif refusal := refusal_of_body(Path(source.file).parent / template.fill(defaultdict(lambda: "\0"))):
        scope.report(source, refusal)  # a path that is not known yet is checked by the load
    return template


def _expectation(spec: AnswerSpec | None, method: str, scope: Scope) -> Expectation:
    if spec is None:
        return Expectation()
    if not all(texts := [*spec.contains, *spec.lacks, *[spec.location] * spec.has("location")]) or not texts:
        scope.report(spec.at(), "expect needs some text to look for, as in {contains: price}")
    if spec.location and (method == WEBSOCKET or "/" in str(method)):
        scope.report(spec.at("location"), "only HTTP redirects; remove this")
    contains, lacks = (tuple(map(scope.template, each)) for each in (spec.contains, spec.lacks))
    return Expectation(contains, lacks, scope.template(spec.location) if spec.location else None)


def _capture(name: str, spec: CaptureSpec, scope: Scope) -> tuple[str, str]:
    sources = {
        "json": spec.path,
        "header": spec.header,
        "cookie": spec.cookie,
        "regex": spec.regex and spec.regex.pattern,
    }
    given = [(source, what) for source, what in sources.items() if what]
    if not NAME.fullmatch(name):
        scope.report(spec.at(), f'"{name}" cannot name a value; use letters, digits, _ and -')
    elif len(given) != 1:
        scope.report(spec.at(), "a value is captured one way; give one of json, header, cookie and regex")
    return given[0] if given else ("", "")
