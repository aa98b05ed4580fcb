import json

import pytest

from harness.text.units import MB
from tests.support.awkward import awkward_run
from tests.support.invoke import invoke
from tests.support.results import FINDING, MACHINE, concluded, control, known, leaking, process, run, save, workload


@pytest.fixture
def compare(tmp_path):
    def run_both(base, new, *options):
        folders = save(base, tmp_path / "base"), save(new, tmp_path / "new")
        return invoke("compare", *folders, "--out", tmp_path / "out", *options)

    return run_both


@pytest.mark.parametrize(
    ("base", "new", "code", "words"),
    [
        ("pass", "pass", 0, "Nothing got worse"),
        ("pass", "fail", 1, FINDING.message),
        ("inconclusive", "fail", 1, "server keeps 240 MB an hour"),
        ("fail", "fail", 0, "Fails in both runs: serve / server: memory.growth"),
        ("fail", "pass", 0, "Fixed: serve / server: memory.growth"),
        ("pass", "error", 3, "KeyError"),
        ("error", "pass", 3, "no figures to compare"),
    ],
)
def test_the_exit_code_says_whether_the_new_run_is_worse(compare, base, new, code, words):
    done = compare(run(workload(status=base)), run(workload(status=new)))
    assert done.code == code and words in done.out


@pytest.mark.parametrize(
    ("base_mb", "new_mb", "options", "code"),
    [
        (100, 109, (), 0),
        (100, 112, (), 1),
        (100, 50, (), 0),
        (5, 6, (), 0),
        (100, 112, ("--margin", "150%"), 0),
        (100, 109, ("--margin", "5MB"), 1),
        (100, 100, ("--margin", "5"), 2),
    ],
)
def test_a_level_may_rise_by_the_margin(compare, base_mb, new_mb, options, code):
    done = compare(run(workload(level=base_mb * MB)), run(workload(level=new_mb * MB)), *options)
    assert done.code == code and ("more than" in done.out or "not a margin" in done.err)


def test_a_peak_counts_by_itself(compare):
    spiky = workload()
    stats = spiky.processes[0].stats
    stats["memory"] = stats["memory"].replace(max=300 * MB)
    done = compare(run(workload()), run(spiky))
    assert done.code == 1 and "102 MB to 300 MB (+194%)" in done.out


@pytest.mark.parametrize(("is_http_client", "code"), [(True, 0), (False, 1)])
def test_the_harness_s_own_client_is_not_compared(compare, is_http_client, code):
    def with_client(level):
        client = process("load", level=level).replace(role="client", checks=[], is_http_client=is_http_client)
        return run(workload(processes=[process(), client]))

    assert compare(with_client(20 * MB), with_client(40 * MB)).code == code


def test_a_control_counts_only_by_its_outcome(compare):
    assert "control was missed" in compare(run(control()), run(control(caught=False))).out


def test_the_page_overlays_the_curves(compare, tmp_path):
    compare(run(workload()), run(workload(status="fail")))
    page = (tmp_path / "out/index.html").read_text()
    assert page.count('<svg class="plot"') == page.count('<path class="base"') == page.count('<path class="curve"') == 1


def test_what_is_unlike_or_not_compared_is_said(compare):
    other = MACHINE.model_copy(update={"cores": 64})
    out = compare(run(workload(), workload("gone")), run(workload(settings="longer"), machine=other)).out
    assert "another machine" in out and "other settings for: serve" in out and "gone / server" in out


def test_two_analyzed_files_are_compared_whatever_their_names(compare):
    base, new = (
        run(workload(n, processes=[process(n, role="process", level=mb * MB)])) for n, mb in (("a", 50), ("b", 90))
    )
    assert compare(base, new).code == 1


def test_runs_of_different_scenarios_are_bad_input(compare):
    done = compare(run(workload("a")), run(workload("b")))
    assert done.code == 2 and "no workload in common" in done.err


def test_users_text_stays_text(compare, tmp_path):
    done = compare(awkward_run(), awkward_run())
    assert "##[" not in done.out and "<img" not in (tmp_path / "out/index.html").read_text()


def compared(tmp_path, base, new):
    folders = [save(each, tmp_path / name) for name, each in (("base", base), ("new", new))]
    done = invoke("compare", *folders, "--json", "--out", tmp_path / "out")
    return done.code, json.loads(done.out), (tmp_path / "out/summary.md").read_text()


def test_a_leak_that_got_faster_is_worse(tmp_path):
    code, document, summary = compared(tmp_path, run(leaking(106)), run(leaking(1440)))
    (worse,) = document["worse"]
    assert (code, worse["check"], worse["per"], worse["after"]) == (1, "memory.growth", "second", 400_000)
    assert (
        "server keeps 1.44 GB an hour, which is worse (from 0000000 to" in summary
        and "from 106 MB an hour to 1.44 GB an hour" in summary
    )


def test_a_faster_runner_is_no_news_though_it_raises_the_level(tmp_path):
    base = run(leaking(100, check={"rate_per_request": 400}))
    new = run(leaking(500, check={"rate_per_request": 420}))
    (server,) = new.workloads[0].processes
    new.workloads[0].processes[0] = server.replace(stats=process(status="fail", level=300e6).stats)
    code, document, _ = compared(tmp_path, base, new)
    assert (code, len(document["still_failing"]), document["figures"][0]["new"]["rate"]) == (0, 1, 420)


def test_an_error_that_became_a_failure_is_not_fixed(tmp_path):
    code, document, _ = compared(tmp_path, run(workload(status="error")), run(leaking()))
    assert (code, document["fixed"], len(document["newly_failing"])) == (1, [], 1)


def test_a_known_leak_is_listed_as_known(tmp_path):
    code, document, summary = compared(tmp_path, run(workload()), concluded(leaking(), known=[known()]))
    assert (code, len(document["known"]), "| KNOWN |" in summary) == (0, 1, True)


def test_what_got_worse_comes_before_an_error_that_both_runs_have(tmp_path):
    base, new = (run(each, workload("export", "error"), day=day) for day, each in enumerate([workload(), leaking()]))
    code, document, _ = compared(tmp_path, base, new)
    assert (code, document["headline"]) == (3, "server in serve keeps 240 MB an hour (from 0000000 to 0001000)")


def test_one_sample_of_descriptors_is_not_worse(tmp_path):
    def with_peak(peak):
        server = process()
        descriptors = server.stats["memory"].replace(min=4, mean=9, level=9, max=peak)
        return run(workload(processes=[server.replace(stats=server.stats | {"fds": descriptors})]))

    assert compared(tmp_path, with_peak(9), with_peak(40))[0] == 0
