"""From an OpenAPI spec to requests, and the users who send them."""

import asyncio
import hashlib
import json
import os
import random
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urljoin, urlsplit
from urllib.request import url2pathname

from harness.load.exchange import GiveUp
from harness.load.order import ORIGIN, Manner, Order, OrderedRequest, OrderedStep, fill
from harness.load.users import Client, RequestOutcome, Users
from harness.text.decoding import decode
from harness.text.printing import clip, one_line

_LARGEST_BYTES, _MOST_FILES, _MOST_PIECES = 30_000_000, 1000, 10_000_000
_FILES = "x-harness-files"
_FETCHED_BY_OTHERS = ("externalValue", "$schema", "$id", "$dynamicRef", "jsonSchemaDialect")
_HTML = re.compile(rb"\s*<(!doctype html|html)", re.IGNORECASE)


class Callers(Users):
    """They take any answer, and share the ids that answers give."""

    def __init__(self, order: Order, client: Client) -> None:
        super().__init__(order, client)
        self._ids: dict[str, str] = {}
        self._base, self._job = order.requests[0].steps[0], order.openapi or {}
        self._url = fill(self._base.url, {"n": "1", "key": "0"})
        self._origin = origin[0] if (origin := ORIGIN.match(self._url)) else self._url

    async def send(
        self, request: OrderedRequest, user: int, values: Mapping[str, str], manner: Manner | None
    ) -> RequestOutcome:
        made: dict[str, str] = {}
        for step in request.steps:
            ids = {slot: self._ids.get(slot, value) for slot, value in step.defaults.items()} | made
            outcome = await self._take([step], user, {**ids, **values}, manner, has_cookies=bool(self._order.login))
            last, failure = outcome.last, outcome.failure
            if failure and failure.description.startswith(("lost ", "failed ")):  # as when its handler raises
                last.status, outcome = "no answer", RequestOutcome(last)
            elif failure and "only errors" in failure.description:
                last.status, outcome = f"{last.status} with only errors", RequestOutcome(last)
            elif (last.status or "")[:1] == "2" and not step.may_be_html and _HTML.match(last.start):
                last.status = f"{last.status} with a page"  # as from a front end that answers every path
            if last.status == "404":
                for slot in ids:
                    self._ids.pop(slot, None)
            is_good = is_success(last.status or "") and not last.hung_up
            wanted = {slot: path for slot, path in step.gives.items() if is_good and slot not in self._ids}
            if step is request.steps[-1]:
                self._ids |= _ids_in(last.start, wanted) if is_good and len(request.steps) == 1 else {}
            elif not (made := dict(_ids_in(last.start, step.gives if is_good else {}))):
                last.status = last.status and "nothing to delete"
                break
        return outcome

    async def requests(self) -> tuple[list[OrderedRequest], dict[str, str]]:
        """And why each of the other operations is left out. Raises GiveUp."""
        spec = await self._spec()
        prefix = f"/{(urlsplit(self._url).path.strip('/') or _base_path(spec)).strip('/')}".rstrip("/")
        spec = {key: value for key, value in spec.items() if key not in ("servers", "host", "basePath", "schemes")}
        options = {key: self._job[key] for key in ("writes", "exclude")}
        made = await _cases({"spec": spec, "logs_in": bool(self._order.login), **options}, Path(self._job["folder"]))
        query = urlsplit(self._url).query

        def addressed(case: dict[str, Any]) -> OrderedStep:
            step = OrderedStep(**case)
            own_query = [("&" if "?" in str(step.url) else "?") + query] * bool(query)
            url = [self._origin + prefix, *step.url, *own_query]
            hang_up = self._base.hang_up if step.hang_up is None else step.hang_up
            return replace(step, url=url, headers=step.headers | self._base.headers, hang_up=hang_up)

        requests = [OrderedRequest(list(map(addressed, each["steps"])), name=each["name"]) for each in made["requests"]]
        random.Random(0).shuffle(requests)  # for a smooth curve
        return requests, made["left_out"]

    async def _spec(self) -> dict[str, Any]:
        """With the files that it refers to inside it. Only those beside it are read."""
        if file := self._job["file"]:
            places = [Path(file).as_uri()]
        else:  # after the url like any path, or else from the server's root
            places = [start.rstrip("/") + self._job["path"] for start in (self._url.partition("?")[0], self._origin)]
        try:
            spec = await self._read(root := places[0])
        except GiveUp:
            if len(set(places)) == 1:
                raise
            spec = await self._read(root := places[1])
        if not (
            isinstance(spec, dict) and spec.keys() & {"openapi", "swagger"} and isinstance(spec.get("paths"), dict)
        ):
            raise GiveUp(f"found no OpenAPI spec with paths at {root}. Name the JSON or YAML, and not its page")
        files, pending = {root: "#"}, [(root, spec)]
        for place, document in pending:
            for node in list(_mappings_in(document)):
                for key in (key for key in _FETCHED_BY_OTHERS if isinstance(node.get(key), str)):
                    del node[key]
                if isinstance(reference := node.get("$ref"), str):
                    target, pointer = urldefrag(urljoin(place, reference))
                    is_beside = urlsplit(target)[:2] == urlsplit(root)[:2] and len(files) < _MOST_FILES
                    if target not in files and is_beside:
                        files[target] = f"#/{_FILES}/{len(files)}"
                        pending.append((target, await self._read(target)))
                    node["$ref"] = files.get(target, f"#/not followed to {urlsplit(target).hostname}") + pointer
        return spec | {_FILES: {str(number): each for number, (_, each) in enumerate(pending) if number}}

    async def _read(self, place: str) -> Any:
        if place.startswith("file:"):
            try:
                with open(place := url2pathname(urlsplit(place).path), "rb") as file:
                    data = file.read(_LARGEST_BYTES)
            except OSError as error:
                raise GiveUp(f"cannot read the spec {place}: {error.strerror}. Check `openapi`") from None
        else:
            step = OrderedStep("GET", "GET", [place], self._base.headers, hang_up=0, room=_LARGEST_BYTES)
            outcome = await self._take([step], 0, {"n": "1", "key": "0"}, None, has_cookies=True)
            if failure := outcome.failure:
                why = failure.description.format(self.shown(failure.detail, outcome.last))
                raise GiveUp(f"could not get the spec: GET {place} {why}. Check `openapi`, and the login or headers")
            data = outcome.last.start
        if len(data) >= _LARGEST_BYTES:
            raise GiveUp(f"cannot use {place}, which is over the limit of {_LARGEST_BYTES // 10**6} MB for a spec")
        return _parsed(decode(data), place)


def is_success(status: str) -> bool:
    return status[:1] == "2" and status.isdecimal()


def _parsed(text: str, place: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    import yaml
    from schemathesis.core.deserialization import deserialize_yaml  # for which `on` and dates are text

    try:
        return deserialize_yaml(text)
    except (yaml.YAMLError, RecursionError) as error:
        raise GiveUp(f"cannot read {place} as JSON or YAML: {clip(one_line(str(error)), 300)}. Mend it") from None


def _mappings_in(document: Any) -> Iterator[dict[str, Any]]:
    pending, seen = [document], set()  # YAML may hold one many times
    for node in pending:
        if isinstance(node, dict | list) and id(node) not in seen:
            seen.add(id(node))
            pending += node.values() if isinstance(node, dict) else node
            yield from [node] if isinstance(node, dict) else ()


def _base_path(spec: dict[str, Any]) -> str:
    """Of the servers that it names, only this is taken."""
    with suppress(LookupError, TypeError, ValueError):
        server = spec["servers"][0]
        url = re.sub(r"\{(.*?)\}", lambda name: str(server["variables"][name[1]]["default"]), server["url"])
        return str(urlsplit(url).path)
    return str(spec.get("basePath", ""))


async def _cases(job: dict[str, Any], folder: Path) -> Any:
    """They are kept for the later rounds and runs of the same command."""
    try:  # YAML's aliases can make it of any size, or endless
        pieces = list(islice(json.JSONEncoder(default=str).iterencode(job), _MOST_PIECES))
    except (ValueError, RecursionError):
        pieces = []
    if len(pieces) in (0, _MOST_PIECES):
        raise GiveUp("cannot use the spec, whose YAML aliases make it too large or endless. Use `$ref` for them")
    text = "".join(pieces)
    cases = folder / hashlib.sha256(text.encode()).hexdigest()
    if not cases.exists():
        (draft := folder / str(os.getpid())).write_text(text)
        command = [sys.executable, "-P", "-W", "ignore", "-m", "harness.load.cases", str(draft)]
        env = os.environ | {"PYTHONHASHSEED": "0"}
        maker = await asyncio.create_subprocess_exec(*command, cwd=folder, env=env, stderr=asyncio.subprocess.PIPE)
        said = (await maker.communicate())[1].decode(errors="replace").strip().rpartition("\n")[2]
        if maker.returncode:
            raise GiveUp(f"could make no requests of the spec: {clip(said, 300)}")
        draft.replace(cases)
    return json.loads(cases.read_bytes())


def _ids_in(answer: bytes, paths: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    import jsonpath

    with suppress(ValueError, RecursionError, jsonpath.JSONPathError):
        document = json.loads(answer) if paths else None
        for slot, path in paths.items() if isinstance(document, dict | list) else ():
            found = (each.obj for each in jsonpath.finditer(path, document or []))
            # A dot or a slash could lead to another operation.
            ids = (
                str(each)
                for each in found
                if type(each) in (str, int) and str(each).strip(".") and "/" not in str(each)
            )
            if value := next(ids, None):
                yield slot, value
