"""`harness watch --save`: the same test as a scenario. Each secret becomes a variable of the environment."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from harness.model.checks import DEFAULT_RULES
from harness.model.errors import InputError
from harness.model.plan import WorkloadPlan
from harness.text.secret_places import is_secret, secret_spans
from harness.text.secrets import learnt

_SCHEME = re.compile(r"(?:Bearer|Basic|[Tt]oken) +|")


def save_scenario(
    path: Path, plan: WorkloadPlan, argv: Sequence[str], clients: list[dict[str, Any]], typed: Mapping[str, Any]
) -> list[str]:
    """`typed` has the options, by their names. Returns the variables that have to be set. Raises InputError."""
    hider, process, here = _Hider(), plan.processes[0], os.path.relpath(Path.cwd(), path.resolve().parent)
    memory = {"mean_max": {"limit": typed["mean_max"], "trim": typed["trim"]}, "peak": typed["peak"]}
    checks = {"warmup": typed["warmup"], "memory": memory | {"growth": typed["growth"]}}
    if (typed["growth"] or "").lower() == "off":
        checks = {rule.resource: {"growth": "off"} for rule in DEFAULT_RULES} | checks
    ready = process.ready and {"tcp": repr(process.ready.target), "timeout": typed["ready_timeout"]}
    first = clients[0].get("http", {}) if clients else {}
    if (
        ready
        and first
        and not first.keys() & {"headers", "method", "body", "status", "requests", "openapi"}
        and "${{" not in first["url"]
    ):
        ready = {"http": first["url"].replace(" ", "%20"), "timeout": typed["ready_timeout"]}
    for load in (each["grpc"] for each in clients if "proto" in each.get("grpc", ())):
        load["proto"] = os.path.join(here, load["proto"])
    if "file" in first.get("openapi", ()):
        first["openapi"]["file"] = os.path.join(here, first["openapi"]["file"])
    words = [word.replace("${{", "$${{") for word in argv]
    own = {
        "name": process.name,
        "command": [hider.text(word, flag if flag[:1] == "-" else "") for flag, word in pairwise(["", *words])],
        "cwd": None if here == "." else here,
        "heap": None if typed["heap"] == "auto" else typed["heap"],
        "pprof": hider.all(typed.get("pprof")),
        "ready": hider.all(ready),
    }
    span = plan.duration and {"min": f"{plan.duration.min_s:g}s", "max": f"{plan.duration.max_s:g}s"}
    workload = {"name": plan.name, "duration": typed["duration"] or span}
    workload |= {"servers": [own], "clients": hider.all(clients)} if clients else {"clients": [own]}
    document = {
        "name": plan.name,
        "sampling": {"interval": typed["interval"]},
        "checks": checks,
        "workloads": [workload],
    }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            yaml.safe_dump(_without_gaps(document), file, sort_keys=False, allow_unicode=True, width=120)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give --save the name of a new file.") from None
    return list(hider.names.values())


def _without_gaps(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _without_gaps(each)) not in (None, {})}
    return list(map(_without_gaps, value)) if isinstance(value, list | tuple) else value


class _Hider:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # of the variable for each secret

    def all(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self.all(each, key) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.all(each) for each in value]
        return self.text(value, name) if isinstance(value, str) else value

    def text(self, text: str, name: str) -> str:
        """`name` is that of its header, or of the flag before it."""
        spans = [found.span() for form in learnt() for found in re.finditer(re.escape(form), text)]
        spans += [(start - len(name) - 1, end - len(name) - 1) for start, end in secret_spans(f"{name} {text}")]
        if is_secret(name, text) and "${{" not in text and not text.startswith("-"):
            spans.append((0, len(text)))
        result, done = "", 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if end > done:
                scheme = _SCHEME.match(text, max(start, done), end)
                assert scheme is not None
                result, done = f"{result}{text[done : scheme.end()]}{self._slot(text[scheme.end() : end])}", end
        return result + text[done:]

    def _slot(self, secret: str) -> str:
        holders = (
            name for name, value in os.environ.items() if value == secret and name.isidentifier() and name != "_"
        )
        return f"${{{{ env.{self.names.setdefault(secret, next(holders, f'SECRET_{len(self.names) + 1}'))} }}}}"
