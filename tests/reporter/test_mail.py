import io
import re

import pytest
from PIL import Image, ImageColor

from harness.pipeline.history import add_to_history
from harness.reporter.charts import palette
from harness.reporter.write import write_reports
from tests.support.awkward import awkward_run
from tests.support.mail import html_of, saved_mail, text_of
from tests.support.results import FINDING, commit, control, process, run, save, workload


@pytest.fixture
def mail(tmp_path):
    def write(result):
        write_reports(result, save(result, tmp_path))
        return saved_mail(tmp_path)

    return write


def test_it_nests_text_and_html_with_each_plot_attached_by_cid(mail):
    message = mail(run(workload(status="fail"), control()))
    kinds = ["multipart/alternative", "text/plain", "multipart/related", "text/html", "image/png", "image/png"]
    assert [part.get_content_type() for part in message.walk()] == kinds
    images = list(message.walk())[4:]
    assert [f"<{cid}>" for cid in re.findall(r'src="cid:([^"]+)"', html_of(message))] == [
        image["Content-ID"] for image in images
    ]
    assert all(image.get_content().startswith(b"\x89PNG") for image in images)


def test_a_plot_has_the_colours_of_its_legend_on_white(mail):
    plot = next(part for part in mail(run(workload(status="fail"))).walk() if part.get_content_type() == "image/png")
    counted = sorted(Image.open(io.BytesIO(plot.get_content())).convert("RGB").getcolors(1 << 20), reverse=True)
    colours = [colour for _, colour in counted]
    assert colours[0] == (255, 255, 255)
    assert set(map(ImageColor.getrgb, [palette.MUTED, palette.GRID, palette.STROKES["curve"]])) <= set(colours)


def test_it_uses_nothing_that_gmail_or_outlook_drop(mail, tmp_path):
    html = html_of(mail(run(workload(status="fail"), workload("crash", "error"), description="word " * 500)))
    assert not re.search(r"data:|<svg|<link|<style|<script|<details|var\(--|display:\s*(flex|grid)", html)
    raw = (tmp_path / "email.eml").read_bytes()
    assert raw.isascii() and max(map(len, raw.splitlines())) <= 998


@pytest.mark.parametrize(
    ("fields", "subject"),
    [
        ({}, "[PASS] Inference Server Memory Growth Weekly Summary: 2026-12-01"),
        ({"cadence": None, "name": "Café"}, "[PASS] Café Memory Growth Summary: 2026-12-01"),
        ({"started": "2026-12-01T23:30:00-05:00"}, "[PASS] Inference Server Memory Growth Weekly Summary: 2026-12-02"),
    ],
)
def test_the_subject_has_the_verdict_and_the_date_in_utc(mail, fields, subject):
    assert mail(run(workload(), **fields))["Subject"] == subject


def test_both_parts_say_why_and_since_when_beside_the_failure(mail, tmp_path):
    for day, status in enumerate(["pass", "fail", "fail"]):
        result = add_to_history(run(workload(status=status), day=day), tmp_path / "history.sqlite")
    message = mail(result)
    for body in (text_of(message), html_of(message)):
        assert FINDING.message in body
        assert f"compare/{commit(0).sha}...{commit(1).sha}" in body
    assert "Memory across runs" in html_of(message)


def test_a_long_suite_of_wordy_failures_is_not_clipped_by_gmail(mail, tmp_path):
    wordy = process(error="é" * 5000, log_tail=("<" * 400 + "\n") * 50, stats={})
    message = mail(run(*[workload(f"{n}{'&' * 300}", "error", processes=[wordy]) for n in range(200)]))
    assert len(message.get_body(("html",)).get_payload()) < 100_000
    assert "more problems in the full report" in html_of(message)


def test_users_text_stays_text(mail):
    message = mail(awkward_run())
    assert "Bcc" not in message and not message.defects and "\n" not in message["Subject"]
    assert "<img src=x" not in html_of(message) and 'href="javascript' not in html_of(message)
