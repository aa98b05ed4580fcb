"""How a check, a workload or a run ends, and the exit code that goes with it."""

from collections.abc import Iterable
from enum import IntEnum, StrEnum
from functools import cached_property


class Status(StrEnum):
    """Declared worst first."""

    ERROR = "error"
    FAIL = "fail"
    INCONCLUSIVE = "inconclusive"
    PASS = "pass"
    SKIPPED = "skipped"

    @cached_property
    def rank(self) -> int:
        """Sorts the worst first."""
        return list(Status).index(self)


def worst(statuses: Iterable[Status], default: Status = Status.SKIPPED) -> Status:
    return min(statuses, key=lambda status: status.rank, default=default)


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    ERROR = 3
    SIGNAL_BASE = 128
