"""The `http:`, `work:` and `gauges:` keys of a process, as parts of its plan."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import urlsplit

from harness.model.signals import SIGNALS, signal_of
from harness.model.template import Slot, Template
from harness.model.work import (
    DEFAULT_COUNT_A_ROUND,
    Gauge,
    HttpLoad,
    HttpRequest,
    JsonScalar,
    JsonValue,
    MetricSelector,
    WorkFromMetric,
    WorkFromOutput,
)
from harness.scenario.commands import parse_command
from harness.scenario.fields import parse_regex
from harness.scenario.nodes import Items, Node, Table, Text
from harness.scenario.scope import Scope
from harness.scenario.work_spec import GaugeSpec, HttpSpec, MessageSpec, RequestSpec, WorkSpec, parse_selector

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_GAUGE_NAME = re.compile(r"[A-Za-z_][\w-]{0,63}", re.ASCII)
_Parsed = TypeVar("_Parsed")


def check_url(text: str) -> None:
    """Raises ValueError."""
    try:
        url = urlsplit(text)
        is_url = url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in url.netloc
    except ValueError:
        is_url = False
    if not is_url or not text.isprintable():
        raise ValueError(f'"{text}" is not a URL; write for example http://127.0.0.1:8000/ready')


def _url(source: Text, scope: Scope) -> Template:
    before, template = len(scope.mistakes), scope.template(source)
    if len(scope.mistakes) == before:
        try:
            check_url(template.fill(defaultdict(lambda: "1")))
        except ValueError:
            scope.report(source, f'"{template!r}" is not a URL; write for example http://127.0.0.1:8000/items')
    return template


def plan_http(spec: HttpSpec, scope: Scope) -> HttpLoad:
    scope = scope.add({"n": None, "key": None})
    base = _url(spec.url, scope)
    requests = [_request(each, spec, base, scope) for each in spec.requests] or [_request(None, spec, base, scope)]
    names = [request.name for request in requests]
    for name in {name for name in names if names.count(name) > 1}:
        scope.report(spec.at("requests"), f'two requests are named "{name}"; give each a name of its own')
    return HttpLoad(
        requests=tuple(requests),
        rate=spec.rate,
        concurrency=spec.concurrency,
        keep_alive=spec.keep_alive,
        timeout_s=spec.timeout,
        max_failed=spec.max_failed,
        keys=spec.keys,
        count=spec.count or (DEFAULT_COUNT_A_ROUND if "round" in scope.names else None),
    )


def http_for_url(url: str) -> HttpLoad:
    """For a command line. Raises ValueError."""
    check_url(url)
    parts = re.split(r"\$\{\{\s*(n|key)\s*\}\}", url)
    template = Template(tuple(Slot(part) if index % 2 else part for index, part in enumerate(parts)))
    label = _label("GET", template)
    return HttpLoad((HttpRequest(label, template, label=label),))


def _label(method: str, url: Template) -> str:
    return f"{method} /{repr(url).partition('://')[2].partition('/')[2]}"


def _request(own: RequestSpec | None, load: HttpSpec, base: Template, scope: Scope) -> HttpRequest:
    """What a request does not say, it takes from the load."""
    specs: list[MessageSpec] = [load] if own is None else [own, load]
    content = next((spec for spec in specs if any(map(spec.has, ("body", "json", "file")))), None)
    if content and sum(map(content.has, ("body", "json", "file"))) > 1:
        scope.report(content.at(), "a request has one body; keep one of body, json and file")
    method = next((spec.method for spec in specs if spec.method), "POST" if content else "GET")
    url = base
    if own and own.path is not None:
        if not own.path.startswith(("/", "?")):
            scope.report(own.path, f'a path begins with /; write "/{own.path}", and the host under url')
        url = _joined(base, scope.template(own.path))
    label = _label(method, url)
    for name, value in (header for spec in specs for header in spec.headers.items()):
        if not _HEADER_NAME.fullmatch(name) or not value.isprintable():
            scope.report(value, f'the header "{name}" needs a name without spaces, and a value of one line')
    return HttpRequest(
        name=(own and own.name) or label,
        url=url,
        method=method,
        label=label,
        headers={name.title(): scope.template(value) for spec in specs[::-1] for name, value in spec.headers.items()},
        body=scope.template(content.body) if content and content.body is not None else None,
        json=_json(content.document, scope) if content and content.document is not None else None,
        file=_file(content.file, scope) if content and content.file is not None else None,
        weight=own.weight if own else 1,
        statuses=tuple(next((spec.status for spec in specs if spec.status), ())),
    )


def _joined(base: Template, path: Template) -> Template:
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
    if any(slot.name in ("n", "key") for slot in template.slots):
        scope.report(source, "one file is sent with every request; for a body that varies, use body or json")
    return template


def plan_work(spec: WorkSpec, scope: Scope) -> WorkFromOutput | WorkFromMetric | None:
    if spec.marker and not (spec.url or spec.metric):
        if spec.marker.groups > 1:
            scope.report(spec.at("marker"), "the marker may have one group, for the total; write the others as (?:...)")
        return WorkFromOutput(spec.marker, _parsed(spec.failed, parse_regex, scope), spec.max_failed)
    if spec.url and spec.metric and not spec.marker:
        failed = _parsed(spec.failed, parse_selector, scope)
        return WorkFromMetric(_url(spec.url, scope), spec.metric, failed, spec.max_failed)
    scope.report(spec.at(), "work is counted one way; give either a marker, or a url and a metric")
    return None


def _parsed(source: Text | None, parse: Callable[[str], _Parsed], scope: Scope) -> _Parsed | None:
    if source is not None and (template := scope.known(source)):
        try:
            return parse(template.fill({}))
        except ValueError as error:
            scope.report(source, f"{source.under}: {error}")
    return None


def plan_gauges(specs: Mapping[str, GaugeSpec], *, shell: bool, has_pprof: bool, scope: Scope) -> tuple[Gauge, ...]:
    gauges = []
    for name, spec in specs.items():
        # A Go program's /metrics may count its goroutines in place of `pprof:`.
        is_taken = name in SIGNALS and (name != "goroutines" or has_pprof or spec.unit)
        if is_taken or not _GAUGE_NAME.fullmatch(name):
            remedy = (
                f'the harness measures that itself, so write "app_{name}"' if is_taken else "use letters, digits and _"
            )
            scope.report(spec.at(), f'"{name}" cannot name a gauge; {remedy}')
        elif (spec.url is None) == (spec.command is None) or (spec.metric and spec.url is None):
            scope.report(spec.at(), "a gauge is read one way; give either a url and a metric, or a command")
        else:
            gauges.append(
                Gauge(
                    signal_of(str(name), "bytes" if spec.unit else "count"),
                    str(name),
                    scale=spec.unit or 1,
                    url=None if spec.url is None else _url(spec.url, scope),
                    metric=spec.metric or (None if spec.url is None else MetricSelector(str(name))),
                    command=None if spec.command is None else parse_command(spec.command, shell, scope),
                )
            )
    return tuple(gauges)
