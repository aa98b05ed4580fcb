"""Which answers of an API give the ids that its other operations take: by the spec's links, and by its paths."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote


class Links:
    def __init__(self, spec: dict[str, Any], labels: Sequence[str]) -> None:
        """Only the operations with these labels are sent."""
        self.sources: dict[str, dict[str, str]] = defaultdict(dict)  # by slot and by label: a JSON path in the answer
        self._paths = {label: re.sub(r"\{.*?\}", "{}", label.partition(" ")[2]).rstrip("/") for label in labels}
        operations = {label: _operation(spec, label) for label in labels}
        by_id = {each.get("operationId"): label for label, each in operations.items()}
        for label, operation in operations.items():
            answers = (each for each in operation.get("responses", {}).values() if isinstance(each, dict))
            for link in (link for each in answers for link in (each.get("links") or each.get("x-links", {})).values()):
                link = spec["components"]["links"][link["$ref"].rpartition("/")[2]] if "$ref" in link else link
                *_, path, method = ["", *unquote(link.get("operationRef", "")).replace("~1", "\0").split("/")]
                target = f"{method.upper()} {path}".replace("\0", "/") if path else by_id.get(link.get("operationId"))
                for name, source in link.get("parameters", {}).items():
                    if str(source).startswith("$response.body#/"):
                        steps = (step if step.isdecimal() else repr(step) for step in source.split("/")[1:])
                        self.sources[_slot(target, name.split(".")[-1])][label] = f"$[{']['.join(steps)}]"
        self._around: dict[str, list[str]] = defaultdict(list)  # by collection: what lists, searches or adds to it
        for label, path in self._paths.items():
            for collection in {path, path if path.endswith("}") else path.rpartition("/")[0] or path}:
                self._around[collection].append(label)
        for label in labels:
            for name in re.findall(r"\{(.*?)\}", label):
                # Of /pets/{id} and of /pets/name/{name}, it is /pets.
                above = re.sub(r"\{.*?\}", "{}", label.partition(" ")[2].partition(f"{{{name}}}")[0]).rstrip("/")
                self._add(label, name, above.removesuffix(f"/{name}"))
        for path in self._paths.values():  # a field such as pet_id may be in any query or body
            if noun := re.fullmatch(r"(?:/[^{}]*)?/([\w-]+?)s", path):
                for name in (f"{noun[1].replace('-', '_')}_id", f"{noun[1]}Id"):
                    self._add("", name, path)

    def _add(self, label: str, name: str, collection: str) -> None:
        """An answer is a member of the collection, a list of them, or a page of those."""
        fields = dict.fromkeys([name, re.split(r"[_-]|(?=[A-Z][a-z])", name)[-1].lower(), name.partition("_or_")[0]])
        path = " | ".join(f"{start}[{field!r}]" for field in fields for start in ("$", "$[*]", "$.data", "$.*[*]"))
        for source in self._around[collection]:
            if source != label:
                self.sources[_slot(label, name)].setdefault(source, path)

    def slot_for(self, label: str, name: str) -> str | None:
        return next(filter(self.sources.get, (_slot(label, name), _slot("", name))), None)

    def creator_of(self, slot: str) -> str:
        """Only what adds to the collection itself; a POST beneath it may be a search."""
        posts = (label for label in self.sources[slot] if label.startswith(("POST ", "PUT ")))
        owner = re.sub(r"\{.*?\}", "{}", slot.partition(" ")[2])
        return next((label for label in posts if owner.startswith(f"{self._paths[label]}/")), "")


def _slot(label: str | None, name: str) -> str:
    return f"captured.{label}.{name}"


def _operation(spec: dict[str, Any], label: str) -> dict[str, Any]:
    method, _, path = label.partition(" ")
    found: dict[str, Any] = spec["paths"][path].get(method.lower()) or {}
    return found
