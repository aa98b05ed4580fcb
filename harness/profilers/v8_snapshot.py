"""One of V8's heap snapshots, as a graph with a shortest strong path to each of the program's objects."""

import json
import re
from array import array
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# The names of these nodes are the program's data.
_KINDS_AS_TYPES = {
    "string": "string",
    "concatenated string": "string",
    "sliced string": "string",
    "number": "number",
    "regexp": "RegExp",
    "bigint": "bigint",
    "symbol": "symbol",
}
_ENGINE_KINDS = ("code", "object shape")
_ENGINE_EDGES = ("map", "feedback_cell", "shared", "code", "transition", "descriptors", "scope_info")
# What the engine only has in hand for the moment.
_PASSING_ROOTS = ("(Stack roots)", "(Handle scope)", "(Micro tasks)", "(Compilation cache)", "(Internalized strings)")
_CONTEXT = "system / Context"
EPHEMERON = "part of key"


class HeapSnapshot:
    def __init__(self, path: Path) -> None:
        text = path.read_bytes()
        meta = json.loads(text[: text.index(b'"nodes":')].rstrip(b",\n ") + b"}")["snapshot"]["meta"]
        self.strings: list[str] = json.loads(
            text[text.index(b'"strings":[') + 10 : text.rindex(b"]") + 1].decode("utf-8", "replace"), strict=False
        )
        nodes, edges = (_table(text, name, meta[f"{name[:-1]}_fields"]) for name in ("nodes", "edges"))
        self._node_kinds, self._edge_kinds = meta["node_types"][0], meta["edge_types"][0]
        self.ids, self.sizes = nodes["id"], nodes["self_size"]
        self._kinds, self._names = nodes["type"], nodes["name"]
        self._first_edges = np.concatenate([[0], np.cumsum(nodes["edge_count"])])
        self._sources = np.repeat(np.arange(len(self.ids), dtype=np.int32), nodes["edge_count"])
        self._targets = edges["to_node"] // len(meta["node_fields"])
        self._edge_types, self._edge_names = edges["type"], edges["name_or_index"]
        self.order, self.via = self._search()

    def kind(self, node: int) -> str:
        return str(self._node_kinds[self._kinds[node]])

    def are(self, *kinds: str) -> NDArray[np.bool_]:
        return np.isin(self._kinds, [number for number, kind in enumerate(self._node_kinds) if kind in kinds])

    def name(self, node: int) -> str:
        return self.strings[int(self._names[node])]

    def type_keys(self) -> NDArray[np.int64]:
        """Equal for nodes of one type. A class and its instances have one name, and differ in their kind."""
        names = np.where(self.are("object", "closure", "native"), self._names + 1, 0)
        keys: NDArray[np.int64] = names * len(self._node_kinds) + self._kinds
        return keys

    def type_name(self, node: int) -> str:
        kind, name = self.kind(node), self.name(node)
        if kind == "closure":
            return f"function {name}" if re.fullmatch(r"[\w$.]+", name) else "function"
        if kind == "native":
            return "ArrayBuffer" if "ArrayBuffer" in name else name.removeprefix("Node / ").partition(" ")[0]
        if kind == "object" and not name.startswith("system /"):
            return "Object" if name.startswith("{") else name.partition(" ")[0]
        return _KINDS_AS_TYPES.get(kind, "")

    def is_context(self, node: int) -> bool:
        return self.name(node).startswith(_CONTEXT) and self.kind(node) != "string"

    def parents(self) -> NDArray[np.int32]:
        return self._sources[np.maximum(self.via, 0)]

    def parent(self, node: int) -> int:
        return int(self._sources[self.via[node]])

    def edge(self, edge: int) -> tuple[str, str]:
        """Its kind and its name."""
        kind = self._edge_kinds[self._edge_types[edge]]
        return kind, "" if kind in ("element", "hidden") else self.strings[self._edge_names[edge]]

    def follow(self, node: int, *names: str) -> int | None:
        """Along an edge of the engine's own."""
        edges = range(self._first_edges[node], self._first_edges[node + 1])
        return next(
            (int(self._targets[edge]) for edge in edges for name in names if self.edge(edge) == ("internal", name)),
            None,
        )

    def property(self, node: int, name: str) -> int | None:
        edges = range(self._first_edges[node], self._first_edges[node + 1])
        return next((int(self._targets[edge]) for edge in edges if self.edge(edge) == ("property", name)), None)

    def script_of(self, function: int) -> str:
        shared = self.follow(function, "shared")
        script = shared and self.follow(shared, "script", "script_or_debug_info")
        return self.name(script).removeprefix("system / Script / ") if script else ""

    def variables_for(self, node: int) -> Iterator[tuple[int, str]]:
        """The scopes that have a variable for it, and its name in each."""
        edges, targets = self._variables
        for edge in edges[slice(*np.searchsorted(targets, [node, node + 1]))][:20]:
            yield int(self._sources[edge]), self.edge(edge)[1]

    def function_in(self, context: int) -> int | None:
        """One that closes over this scope, and so is in its script."""
        edges, targets = self._scopes
        for _ in range(4):
            inner = [
                int(self._sources[edge]) for edge in edges[slice(*np.searchsorted(targets, [context, context + 1]))][:8]
            ]
            function = next((node for node in inner if self.kind(node) == "closure"), None)
            if function is not None or not inner:
                return function
            context = inner[0]
        return None

    @cached_property
    def scripts(self) -> set[str]:
        names = (
            self.strings[name].removeprefix("system / Script / ") for name in np.unique(self._names[self.are("code")])
        )
        return {name for name in names if name.startswith(("/", "file://"))}

    @cached_property
    def _variables(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        return self._by_target(self._edge_types == self._edge_kinds.index("context"))

    @cached_property
    def _scopes(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        return self._by_target(self._internal_edges(("context", "previous")))

    def _by_target(self, chosen: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        edges = np.flatnonzero(chosen)
        edges = edges[np.argsort(self._targets[edges], kind="stable")]
        return edges, self._targets[edges]

    def _internal_edges(self, names: tuple[str, ...], containing: str = "") -> NDArray[np.bool_]:
        wanted = [
            number for number, text in enumerate(self.strings) if (containing in text if containing else text in names)
        ]
        chosen: NDArray[np.bool_] = (self._edge_types == self._edge_kinds.index("internal")) & np.isin(
            self._edge_names, wanted
        )
        return chosen

    def _search(self) -> tuple["array[int]", NDArray[np.int64]]:
        """The nodes in the order in which they are reached, and for each the edge to it, or -1."""
        passing = [node for node in np.flatnonzero(self.are("synthetic")).tolist() if self.name(node) in _PASSING_ROOTS]
        closed = self.are(*_ENGINE_KINDS)
        closed[passing] = True
        is_weak = self._edge_types == self._edge_kinds.index("weak")
        # A WeakMap's value is kept by its key, and not by the table.
        from_table = self._internal_edges((), EPHEMERON) & self.are("array", "hidden")[self._sources]
        unused = closed[self._targets] | is_weak | from_table | self._internal_edges(_ENGINE_EDGES)
        targets = np.where(unused, 0, self._targets).astype(np.int32).data
        first_edges, via, order = (
            self._first_edges.astype(np.int64).data,
            array("q", [-1]) * len(self.ids),
            array("q", [0]),
        )
        via[0] = 0
        for node in order:
            edge = first_edges[node]
            for target in targets[edge : first_edges[node + 1]]:
                if via[target] < 0:
                    via[target] = edge
                    order.append(target)
                edge += 1
        return order, np.frombuffer(via, dtype=np.int64)


def _table(text: bytes, name: str, fields: list[str]) -> dict[str, NDArray[np.int64]]:
    start = text.index(f'"{name}":['.encode()) + len(name) + 4
    numbers = np.fromstring(text[start : text.index(b"]", start)], dtype=np.int64, sep=",")
    return dict(zip(fields, numbers.reshape(-1, len(fields)).T, strict=True))
