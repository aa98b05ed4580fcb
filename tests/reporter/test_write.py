import time

import pytest

from harness.model.errors import HarnessError
from harness.model.status import Status
from harness.reporter.write import write_reports
from tests.support.mail import html_of, saved_mail
from tests.support.results import run, save, workload

REPORTS = ["index.html", "email.eml", "summary.md", "junit.xml"]


def test_a_report_that_cannot_be_written_does_not_cost_the_others(tmp_path):
    (tmp_path / "summary.md").mkdir()
    with pytest.raises(HarnessError, match=r"Cannot write summary\.md .* `harness report"):
        write_reports(run(workload()), tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(REPORTS)


def test_past_the_deadline_plots_are_left_out_and_the_reports_say_how_to_get_them(tmp_path):
    result = run(workload(), status=Status.ERROR, cut_short=True, reason="The run was cut short by SIGINT.")
    write_reports(result, save(result, tmp_path), deadline=time.monotonic)
    for html in ((tmp_path / "index.html").read_text(), html_of(saved_mail(tmp_path))):
        assert "harness report" in html and "<svg" not in html and "<img" not in html
        assert "The run is incomplete" in html and "cut short by SIGINT" in html
    assert all("short by SIGINT" in (tmp_path / name).read_text() for name in REPORTS)


@pytest.mark.parametrize("content", [None, "", "time_s,memory_bytes\n", "time_s,memory_bytes\n1,oops\n"])
def test_lost_or_damaged_samples_cost_only_their_plot(tmp_path, content):
    result = run(workload("hurt"), workload("whole"))
    samples = save(result, tmp_path) / "hurt/server.csv"
    samples.unlink() if content is None else samples.write_text(content)
    write_reports(result, tmp_path)
    page = (tmp_path / "index.html").read_text()
    assert (page.count("No plot"), page.count('<svg class="plot"')) == (1, 1)


def test_what_a_note_has_in_backticks_is_code_and_stays_text(tmp_path):
    result = run(workload(notes=["Write `heap: <b>on</b>`."]))
    write_reports(result, save(result, tmp_path))
    for html in ((tmp_path / "index.html").read_text(), html_of(saved_mail(tmp_path))):
        assert "<code>heap: &lt;b&gt;on&lt;/b&gt;</code>." in html
