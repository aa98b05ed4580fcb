"""The first thing that a host's Python runs. It takes the agent's modules from its input, and writes no file.

It has to say that a Python is too old, so any Python 3 can parse it.
"""

import enum
import importlib
import importlib.util
import json
import os
import sys
import typing
import zlib

GREETING = "harness-agent-listens"
_OLDEST, _NEWEST_TRIED = 10, 20


class _Sources(dict):  # type: ignore[type-arg]
    """An importer."""

    def find_spec(self, name: str, *_: object) -> object:
        is_package = any(other.startswith(name + ".") for other in self)
        if name not in self and not is_package:
            return None
        return importlib.util.spec_from_loader(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: typing.Any) -> None:
        module.__file__ = module.__name__.replace(".", "/") + ".py"
        exec(compile(self.get(module.__name__, ""), module.__file__, "exec"), module.__dict__)


def _find_newer_python(own_source: str) -> None:
    for minor in range(_NEWEST_TRIED, _OLDEST - 1, -1):
        name = "python3." + str(minor)
        if any(os.access(os.path.join(folder, name), os.X_OK) for folder in os.get_exec_path()):
            os.execvp(name, [name, "-ISc", own_source])
    sys.exit("its python3 is " + sys.version.split()[0] + ", and the harness needs 3.10 or later")


def _add_what_3_10_lacks() -> None:
    if not hasattr(enum, "StrEnum"):
        vars(enum)["StrEnum"] = enum.Enum("StrEnum", [], type=str)
        vars(typing)["NotRequired"] = typing.Optional


if __name__ == "__main__":
    if sys.platform != "linux":
        sys.exit("it runs " + sys.platform + ", and the harness measures only Linux hosts")
    if sys.version_info[1] < _OLDEST:
        _find_newer_python(globals()["source"])
    _add_what_3_10_lacks()
    print("\n" + GREETING, flush=True)  # a login script may have printed something before
    sources = _Sources(json.loads(zlib.decompress(sys.stdin.buffer.read(int(sys.stdin.buffer.readline())))))
    sys.meta_path.insert(0, sources)  # type: ignore[arg-type]
    importlib.import_module("harness.targets.hosts.agent").serve(sources["harness.targets.supervisor"])
