"""Prints how a run came out."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from harness.pipeline.finish import Outcome
from harness.reporter.github import publish
from harness.reporter.terminal import Printer, print_summary
from harness.reporter.text import one_line, paragraphs
from harness.store.run_folder import result_json


def present(outcome: Outcome, *, keep_stdout: bool = False, as_json: bool = False, opening: str | None = None) -> int:
    """The exit code. `keep_stdout` sends the summary to stderr, and `as_json` prints result.json in its place."""
    say(outcome.remarks)
    with _even_if_nobody_reads(sys.stderr if keep_stdout else sys.stdout):
        if as_json:
            print(result_json(outcome.run), end="", flush=True)
        else:
            for paragraph in paragraphs(opening):
                Printer(stderr=keep_stdout).line(one_line(paragraph))
            publish(outcome.run, outcome.folder, stderr=keep_stdout)
            print_summary(outcome.run, outcome.folder, stderr=keep_stdout)
    say(outcome.problems)
    return outcome.exit_code


def say(lines: Iterable[str]) -> None:
    with _even_if_nobody_reads(sys.stderr):
        for line in lines:
            Printer(stderr=True).line(one_line(line))


@contextmanager
def _even_if_nobody_reads(stream: TextIO) -> Iterator[None]:
    """`harness run | head`, or a closed terminal, must not change the exit code."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Python flushes once more as it exits
