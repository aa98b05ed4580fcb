"""From the plan of a load to the order that its process is given."""

import atexit
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from urllib.parse import quote

from harness.load.order import SPELLINGS, Order, OrderedRequest, OrderedStep, Parts, fill
from harness.model.template import Slot, Template
from harness.model.work import HttpLoad, HttpRequest, JsonScalar, JsonValue, OpenApi
from harness.targets.scratch import Scratch, on_a_disk

# A slot can be the whole part of a number. It is a NUL here.
_JSON_WORD = re.compile(r"-?(0|[1-9]\d*|\0)(\.\d+)?([eE][-+]?\d+)?|true|false|null")


def order_for(load: HttpLoad, values: Mapping[str, str], folder: Path) -> Order:
    requests = [
        OrderedRequest(
            [_step(step, values, folder) for step in each.steps or [each]],
            each.weight,
            each.name if each.steps else None,
            each.name,
        )
        for each in load.requests
    ]
    return Order(
        requests,
        keep_alive=load.renew_after if load.keep_alive else 1,
        login=[_step(step, values, folder) for step in load.login],
        proto=str((folder / load.proto.fill(values)).resolve()) if load.proto else None,
        **{name: getattr(load, name) for name in ("rate", "concurrency", "timeout_s", "max_failed", "keys", "count")},
        is_impatient=load.is_impatient,
        protocol=load.protocol,
        steered_keys=load.steered_keys,
        focus=(list(load.focus.names), load.focus.rate) if load.focus else None,
        openapi=_openapi(load.openapi, values, folder) if load.openapi else None,
    )


def _openapi(api: OpenApi, values: Mapping[str, str], folder: Path) -> dict[str, object]:
    file = api.file and str((folder / api.file.fill(values)).resolve())
    options = {"writes": api.writes, "exclude": api.exclude, "folder": str(_folder_for_cases(os.getpid()))}
    return {"path": api.path and api.path.fill(values), "file": file, **options}


@cache
def _folder_for_cases(_pid: int) -> Path:
    atexit.register((scratch := Scratch(on_a_disk())).close)
    return scratch.path


def _step(request: HttpRequest, values: Mapping[str, str], folder: Path) -> OrderedStep:
    headers = {name: _parts(value, values) for name, value in request.headers.items()}
    messages = [_message(each, values) for each in (request.body, request.json, *request.send) if each is not None]
    if request.json is not None:
        headers.setdefault("Content-Type", ["application/json"])
    if request.form is not None:
        headers.setdefault("Content-Type", ["application/x-www-form-urlencoded"])
        fields = (
            [f"&{quote(name, '')}=", *_spelt(value, values, "url")]
            for each in request.form
            for name, value in each.items()
        )
        parts = [part for field in fields for part in field]
        messages = [[str(parts[0])[1:], *parts[1:]]] if parts else []
    return OrderedStep(
        request.label,
        request.method,
        _parts(request.url, values, "url"),
        headers,
        messages,
        file=str(folder / request.file.fill(values)) if request.file else None,
        statuses=list(map(str, request.statuses)),
        hang_up=request.hang_up,
        contains=[_parts(each, values) for each in request.expect.contains],
        lacks=[_parts(each, values) for each in request.expect.lacks],
        location=_parts(request.expect.location, values) if request.expect.location else None,
        captures={slot: list(source) for slot, source in request.captures.items()},
    )


def _parts(template: Template, values: Mapping[str, str], spelling: str = "text") -> Parts:
    """`spelling` is for the values that are captured."""

    def slot(part: Slot) -> str | dict[str, str]:
        name, _, own_spelling = part.name.partition("/")
        if part.is_captured:
            return {"slot": name, "as": own_spelling or spelling}
        return {"slot": name, "as": "text"} if name in ("n", "key") else part.fill(values)

    return [part if isinstance(part, str) else slot(part) for part in template.parts]


def _spelt(template: Template, values: Mapping[str, str], spelling: str) -> Parts:
    return [SPELLINGS[spelling](part) if isinstance(part, str) else part for part in _parts(template, values, spelling)]


def _message(content: Template | JsonValue, values: Mapping[str, str]) -> Parts:
    return _parts(content, values) if isinstance(content, Template) else list(_json_parts(content, values))


def _json_parts(value: JsonValue, values: Mapping[str, str]) -> Iterator[str | dict[str, str]]:
    if isinstance(value, JsonScalar):
        parts = _parts(value.text, values, "json")
        word = fill(parts, defaultdict(lambda: "\0"))
        if not value.is_quoted and (_JSON_WORD.fullmatch(word or "null") or word == json.dumps("\0")):
            yield from parts if word else ["null"]
        else:
            yield from ('"', *_spelt(value.text, values, "in_json"), '"')
        return
    is_list = isinstance(value, tuple)
    yield "[" if is_list else "{"
    for index, (key, item) in enumerate(enumerate(value) if isinstance(value, tuple) else value.items()):
        yield (", " if index else "") + ("" if is_list else f"{json.dumps(str(key), ensure_ascii=False)}: ")
        yield from _json_parts(item, values)
    yield "]" if is_list else "}"
