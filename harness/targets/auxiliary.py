"""A command that is not measured: a setup step, a probe, a stop command."""

from collections.abc import Callable

from harness.model.text import printable
from harness.targets.endings import describe_ending
from harness.targets.supervised import Launch, Supervised
from harness.targets.waiting import Wait, Waiter

_KEPT_BYTES = 2000


class AuxiliaryCommand(Supervised):
    def __init__(self, launch: Launch, wake: Callable[[], None], log: Callable[[bytes], None] | None = None) -> None:
        self._launch = launch
        self._log = log
        self._kept = b""
        super().__init__(launch, wake, self._keep)

    @property
    def output(self) -> str:
        """Its last part."""
        return printable(self._kept.decode("utf-8", "replace")).strip()

    @property
    def ending(self) -> str:
        return describe_ending(self, self._launch) if self.has_ended else "did not finish in time"

    def _keep(self, data: bytes) -> None:
        self._kept = (self._kept + data)[-_KEPT_BYTES:]
        if self._log:
            self._log(data)


def run_auxiliary(launch: Launch, waiter: Waiter, wait: Wait, deadline: float) -> AuxiliaryCommand:
    """To its end or to the deadline. Nothing of it is left afterwards."""
    command = AuxiliaryCommand(launch, waiter.wake)
    try:
        wait(lambda: command.has_ended, deadline)
    finally:
        command.close()
    return command
