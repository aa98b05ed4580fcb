import json

import pytest

from harness.pipeline.history import add_to_history
from tests.support.invoke import invoke
from tests.support.results import commit, control, process, run, workload


@pytest.fixture
def file(tmp_path):
    add_to_history(run(workload(status="fail"), day=1), tmp_path / "history.sqlite")
    add_to_history(run(workload(settings="shorter")), tmp_path / "history.sqlite")
    return tmp_path / "history.sqlite"


def test_it_prints_the_series_oldest_first_and_marks_unlike_runs(file):
    lines = [" ".join(line.split()) for line in invoke("history", file).out.splitlines()]
    assert lines[0] == "Inference Server (weekly): 2 runs"
    assert lines[3] == "2026-12-02 02:17 000100010001 FAIL serve"
    assert lines[7:9] == [
        "2026-12-01 02:17 000000000000 PASS 100 MB 102 MB 0 B an hour other settings",
        "2026-12-02 02:17 000100010001 FAIL 100 MB 142 MB 240 MB an hour",
    ]


def test_a_count_that_has_only_ever_failed_is_printed_by_its_name_in_the_reports(tmp_path):
    server = process(status="fail")
    checks = [check.replace(resource="fds") for check in server.checks]
    server = server.replace(checks=checks, stats={"fds": server.stats["memory"]})
    add_to_history(run(workload(status="fail", processes=[server])), tmp_path / "history.sqlite")
    assert "serve / server: descriptors" in invoke("history", tmp_path / "history.sqlite").out


def test_a_control_that_leaks_is_printed_as_caught(tmp_path):
    add_to_history(run(control()), tmp_path / "history.sqlite")
    out = invoke("history", tmp_path / "history.sqlite").out
    assert "CAUGHT" in out and "FAIL" not in out


def test_json_has_every_figure_in_bytes(file):
    _, last = json.loads(invoke("history", file, "--json").out)["runs"]
    assert (last["status"], last["commit"]["sha"], last["machine"]["host"]) == ("fail", commit(1).sha, "runner-1")
    assert (last["figures"][0]["level"], last["figures"][0]["peak"]) == (100e6, 142e6)


def test_a_missing_file_is_bad_input_and_is_not_created(tmp_path):
    done = invoke("history", tmp_path / "none.sqlite")
    assert done.code == 2 and "does not exist" in done.err and not list(tmp_path.iterdir())


def test_a_damaged_file_is_bad_input(file):
    file.write_bytes(file.read_bytes()[:5000])
    done = invoke("history", file)
    assert done.code == 2 and "is damaged" in done.err


def test_a_dashboard_replaces_its_own_pages_and_no_others(file, tmp_path):
    site = tmp_path / "site"
    assert invoke("history", file, "--out", site).code == 0
    (page,) = (site / "processes").iterdir()
    page.rename(page.with_name("stale.html"))
    page.with_name("theirs.html").write_text("<p>Ours")
    assert invoke("history", file, "--out", site).code == 0
    assert sorted(each.name for each in page.parent.iterdir()) == [page.name, "theirs.html"]
    (site / "index.html").write_text("<p>Ours")
    assert (invoke("history", file, "--out", site).code, (site / "index.html").read_text()) == (2, "<p>Ours")
