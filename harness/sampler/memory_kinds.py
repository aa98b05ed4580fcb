"""A member's memory by kind. The kernel walks every page to tell, and holds up its calls of mmap meanwhile."""

import re
from dataclasses import dataclass

from harness.sampler import procfs
from harness.sampler.inventory import ANONYMOUS, HEAP, memory_kinds
from harness.sampler.proc_member import ProcMember

_ADDRESSES = re.compile(rb"([0-9a-f]+)-([0-9a-f]+) ")
_UNEXPLAINED_SHARE = 0.05


@dataclass(frozen=True)
class _Counted:
    kinds: dict[str, int]
    held: int
    address_space: int
    heap_space: int
    stack_space: int
    rest: tuple[int, int]  # its threads and its shared memory


class MemoryKinds:
    """Of one member."""

    def __init__(self) -> None:
        self.is_inferred = False  # what was last read
        self._last: _Counted | None = None

    def read(self, member: ProcMember, *, thorough: bool) -> dict[str, int]:
        """Raises OSError."""
        kinds = None if thorough or not self._last else _after_plain_growth(self._last, member)
        self.is_inferred = kinds is not None
        if kinds is not None:
            return kinds
        smaps = procfs.read(f"{member.folder}/smaps")
        spaces = int(member.address_space), _space(b"heap", smaps), _space(b"stack", smaps)
        self._last = _Counted(memory_kinds(smaps), member.held, *spaces, (member.threads, member.shared))
        return self._last.kinds


def _after_plain_growth(last: _Counted, member: ProcMember) -> dict[str, int] | None:
    """Where it has gained as much as it has newly mapped, the gain is in those mappings, and no walk is needed."""
    gain, mapped = member.held - last.held, int(member.address_space) - last.address_space
    if abs(gain - mapped) >= _UNEXPLAINED_SHARE * gain or (member.threads, member.shared) != last.rest:
        return None
    maps = procfs.read(f"{member.folder}/maps")
    heap_mapped = _space(b"heap", maps) - last.heap_space
    if not 0 <= heap_mapped <= mapped or _space(b"stack", maps) != last.stack_space:
        return None
    in_heap = gain * heap_mapped // mapped
    gains = {HEAP: in_heap, ANONYMOUS: gain - in_heap}
    return last.kinds | {kind: last.kinds.get(kind, 0) + amount for kind, amount in gains.items() if amount}


def _space(name: bytes, maps: bytes) -> int:
    """From `maps` or `smaps`. After a fork the heap may be in several parts."""
    headings = (_ADDRESSES.match(before, before.rfind(b"\n") + 1) for before in maps.split(b" [%s]\n" % name)[:-1])
    return sum(int(heading[2], 16) - int(heading[1], 16) for heading in headings if heading)
