"""The control group that accounts for a process's memory, under cgroup v1 or v2."""

import os
from collections.abc import Iterator
from pathlib import Path

from harness.meter import procfs

_TOP = Path("/sys/fs/cgroup")
_NO_LIMIT = 1 << 60  # v1 writes "none" as a number near 2^63


class ControlGroup:
    def __init__(self, pid: int | str, top: Path = _TOP) -> None:
        lines = os.fsdecode(procfs.read_or_empty(f"/proc/{pid}/cgroup")).splitlines()
        paths = {name: path for _, names, path in (line.split(":", 2) for line in lines) for name in names.split(",")}
        self._is_v1 = "memory" in paths
        self._top = top / "memory" if self._is_v1 else top
        self.path = paths.get("memory" if self._is_v1 else "", "/")

    @property
    def folder(self) -> Path:
        return self._top / self.path.lstrip("/")

    def memory_limit(self) -> int | None:
        """The lowest of its own and of the groups above it."""
        return min(self._limits().values(), default=None)

    def rooms(self) -> Iterator[int]:
        """What is left below each limit. The kernel would drop the pages of files that are not in use."""
        for folder, limit in self._limits().items():
            used = procfs.read_or_empty(str(folder / ("memory.usage_in_bytes" if self._is_v1 else "memory.current")))
            unused = procfs.counter(str(folder / "memory.stat"), "total_" * self._is_v1 + "inactive_file")
            yield limit - int(used or 0) + (unused or 0)

    def _limits(self) -> dict[Path, int]:
        if ".." in self.path.split("/"):  # it lies outside our own cgroup namespace
            return {}
        name = "memory.limit_in_bytes" if self._is_v1 else "memory.max"
        folders = (each for each in (self.folder, *self.folder.parents) if each.is_relative_to(self._top))
        texts = {folder: procfs.read_or_empty(str(folder / name)).strip() for folder in folders}
        return {folder: int(text) for folder, text in texts.items() if text.isdigit() and int(text) < _NO_LIMIT}

    def oom_kills(self) -> int:
        # A container often sees its own group at the top, under the host's name for it.
        folder = self.folder if self.folder.exists() else self._top
        return procfs.counter(str(folder / ("memory.oom_control" if self._is_v1 else "memory.events")), "oom_kill") or 0
