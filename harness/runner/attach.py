"""Records a process that is not ours, and so is never signalled."""

import time
from pathlib import Path

from harness.model.checks import Checks
from harness.model.names import file_name
from harness.model.result import ProcessResult, WorkloadResult
from harness.model.status import Status
from harness.runner.waiting import Waiter, in_seconds
from harness.sampler.gpu import Gpus
from harness.sampler.loop import Sampler
from harness.sampler.recorder import Recorder
from harness.sampler.tree import Tree


class Attachment:
    def __init__(self, result: WorkloadResult, checks: Checks, folder: Path) -> None:
        """`folder` is the workload's own, directly in the run's."""
        folder.mkdir(exist_ok=True)
        path = folder / f"{file_name(result.name)}.csv"
        self.recorder = Recorder(path, gpus=Gpus.open())
        self._result = result
        samples = path.relative_to(folder.parent).as_posix()
        result.processes = [ProcessResult(name=result.name, role="process", samples=samples, applied=checks)]

    def run(self, tree: Tree, interval_s: float, duration_s: float | None, waiter: Waiter) -> None:
        """Until the process ends, the duration is over or a signal comes."""
        began = time.monotonic()
        sampler = Sampler(interval_s, waiter.wake)
        sampler.add(self.recorder, tree)
        waiter.wait(lambda: sampler.error or sampler.is_gone(self.recorder), in_seconds(duration_s), after_signal_s=0)
        sampler.close(last_look=True)
        self.recorder.close()
        result = self._result
        result.reason = sampler.error or self.recorder.error
        result.status = Status.ERROR if result.reason else Status.PASS
        result.duration_s = round(time.monotonic() - began, 3)
        result.processes[0].notes += self.recorder.notes
