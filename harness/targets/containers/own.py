"""`container:`, a container that the harness starts."""

import os
import re
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace

from harness.model.places import OwnContainer
from harness.model.plan import ProcessPlan
from harness.model.template import slots_in
from harness.targets.containers.engine import EngineError, ask, image_env
from harness.targets.containers.hooks import SEPARATORS, hook_folders, joined, mount
from harness.targets.containers.removal import Removal
from harness.targets.containers.target import InContainer
from harness.targets.supervised import Launch
from harness.targets.waiting import Wait

LABEL = "memory-growth-harness"
_NETWORK_OPTION = re.compile(r"(--net|--network|--pod|--publish|--publish-all)(=.*)?|-P|-p.*")


class Container(InContainer):
    @staticmethod
    def fits(plan: ProcessPlan) -> bool:
        return isinstance(plan.container, OwnContainer)

    @property
    def _own(self) -> OwnContainer:
        assert isinstance(self._plan.container, OwnContainer)
        return self._plan.container

    @property
    def _image(self) -> str:
        return self._own.image.fill(self._assignment.workspace.values)

    @property
    def _label(self) -> str:
        return f"{LABEL}={self._assignment.workspace.id}"

    def prepare(self, wait: Wait) -> None:
        workspace, engine, image = self._assignment.workspace, self._engine, self._image
        self._is_engine_here(wait)
        if engine not in workspace.held:
            workspace.held[engine] = Removal(engine, self._label, self._waiter)
        if (engine, image) in workspace.images:
            return
        if (env := self._ask(lambda: image_env(engine, image), wait)) is None:
            pull = Launch([engine, "pull", *self._platform(), "--", image], workspace.plan.folder, os.environ)
            with ExitStack() as pulling:
                self._run_showing(f"pulling {image}", pull, wait, pulling)
            env = self._ask(lambda: image_env(engine, image), wait)
        workspace.images[engine, image] = env or {}

    def _options(self) -> list[str]:
        return [option.fill(self._assignment.workspace.values) for option in self._own.options]

    def _platform(self) -> list[str]:
        named = re.search(r"--platform[= ](\S+)", " ".join(self._options()))
        return ["--platform", named[1]] if named else []

    def start(self, launch: Launch) -> None:
        workspace, options = self._assignment.workspace, self._options()
        self._name = f"harness-{re.sub(r'[^A-Za-z0-9]+', '-', self._plan.name)[:40]}-{uuid.uuid4().hex[:12]}"
        workspace.values[f"container/{self._plan.name}"] = self._name
        argv = [self._engine, "run", "--name", self._name, "--label", self._label, "--sig-proxy=false"]
        argv += ["--tty"] * (launch.output == "terminal")
        # So that a port means inside it what it means to the rest of the workload.
        if self._uses_ports() and not any(map(_NETWORK_OPTION.fullmatch, options)):
            argv += ["--network", "host"]
        if self._plan.cwd:
            argv += ["--workdir", self._plan.cwd.fill(workspace.values)]
        env, is_here = dict(launch.env), workspace.engines_here[self._engine]
        for name in SEPARATORS.keys() & env.keys():
            env[name] = self._hooked(name, env[name], is_here)
        for folder in self._our_folders(env) if is_here else ():
            argv += ["--volume", mount(folder)]
        # Every user of this machine can read a command line, so a secret is passed in the client's environment.
        secret = {name: value for name, value in env.items() if workspace.secrets.redact(value) != value}
        for name, value in env.items():
            if value or name not in SEPARATORS:
                argv += ["--env", name if name in secret else f"{name}={value}"]
        argv += [*options, "--", self._image, *launch.argv]
        self._follow(
            self._name, replace(launch, argv=argv, cwd=workspace.plan.folder, env=os.environ | secret, output="pipe")
        )

    def _uses_ports(self) -> bool:
        plan, workload = self._plan, self._assignment.workspace.plan
        return any(slot.name in workload.ports for slot in slots_in((plan.command, plan.env, plan.files, workload.env)))

    def _hooked(self, name: str, value: str, is_here: bool) -> str:
        workspace = self._assignment.workspace
        written = {**workspace.plan.env, **self._plan.env}.get(name)
        of_image = workspace.images[self._engine, self._image].get(name, "")
        if not is_here:  # the hook's folder cannot be mounted, and Node would refuse to start
            return written.fill(workspace.values) if written else of_image
        is_ours = written is None or hook_folders(" ".join(map(repr, self._plan.env.values())))  # or a profiler's
        return joined(name, value, of_image) if is_ours else value

    def _our_folders(self, env: Mapping[str, str]) -> Iterator[str]:
        values = self._assignment.workspace.values
        yield from (values["workdir"], values["artifacts"])
        hooks = {folder for value in env.values() for folder in hook_folders(value.replace(values["artifacts"], ""))}
        yield from sorted(each for each in hooks if not values["workdir"].startswith(each))

    def notes_on_leftovers(self) -> list[str]:
        """A client may be run a thousand times, so its containers do not wait for the workload's end."""
        if "round" in self._assignment.workspace.values and self._plan.role == "client":
            threading.Thread(target=self._remove, name="container", daemon=True).start()
        return []

    def _remove(self) -> None:
        with suppress(EngineError):
            ask(self._engine, "rm", "--force", "--volumes", self._name)
