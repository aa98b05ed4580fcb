"""The mail: a text part, and HTML of tables and inline styles with its plots attached."""

from dataclasses import dataclass
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, make_msgid
from itertools import count

from harness.model.result import ProcessResult, WorkloadResult
from harness.model.status import Status
from harness.reporter import wording
from harness.reporter.chart import Chart
from harness.reporter.gallery import OUT_OF_TIME, Gallery
from harness.reporter.outline import Outline
from harness.reporter.plain import mail_text
from harness.reporter.templating import render

_MOST_HTML_BYTES = 80_000  # Gmail clips near 102 KB, and the transfer encoding adds to this
_MOST_PLOTS = 24
_FIRST_PLOT_S, _NEXT_PLOT_S = 1.0, 0.1  # the first one imports matplotlib
_DOMAIN = "harness.invalid"


@dataclass(frozen=True)
class Plot:
    workload: WorkloadResult
    process: ProcessResult
    chart: Chart
    content_id: str
    png: bytes


def compose(outline: Outline, gallery: Gallery) -> EmailMessage:
    """Without sender and recipients: those are added when it is sent."""
    wanted = _charts(outline, gallery)
    # A long suite's healthy curves would only bury the others.
    if len(wanted) > _MOST_PLOTS:
        troubled = [
            entry for entry in wanted if entry[2].status in (Status.FAIL, Status.INCONCLUSIVE) or entry[1].error
        ]
        chosen = (troubled or wanted)[: _MOST_PLOTS // 3]
    else:
        chosen = wanted
    plots = _draw(chosen, gallery)
    late = len(plots) < len(chosen) or any(
        gallery.of(process).missing == OUT_OF_TIME for workload in outline.ran for process in workload.processes
    )
    for halvings in count():
        rows = 40 >> halvings
        plots = plots[:rows]
        html = render(
            "mail.html",
            outline=outline,
            run=outline.run,
            plots=plots,
            plots_left_out=len(wanted) - len(plots),
            late=late,
            rows=rows,
        )
        if len(html.encode()) <= _MOST_HTML_BYTES or not rows:
            break

    message = EmailMessage(policy=SMTP.clone(cte_type="7bit"))
    # A header's parser would decode "=?...?=" in a name, and with it any line break that hides there.
    message["Subject"] = wording.subject(outline.run).replace("=?", "= ?")
    message["Date"] = format_datetime(outline.run.started)
    message["Message-ID"] = make_msgid(domain=_DOMAIN)
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(mail_text(outline), cte="quoted-printable")
    message.add_alternative(html, subtype="html", cte="quoted-printable")
    *_, body = message.iter_parts()
    assert isinstance(body, EmailMessage)
    for number, plot in enumerate(plots, 1):
        cid, filename = f"<{plot.content_id}>", f"plot-{number}.png"
        body.add_related(plot.png, "image", "png", cid=cid, filename=filename, disposition="inline")
    return message


def _charts(outline: Outline, gallery: Gallery) -> list[tuple[WorkloadResult, ProcessResult, Chart]]:
    return [
        (workload, process, chart)
        for workload in outline.ran
        for process in wording.processes_worst_first(workload)
        for number, chart in enumerate(gallery.of(process).charts)
        if number == 0 or chart.status is Status.FAIL
    ]


def _draw(charts: list[tuple[WorkloadResult, ProcessResult, Chart]], gallery: Gallery) -> list[Plot]:
    if not charts or not gallery.has_time_for(_FIRST_PLOT_S):
        return []
    from harness.reporter import png

    # Unique to the mail, or Gmail shows an earlier one's plots within a conversation.
    unique = make_msgid(domain=_DOMAIN).strip("<>")[-36:].lstrip(".")
    return [
        Plot(workload, process, chart, f"plot{number}.{unique}", png.draw(chart))
        for number, (workload, process, chart) in enumerate(charts, 1)
        if gallery.has_time_for(_NEXT_PLOT_S)
    ]
