"""Which members of a large tree are worth a refresh."""

import os
from collections.abc import Collection
from itertools import compress, repeat
from operator import attrgetter, ne

from harness.sampler.proc_member import ProcMember

_REFRESH_S = 0.95  # just under a second, so that no sample of a longer interval waits
_STATM_FILE = attrgetter("statm_file")


class Crowd:
    """While a busy member's size stays, which `statm` tells at a fraction of the cost, the rest of it can wait.

    All are then refreshed in the same sample, which is cheaper than a few in each.
    """

    def __init__(self) -> None:
        self._refresh_at = float("-inf")
        self._busy: list[ProcMember] = []
        self._sizes: list[bytes] = []

    def due(self, members: Collection[ProcMember], now: float) -> Collection[ProcMember]:
        if now < self._refresh_at and (sizes := self._read_sizes()) is not None:
            due = [member for member in members if not member.is_put_off and member.has_used_cpu()]
            if sizes != self._sizes:
                due += compress(self._busy, map(ne, sizes, self._sizes))
                self._sizes = sizes
            return due
        for member in members:
            member.is_put_off = member.statm_file >= 0 and member.has_used_cpu()
        self._busy = [member for member in members if member.is_put_off]
        sizes = self._read_sizes()
        self._sizes, self._refresh_at = ([], now) if sizes is None else (sizes, now + _REFRESH_S)
        return members

    def _read_sizes(self) -> list[bytes] | None:
        """None when one of them has ended."""
        try:
            return list(map(os.pread, map(_STATM_FILE, self._busy), repeat(128), repeat(0)))
        except OSError:
            return None
