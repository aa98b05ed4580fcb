"""What the commands of one running workload share: folders, ports and the environment."""

import os
import shutil
import socket
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from harness.model.names import file_name
from harness.model.plan import ProcessPlan, WorkloadPlan
from harness.model.template import Command
from harness.targets.secrets import Secrets
from harness.targets.supervised import Launch
from harness.targets.waiting import Waiter

_MOST_ARTIFACTS = 200


class Workspace:
    def __init__(self, plan: WorkloadPlan, folder: Path, waiter: Waiter) -> None:
        """`folder` is the workload's own, directly in the run's. Raises OSError."""
        self.plan = plan
        self.folder = folder.absolute()
        self.waiter = waiter
        self.secrets = Secrets(plan.secrets)
        self._artifacts = self.folder / "artifacts"
        self._artifacts.mkdir(parents=True, exist_ok=True)
        self._workdir = tempfile.mkdtemp(prefix="harness-")
        self._stems: set[str] = set()
        self.values = {"workdir": self._workdir, "artifacts": str(self._artifacts), **_free_ports(plan.ports)}

    def claim_stem(self, name: str) -> Path:
        """A path, without its suffix, for the files of `name` alone."""
        stem = file_name(name, self._stems)
        self._stems.add(stem)
        return self.folder / stem

    def relative(self, path: Path) -> str:
        return path.relative_to(self.folder.parent).as_posix()

    def launch(self, command: Command, process: ProcessPlan | None = None) -> Launch:
        inherited = {name: value for name, value in os.environ.items() if name not in self.plan.withheld}
        written = {**self.plan.env, **(process.env if process else {})}
        env = {
            **inherited,
            "HARNESS_ARTIFACTS": str(self._artifacts),
            **{name: template.fill(self.values) for name, template in written.items()},
        }
        cwd = self.plan.folder / (process.cwd.fill(self.values) if process and process.cwd else "")
        return Launch(command.argv(self.values), cwd, env)

    def close(self) -> list[str]:
        """Removes the scratch folder, and returns the artifacts."""
        shutil.rmtree(self._workdir, ignore_errors=True)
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
