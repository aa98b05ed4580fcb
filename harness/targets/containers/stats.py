"""An engine's own figures, for a container that /proc cannot reach."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from harness.model.units import SIZE_UNITS
from harness.sampler.relayed_tree import Figures, RelayedMember, RelayedTree
from harness.sampler.tree import Reading
from harness.targets.supervised import Launch, Supervised

_FORMAT = "<{{.MemUsage}}|{{.CPUPerc}}|{{.PIDs}}>"
_SIZE = r"([\d.]+(?:e\+\d+)?) ?([kKMGT]?i?B)"
_LINE = re.compile(rf"<{_SIZE} / {_SIZE}\|([\d.]+)%\|(\d+)>")
_STALE_AFTER_S = 3.0
_DIGITS = 4  # that both engines print


def _note(engine: str) -> str:
    return (
        f"/proc on this machine does not show this container, so its figures are those of `{engine} stats`. They "
        "include active page cache, so file access can look like growth. Its processes, descriptors and live heap "
        "were not seen."
    )


class EngineStats:
    def __init__(self, engine: str, container_id: str, life: int, on_tree: Callable[[RelayedTree], None]) -> None:
        """`on_tree` is called with the first figures. Raises OSError."""
        self.tree: RelayedTree | None = None
        self.step_bytes = 0.0  # of the coarsest figure
        self._engine, self._life, self._on_tree = engine, life, on_tree
        self._open_line = b""
        self._cpu_s, self._peak, self._latest = 0.0, 0, time.monotonic()
        pace = ["--interval", "1", "--no-reset"] if engine == "podman" else []
        argv = [engine, "stats", *pace, "--format", _FORMAT, container_id]
        self.command = Supervised(Launch(argv, Path("/"), os.environ), lambda: None, self._take)

    def _take(self, data: bytes) -> None:
        *lines, self._open_line = (self._open_line + data).split(b"\n")
        for match in filter(None, (_LINE.search(line.decode("latin-1")) for line in lines)):
            used, unit, limit, limit_unit, cpu_percent, tasks = match.groups()
            scale, now = SIZE_UNITS[unit.lower()], time.monotonic()
            if not (memory := round(float(used) * scale)):  # it is not running
                continue
            self.step_bytes = max(self.step_bytes, scale * 10.0 ** (len(str(int(float(used)))) - _DIGITS))
            self._cpu_s += float(cpu_percent) / 100 * (now - self._latest)
            self._peak, self._latest = max(self._peak, memory), now
            figures = Figures(
                Reading(memory, memory, None, int(tasks), self._peak),
                self._cpu_s,
                # As one member, so that its lives can be told apart.
                [
                    RelayedMember(
                        self._life, f"container ({self._life})", "container", None, memory, memory, None, int(tasks)
                    )
                ],
                memory_limit=round(float(limit) * SIZE_UNITS[limit_unit.lower()]) or None,
            )
            if self.tree:
                self.tree.update(figures)
            else:
                self.tree = RelayedTree(figures, _STALE_AFTER_S)
                self.tree.notes.add(_note(self._engine))
                self._on_tree(self.tree)

    def close(self) -> None:
        if self.tree:
            self.tree.is_gone = True
        self.command.close()
