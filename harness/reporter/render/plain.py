"""Plain text: the mail's text part, and the pieces that the terminal and CI formats share with it."""

from collections.abc import Iterable, Sequence

from harness.reporter.content import particulars
from harness.reporter.content.outline import Outline, Problem
from harness.reporter.content.sections import PROCESS_COLUMNS, process_rows, side_notes
from harness.text.printing import clip, last_lines, one_line, paragraphs

_MOST_ENTRIES = 40


def without_empty_columns(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[list[str]]:
    """The header, then the rows."""
    table = [header, *rows]
    used = [index for index in range(len(header)) if any(row[index] for row in table[1:])]
    return [[one_line(row[index]) for index in used] for row in table]


def aligned(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    table = without_empty_columns(header, rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def explanation(problem: Problem, log_lines: int = 15) -> list[str]:
    lines = [] if problem.is_a_failed_check else [one_line(problem.message)]
    details = list(problem.details)
    for passage in (*problem.rows, *details):
        lines += ["In detail:"] * (passage in details[:1])
        is_quoted_apart = passage.text and passage.quote
        url = "" if (passage.url or "") in passage.text else passage.url
        lines.append("  " * (passage in details) + one_line(f"{passage.label}: {passage.text or passage.quote} {url}"))
        lines += [f"  | {one_line(passage.quote or '')}"] if is_quoted_apart else []
    for name, tail in problem.logs:
        lines.append(f"The log of {one_line(name)} ends:")
        lines += [f"  | {line}" for line in last_lines(tail, log_lines).split("\n")]
    return lines


def at_most(lines: Sequence[str], most: int) -> list[str]:
    more = [f"... and {len(lines) - most:,} more, in index.html."] if len(lines) > most else []
    return [*lines[:most], *more]


def mail_text(outline: Outline) -> str:
    run = outline.run
    blocks = [[outline.subject], [one_line(f"{outline.headline}. {run.reason or ''}")]]
    for problem in outline.problems[:_MOST_ENTRIES]:
        blocks.append([f"{problem.status.upper()} {one_line(problem.heading)}", *_indented(explanation(problem))])
    blocks.append(at_most([problem.title for problem in outline.problems], _MOST_ENTRIES)[_MOST_ENTRIES:])
    blocks += [[f"{heading}:", *_indented(at_most(lines, _MOST_ENTRIES))] for heading, lines in side_notes(outline)]
    if outline.ran:
        blocks.append(at_most(aligned(PROCESS_COLUMNS, process_rows(outline.ran)), _MOST_ENTRIES + 1))
    blocks.append(paragraphs(run.description))
    if limits := [one_line(f"{fact.label}: {fact.text}") for fact in particulars.limits(run)]:
        blocks.append(["Limits applied:", *_indented(at_most(limits, _MOST_ENTRIES))])
    blocks.append([one_line(f"{fact.label}: {fact.text}") for fact in particulars.facts(run)])
    blocks.append([f"To repeat the run: {one_line(run.command)}"] if run.command else [])
    return "\n\n".join("\n".join(clip(line, 2000) for line in block) for block in blocks if any(block)) + "\n"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]
