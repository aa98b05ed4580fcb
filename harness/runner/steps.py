"""A workload's setup and teardown."""

from collections.abc import Callable, Sequence
from functools import partial

from harness.model.template import Command
from harness.runner.endings import Broken
from harness.runner.errand import Errand
from harness.runner.log import Log
from harness.runner.site import Site
from harness.runner.stopping import sweep


class Steps:
    """What a step leaves running, such as a database, stays until `close`."""

    def __init__(self, site: Site) -> None:
        self.failed_logs: dict[str, str] = {}
        self._site = site
        self._errands: dict[str, Errand] = {}
        self._logs: list[Log] = []

    def run(
        self, stage: str, commands: Sequence[Command], wait: Callable[[Callable[[], bool]], object]
    ) -> list[Broken]:
        """Setup stops at its first failure; teardown tries every step."""
        failures: list[Broken] = []
        if commands:
            self._logs.append(Log(self._site.claim_stem(stage).with_suffix(".log"), self._site.secrets))
        for number, command in enumerate(commands, 1):
            errand = Errand(self._site.launch(command), self._site.waiter.wake, self._logs[-1].write)
            self._errands[f"{stage} step {number}"] = errand
            wait(partial(getattr, errand, "has_ended"))
            if errand.exit_code != 0:
                failures.append(Broken(f"The {stage} step `{command!r}` {errand.ending}."))
                self.failed_logs |= {stage: tail} if (tail := self._logs[-1].tail()) else {}
                if stage == "setup":
                    break
        return failures

    def close(self) -> list[str]:
        notes = sweep(dict(self._errands), self._site.waiter)
        for log in self._logs:
            log.close()
        return notes
