"""What GitHub Actions shows of a run: the job summary, annotations and step outputs."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness.model.result import RunResult
from harness.model.status import Status
from harness.reporter.content.outline import Outline
from harness.reporter.content.sections import with_link
from harness.reporter.render.plain import explanation
from harness.reporter.render.summary import MOST_BYTES, summary
from harness.text.printing import clip, one_line

_MOST_ANNOTATIONS = 10  # of each level in a step; GitHub drops the rest without a word
_MOST_CHARACTERS = 3000  # GitHub cuts at 4,096


def publish(result: RunResult, folder: Path, *, stderr: bool = False) -> None:
    """Does nothing outside GitHub Actions, and never costs the run its verdict."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    outline = Outline(result)
    for line in _annotations(outline):
        print(line, file=sys.stderr if stderr else sys.stdout, flush=True)
    try:
        set_outputs(status=result.status, folder=str(folder.resolve()))
        add_to_job_summary(lambda room: summary(outline, room))
    except OSError as error:
        print(f"Cannot write the job summary or outputs to {error.filename}: {error.strerror}.", file=sys.stderr)


def add_to_job_summary(text_within: Callable[[int], str]) -> None:
    """It is given the bytes that are left. The limit is for the whole step, which may have run us before."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "ab") as file:
            room = MOST_BYTES - file.tell()
            text = ("\n" if file.tell() else "") + text_within(room)
            if len(text.encode()) <= room + 1:
                file.write(text.encode())


def set_outputs(**outputs: str) -> None:
    if path := os.environ.get("GITHUB_OUTPUT"):
        with open(path, "a", encoding="utf-8", errors="replace") as file:
            file.writelines(f"{name}={' '.join(value.splitlines())}\n" for name, value in outputs.items())


def annotation(level: str, title: str, message: str) -> str:
    escaped_title = _escape(clip(one_line(title), 200)).replace(":", "%3A").replace(",", "%2C")
    return f"::{level} title={escaped_title}::{_escape(clip(message, _MOST_CHARACTERS))}"


def _annotations(outline: Outline) -> Iterator[str]:
    run = outline.run
    errors: list[tuple[str, str]] = []
    warnings = [(f"Known: {leak.title}", one_line(leak.message)) for leak in outline.known]
    warnings += [("No longer leaking", one_line(sentence)) for sentence in outline.removable]
    for problem in outline.problems:
        told = warnings if outline.is_inherited(problem) else errors
        told.append(
            (problem.title, "\n".join([problem.lead] * problem.is_a_failed_check + explanation(problem, log_lines=5)))
        )
    if run.status is Status.ERROR and run.reason:
        errors.insert(0, (outline.headline, one_line(run.reason)))
    warnings += [("A lasting step", with_link(step)) for step in outline.steps]
    warnings += [(f"Inconclusive: {doubt.title}", one_line(doubt.message)) for doubt in outline.doubts]
    yield from _capped("error", errors)
    yield from _capped("warning", warnings)


def _capped(level: str, entries: Sequence[tuple[str, str]]) -> Iterator[str]:
    if len(entries) > _MOST_ANNOTATIONS:
        shown = entries[: _MOST_ANNOTATIONS - 1]
        entries = [*shown, (f"{len(entries) - len(shown):,} more", "The job summary lists them.")]
    return (annotation(level, title, message) for title, message in entries)


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A").replace("##[", "## [")
