"""Files that live in memory: open memfd and tmpfs files, and segments that a tree has left in /dev/shm.

No process's resident size has them, except for the pages that it maps, and the kernel cannot drop them.
"""

import os
import re
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from harness.sampler import procfs
from harness.sampler.budget import Budget
from harness.sampler.left_segments import BLOCK, LeftSegments
from harness.sampler.mappings import Identity, mapped_files
from harness.sampler.proc_member import ProcMember
from harness.sampler.proc_tree import ProcTree

_TMPFS_MOUNT = re.compile(rb"^\d+ \d+ (\d+):(\d+) \S+ (\S+) .* - tmpfs ", re.MULTILINE)
_MEMFD = "/memfd:"
_MOST_FOLLOWED = 32  # with more files, their sizes are read only when they are listed
_RELISTING_CPU_SHARE, _RELISTING_SAVINGS_S = 0.01, 0.2
_REMAPPED_BYTES = 256_000
_FIRST_OWN_DESCRIPTOR = 3  # the three before are whatever it was started with


@dataclass(slots=True)
class MemoryFile:
    name: str
    path: str  # through which it can be reached
    size: int = 0
    holder: ProcMember | None = None  # whose descriptor that path is


class MemoryFiles:
    """Of one server or client, through all of its lives."""

    def __init__(self, *, is_brief: bool) -> None:
        self.files: dict[Identity, MemoryFile] = {}
        self._open: dict[ProcMember, dict[Identity, MemoryFile]] = {}
        # Members that have let go of such a file, with the descriptors that they had when listed. They may open the
        # next at any moment, and a curve that fell to nothing until the next survey would hide a leak.
        self._replacers: dict[ProcMember, int] = {}
        self._budget = Budget(_RELISTING_CPU_SHARE, _RELISTING_SAVINGS_S)
        self._left = LeftSegments(is_brief=is_brief)
        self._mapped: set[Identity] = set()
        self._shared_when_mapped = 0
        self._devices: set[int] = set()
        self._beginnings: tuple[str, ...] = ()  # of the paths of files in memory

    @property
    def are_followed(self) -> bool:
        """Whether `unmapped_bytes` has anything to do."""
        return bool(self.files or self._replacers)

    def list_anew(self, tree: ProcTree, changed: Iterable[ProcMember]) -> None:
        """`changed` are the members that may have other files open than before."""
        self._open |= {member: self._open_in_memory(member) for member in changed}
        self._open = {member: files for member, files in self._open.items() if files and member in tree.members}
        self._replacers = {member: fds for member, fds in self._replacers.items() if member in tree.members}
        held = {identity: file for files in self._open.values() for identity, file in files.items()}
        self._left.update(tree.members, held, tree.segments_folder)
        before, self.files = self.files, held | {key: MemoryFile(path, path) for key, path in self._left.paths.items()}
        self._read_sizes()
        if self.files.keys() - before.keys():
            self._read_maps(tree)

    def unmapped_bytes(self, tree: ProcTree, now: float) -> int:
        """What they add to the tree's memory."""
        if len(self.files) <= _MOST_FOLLOWED:
            self._read_sizes()
        changed = [member for member, fds in self._replacers.items() if member.fds != fds]
        if changed and self._budget.allows(now):
            began = time.thread_time()
            self.list_anew(tree, changed)
            self._budget.spend(now, time.thread_time() - began)
        shared = tree.mapped_shared_bytes
        if abs(shared - self._shared_when_mapped) > _REMAPPED_BYTES:  # or a file just mapped would count twice
            self._read_maps(tree)
        mapped = sum([file.size for identity, file in self.files.items() if identity in self._mapped])
        return sum([file.size for file in self.files.values()]) - min(mapped, shared)

    def unmapped_sizes(self) -> dict[str, int]:
        """By name. The mapped ones show in a member's own map."""
        sizes: dict[str, int] = {}
        for identity, file in self.files.items():
            if identity not in self._mapped:
                sizes[file.name] = sizes.get(file.name, 0) + file.size
        return sizes

    def close(self) -> None:
        self._left.close()

    def _read_maps(self, tree: ProcTree) -> None:
        self._mapped = mapped_files([member.folder for member in tree.members])
        self._shared_when_mapped = tree.mapped_shared_bytes

    def _read_sizes(self) -> None:
        for identity, file in self.files.items():
            with suppress(OSError):
                if ((found := os.stat(file.path)).st_dev, found.st_ino) == identity:
                    file.size = found.st_blocks * BLOCK
                    continue
            if file.holder:
                self._replacers[file.holder] = -1  # its size stands until that member is listed again
            else:
                file.size = 0

    def _open_in_memory(self, member: ProcMember) -> dict[Identity, MemoryFile]:
        # One that has just ended has no mounts to tell of.
        if not self._beginnings and (mountinfo := procfs.read_or_empty(f"{member.folder}/mountinfo")):
            mounts = _TMPFS_MOUNT.findall(mountinfo)
            self._devices = {os.makedev(int(major), int(minor)) for major, minor, _ in mounts}
            self._beginnings = (_MEMFD, *(os.fsdecode(folder).partition("\\")[0] for *_, folder in mounts))
        files: dict[Identity, MemoryFile] = {}
        count = 0
        with suppress(OSError), os.scandir(f"{member.folder}/fd") as entries:
            for entry in entries:
                with suppress(OSError):
                    if int(entry.name) >= _FIRST_OWN_DESCRIPTOR:
                        files |= self._if_in_memory(member, entry)
                    count += 1
        if member in self._replacers:
            self._replacers[member] = count
        return files

    def _if_in_memory(self, member: ProcMember, descriptor: os.DirEntry[str]) -> dict[Identity, MemoryFile]:
        if not (name := os.readlink(descriptor.path)).startswith(self._beginnings):
            return {}
        found = descriptor.stat()
        if not stat.S_ISREG(found.st_mode) or not (found.st_dev in self._devices or name.startswith(_MEMFD)):
            return {}
        # An input that merely lies on a tmpfs was there before, and will be there after.
        if found.st_nlink and not descriptor.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
            return {}
        file = MemoryFile(name.removesuffix(" (deleted)"), descriptor.path, found.st_blocks * BLOCK, member)
        return {(found.st_dev, found.st_ino): file}
