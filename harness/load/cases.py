"""Makes the cases of an OpenAPI spec with Schemathesis: python -m harness.load.cases FILE

The cases replace the job in that file. It is a process of its own, since that takes much memory, and so that it can
be kept from the network.
"""

import json
import multiprocessing
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import hypothesis
import requests
import schemathesis
from hypothesis import strategies
from hypothesis.errors import Unsatisfiable
from schemathesis.core.control import SkipTest

from harness.load.links import Links
from harness.load.order import OrderedRequest, OrderedStep, Parts
from harness.text.names import compile_pattern

_VALID, _INVALID, _MOST_EXAMPLES = 2, 2, 5  # for each operation. Its first valid case is its simplest
_LONGEST_S, _MOST_WORKERS = 20, 8
_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
_LOGS_OUT = re.compile(r"(log|sign)[-_]?(out|off)", re.IGNORECASE)
_NOT_THE_SPECS = re.compile(r"host|connection|content-length|transfer-encoding|expect|.*method.*", re.IGNORECASE)
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_MARK = re.compile(r"hArNeSs(\d*)x")  # stands for a slot: one of a case's own by its number, or else `n`
# A server may call an address that it is given. These lead nowhere.
_ADDRESSES = {
    **dict.fromkeys(("uri", "url", "iri", "uri-reference", "iri-reference"), "http://example.invalid/"),
    **dict.fromkeys(("hostname", "idn-hostname"), "example.invalid"),
    **dict.fromkeys(("email", "idn-email"), "someone@example.invalid"),
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
}
_SETTINGS = hypothesis.settings(
    database=None, deadline=None, phases=[hypothesis.Phase.generate], suppress_health_check=list(hypothesis.HealthCheck)
)
_Place = tuple[str, str]  # the part of a case, and a name in it
_shared: dict[str, Any] = {}  # with the workers, which are forks


class _TooSlow(BaseException):
    pass


def _make_all(job: dict[str, Any]) -> dict[str, Any]:
    for name, address in _ADDRESSES.items():
        schemathesis.openapi.format(name, strategies.just(address))
    generation = {"with-security-parameters": False, "allow-x00": False, "codec": "ascii"}
    schema = schemathesis.openapi.from_dict(
        job["spec"], config=schemathesis.Config.from_dict({"generation": generation})
    )
    paths = [path for path in job["spec"]["paths"] if path.startswith("/")]
    labels = [f"{method.upper()} {path}" for path in paths for method in schema[path] if method.lower() in _METHODS]
    left_out: dict[str, str] = {}
    for pattern in job["exclude"]:
        fits = compile_pattern(pattern).fullmatch
        if not (excluded := [label for label in labels if fits(label) or fits(label.partition(" ")[2])]):
            raise ValueError(f'no operation matches "{pattern}" of `exclude`')
        left_out |= dict.fromkeys(excluded, "excluded")
    for label in (label for label in labels if label not in left_out):
        if not (job["writes"] or label.startswith(("GET ", "HEAD "))):
            left_out[label] = "needs `writes`"
        elif job["logs_in"] and _LOGS_OUT.search(label):
            left_out[label] = "would log out"
    labels = [label for label in labels if label not in left_out]
    _shared.update(schema=schema, links=(links := Links(job["spec"], labels)))
    with multiprocessing.get_context("fork").Pool(min(os.cpu_count() or 1, _MOST_WORKERS)) as pool:
        made = dict(zip(labels, pool.map(_make, labels, chunksize=1), strict=True))
    left_out |= {label: why for label, why in made.items() if isinstance(why, str)}
    cases = {label: steps for label, steps in made.items() if not isinstance(steps, str)}
    return {"requests": list(_requests(cases, links)), "left_out": left_out}


def _requests(cases: dict[str, list[OrderedStep]], links: Links) -> Iterator[OrderedRequest]:
    """Each step takes the ids that others want. A DELETE gets only that of something which was made for it."""
    wanted = {slot for steps in cases.values() for step in steps for slot in step.defaults}
    for label, steps in cases.items():
        gives = {slot: path for slot in wanted if (path := links.sources[slot].get(label))}
        for step in steps:
            if step.method != "DELETE" or not step.defaults:
                yield OrderedRequest([replace(step, gives=gives)], name=label)
            elif (slot := list(step.defaults)[-1]) and (creator := links.creator_of(slot)) in cases:
                first = replace(cases[creator][-1], gives={slot: links.sources[slot][creator]}, hang_up=0)
                yield OrderedRequest([first, step], name=label)


def _make(label: str) -> list[OrderedStep] | str:
    """Its cases, the likeliest to succeed last; or why it has none."""

    def give_up(*_: object) -> None:
        raise _TooSlow

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_LONGEST_S)
    try:
        method, _, path = label.partition(" ")
        operation = _shared["schema"][path][method]
        examples = [case for each in operation.get_strategies_from_examples()[:_MOST_EXAMPLES] for case in _draw(each)]
        valid = _draw(operation.as_strategy(), _VALID)
        steps = [*map(_step, valid), *(_step(case, is_example=True) for case in examples)]
        steps += _variations((examples or valid)[0], is_example=bool(examples))
        with suppress(Unsatisfiable, SkipTest, _TooSlow):  # many an operation has no invalid input
            invalid = operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)
            steps[:0] = () if _takes_anything(operation) else map(_step, _draw(invalid, _INVALID))
        return list({repr(step): step for step in steps}.values())
    except (Exception, _TooSlow) as error:
        return f"no case could be made: {' '.join(str(error).split()) or 'it took too long'}"
    finally:
        signal.alarm(0)


def _takes_anything(operation: Any) -> bool:
    """The search for invalid input would take a hundred times as long as the rest, and find none."""
    in_path = [json.dumps(each.definition) for each in operation.path_parameters]
    others = [*operation.body, *operation.query, *(each for each in operation.headers if each.is_required)]
    return not others and all(_is_free_text(each) and "Length" not in each for each in in_path)


def _draw(strategy: Any, count: int = 1) -> list[Any]:
    cases = []

    @hypothesis.seed(0)
    @hypothesis.settings(_SETTINGS, max_examples=count)
    @hypothesis.given(strategy)
    def keep(case: Any) -> None:
        cases.append(case)

    keep()
    return cases


def _variations(case: Any, *, is_example: bool) -> Iterator[OrderedStep]:
    """Of a valid case: with values that never repeat, and with the ids that answers gave."""
    parts = {part: getattr(case, part) for part in ("query", "body", "path_parameters")}
    values = {(part, name): each for part, own in parts.items() if isinstance(own, dict) for name, each in own.items()}
    fresh: dict[_Place, str] = {}
    for place, value in values.items():
        if isinstance(value, str) and _UUID.fullmatch(value):
            fresh[place] = "00000000-0000-4000-8000-000hArNeSsx"
        elif place[0] == "path_parameters" or (isinstance(value, str) and not value.strip("0")):  # the simplest text
            fresh[place] = "1hArNeSsx"
        elif isinstance(value, str) and re.search("name|title|slug|key", place[1], re.IGNORECASE):
            fresh[place] = f"{value}hArNeSsx"
    texts = (each.name for each in case.operation.query if _is_free_text(json.dumps(each.definition)))
    for changes in (dict.fromkeys((("query", name) for name in texts), "1hArNeSsx"), fresh):
        if changes:
            yield _step(_changed(case, changes), is_example=is_example)
    links, label = _shared["links"], case.operation.label
    in_order = sorted(values, key=lambda place: label.find(f"{{{place[1]}}}"))
    slots = {place: slot for place in in_order if (slot := links.slot_for(label, place[1]))}
    if slots:
        marks = {place: f"hArNeSs{number}x" for number, place in enumerate(slots)}
        others = {place: text for place, text in fresh.items() if place[0] == "body" and case.method == "POST"}
        ids = [(slot, values[place]) for place, slot in slots.items()]
        yield _step(_changed(case, others | marks), ids, is_example=is_example)


def _is_free_text(definition: str) -> bool:
    return '"string"' in definition and not re.search(r'"(enum|const|format|pattern|items|\$ref)":', definition)


def _changed(case: Any, changes: dict[_Place, str]) -> Any:
    parts = {part: getattr(case, part) for part in ("path_parameters", "query", "headers", "cookies", "body")}
    for (part, name), text in changes.items():
        parts[part] = {**(parts[part] or {}), name: text}
    return case.operation.Case(**parts, media_type=case.media_type)


def _step(case: Any, ids: list[tuple[str, object]] | None = None, *, is_example: bool = False) -> OrderedStep:
    """Its URL is only a path. `ids` are the slots of its marks, with the values that they replaced."""
    operation, options = case.operation, case.as_transport_kwargs(base_url="http://server")
    # Nonsense in an optional header, such as a version, would have it refused at the door.
    kept = {each.name.lower() for each in operation.headers if is_example or each.is_required} | {"content-type"}
    headers = {name: value for name, value in options["headers"].items() if name.lower() in kept}
    cookies = options["cookies"] if any(each.is_required for each in operation.cookies) else None
    request = requests.Request(**options | {"headers": headers, "cookies": cookies}).prepare()
    body = request.body.decode(errors="surrogateescape") if isinstance(request.body, bytes) else str(request.body or "")

    def parts(text: str, spelling: str) -> Parts:
        pieces: list[Any] = _MARK.split(text)
        for index in range(1, len(pieces), 2):
            slot, value = ids[int(pieces[index])] if ids and pieces[index] else ("n", "")
            pieces[index] = {"slot": slot, "as": "digits" if slot == "n" else spelling}
            if spelling == "in_json" and not isinstance(value, str):  # a number has no quotes
                before, after = pieces[index - 1][:-1], pieces[index + 1][1:]
                pieces[index - 1 : index + 2] = before, {"slot": slot, "as": "json"}, after
        return pieces

    return OrderedStep(
        operation.label,
        operation.method.upper(),
        parts(request.path_url, "url"),
        {name.title(): [str(value)] for name, value in request.headers.items() if not _NOT_THE_SPECS.fullmatch(name)},
        [parts(body, "in_json" if "json" in (case.media_type or "") else "url")] if body else [],
        defaults={slot: str(value) for slot, value in ids or ()},
        is_made=True,
        may_be_html="html" in json.dumps([operation.definition.raw.get(key) for key in ("responses", "produces")]),
    )


def _stay_off_the_network(event: str, _: object) -> None:
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        raise PermissionError("the spec refers to another address, which is not followed")


if __name__ == "__main__":
    sys.addaudithook(_stay_off_the_network)
    try:
        Path(sys.argv[1]).write_text(json.dumps(_make_all(json.loads(Path(sys.argv[1]).read_bytes())), default=vars))
    except Exception as trouble:
        sys.exit(" ".join(str(trouble).split()) or repr(trouble))
