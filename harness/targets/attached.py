"""A process that is already running. It is not ours, and so is never signalled."""

from harness.model.plan import ProcessPlan
from harness.sampler.trees import open_tree
from harness.targets.supervised import Launch, Started
from harness.targets.target import Assignment, NotFound
from harness.targets.waiting import Wait


class Attached:
    supervised: Started | None = None
    usage = None

    def __init__(self, assignment: Assignment) -> None:
        self.pid = assignment.plan.attached_to
        self._assignment = assignment

    @staticmethod
    def fits(plan: ProcessPlan) -> bool:
        return plan.attached_to is not None

    def prepare(self, wait: Wait) -> None:
        """This machine is ready."""

    def start(self, launch: Launch) -> None:
        """It runs already."""

    def locate(self, wait: Wait) -> None:
        assert self.pid is not None
        try:
            self._assignment.measure(open_tree(self.pid))
        except ProcessLookupError:
            raise NotFound("ended before it could be measured") from None

    @property
    def has_ended(self) -> bool:
        return self._assignment.is_gone()

    def describe_crash(self) -> str | None:
        """Only its parent learns how it ended."""
        return None

    def describe_early_end(self) -> str:
        return "ended"

    def ask_to_stop(self) -> None:
        """It is left running."""

    def await_stop(self, deadline: float) -> list[str]:
        return []

    def notes_on_leftovers(self) -> list[str]:
        return []
