"""The page in a real browser."""

import io
from contextlib import contextmanager
from datetime import date

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from harness.model.finding import Diagnosis
from harness.model.record import TaskKind
from harness.model.verdict import Sketch
from harness.pipeline.history import add_to_history, build_dashboard
from harness.reporter.write import write_reports
from tests.support.awkward import awkward_run
from tests.support.results import (
    FINDING,
    LEAK_MESSAGE,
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
        assert page.inner_text("h1") == "server in is-fail keeps 240 MB an hour; 1 more problem"
        assert page.locator("h1").bounding_box()["y"] < 200
        assert page.locator("summary h3").all_inner_texts() == ["is-error", "is-fail", "is-inconclusive", "is-pass"]
        failure, error, _ = page.locator(".problem").all_inner_texts()
        assert "exited with code 1" in error and "KeyError: 'model'" in error
        assert LEAK_MESSAGE not in failure and FINDING.message in failure and FINDING.source_line in failure
        page.locator(".problem summary").click()
        assert LEAK_MESSAGE in page.locator(".problem").first.inner_text()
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
        assert "keeps 240 MB an hour, since 0002000" in page.inner_text(".problem")
        assert "/compare/0001" in page.get_by_text("See the difference").get_attribute("href")
        assert page.locator(".trends small").all_inner_texts() == ["Memory level", "Memory peak", "Memory rate"]


def test_a_link_unfolds_a_workload_of_a_long_suite(opened):
    with opened(run(*[workload(f"serve-{number}") for number in range(14)])) as page:
        assert not page.locator("#w3").is_visible()
        page.click("a[href='#w3-1']")
        page.locator("#w3 .plot").wait_for()


def test_users_text_stays_text(opened):
    with opened(awkward_run()) as page:
        assert page.locator("img, script, [onerror]").count() == 1, "our own script"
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
        failure, leak = page.locator(".problem").all_text_contents()
        assert page.inner_text("h1") == "1 problem, and 1 known leak"
        assert name in failure and "Failing since 2027-02-06, for 3 runs" in failure and "2999-01-01" in leak
        assert page.locator(".figures .badge").all_inner_texts() == ["FAIL", "KNOWN", "CAUGHT"]
        for link in (".problem h3 a", "header a"):
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
            assert page.locator("img, script").count() == 1
            if link == "header a":
                assert page.locator("figcaption").all_text_contents() == ["Level and peak", "Growth an hour"] * 2
                assert page.locator(".plot").first.locator("circle.fail").count() == 3
                assert page.locator(".plot").first.locator("a").last.get_attribute("href") == "../runs/70.html"
                assert "100 MB" in page.locator(".plot .y").first.text_content()
            page.locator(link).first.click()
        assert all(url.startswith(index.parent.as_uri()) for url in requests) and page.url == index.as_uri()


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """Four nights: a leak begins and gets worse, beside a known one and a server that always crashes."""
    folder = tmp_path_factory.mktemp("story")
    stacks = "".join(f"{';'.join(f'outer{n}' for n in range(12))};{name} {size}\n" for name, size in FRAMES.items())
    for day, rate in enumerate([0, 0, 100, 900]):
        api = leaking(rate, name="browse", owner=["web@example.org"]) if rate else workload("browse")
        server = api.processes[0].replace(name="api", command="./api", log="browse/api.log")
        level = server.stats["memory"].replace(sketch=Sketch(start=0, end=600, low=9e7, high=1e8, heights="00ffffff"))
        diagnosis = Diagnosis(message="The stacks explain 99%.", stacks="api.folded") if rate else None
        api = api.replace(processes=[server.replace(stats={"memory": level}, diagnosis=diagnosis)])
        night = concluded(api, leaking(), workload("export", "error"), day=day, known=[known()])
        result = add_to_history(night, folder / "history")
    save(result, folder / "run")
    (folder / "run/api.folded").write_text(stacks)
    (folder / "run/browse/api.log").touch()
    write_reports(result, folder / "run")
    build_dashboard(folder / "history", folder / "site")
    return folder


FRAMES = {"remember": 9e6, "render": 1e6}


@pytest.fixture(
    params=[{"viewport": PHONE, "has_touch": True}, {"viewport": {"width": 1280, "height": 800}}],
    ids=["narrow", "wide"],
)
def reader(browser, story, request):
    with browser.new_context(offline=True, **request.param) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((story / "run/index.html").as_uri())
        yield page
        assert errors == [] and page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_card_gives_both_commits_and_the_owner_and_leads_to_the_process_and_its_flame_graph(reader):
    assert reader.inner_text("h1").startswith("api keeps 900 MB an hour, worse since 0003000; 1 more problem")
    card = reader.locator(".problem.fail")
    assert card.locator("dt:visible").all_inner_texts() == ["Rate", "Why", "Since", "Worse", "Owner", "Next"]
    began, worsened = (link.get_attribute("href") for link in card.get_by_text("See the difference").all())
    assert "/compare/0001" in began and "/compare/0002" in worsened and "last good run" in card.inner_text()
    assert reader.get_by_text("Open the ticket").get_attribute("href") == "https://example.org/412"
    card.locator("h3 a").click()
    assert reader.locator(":target h4").inner_text() == "api" and reader.locator(":target a[href$='.log']").count() == 0
    card.get_by_text("See the flame graph").click()
    small = reader.locator(":target g", has_text="render").locator("rect")
    narrow = float(small.get_attribute("width"))
    small.click(force=True)
    assert float(small.get_attribute("width")) > 5 * narrow
    reader.get_by_text("Unfold the outer frames").click()
    assert reader.locator(".flame g:visible", has_text="outer0").count() == 1


def test_a_plot_tells_its_values_and_zooms_by_pointer_touch_and_keyboard(reader):
    figure = reader.locator(".problem.fail figure")
    plot, readout = figure.locator(".plot"), figure.locator("output")
    width = plot.bounding_box()["width"]
    (plot.tap if reader.viewport_size == PHONE else plot.hover)(position={"x": width / 2, "y": 40})
    at, told = readout.inner_text().split(": ")
    assert float(at.removesuffix(" min")) == pytest.approx(5, abs=0.1) and "last good run 100" in told
    assert float(told.split()[0]) == pytest.approx(120, abs=3)
    plot.press("ArrowRight")
    assert not readout.inner_text().startswith(at)
    view = plot.locator("svg")
    figure.get_by_label("Zoom in").click()
    plot.press("+")
    assert view.get_attribute("viewBox").split()[2] == "250"
    plot.press("Escape")
    assert view.get_attribute("viewBox") == "0 0 1000 400"


def test_each_square_and_dot_of_the_dashboard_opens_its_run(reader, story):
    reader.goto((story / "site/index.html").as_uri())
    rows = [
        [square.get_attribute("class") for square in row.locator("a").all()] for row in reader.locator(".runs").all()
    ]
    assert rows == [["pass", "pass", "fail", "fail"], ["error"] * 4, ["known"] * 4]
    card = reader.inner_text(".problem.fail")
    assert FINDING.message in card and "api keeps 900 MB an hour, worse since 0003000" in card
    reader.locator(".runs a").nth(2).click()
    assert "2026-12-03" in reader.inner_text("h1") and FINDING.message in reader.inner_text("main")
    reader.go_back()
    reader.get_by_text("browse / api", exact=True).click()
    reader.locator(".plot a").first.click()
    assert reader.inner_text("h1").startswith("The run of 2026-12-01") and reader.locator(".thumb svg").count()


def test_the_page_is_whole_without_its_script_and_follows_dark_mode(browser, story):
    with browser.new_context(java_script_enabled=False, color_scheme="dark") as context:
        page = context.new_page()
        page.goto((story / "run/index.html").as_uri())
        assert page.locator(".problem.fail path.curve").count() == 1 and page.locator("button").count() == 0
        assert Image.open(io.BytesIO(page.screenshot())).convert("L").getpixel((2, 600)) < 40
