"""The table of figures and the side notes, as every report in text has them."""

from collections.abc import Iterable, Iterator

from harness.model.history import Change, Step
from harness.model.result import WorkloadResult
from harness.reporter.content import traffic, wording
from harness.reporter.content.outline import Outline
from harness.reporter.content.story import known_rows
from harness.reporter.content.verdict_words import CAUGHT, badge
from harness.text.printing import clip, one_line

PROCESS_COLUMNS = ("Verdict", "Workload", "Process", *wording.FIGURE_COLUMNS)


def process_rows(workloads: Iterable[WorkloadResult]) -> Iterator[tuple[str, ...]]:
    for workload in workloads:
        for word, process in wording.verdict_rows(workload):
            yield (
                word.upper(),
                clip(workload.name, 80),
                clip(process.name, 80) if process else "",
                *wording.figures(process),
            )


def with_link(news: Change | Step) -> str:
    return one_line(f"{news.message} {news.diff_url or ''}")


def side_notes(outline: Outline) -> Iterator[tuple[str, list[str]]]:
    """Headings with their lines: all that is neither a problem nor a figure."""
    sections = {
        "Known leaks": [
            *(f"{leak.lead}. {next(known_rows(leak.check)).text}" for leak in outline.known if leak.check),
            *outline.removable,
        ],
        "Inconclusive": [f"{doubt.title}: {doubt.message}" for doubt in outline.doubts],
        "Controls": [f"{w.name}: {wording.catch(w)}" for w in outline.ran if badge(w) == CAUGHT],
        "Fixed": [with_link(change) for change in outline.fixed],
        "Lasting steps": [with_link(step) for step in outline.steps],
        "Skipped": [f"{workload.name}: {workload.reason or 'no reason given'}" for workload in outline.skipped],
        "Load": [f"{each.name}: {text}." for each in outline.ran if (text := traffic.coverage(each))],
        "Notes": outline.all_notes,
    }
    return ((heading, [one_line(line) for line in lines]) for heading, lines in sections.items() if lines)
