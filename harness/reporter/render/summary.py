"""summary.md, for a CI job's page: failures first, and no pictures, which GitHub would strip."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from harness.analyzer.gate import is_green
from harness.model.status import Status
from harness.reporter.content import particulars, wording
from harness.reporter.content.outline import Outline, Problem
from harness.reporter.content.sections import PROCESS_COLUMNS, process_rows, side_notes
from harness.reporter.content.story import Passage
from harness.reporter.render.escaping import markdown, markdown_block
from harness.reporter.render.plain import at_most, without_empty_columns
from harness.text.addresses import web_link
from harness.text.printing import clip, last_lines, paragraphs
from harness.text.units import plural

MOST_BYTES = 1_000_000  # GitHub drops a step's summary whole above 1 MiB
_UNFOLDED = 10
ICONS = {Status.ERROR: "🟣", Status.FAIL: "🔴", Status.INCONCLUSIVE: "🟡", Status.PASS: "🟢", Status.SKIPPED: "⚪"}


def summary(outline: Outline, most_bytes: int = MOST_BYTES) -> str:
    """Shorter lists until it fits."""
    for halvings in count():
        most = 1024 >> halvings
        text = "\n\n".join(_blocks(outline, most)) + "\n"
        if len(text.encode()) <= most_bytes or not most:
            break
    return text


def comment(outline: Outline, most_characters: int) -> str:
    """For a pull request: the verdict and what counts against it, with the rest folded."""
    run = outline.run
    icon = ICONS[Status.PASS if outline.problems and is_green(run) else run.status]
    ours = [problem for problem in outline.problems if not outline.is_inherited(problem)]
    blocks = [f"### {icon} {_text(run.name)}: {_text(outline.headline)}", _text(run.reason or "")]
    blocks += [block for problem in ours[:3] for block in problem_blocks(problem, 4)]
    commit = f"Measured at {_text(run.commit.sha[:12])}. " if run.commit else ""
    blocks.append(
        commit + (_link("The full report", web_link(run.ci_url)) + " is an artifact of that run." if run.ci_url else "")
    )
    top = "\n\n".join(filter(None, blocks))
    room = (most_characters - len(top)) * 9 // 10  # the rest is for what `_quiet` adds
    rest = summary(outline, room)
    return _quiet(f"{top}\n\n{_folded('The whole summary', [rest])}" if len(rest) <= room else top)[:most_characters]


def _quiet(text: str) -> str:
    """A space of no width keeps users' text from mentioning a person or an issue."""
    return re.sub(r"(?<![\w/])@(?=\w)|(?<![\w/&])#(?=\d)", "\\g<0>\u200b", text)


def _blocks(outline: Outline, most: int) -> Iterator[str]:
    run = outline.run
    yield f"## {ICONS[run.status]} {_text(outline.subject)}"
    yield f"**{_text(outline.headline)}.** {_text(run.reason or '')}".rstrip()
    problems = outline.problems[:most]
    for problem in problems[:_UNFOLDED]:
        yield from problem_blocks(problem)
    if rest := problems[_UNFOLDED:]:
        yield _folded(
            plural(len(rest), "more problem"), (block for problem in rest for block in problem_blocks(problem))
        )
    if len(outline.problems) > most:
        yield f"... and {plural(len(outline.problems) - most, 'more problem')}, in index.html."
    for heading, lines in side_notes(outline):
        bullets = "\n".join(f"- {_text(line)}" for line in at_most(lines, most))
        yield (
            f"### {heading}\n\n{bullets}"
            if len(lines) <= _UNFOLDED
            else _folded(f"{heading} ({len(lines)})", [bullets])
        )
    if rows := list(process_rows(outline.ran)):
        figures = markdown_table(PROCESS_COLUMNS, rows, most)
        yield (
            f"### Figures\n\n{figures}"
            if len(rows) <= 3 * _UNFOLDED
            else _folded(f"Figures: {outline.tally}", [figures])
        )
    for workload in [workload for workload in outline.ran if workload.tasks][:most]:
        yield f"### The hungriest tasks of {_text(workload.name)}"
        yield markdown_table(
            wording.TASK_COLUMNS, [wording.task_cells(task) for task in workload.tasks], min(most, _UNFOLDED)
        )
    yield "### About this run"
    yield from map(_text, paragraphs(clip(run.description or "", 10_000)))
    for facts in (particulars.limits(run)[:most], particulars.facts(run)):
        if facts:
            yield "\n".join(f"- **{_text(fact.label)}:** {_link(_text(fact.text), fact.url)}" for fact in facts)
    if run.command:
        yield markdown_block(clip(run.command, 2000))


def problem_blocks(problem: Problem, level: int = 3) -> Iterator[str]:
    def paragraph(passage: Passage) -> Iterator[str]:
        url = web_link(passage.url)
        yield f"**{passage.label}:** {_text(passage.text)}" + (f" {_link(f'{passage.link}.', url)}" if url else "")
        if passage.quote:
            yield markdown_block(clip(passage.quote, 300 if passage.text else 2000))

    yield f"{'#' * level} {problem.status.upper()}: {_text(problem.heading)}"
    yield from [] if problem.is_a_failed_check else [_text(problem.message)]
    yield from (block for row in problem.rows for block in paragraph(row))
    if details := [block for passage in problem.details for block in paragraph(passage)]:
        yield _folded("In detail", details)
    for name, tail in problem.logs[:3]:
        yield f"The log of {_text(name)} ends:"
        yield markdown_block(last_lines(tail, 15))


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]], most: int) -> str:
    names, *cells = without_empty_columns(header, rows)
    lines = ["| " + " | ".join(map(_text, row)) + " |" for row in (names, *cells[:most])]
    lines.insert(1, "|" + " --- |" * len(names))
    return "\n".join(lines) + (f"\n\n... and {len(rows) - most:,} more, in index.html." if len(rows) > most else "")


def _folded(title: str, blocks: Iterable[str]) -> str:
    return "\n\n".join([f"<details><summary>{title}</summary>", *blocks, "</details>"])


def _link(text: str, url: str | None) -> str:
    return f"[{text.replace('[', '&#91;').replace(']', '&#93;')}]({url})" if url else text


def _text(text: str) -> str:
    return markdown(clip(text, 2000))
