"""index.html: one file, with no script and nothing to fetch."""

from collections import defaultdict

from harness.model.history import Trend
from harness.model.status import Status
from harness.reporter.gallery import Gallery
from harness.reporter.outline import Outline
from harness.reporter.templating import render

_SHORT_SUITE = 12  # up to this many workloads are all unfolded; beyond it, the worst that many


def page(outline: Outline, gallery: Gallery) -> str:
    trends: defaultdict[tuple[str, str], list[Trend]] = defaultdict(list)
    for trend in outline.run.history.trends if outline.run.history else []:
        trends[trend.workload, trend.process].append(trend)
    short = len(outline.ran) <= _SHORT_SUITE
    return render(
        "page.html",
        outline=outline,
        run=outline.run,
        gallery=gallery,
        trends=trends,
        short=short,
        anchors={workload.name: f"w{number}" for number, workload in enumerate(outline.workloads, 1)},
        unfolded={w.name for w in outline.ran[:_SHORT_SUITE] if short or w.status is not Status.PASS},
    )
