from datetime import date
from xml.etree import ElementTree

import pytest

from harness.cli.exit_codes import exit_code_of
from harness.model.errors import ScenarioError
from harness.model.record import Ending
from harness.pipeline.history import add_to_history, compare_with_baseline
from harness.reporter.content.outline import Outline
from harness.reporter.write import write_reports
from harness.scenario.digest import digest_of_plan
from harness.scenario.load import load_plan
from tests.support.invoke import invoke
from tests.support.mail import html_of, saved_mail, text_of
from tests.support.results import concluded, known, leaking, process, run, save, workload


def test_it_shows_in_every_report_as_known(tmp_path):
    result = concluded(leaking(), known=[known()])
    check = result.workloads[0].processes[0].checks[1]
    assert (exit_code_of(result), check.status, check.known) == (0, "fail", known())
    write_reports(result, save(result, tmp_path))
    mail = saved_mail(tmp_path)
    files = [(tmp_path / name).read_text() for name in ("index.html", "summary.md", "junit.xml")]
    printed = invoke("report", tmp_path).out
    for text in (*files, text_of(mail), html_of(mail), printed):
        assert "It is known, up to 300MB/h and until 2027-02-01 (https://example.org/412)" in " ".join(text.split())
    assert "\nKNOWN " in printed and "passed" not in printed
    assert [child.tag for case in ElementTree.fromstring(files[2]).iter("testcase") for child in case] == [
        "system-out",
        "skipped",
    ]


@pytest.mark.parametrize(
    ("entry", "code", "words"),
    [
        (known(until=date(2026, 12, 1)), 0, "It is known, up to"),
        (known(until=date(2026, 11, 30)), 1, "only until 2026-11-30"),
        (known(200), 1, "only up to 200MB/h"),
        (known(per="request"), 1, "no rate to set against"),
        (known(check="client.memory.growth"), 1, ""),
        (known(check="server.fds.growth"), 1, ""),
        (known(workload="other"), 1, ""),
    ],
)
def test_it_excuses_one_check_up_to_a_rate_and_until_a_date(entry, code, words):
    outline = Outline(result := concluded(leaking(), known=[entry]))
    (problem,) = outline.problems + outline.known
    assert (exit_code_of(result), words in " ".join(row.text for row in problem.rows)) == (code, True)


def test_it_hides_no_other_failure_doubt_or_abort():
    def status_beside(*others, **fields):
        (server,) = leaking().processes
        return concluded(workload(processes=[server, *others], **fields), known=[known()]).status

    assert status_beside(process("client", "fail")) == status_beside(ending=Ending.ABORTED) == "fail"
    assert status_beside(process("client", "inconclusive")) == "inconclusive"


@pytest.mark.parametrize(("other", "removable"), [("pass", 1), ("inconclusive", 0), ("fail", 0)])
def test_it_can_be_removed_once_it_passes_wherever_it_applies(other, removable):
    entries = [known(workload=f"serve[{protocol}]") for protocol in ("http", "grpc")]
    result = concluded(workload("serve[http]"), workload("serve[grpc]", other), known=entries)
    assert len(Outline(result).removable) == removable


@pytest.mark.parametrize(
    ("base", "new", "code"),
    [
        (concluded(leaking(100)), concluded(leaking(120)), 0),
        (concluded(leaking(100)), concluded(leaking(1000)), 1),
        (concluded(workload()), concluded(leaking()), 1),
        (concluded(leaking()), concluded(leaking(), leaking(name="other")), 1),
        (concluded(leaking(), name="Another scenario"), concluded(leaking()), 1),
        (concluded(leaking(290), known=[known()]), concluded(leaking(310), known=[known()]), 1),
        (concluded(leaking(), known=[known()]), concluded(leaking(), known=[known(until=date(2020, 1, 1))]), 0),
        (run(workload("a", "error"), workload()), run(workload("a", "error"), workload()), 0),
        (run(workload("a"), workload()), run(workload("a", "error"), workload()), 3),
        (run(workload(status="error")), run(workload(status="error")), 3),
        (run(leaking()), run(leaking(), reason="Shard 2 of 2 is missing.", status="error"), 3),
    ],
)
def test_against_a_baseline_only_what_is_new_or_worse_fails(tmp_path, base, new, code):
    add_to_history(base, path := tmp_path / "history.sqlite")
    before = path.read_bytes()
    assert (exit_code_of(compare_with_baseline(new, path)), path.read_bytes()) == (code, before)


def test_a_baseline_that_is_missing_excuses_nothing(tmp_path):
    result = compare_with_baseline(concluded(leaking()), tmp_path / "none")
    assert (exit_code_of(result), "every failure counts" in result.notes[0]) == (1, True)


SCENARIO = """\
workloads:
  - name: shop
    matrix: {m: [a, b]}
    clients: [{name: api, command: api, replicas: 2, checks: {memory: {peak: 1GB}}}]
"""
ENTRY = {"check": "api.memory.growth", "up_to": "5MB/h", "until": "2027-02-01", "reason": "ticket 412"}


def flow(**changes):
    return "{" + ", ".join(f"{key}: {value}" for key, value in (ENTRY | changes).items() if value) + "}"


def test_an_entry_changes_no_digest_and_a_file_gives_the_same(tmp_path):
    (plain := tmp_path / "s.yaml").write_text(SCENARIO)
    (own := tmp_path / "own.yaml").write_text(f"name: s\n{SCENARIO}    known: [{flow()}]\n")
    (file := tmp_path / "known.yaml").write_text(f"- {flow(workload='shop')}\n")
    plans = load_plan(own), load_plan(plain, known=file)
    assert digest_of_plan(plans[0]) == digest_of_plan(load_plan(plain))
    entries = [[entry for each in plan.workloads for entry in each.known] for plan in plans]
    assert entries[0] == entries[1] and [entry.workload for entry in entries[0]] == ["shop[a]", "shop[b]"]
    assert (entries[0][0].limit, entries[0][0].per) == (pytest.approx(5e6 / 3600), "second")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"check": "api.memroy.growth"}, "has no check"),
        ({"check": "api"}, "excuses one check"),
        ({"check": "api.memory"}, "excuses one check"),
        ({"up_to": "5MB"}, "is not a rate; write a rate such as 5MB/h"),
        ({"check": "api.memory.peak"}, "is not a size"),
        ({"until": "01/02/2027"}, "is not a date"),
        ({"until": "2027-02-30"}, "is not a date"),
        ({"until": None}, '"until" is missing'),
        ({"reason": "''"}, "give the reason"),
        ({"workload": "shpo"}, "there is no workload"),
    ],
)
def test_a_bad_entry_is_named_with_its_line(tmp_path, changes, words):
    (tmp_path / "s.yaml").write_text(SCENARIO)
    (tmp_path / "known.yaml").write_text(f"# Leaks\n- {flow(**{'workload': 'shop'} | changes)}\n")
    with pytest.raises(ScenarioError, match=f"known.yaml:2: .*{words}"):
        load_plan(tmp_path / "s.yaml", known=tmp_path / "known.yaml")


def test_an_entry_may_be_by_the_request_or_for_a_gauge(tmp_path):
    entries = [flow(up_to="200B/request"), flow(check="api.sessions.growth", up_to="10/h")]
    server = "{name: api, command: api, gauges: {sessions: {command: count}}}"
    load = "{name: load, http: 'http://127.0.0.1:1/'}"
    (tmp_path / "s.yaml").write_text(
        f"workloads: [{{name: serve, duration: 1m, servers: [{server}], clients: [{load}],\n"
        f"  known: [{', '.join(entries)}]}}]"
    )
    by_request, gauge = load_plan(tmp_path / "s.yaml").workloads[0].known
    assert (by_request.limit, by_request.per, gauge.limit * 3600) == (200, "request", 10)
    entry = by_request.replace(check="server.memory.growth")
    runs = [concluded(leaking(9000, check={"rate_per_request": rate}), known=[entry]) for rate in (190, 210)]
    assert [exit_code_of(each) for each in runs] == [0, 1]
