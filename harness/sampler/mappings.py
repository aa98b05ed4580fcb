"""The memory maps of a tree's members. A map is long, so it is read seldom, and only when it may have changed."""

import os
import re
from collections.abc import Collection

from harness.sampler import procfs
from harness.sampler.proc_member import ProcMember

# mprotect splits a mapping without changing the size of the address space.
_REREAD_S = 5.0
_FILE = re.compile(rb"^\S+ \S+ \S+ (\w+):(\w+) ([1-9]\d*) ", re.MULTILINE)

Identity = tuple[int, int]  # of a file: its device and inode


def count_mappings(members: Collection[ProcMember], now: float) -> int | None:
    """Of the member that has the most, since the kernel's limit is on each by itself."""
    for member in members:
        size = member.fields[procfs.STAT_ADDRESS_SPACE] if member.fields else b""
        last_size, last_cpu_s, last_time = member.mappings_read
        if size != last_size or (now - last_time >= _REREAD_S and member.cpu_s != last_cpu_s):
            member.mappings = procfs.read_or_empty(f"{member.folder}/maps").count(b"\n")
            member.mappings_read = size, member.cpu_s, now
    return max([member.mappings for member in members]) or None


def mapped_files(folders: Collection[str]) -> set[Identity]:
    """Those that the processes with these folders in /proc have mapped."""
    found = {file for folder in folders for file in _FILE.findall(procfs.read_or_empty(f"{folder}/maps"))}
    return {(os.makedev(int(major, 16), int(minor, 16)), int(inode)) for major, minor, inode in found}
