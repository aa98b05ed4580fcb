"""The page in a real browser."""

from contextlib import contextmanager
from datetime import date

import pytest
from playwright.sync_api import sync_playwright

from harness.model.finding import Diagnosis
from harness.model.record import TaskKind
from harness.pipeline.history import add_to_history, build_dashboard
from harness.reporter.write import write_reports
from tests.support.awkward import awkward_run
from tests.support.results import (
    FINDING,
    LEAK_MESSAGE,
    commit,
    concluded,
    control,
    known,
    leaking,
    process,
    run,
    save,
    workload,
)
from tests.support.tools import require

PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, tmp_path):
    @contextmanager
    def open_page(result):
        write_reports(result, save(result, tmp_path))
        with browser.new_context(viewport=PHONE, offline=True) as context:
            page, requests = context.new_page(), []
            page.on("request", lambda request: requests.append(request.url))
            page.goto((tmp_path / "index.html").as_uri())
            yield page
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
            assert requests == [(tmp_path / "index.html").as_uri()]

    return open_page


def test_the_verdict_comes_first_and_then_the_worst(opened):
    statuses = ["pass", "skipped", "inconclusive", "fail", "error"]
    with opened(run(*[workload(f"is-{status}", status) for status in statuses])) as page:
        assert page.inner_text("h1") == "1 of 4 workloads ended in an error, 1 failed and 1 had no clear verdict"
        assert page.locator("h1").bounding_box()["y"] < 200
        assert page.locator("summary h3").all_inner_texts() == ["is-error", "is-fail", "is-inconclusive", "is-pass"]
        error, failure, _ = page.locator(".problem").all_inner_texts()
        assert "exited with code 1" in error and "KeyError: 'model'" in error
        assert LEAK_MESSAGE in failure and FINDING.message in failure and FINDING.source_line in failure
        assert "Re-enable once the PTX failures are fixed." in page.inner_text("main")


def test_each_process_has_a_plot_whose_text_is_readable_on_a_phone(opened):
    with opened(run(workload(processes=[process("server"), process("client")]))) as page:
        curves = page.locator(".process .plot path.curve").all()
        assert [curve.bounding_box()["width"] > 200 for curve in curves] == [True, True]
        assert page.locator(".plot .y text").first.bounding_box()["height"] >= 11


def test_a_caught_control_reads_as_a_success(opened):
    with opened(run(workload(), control())) as page:
        assert page.inner_text("h1") == "Both workloads passed"
        assert set(page.locator(".badge:visible").all_inner_texts()) == {"PASS", "CAUGHT"}


def test_it_states_the_limits_applied_and_how_to_repeat_the_run(opened):
    with opened(run(workload(), cost_cpu_share=0.004)) as page:
        text = page.inner_text("main")
    assert "The difference between mean and maximum of memory is at most 30 MB." in text
    assert "No sustained growth of memory." in text, "GPU memory was not judged, so it is not claimed"
    for fact in ("harness run scenarios/weekly.yaml", "runner-1", "000000000000: Change 0", "0.4% of one core"):
        assert fact in text


def test_it_has_the_flame_graph_the_tasks_and_links_to_the_artifacts(opened, tmp_path):
    (tmp_path / "growth.folded").write_text("main;remember 39000000\n")
    server = process(status="fail", diagnosis=Diagnosis(message="The stacks explain 97%.", stacks="growth.folded"))
    task = TaskKind(name="read_parquet", count=4, max_bytes=3e8, max_rise_bytes=1e8, mean_rise_bytes=5e7)
    with opened(run(workload(status="fail", processes=[server], tasks=[task], artifacts=["a/oom #1.svg"]))) as page:
        assert "remember (39 MB)" in page.text_content(".flame svg")
        assert "read_parquet" in page.inner_text("main")
        assert page.get_by_text("oom #1.svg").get_attribute("href") == "a/oom%20%231.svg"


def test_it_draws_each_figure_across_runs(opened, tmp_path):
    for day, status in enumerate(["pass", "pass", "fail"]):
        result = add_to_history(run(workload(status=status), day=day), tmp_path / "history.sqlite")
    with opened(result) as page:
        assert "New in this run" in page.inner_text(".problem")
        assert "/compare/0001" in page.get_by_text("See the difference").get_attribute("href")
        assert page.locator(".trends small").all_inner_texts() == ["Memory level", "Memory peak", "Memory rate"]


def test_a_link_unfolds_a_workload_of_a_long_suite(opened):
    with opened(run(*[workload(f"serve-{number}") for number in range(14)])) as page:
        assert not page.locator("#w3").is_visible()
        page.click("a[href='#w3']")
        page.locator("#w3 .plot").wait_for()


def test_users_text_stays_text(opened):
    with opened(awkward_run()) as page:
        assert page.locator("img, script, [onerror]").count() == 0
        assert '<img src=x onerror="alert(1)">' in page.inner_text("header")
        links = page.evaluate("[...document.links].map(link => link.href)")
        assert all(link.startswith(page.url.removesuffix("index.html")) for link in links)


def test_the_dashboard_says_what_fails_since_when_and_draws_each_process(browser, tmp_path):
    name = '<img src=x onerror="alert(1)"> ' + "long" * 30
    for day in range(70):
        workloads = [leaking(name=name) if day > 66 else workload(name), leaking(), control()]
        add_to_history(concluded(*workloads, day=day, known=[known(until=date(2999, 1, 1))]), tmp_path / "history")
    index = build_dashboard(tmp_path / "history", tmp_path / "site")
    with browser.new_context(viewport=PHONE, offline=True) as context:
        page, requests = context.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(index.as_uri())
        failure, leak = page.locator(".problem").all_inner_texts()
        assert page.inner_text("h1") == "1 problem, and 1 known leak"
        assert name in failure and "Failing since 2027-02-06, for 3 runs" in failure and "2999-01-01" in leak
        assert page.locator(".figures .badge").all_inner_texts() == ["FAIL", "KNOWN", "CAUGHT"]
        for link in (".problem h3 a", "header a"):
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
            assert page.locator("img, script").count() == 0
            if link == "header a":
                assert page.locator("figcaption").all_text_contents() == ["Level and peak", "Growth an hour"] * 2
                assert page.locator(".plot").first.locator("circle.fail").count() == 3
                assert page.locator(".plot").first.locator("a").last.get_attribute("href").endswith(commit(69).sha)
                assert "100 MB" in page.locator(".plot .y").first.text_content()
            page.locator(link).first.click()
        assert all(url.startswith(index.parent.as_uri()) for url in requests) and page.url == index.as_uri()
