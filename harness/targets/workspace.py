"""What the commands of one running workload share: folders, ports and the environment."""

import os
import socket
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Protocol

from harness.model.places import Host, OwnContainer, Place
from harness.model.plan import ProcessPlan, StepPlan, WorkloadPlan
from harness.model.template import Command
from harness.sampler.sources.source import Query
from harness.targets.accounts import account_of
from harness.targets.hosts.link import Link
from harness.targets.query import SupervisedQuery
from harness.targets.scratch import Scratch, on_a_disk, within_every_programs_reach
from harness.targets.supervised import Launch, Started
from harness.targets.waiting import Waiter
from harness.text.names import file_name
from harness.text.secrets import masked

_MOST_ARTIFACTS = 200


class Held(Protocol):
    def close(self) -> list[str]:
        """Returns notes for the report."""


class Workspace:
    def __init__(self, plan: WorkloadPlan, folder: Path, waiter: Waiter) -> None:
        """`folder` is the workload's own, directly in the run's. Raises OSError."""
        self.plan = plan
        self.folder = folder.absolute()
        self.waiter = waiter
        self._artifacts = self.folder / "artifacts"
        self._artifacts.mkdir(parents=True, exist_ok=True)
        has_containers = any(process.is_in_container for process in plan.processes) and not plan.users
        # A CI runner shares its own folder with an engine in a sidecar. A stop command may need ours after a kill.
        parent = on_a_disk(os.environ.get("RUNNER_TEMP") if has_containers else None)
        self._scratch = [Scratch(parent, is_guarded=not any(each.stop.command for each in plan.processes))]
        self._workdir = str(self._scratch[0].path)
        if has_containers:
            # It is opened to whichever user a container has, and its parent keeps out this machine's others.
            os.mkdir(workdir := os.path.join(self._workdir, "work"))
            self._workdir = workdir
        self._stems: set[str] = set()
        self.values = {"workdir": self._workdir, "artifacts": str(self._artifacts), **_free_ports(plan.ports)}
        self.id = uuid.uuid4().hex[:12]
        self.activity: str | None = None  # what takes long just now
        hosts = dict.fromkeys(process.place for process in plan.processes if isinstance(process.place, Host))
        self.links: dict[Place, Link] = {
            host: Link(
                host.name,
                f"/tmp/harness-{self.id}-{number}",
                self._artifacts / file_name(masked(host.name), ()),
                waiter,
            )
            for number, host in enumerate(hosts, 1)
        }
        self.lingering: dict[str, Started] = {}  # gauges' commands that have left a daemon
        self.held: dict[str, Held] = {}  # what targets share, until all processes have been stopped
        self.engines_here: dict[str, bool] = {}  # for each engine that has answered, whether it is on this machine
        self.images: dict[tuple[str, str], dict[str, str]] = {}  # by engine and image: its environment
        self._accounts = {user: account for user in plan.users if (account := account_of(user))}
        self._open_to_users(self._workdir, str(self._artifacts))
        for process in plan.processes:
            for name, content in process.files:
                self._write(Path(self._workdir, name.fill({})), content.fill(self.values_for(process)))

    @property
    def workdir(self) -> Path:
        return Path(self._workdir)

    def values_for(self, process: ProcessPlan | None) -> Mapping[str, str]:
        link = process and self.links.get(process.place)
        return self.values | link.values if link else self.values

    @contextmanager
    def busy(self, doing: str) -> Iterator[Callable[[str], None]]:
        """Gives a function that adds the latest news to what is shown."""
        is_over = False

        def show(news: str) -> None:
            if not is_over:
                self.activity = masked(f"{doing}: {news}" if news else doing)

        show("")
        try:
            yield show
        finally:
            is_over, self.activity = True, None

    def let_go(self) -> list[str]:
        """Of hosts and containers. Returns notes for the report."""
        return [note for each in (*self.held.values(), *self.links.values()) for note in each.close()]

    def _open_to_users(self, *paths: str) -> None:
        """One user gets them. Several share them, which opens them to everyone on this machine."""
        owners = {(account.entry.pw_uid, account.entry.pw_gid) for account in self._accounts.values()}
        has_containers = any(isinstance(each.place, OwnContainer) for each in self.plan.processes)  # any user's
        for path in paths if owners or has_containers else ():
            if len(owners) == 1 and not has_containers:
                os.chown(path, *next(iter(owners)))
            else:
                os.chmod(path, os.stat(path).st_mode | (0o1777 if os.path.isdir(path) else 0o444))

    def _write(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", "surrogateescape")
        self._open_to_users(*(str(each) for each in (path, *path.parents) if each.is_relative_to(self._workdir)))

    def claim_stem(self, name: str) -> Path:
        """A path, without its suffix, for the files of `name` alone."""
        stem = file_name(name, self._stems)
        self._stems.add(stem)
        return self.folder / stem

    def relative(self, path: Path) -> str:
        return path.relative_to(self.folder.parent).as_posix()

    def launch(self, command: Command, process: ProcessPlan | None = None, *, inside: bool = False) -> Launch:
        """`inside`: it runs in the process's container. There and on a host, our environment is not inherited."""
        link, values = self.links.get(process.place) if process else None, self.values_for(process)
        inherited = {name: value for name, value in os.environ.items() if name not in self.plan.withheld}
        written = {**self.plan.env, **(process.env if process else {})}
        user = (command.user if isinstance(command, StepPlan) else None) or (process and process.user)
        account = self._accounts.get(user or "")
        env = {
            **({} if link or inside else inherited),
            **(account.env if account else {}),
            "HARNESS_ARTIFACTS": values["artifacts"],
            **{name: template.fill(values) for name, template in written.items()},
        }
        own_cwd = (
            process.cwd.fill(values) if process and process.cwd and (inside or not process.is_in_container) else ""
        )
        cwd = Path(own_cwd) if link else self.plan.folder / own_cwd
        return Launch(command.argv(values), cwd, env, account=account, host=link)

    def spawn(self, command: Command, process: ProcessPlan) -> Query:
        """Raises OSError."""
        name = f"the gauge command `{command!r}`"

        def lets_linger(started: Started) -> bool:
            if earlier := self.lingering.get(name):
                if not earlier.is_empty:
                    return False
                earlier.close()
            self.lingering[name] = started
            return True

        return SupervisedQuery(self.launch(command, process), lets_linger)

    def folder_for_a_hook(self, process: ProcessPlan) -> Path:
        """Raises OSError."""
        parent = str(self._scratch[0].path.parent) if process.is_in_container else within_every_programs_reach()
        self._scratch.append(Scratch(parent))
        return self._scratch[-1].path

    def close(self) -> list[str]:
        """Removes the scratch folders, and returns the artifacts."""
        for each in self._scratch:
            each.close()
        if self._artifacts.is_dir() and not any(self._artifacts.iterdir()):
            self._artifacts.rmdir()
        files = sorted(path for path in self._artifacts.rglob("*") if path.is_file() and not path.is_symlink())
        return [name for name in map(self.relative, files) if name.isprintable()][:_MOST_ARTIFACTS]


def _free_ports(slots: tuple[str, ...]) -> Mapping[str, str]:
    with ExitStack() as held:  # all at once, so that they differ
        sockets = {slot: held.enter_context(socket.socket()) for slot in slots}
        for each in sockets.values():
            each.bind(("127.0.0.1", 0))
        return {slot: str(each.getsockname()[1]) for slot, each in sockets.items()}
