"""What a release stored opens, whole, in this one. The files in format-N are never edited."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from harness.model.record import Work
from harness.model.verdict import Evidence
from harness.pipeline.history import add_to_history
from harness.store.run_folder import load_result
from tests.support.cli import harness
from tests.support.results import leaking, run, save


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "stored"))


def within(now, then):
    """`now`, without the keys that were added since `then`."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: within(now[key], then[key]) for key in then if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        return list(map(within, now, then))
    return now


def test_a_result_loads_with_every_value(stored):
    written = json.loads((stored / "run/result.json").read_text())
    loaded = load_result(stored / "run")
    for then, now in zip(written["workloads"], loaded.workloads, strict=True):
        assert written["format"] > 2 or then.pop("aborted") == (now.ending == "aborted")
    assert within(loaded.model_dump(mode="json"), written) == written


def test_a_run_is_reported_again_with_its_plots_finding_and_history(stored):
    before = (stored / "run/result.json").read_bytes()
    (stored / "run/index.html").unlink()
    assert harness("report", stored / "run").returncode == 1
    page = (stored / "run/index.html").read_text()
    for text in ("fitted rise", "work.py:6", "Growth after warm-up: orders / worker", "Last good", "Not written yet."):
        assert text in page
    assert "No plot" not in page
    assert (stored / "run/result.json").read_bytes() == before


def test_a_run_that_was_killed_is_rebuilt_from_its_samples(stored):
    assert harness("report", stored / "cut-short").returncode == 3
    result = load_result(stored / "cut-short")
    rows = (stored / "cut-short/orders/worker.csv").read_text().splitlines()[1:]
    assert (result.cut_short, result.workloads[0].processes[0].stats["memory"].count) == (True, len(rows))


def test_a_history_gives_the_same_series_and_takes_another_run(stored):
    def series():
        return json.loads(harness("history", stored / "history.sqlite", "--json").stdout)["runs"]

    then = json.loads((stored / "history.json").read_text())["runs"]
    assert within(series(), then) == then
    harness("report", stored / "cut-short", "--history", stored / "history.sqlite")
    *earlier, added = series()
    assert (within(earlier, then), added["status"]) == (then, "error")


def test_a_leak_can_be_worse_than_in_a_run_that_an_earlier_release_stored(stored):
    result = load_result(stored / "run")
    worker = result.workloads[0].processes[0]
    rates = ("value", "rate_per_second", "rate_per_round", "rate_per_request")
    checks = [
        each.replace(**{key: 10 * getattr(each, key) for key in rates if getattr(each, key)}) for each in worker.checks
    ]
    result.workloads[0].processes[0] = worker.replace(checks=checks)
    later = result.replace(id="later", started=result.started + timedelta(days=1))
    changes = add_to_history(later, stored / "history.sqlite").history.changes
    assert [change.kind for change in changes if change.check == "memory.growth"] == ["worse"]


def test_a_rate_by_a_servers_own_work_is_not_worse_than_the_same_leak_by_all_of_the_work(tmp_path):
    def night(day, per_request, **format_3):
        served = leaking(check={"rate_per_request": per_request, "evidence": format_3.get("evidence")})
        server = served.processes[0].replace(work=format_3.get("work"))
        return run(served.replace(processes=[server], work=Work(done=5000, failed=0)), day=day)

    def kinds(history, *nights):
        return [add_to_history(each, tmp_path / history).history.changes[0].kind for each in nights]

    evidence = Evidence(watched="yes", worked="yes", visible="yes", undisturbed="yes")
    own = {"evidence": evidence, "work": Work(done=1000, failed=0)}
    assert kinds("a", night(0, 600), night(1, 3000, **own), night(2, 3000, **own)) == ["new", "ongoing", "ongoing"]
    assert kinds("b", night(0, 600), night(1, 9000, **own)) == ["new", "worse"]
    base, new = save(night(0, 600), tmp_path / "base"), save(night(1, 3000, **own), tmp_path / "new")
    assert harness("compare", base, new, "--out", tmp_path / "compared").returncode == 0
