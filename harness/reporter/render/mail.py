"""The mail: a text part, and HTML of tables and inline styles with its plots attached."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, make_msgid
from itertools import count

from harness.model.history import Step
from harness.model.status import Status
from harness.reporter.charts.chart import Chart
from harness.reporter.charts.gallery import OUT_OF_TIME, Gallery
from harness.reporter.content import wording
from harness.reporter.content.outline import Outline, Problem
from harness.reporter.content.verdict_words import CAUGHT, badge
from harness.reporter.render.plain import mail_text
from harness.reporter.render.templating import render

_MOST_HTML_BYTES = 80_000  # Gmail clips near 102 KB, and the transfer encoding adds to this
_MOST_ROWS = 40
_MOST_PLOTS, _FEW_PLOTS = 24, 6
_FIRST_PLOT_S, _NEXT_PLOT_S = 2.5, 0.3  # the first one imports matplotlib
_DOMAIN = "harness.invalid"  # short, too: a longer Content-ID would be folded into encoded words


@dataclass(frozen=True, eq=False)
class Plot:
    name: str
    chart: Chart
    beside: Problem | Step | None = None  # else it stands among the other plots at the end
    badge: str | None = None
    caption: str = ""
    # Unique to the mail, or Gmail shows an earlier one's plots within a conversation.
    content_id: str = field(default_factory=lambda: f"{uuid.uuid4().hex}@{_DOMAIN}")


def compose(outline: Outline, gallery: Gallery) -> EmailMessage:
    """Without sender and recipients: those are added when it is sent."""
    urgent = _urgent_plots(outline, gallery)
    others = list(_other_plots(outline, gallery, {id(plot.chart) for plot in urgent}))
    # A long suite's healthy curves would only bury the rest.
    fits = len(urgent) + len(others) <= _MOST_PLOTS
    chosen = urgent + (others if fits else others[: max(_FEW_PLOTS - len(urgent), 0)])
    images = _draw(chosen, gallery)
    late = len(images) < len(chosen) or any(
        gallery.of(process).missing == OUT_OF_TIME for workload in outline.ran for process in workload.processes
    )
    for halvings in count():
        rows = _MOST_ROWS >> halvings
        html = render(
            "mail.html",
            outline=outline,
            run=outline.run,
            plots=list(images),
            plots_left_out=len(urgent) + len(others) - len(chosen),
            late=late,
            rows=rows,
        )
        if len(html.encode()) <= _MOST_HTML_BYTES or not rows:
            break

    message = EmailMessage(policy=SMTP.clone(cte_type="7bit"))
    # A header's parser would decode "=?...?=" in a name, and with it any line break that hides there.
    message["Subject"] = outline.subject.replace("=?", "= ?")
    message["Date"] = format_datetime(outline.run.started)
    message["Message-ID"] = make_msgid(domain=_DOMAIN)
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(mail_text(outline), cte="quoted-printable")
    message.add_alternative(html, subtype="html", cte="quoted-printable")
    *_, body = message.iter_parts()
    assert isinstance(body, EmailMessage)
    for number, plot in enumerate((plot for plot in images if plot.content_id in html), 1):
        cid, filename = f"<{plot.content_id}>", f"plot-{number}.png"
        body.add_related(images[plot], "image", "png", cid=cid, filename=filename, disposition="inline")
    return message


def _urgent_plots(outline: Outline, gallery: Gallery) -> list[Plot]:
    """Those that stand beside a failed check or a lasting step."""
    plots: dict[int, Plot] = {}
    for problem in outline.problems[:_FEW_PLOTS]:
        if (chart := gallery.evidence(problem)) and problem.process and problem.check and id(chart) not in plots:
            plots[id(chart)] = Plot(problem.title, chart, problem)
            past = gallery.across_runs(problem.workload.name, problem.process.name, problem.check.resource)
            if past and len(outline.problems) <= _FEW_PLOTS // 2:
                plots[id(past)] = Plot(problem.title, past, problem)
    for step in outline.steps[: _FEW_PLOTS // 2]:
        if chart := gallery.of_step(step):
            plots[id(chart)] = Plot(f"{step.workload} / {step.process}", chart, step)
    return list(plots.values())


def _other_plots(outline: Outline, gallery: Gallery, shown: set[int]) -> Iterator[Plot]:
    for workload in outline.ran:
        for process in wording.processes_worst_first(workload):
            word = badge(workload, process)
            caption = wording.catch(workload) if word == CAUGHT else ""
            for number, chart in enumerate(gallery.of(process).charts):
                if id(chart) not in shown and (number == 0 or chart.status is Status.FAIL):
                    name = wording.place(workload, process)
                    yield Plot(name, chart, badge=word, caption="" if number else caption)


def _draw(plots: list[Plot], gallery: Gallery) -> dict[Plot, bytes]:
    if not plots or not gallery.has_time_for(_FIRST_PLOT_S):
        return {}
    from harness.reporter.charts import png

    return {plot: png.draw(plot.chart) for plot in plots if gallery.has_time_for(_NEXT_PLOT_S)}
