"""The closing summary of a command: coloured on a terminal, plain and unwrapped in a CI log."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.analyzer.gate import gate
from harness.model.result import RunResult
from harness.model.status import Status
from harness.reporter.content import traffic, wording
from harness.reporter.content.outline import Outline, Problem
from harness.reporter.content.sections import PROCESS_COLUMNS, process_rows, side_notes
from harness.reporter.render.escaping import for_ci_log
from harness.reporter.render.plain import aligned, at_most, explanation, without_empty_columns
from harness.text.printing import one_line
from harness.text.units import format_duration

_STYLES = {
    "ERROR": "bold magenta",
    "FAIL": "bold red",
    "WORSE": "bold red",
    "INCONCLUSIVE": "yellow",
    "PASS": "green",
    "CAUGHT": "green",
    "OK": "green",
}
_MOST_ROWS, _MOST_REQUESTS, _MOST_NOTES = 60, 20, 10


class Printer:
    """Prints users' text as text."""

    def __init__(self, *, stderr: bool = False) -> None:
        self._stream = sys.stderr if stderr else sys.stdout
        self._console = None
        if self._stream.isatty():
            from rich.console import Console

            self._console = Console(file=self._stream, markup=False, highlight=False, emoji=False)

    def line(self, text: str = "", *, verdict: str | None = None, indent: int = 0) -> None:
        if self._console is None:
            print(for_ci_log(" " * indent + (f"{verdict} {text}" if verdict else text)), file=self._stream, flush=True)
            return
        from rich.text import Text

        styled = Text.assemble((verdict, _STYLES.get(verdict, "")), " ", (text, "bold")) if verdict else Text(text)
        # A path or an address must stay in one piece, to be clicked or copied.
        if not indent or "://" in text:
            self._console.print(Text(" " * indent) + styled, soft_wrap=True)
            return
        for part in styled.wrap(self._console, self._console.width - indent):
            part.rstrip()
            self._console.print(Text(" " * indent) + part)

    def problem(self, problem: Problem) -> None:
        self.line()
        self.line(one_line(problem.heading), verdict=problem.status.upper())
        for line in explanation(problem):
            self.line(line, indent=2)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        if self._console is None:
            for line in aligned(header, rows):
                self.line(line)
            return
        from rich import box
        from rich.table import Column, Table
        from rich.text import Text

        names, *cells = without_empty_columns(header, rows)
        columns = (Column(name, overflow="fold", no_wrap=name == "Verdict") for name in names)
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for row in cells:
            table.add_row(*(Text(cell, _STYLES.get(cell, "")) for cell in row))
        self._console.print(table)


def print_summary(result: RunResult, folder: Path, *, stderr: bool = False) -> None:
    outline, out = Outline(result), Printer(stderr=stderr)
    if outline.ran:
        out.line()
        rows = list(process_rows(outline.ran))
        out.table(PROCESS_COLUMNS, rows[:_MOST_ROWS])
        if len(rows) > _MOST_ROWS:
            out.line(f"... and {len(rows) - _MOST_ROWS:,} more, in index.html. In all: {outline.tally}.")
    for workload in outline.ran:
        if workload.tasks:
            out.line()
            out.line(f"The hungriest tasks of {one_line(workload.name)}:")
            out.table(wording.TASK_COLUMNS, map(wording.task_cells, workload.tasks[:_MOST_NOTES]))
        if len(outline.ran) == 1 and traffic.coverage(workload):
            out.line()
            out.table(traffic.COLUMNS, (requests := list(traffic.rows(workload)))[:_MOST_REQUESTS])
            if len(requests) > _MOST_REQUESTS:
                out.line(f"... and {len(requests) - _MOST_REQUESTS:,} more, in index.html.")
    for heading, lines in side_notes(outline):
        out.line()
        out.line(f"{heading}:")
        for line in at_most(lines, _MOST_NOTES):
            out.line(line, indent=2)
    for problem in outline.problems:
        out.problem(problem)
    out.line()
    took = f" ({format_duration(result.duration_s)})" if result.duration_s else ""
    out.line(one_line(f"{outline.headline}{took}. {result.reason or ''}"), verdict=f"{result.status.upper()}")
    if gate(result) is Status.INCONCLUSIVE:
        out.line("Only a pass exits 0. With --no-strict, an inconclusive run does too.")
    page = folder / "index.html"
    out.line(f"Report: {page}" if page.is_file() else f"No report was written. `harness report {folder}` writes it.")
