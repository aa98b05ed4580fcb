"""The end of every run: result.json, history, reports and delivery."""

from dataclasses import dataclass
from pathlib import Path

from harness.delivery.kinds import deliver
from harness.delivery.outlet import Destinations
from harness.model.errors import HarnessError, InputError
from harness.model.result import RunResult
from harness.model.status import Exit
from harness.pipeline.history import add_to_history, compare_with_baseline
from harness.pipeline.judging import judge_run
from harness.reporter.write import write_reports
from harness.store.run_folder import is_finished, is_running, load_progress, load_result, save_result

NOWHERE = Destinations()


@dataclass(frozen=True)
class Outcome:
    """What a pipeline gives its command to print."""

    run: RunResult
    folder: Path
    remarks: tuple[str, ...] = ()  # where it was sent
    problems: tuple[str, ...] = ()  # what could not be written or sent

    @property
    def exit_code(self) -> int:
        return max(self.run.exit_code, Exit.ERROR if self.problems else Exit.OK)


def finish(
    run: RunResult,
    folder: Path,
    *,
    history: Path | None = None,
    baseline: Path | None = None,
    destinations: Destinations = NOWHERE,
    deadline: float | None = None,
) -> Outcome:
    """No step's failure costs the later ones."""
    problems = []
    if history is not None:
        run = add_to_history(run, history)
    elif baseline is not None:
        run = compare_with_baseline(run, baseline)
    try:
        # Else result.json stays as it is, with whatever a later release added to it.
        if history or baseline or not is_finished(folder):
            save_result(folder, run)
    except OSError as error:
        problems.append(f"Cannot write result.json in {folder}: {error.strerror}. The samples are kept.")
    try:
        write_reports(run, folder, deadline=deadline)
    except HarnessError as error:
        problems.append(str(error))
    receipts = deliver(run, folder, destinations)
    problems += [problem for receipt in receipts for problem in receipt.problems]
    return Outcome(run, folder, tuple(receipt.remark for receipt in receipts if receipt.remark), tuple(problems))


def load_or_rebuild(folder: Path) -> RunResult:
    """A run that never wrote its result is judged by what it recorded."""
    if is_finished(folder):
        return load_result(folder)
    if is_running(folder):
        raise InputError(
            f"The run in {folder} is still going. Wait for it, or stop it with SIGINT for a partial report."
        )
    reason = "The run was cut short: the harness was killed or could not write. This is what it had recorded."
    return judge_run(load_progress(folder).replace(cut_short=True, duration_s=None, reason=reason), folder)
