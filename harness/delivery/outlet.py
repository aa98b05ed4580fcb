"""What the pipeline asks of a place that a finished run is sent to."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol, Self

from harness.model.record import RunFacts
from harness.model.result import RunResult


@dataclass(frozen=True)
class Destinations:
    """What the command line asks for."""

    email: bool = False
    notify: bool = False
    upload: str | None = None


@dataclass(frozen=True)
class Receipt:
    """What became of one delivery, in sentences."""

    remark: str | None = None
    problems: tuple[str, ...] = ()


class Outlet(Protocol):
    secret_variables: ClassVar[tuple[str, ...]]  # no workload inherits them, whether or not the outlet is used

    @classmethod
    def asked_for(cls, destinations: Destinations) -> Self | None: ...

    def check(self, run: RunFacts) -> None:
        """Before the run, so that hours of it do not end in a missing setting. Raises InputError."""

    def send(self, run: RunResult, folder: Path) -> Receipt:
        """Raises HarnessError."""
