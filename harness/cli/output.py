"""Prints how a run came out."""

from collections.abc import Iterable

from harness.pipeline.finish import Outcome
from harness.reporter.github import publish
from harness.reporter.terminal import Printer, print_summary
from harness.reporter.text import one_line, paragraphs
from harness.store.run_folder import result_json


def present(outcome: Outcome, *, keep_stdout: bool = False, as_json: bool = False, opening: str | None = None) -> int:
    """The exit code. `keep_stdout` sends the summary to stderr, and `as_json` prints result.json in its place."""
    say(outcome.remarks)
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
    for line in lines:
        Printer(stderr=True).line(one_line(line))
