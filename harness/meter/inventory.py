"""What one process holds, in detail: its kinds of memory, its descriptors and its threads."""

import os
from collections import Counter
from itertools import pairwise

from harness.meter import procfs
from harness.meter.proc_member import ProcMember
from harness.meter.socket_tables import LISTEN, find_sockets
from harness.meter.sockets import socket_inodes

HEAP, STACKS, ANONYMOUS = "heap", "thread stacks", "anonymous mappings"
_SEGMENTS = ("/dev/shm/", "/memfd:", "/SYSV", "/dev/zero", "[anon_shmem:")
_LARGEST_GUARD = 64 << 10


def memory_kinds(smaps: bytes) -> dict[str, int]:
    """Resident bytes that are not a file's. A shared segment's key is its path."""
    kinds: Counter[str] = Counter()
    guard_end = b""
    # A mapping's heading stands just before its size. Cutting there is faster than one expression.
    for before, figures in pairwise(smaps.split(b"\nSize:")):
        addresses, permissions, _, _, _, *named = before[before.rfind(b"\n") + 1 :].split(None, 5)
        (start, _, end), raw_path = addresses.partition(b"-"), b"".join(named)
        if permissions.endswith(b"s"):
            path = os.fsdecode(raw_path).removesuffix(" (deleted)")
            if path.startswith(_SEGMENTS):
                kinds[path] += _bytes_of(b"\nRss:", figures)
        elif anonymous := _bytes_of(b"\nAnonymous:", figures):
            # Nothing marks a thread's stack but the small guard just below it.
            is_stack = raw_path.startswith(b"[stack") or (start == guard_end and not raw_path)
            kind = HEAP if raw_path == b"[heap]" else STACKS if is_stack else ANONYMOUS
            kinds[kind] += anonymous
        elif permissions == b"---p" and not raw_path and int(end, 16) - int(start, 16) <= _LARGEST_GUARD:
            guard_end = end
    return dict(kinds)


def _bytes_of(label: bytes, figures: bytes) -> int:
    return int(figures.partition(label)[2].partition(b"kB")[0] or 0) << 10


def descriptors(member: ProcMember, now: float) -> dict[str, int]:
    """Files by path, and all else by kind. Raises OSError."""
    sockets = find_sockets(member.folder, socket_inodes(member), now)
    ports = {each.local[1] for each in sockets.values() if each.state == LISTEN}

    def label(target: str) -> str:
        if target.startswith("socket:["):
            found = sockets.get(int(target[8:-1]))
            return found.label(ports) if found else "sockets that are unconnected or reset"
        if target.startswith("anon_inode:"):
            return f"{target.removeprefix('anon_inode:').strip('[]')} descriptors"
        return "pipes" if target.startswith("pipe:[") else target

    return dict(Counter(map(label, member.descriptors().values())))


def thread_names(pid: int) -> dict[str, int]:
    """Raises OSError."""
    names = (procfs.read_or_empty(f"/proc/{pid}/task/{thread}/comm") for thread in os.listdir(f"/proc/{pid}/task"))
    return dict(Counter(os.fsdecode(name).removesuffix("\n") for name in names if name))
