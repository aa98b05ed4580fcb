import json
import shutil
from datetime import timedelta

import pytest

from harness.model.record import Shard
from harness.shards.split import assign
from harness.store.run_folder import load_result
from tests.support.invoke import invoke
from tests.support.mail import html_of, mail_server
from tests.support.results import MACHINE, START, commit, run, save, workload

NAMES = ["a", "b", "c"]


@pytest.fixture
def shard(tmp_path):
    def write(index, status="pass", folder=None, count=3, workloads=None, **fields):
        result = run(
            *([workload(NAMES[index - 1], status)] if workloads is None else workloads),
            shard=Shard(index=index, count=count, all_workloads=NAMES),
            command=f"harness run weekly.yaml --shard {index}/{count} --strict",
            **fields,
        )
        return save(result, tmp_path / (folder or f"part-{index}"))

    return write


@pytest.fixture
def merged(tmp_path):
    def merge(*folders):
        code = invoke("report", *folders, "--out", tmp_path / "merged").code
        return code, load_result(tmp_path / "merged")

    return merge


def test_shards_become_one_run_that_needs_them_no_more(shard, merged, tmp_path):
    folders = [shard(3), shard(1), shard(2, "fail")]
    code, result = merged(*folders)
    assert (code, result.status, result.shard) == (1, "fail", None)
    assert [each.name for each in result.workloads] == NAMES
    assert result.command == "harness run weekly.yaml --strict"
    for folder in folders:
        shutil.rmtree(folder)
    assert invoke("report", tmp_path / "merged").code == 1
    assert "No plot" not in (tmp_path / "merged/index.html").read_text()


def test_a_missing_shard_is_an_error_that_names_its_workloads(shard, merged):
    code, result = merged(shard(1), shard(3))
    assert (code, result.reason) == (3, "Shard 2 of 3 is missing.")
    assert [each.status for each in result.workloads] == ["pass", "error", "pass"]


def test_a_folder_that_cannot_be_read_is_a_missing_shard(shard, merged, tmp_path):
    code, result = merged(shard(1), tmp_path / "lost", shard(3))
    assert code == 3 and "Shard 2 of 3 is missing" in result.reason and "lost" in result.reason


def test_one_shard_alone_is_never_a_green_run(shard):
    done = invoke("report", folder := shard(1))
    assert done.code == 3 and "Shards 2 and 3 of 3 are missing" in done.err
    assert (folder / "index.html").is_file()


def test_a_repeated_shard_is_an_error_and_the_worse_one_is_shown(shard, merged):
    code, result = merged(shard(1), shard(2), shard(2, "fail", folder="again"), shard(3))
    assert code == 3 and "Shard 2 is repeated" in result.reason
    assert result.workloads[1].status == "fail"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"commit": commit(9)}, "another commit"),
        ({"scenario": "other"}, "another scenario"),
        ({"count": 4}, "one of 4"),
    ],
)
def test_a_shard_that_does_not_belong_is_an_error(shard, merged, fields, words):
    code, result = merged(shard(1, **fields), shard(2), shard(3))
    assert code == 3 and "Shard 1 in" in result.reason and words in result.reason


def test_a_shard_of_an_earlier_run_is_left_out(shard, merged):
    code, result = merged(shard(1), shard(2, started=START - timedelta(days=60)), shard(3))
    assert code == 3 and "from an earlier run" in result.reason


def test_a_shard_that_lost_its_samples_is_an_error(shard, merged):
    shutil.rmtree((bare := shard(2)) / "b")
    code, result = merged(shard(1), bare, shard(3))
    assert (code, [each.status for each in result.workloads]) == (3, ["pass", "error", "pass"])


def test_a_cancelled_shard_makes_the_run_an_error(shard, merged):
    code, result = merged(shard(1), shard(2, cut_short=True, signal=2, reason="Cut short by SIGINT."), shard(3))
    assert (code, result.reason) == (3, "Shard 2: Cut short by SIGINT.")


def test_a_shard_with_nothing_to_run_is_no_fault_of_the_whole(shard, merged):
    folders = [shard(1, count=4), shard(2, count=4), shard(3, "skipped", count=4), shard(4, count=4, workloads=[])]
    assert merged(*folders)[0] == 0


def test_shards_that_were_all_skipped_are_an_error(shard, merged):
    assert merged(*(shard(index, "skipped") for index in (1, 2, 3)))[0] == 3


def test_a_shard_on_another_kind_of_machine_is_noted(shard, merged):
    _, result = merged(shard(1), shard(2, machine=MACHINE.model_copy(update={"cpu": "Other CPU"})), shard(3))
    assert "Other CPU" in result.notes[0]


def test_merging_twice_makes_one_history_entry(shard, tmp_path):
    folders, history = [shard(1), shard(2), shard(3)], tmp_path / "history.sqlite"
    for out in ("once", "twice"):
        invoke("report", *folders, "--out", tmp_path / out, "--history", history)
        folders.reverse()
    (entry,) = json.loads(invoke("history", history, "--json").out)["runs"]
    assert len(entry["figures"]) == 3


def test_200_workloads_in_eight_shards_make_one_mail_and_reports_within_their_limits(tmp_path, monkeypatch):
    names = [f"serve[model-{number}]" for number in range(200)]
    failing = names[7::13]
    folders = [
        save(
            run(
                *(workload(name, "fail" if name in failing else "pass") for name in own),
                shard=Shard(index=index, count=8, all_workloads=names),
            ),
            tmp_path / f"part-{index}",
        )
        for index, own in enumerate(assign(dict.fromkeys(names, 600), 8), 1)
    ]
    out = tmp_path / "merged"
    with mail_server(tmp_path) as inbox:
        for name, value in inbox.environment.items():
            monkeypatch.setenv(name, value)
        assert invoke("report", *folders, "--out", out, "--email").code == 1
    (message,) = inbox.messages
    page, summary = (out / "index.html").read_text(), (out / "summary.md").read_text()
    assert len(page) < 2_000_000 and len(summary) < 2**20 and len(html_of(message)) < 100_000
    for report in (page, summary, html_of(message)):
        assert "14 more problems" in report
        assert max(report.index(name) for name in failing) < report.index(names[0])
