"""The end of every run: result.json, history, reports, delivery and the summary."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from harness.model.errors import HarnessError, InputError
from harness.model.result import RunResult
from harness.model.status import Exit
from harness.pipeline.deliver import deliver
from harness.pipeline.history import add_to_history
from harness.pipeline.judging import judge_run
from harness.reporter.github import publish
from harness.reporter.terminal import Printer, print_summary
from harness.reporter.text import one_line
from harness.reporter.write import write_reports
from harness.store.run_folder import is_finished, is_running, load_progress, load_result, result_json, save_result


def finish(
    run: RunResult,
    folder: Path,
    *,
    history: Path | None = None,
    email: bool = False,
    upload: str | None = None,
    deadline: float | None = None,
    keep_stdout: bool = False,
    as_json: bool = False,
) -> int:
    """The exit code, for a run that `judge_run` has judged. No step's failure costs the later ones.

    `keep_stdout` sends the summary to stderr, and `as_json` prints result.json in its place.
    """
    problems = []
    if history is not None:
        add_to_history(run, history)
    try:
        # Else result.json stays as it is, with whatever a later release added to it.
        if history is not None or not is_finished(folder):
            save_result(folder, run)
    except OSError as error:
        problems.append(f"Cannot write result.json in {folder}: {error.strerror}. The samples are kept.")
    try:
        write_reports(run, folder, deadline=deadline)
    except HarnessError as error:
        problems.append(str(error))
    problems += deliver(run, folder, email=email, upload=upload)
    with _even_if_nobody_reads(sys.stderr if keep_stdout else sys.stdout):
        if as_json:
            print(result_json(run), end="", flush=True)
        else:
            publish(run, folder, stderr=keep_stdout)
            print_summary(run, folder, stderr=keep_stdout)
    with _even_if_nobody_reads(sys.stderr):
        for problem in problems:
            Printer(stderr=True).line(one_line(problem))
    return max(run.exit_code, Exit.ERROR if problems else Exit.OK)


@contextmanager
def _even_if_nobody_reads(stream: TextIO) -> Iterator[None]:
    """`harness run | head`, or a closed terminal, must not change the exit code."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Python flushes once more as it exits


def load_or_rebuild(folder: Path) -> RunResult:
    """A run that never wrote its result is judged by what it recorded."""
    if is_finished(folder):
        return load_result(folder)
    if is_running(folder):
        raise InputError(
            f"The run in {folder} is still going. Wait for it, or stop it with SIGINT for a partial report."
        )
    run = load_progress(folder)
    run.cut_short, run.duration_s = True, None
    run.reason = "The run was cut short: the harness was killed or could not write. This is what it had recorded."
    judge_run(run, folder)
    return run
