"""The code that is sent to a host."""

import ast
import json
import zlib
from functools import cache
from pathlib import Path

# The only thing that the host's shell ever sees. It is constant, and reads alike in sh, csh and fish.
REMOTE_COMMAND = "python3 -ISc 'import sys;i=sys.stdin.buffer;source=i.read(int(i.readline())).decode();exec(source)'"
_ROOT = Path(__file__).parents[3]


def loader() -> bytes:
    return _with_length(Path(__file__).with_name("loader.py").read_bytes())


@cache
def modules() -> bytes:
    """The agent and the supervisor, with what they import from the harness at their top level."""
    sources: dict[str, str] = {}
    waiting = ["harness.targets.hosts.agent", "harness.targets.supervisor"]
    while waiting:
        name = waiting.pop()
        path = _ROOT.joinpath(*name.split(".")).with_suffix(".py")
        if name not in sources and path.is_file():
            sources[name] = path.read_text("utf-8")
            for node in ast.parse(sources[name]).body:
                if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith("harness."):
                    waiting += [node.module, *(f"{node.module}.{each.name}" for each in node.names)]
    return _with_length(zlib.compress(json.dumps(sources).encode()))


def _with_length(data: bytes) -> bytes:
    return b"%d\n%s" % (len(data), data)
