"""`compose:`. The first of a stack's services brings up all of them, and each is then followed by itself."""

import shutil
from dataclasses import dataclass, field, replace

from harness.model.places import ComposeService
from harness.model.plan import ProcessPlan
from harness.targets.containers.engine import EngineError, ask, labelled
from harness.targets.containers.removal import Removal
from harness.targets.containers.target import InContainer
from harness.targets.endings import Broken
from harness.targets.supervised import Launch
from harness.targets.waiting import Wait

_PROJECT, _SERVICE, _NUMBER = (f"com.docker.compose.{key}" for key in ("project", "service", "container-number"))


@dataclass
class _Project:
    name: str
    removal: Removal
    argv: list[str]
    containers: dict[tuple[str, int], str] = field(default_factory=dict)  # their ids, by service and number

    def close(self) -> list[str]:
        return self.removal.close()


class Compose(InContainer):
    @staticmethod
    def fits(plan: ProcessPlan) -> bool:
        return isinstance(plan.container, ComposeService)

    @property
    def _service(self) -> ComposeService:
        assert isinstance(self._plan.container, ComposeService)
        return self._plan.container

    @property
    def _project(self) -> _Project:
        project = self._assignment.workspace.held[f"compose {self._service.stack}"]
        assert isinstance(project, _Project)
        return project

    def prepare(self, wait: Wait) -> None:
        workspace, service = self._assignment.workspace, self._service
        if (key := f"compose {service.stack}") in workspace.held:
            return
        self._is_engine_here(wait)
        name = f"harness{workspace.id}x{len(workspace.held)}"
        argv = [*self._ask(self._find_program, wait), "--project-name", name, "--file", str(service.path)]
        workspace.held[key] = _Project(name, Removal(self._engine, f"{_PROJECT}={name}", self._waiter, name), argv)
        self._compose(f"pulling and building {service.stack}", ["up", "--no-start"], wait)

    def _find_program(self) -> list[str]:
        try:
            ask(self._engine, "compose", "version")
        except EngineError:
            if not shutil.which(separate := f"{self._engine}-compose"):
                raise EngineError(f"neither `{self._engine} compose` nor {separate} is installed") from None
            return [separate]
        return [self._engine, "compose"]

    def _compose(self, doing: str, words: list[str], wait: Wait) -> None:
        launch = self._assignment.workspace.launch(self._plan.command, self._plan)
        self._run_showing(doing, replace(launch, argv=[*self._project.argv, *words]), wait)

    def start(self, launch: Launch) -> None:
        """It takes a wait."""

    def locate(self, wait: Wait) -> None:
        project, service = self._project, self._service
        if not project.containers:
            self._compose(f"starting {service.stack}", ["up", "--detach", "--no-recreate"], wait)
            for state in self._ask(lambda: labelled(self._engine, f"{_PROJECT}={project.name}"), wait):
                project.containers[state.labels.get(_SERVICE, ""), int(state.labels.get(_NUMBER, 1))] = state.id
            self._refuse_strangers()
        if (container := project.containers.get((service.service, service.number))) is None:
            raise Broken(f"Compose made no container for {self._plan.name}. Check {service.file!r}.")
        self._assignment.workspace.values[f"container/{self._plan.name}"] = container
        self._follow(container)
        super().locate(wait)

    def _refuse_strangers(self) -> None:
        """A service that is not measured could leak, and the stack would pass."""
        service = self._service
        planned = (process.container for process in self._assignment.workspace.plan.servers)
        known = {
            (each.service, each.number)
            for each in planned
            if isinstance(each, ComposeService) and each.stack == service.stack
        }
        strangers = sorted({name for name, number in self._project.containers.keys() - known} - {*service.tasks})
        if strangers:
            raise Broken(
                f"{service.stack} has containers of {', '.join(strangers)} that {service.file!r} does not list itself, "
                "so they would not be measured. Give it the file that `docker compose config` prints."
            )

    @property
    def has_ended(self) -> bool:
        return self.supervised is not None and self.supervised.has_ended

    @property
    def usage(self) -> None:
        return None

    def describe_crash(self) -> str | None:
        return super().describe_crash() if self.supervised else None

    def ask_to_stop(self) -> None:
        if self.supervised:
            super().ask_to_stop()

    def await_stop(self, deadline: float) -> list[str]:
        return super().await_stop(deadline) if self.supervised else []
