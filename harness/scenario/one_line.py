"""The load that the options of `harness watch` describe. They become a scenario's clients, and are planned as such."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.model.errors import InputError
from harness.model.plan import ProcessPlan
from harness.scenario.fields import validate
from harness.scenario.nodes import Items, Node, Table, Text
from harness.scenario.processes import plan_replicas
from harness.scenario.scope import SLOT, Scope
from harness.scenario.spec import ClientSpec
from harness.scenario.traffic_spec import parse_pace

_PROTOCOLS = {"http": "http", "https": "http", "ws": "websocket", "wss": "websocket", "grpc": "grpc", "grpcs": "grpc"}
_OPTIONS = ("method", "status", "rate", "expect", "hang_up", "keep_alive", "proto")


@dataclass(frozen=True)
class LoadOptions:
    """As they were typed."""

    load: Sequence[str]
    header: Sequence[str] = ()
    method: str | None = None
    json: str | None = None
    body: str | None = None
    status: Sequence[str] = ()
    expect: str | None = None
    rate: str | None = None
    hang_up: str | None = None
    keep_alive: str | None = None
    proto: str | None = None
    openapi: str | None = None
    writes: bool = False


def clients_of(options: LoadOptions, taken_name: str) -> list[dict[str, Any]]:
    """One for each server that is addressed. Raises InputError."""
    by_origin: dict[str, list[str]] = {}
    for url in dict.fromkeys(options.load):
        if not (match := re.fullmatch(rf"((?:{'|'.join(_PROTOCOLS)})://[^/?#]+)(.*)", url, re.IGNORECASE)):
            examples = (
                "http://127.0.0.1:8000/items, ws://127.0.0.1:8000/feed or grpc://127.0.0.1:50051/pkg.Service/Method"
            )
            raise InputError(f'--load: "{url}" is not a URL; write for example {examples}')
        by_origin.setdefault(match[1], []).append(match[2])
    clients: list[dict[str, Any]] = []
    unused = {key for key in _OPTIONS if getattr(options, key)}
    for number, (origin, paths) in enumerate(by_origin.items(), 1):
        protocol, load = _load(origin, paths, options)
        others = {"http": ("proto",), "websocket": ("method", "status", "keep_alive", "proto"), "grpc": ("method",)}
        given = {
            key: getattr(options, key) for key in _OPTIONS if getattr(options, key) and key not in others[protocol]
        }
        if options.rate and len(by_origin) > 1:
            given["rate"] = f"{_pace(options.rate) * 3600 * len(paths) / len(set(options.load)):.0f}/h"
        unused -= given.keys()
        name = ("load" if taken_name != "load" else "http load") + f"-{number}" * (number > 1)
        clients.append({"name": name, protocol: load | given})
    if options.openapi or options.writes:
        api = _openapi(options, next(iter(by_origin)))
        clients[0]["http"]["openapi"] = api
    for key in sorted(unused):
        raise InputError(
            f"--{key.replace('_', '-')} means nothing for {options.load[0].partition(':')[0]}://. Leave it out."
        )
    return clients


def _openapi(options: LoadOptions, origin: str) -> dict[str, str]:
    if not options.openapi or len(options.load) > 1 or not origin.lower().startswith("http"):
        raise InputError(
            "--writes belongs to --openapi, and that needs one --load, with the http:// address of the API."
        )
    place = "file" if os.path.isfile(options.openapi) else "path"
    if not (path := options.openapi.removeprefix(origin)).startswith("/") and place == "path":
        raise InputError(f"--openapi: {path} is no file, and no path on {origin}. Write for example /openapi.json.")
    return {place: path, **({"writes": "true"} if options.writes else {})}


def _pace(text: str) -> float:
    try:
        return parse_pace(text)
    except ValueError as error:
        raise InputError(f"--rate: {error}") from None


def _load(origin: str, paths: list[str], options: LoadOptions) -> tuple[str, dict[str, Any]]:
    scheme, _, address = origin.partition("://")
    protocol, load = _PROTOCOLS[scheme.lower()], dict[str, Any]()
    if protocol == "grpc":
        load = {"target": address, **({"tls": "true"} if scheme.lower() == "grpcs" else {})}
        load["requests"] = [{"method": path.lstrip("/")} for path in paths]
    elif len(paths) == 1:
        load = {"url": origin + paths[0]}
    else:
        load = {"url": origin, "requests": [{"path": path or "/"} for path in paths]}
    headers = {}
    for header in options.header:
        if ":" not in header:
            raise InputError("--header needs a name and a value, as in --header 'Accept: text/plain'")
        headers[header.partition(":")[0].strip()] = header.partition(":")[2].strip()
    if options.json is not None:
        if options.body is not None:
            raise InputError("A request has one body. Give either --json or --body.")
        try:
            json.loads(SLOT.sub("1", options.json))
        except (ValueError, RecursionError) as error:
            raise InputError(f"""--json is not JSON ({error}). Quote all of it, as in --json '{{"id": 7}}'""") from None
        if protocol == "http" and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = "application/json"
    if (text := options.body if options.json is None else options.json) is not None:
        load["body" if protocol == "http" else "send"] = text
    return protocol, load | ({"headers": headers} if headers else {})


def plan_clients(clients: list[dict[str, Any]]) -> tuple[tuple[ProcessPlan, ...], dict[str, str]]:
    """And the secrets that they take from the environment, by slot. Raises InputError."""
    scope = Scope([])
    specs = [validate(ClientSpec, _node(client, "load"), scope) for client in clients]
    plans = tuple(plan for spec in specs if spec for plan in plan_replicas(spec, [], scope))
    if scope.mistakes:
        raise InputError("\n".join(dict.fromkeys(mistake.message for mistake in scope.mistakes)))
    for slot in (slot for slot in scope.used if slot.value is None and slot.name not in ("n", "key")):
        raise InputError(f"{slot.show()} works only in a scenario. Write its value.")
    return plans, {slot.name: slot.value for slot in scope.used if slot.is_secret and slot.value}


def _node(value: Any, key: str) -> Node:
    node: Node
    if isinstance(value, dict):
        node = Table({name: _node(item, name) for name, item in value.items()})
    else:
        node = Text(value) if isinstance(value, str) else Items(_node(item, key) for item in value)
    node.file, node.line, node.under = "", 0, f"--{key.replace('_', '-')}"
    return node
