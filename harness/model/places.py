"""Where a server or client runs."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.model.frozen import NOT_IN_DIGEST
from harness.model.template import Command, Template

ENGINES = ("docker", "podman")  # without `engine:`, the first that is installed


@dataclass(frozen=True)
class Here:
    """On this machine, where its command is the program to measure."""


@dataclass(frozen=True)
class Launched:
    """`pid:`. Its command only starts the program to measure."""

    pid: Template | Command  # a file, or a command, that gives the real process's id


@dataclass(frozen=True)
class RunningProcess:
    """`harness watch --pid`. Nothing is started, and it is left running."""

    pid: int
    longest_pause_s: float | None = None  # for which `--inject` may stop it. Without that it is only read


@dataclass(frozen=True)
class Host:
    name: str  # as ssh is given it


@dataclass(frozen=True)
class OwnContainer:
    """One that the harness starts."""

    image: Template
    options: tuple[Template, ...] = ()
    engine: str | None = None

    @property
    def label(self) -> str:
        return f"[{self.image!r}]"


@dataclass(frozen=True)
class ComposeService:
    stack: str  # the name of its entry in the scenario
    file: Template  # relative to the workload's folder
    service: str
    number: int = 1  # among the service's replicas
    engine: str | None = None
    path: Path = field(default=Path(), metadata=NOT_IN_DIGEST)
    tasks: tuple[str, ...] = ()  # the stack's services that run to their end before the others, and are not measured
    has_replicas: bool = field(
        default=False, metadata=NOT_IN_DIGEST
    )  # they would share one hook, and answer for each other

    @property
    def label(self) -> str:
        return f"[{self.file!r}: {self.service}]"


@dataclass(frozen=True)
class RunningContainer:
    """`harness watch --container`. It is not ours, and so is never signalled or removed."""

    id: str
    engine: str

    @property
    def label(self) -> str:
        return f"[{self.id[:12]}]"


Container = OwnContainer | ComposeService | RunningContainer
Place = Here | Launched | RunningProcess | Host | Container
