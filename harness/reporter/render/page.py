"""index.html: one file, with nothing to fetch. It is whole without its script."""

from collections import defaultdict

from harness.model.history import Trend
from harness.model.result import ProcessResult, WorkloadResult
from harness.model.status import Status
from harness.reporter.charts.gallery import Gallery
from harness.reporter.content.outline import Outline
from harness.reporter.render.templating import render

_SHORT_SUITE = 12  # up to this many workloads are all unfolded
_WORST_FEW = 5  # of a longer suite


def page(outline: Outline, gallery: Gallery) -> str:
    trends: defaultdict[tuple[str, str], list[Trend]] = defaultdict(list)
    for trend in outline.run.history.trends if outline.run.history else []:
        trends[trend.workload, trend.process].append(trend)
    short = len(outline.ran) <= _SHORT_SUITE
    unfolded = outline.ran if short else [w for w in outline.ran[:_WORST_FEW] if w.status is not Status.PASS]
    numbers = {workload.name: number for number, workload in enumerate(outline.workloads, 1)}

    def anchor_of(workload: WorkloadResult, process: ProcessResult | None) -> str:
        index = next((index for index, each in enumerate(workload.processes, 1) if each is process), None)
        return f"w{numbers[workload.name]}" + (f"-{index}" if index else "")

    return render(
        "page.html",
        outline=outline,
        run=outline.run,
        gallery=gallery,
        trends=trends,
        anchor_of=anchor_of,
        unfolded={w.name for w in unfolded},
    )
