"""The heap trees in massif's output: what each call stack held at each detailed snapshot."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_NODE = re.compile(r"( *)n\d+: (\d+) (.*)")
_CALL = re.compile(
    r"(?P<address>0x\w+): (?P<function>.*?)(?: \((?:in (?P<library>/.*)|(?P<file>[^()]*):(?P<line>\d+))\))?"
)


class Call(NamedTuple):
    function: str
    file: str
    line: int
    library: str  # massif gives it only where it has no file


class HeapTree(NamedTuple):
    time: int  # in the file's own unit
    held: Counter[tuple[Call, ...]]  # bytes by stack, innermost call first; () for what is below massif's threshold


def read_heap_trees(path: Path) -> Iterator[HeapTree]:
    """A tree that was cut short is left out. Raises OSError."""
    time, held, awaited = 0, Counter[tuple[Call, ...]](), 0
    stacks: list[tuple[Call, ...]] = []  # from the root to the latest node
    with path.open(encoding="utf-8", errors="replace") as file:
        for line in file:
            if moment := re.fullmatch(r"time=(\d+)\n", line):
                time, held, awaited = int(moment[1]), Counter(), 1
            elif line.endswith("\n") and (node := _NODE.match(line)):
                del stacks[len(node[1]) :]
                outer = stacks[-1] if stacks else ()
                if stacks:
                    held[outer] -= int(node[2])
                stacks.append(outer + _call(node[3]))
                held[stacks[-1]] += int(node[2])
                awaited += int(line.lstrip()[1:].partition(":")[0]) - 1
                if not awaited:
                    yield HeapTree(time, +held)


def _call(label: str) -> tuple[Call, ...]:
    call = _CALL.fullmatch(label)
    if not call:
        return ()
    function = call["address"] if call["function"] == "???" else call["function"]
    return (Call(function, call["file"] or "", int(call["line"] or 0), call["library"] or ""),)
