"""summary.md, junit.xml, the closing lines of a log, and what GitHub Actions is told."""

import io
import re
import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from harness.cli.exit_codes import exit_code_of
from harness.model.finding import Diagnosis
from harness.model.record import Ending, RequestKind
from harness.model.result import WorkloadResult
from harness.model.status import Status
from harness.reporter.content.outline import Outline
from harness.reporter.render.github import publish
from harness.reporter.render.junit import junit
from harness.reporter.render.summary import summary
from harness.reporter.render.terminal import print_summary
from tests.support.awkward import awkward_run
from tests.support.results import FINDING, LEAK_MESSAGE, control, process, run, workload


def outcomes(result):
    cases = ElementTree.fromstring(junit(Outline(result))).iter("testcase")
    return [(case.get("classname"), case.get("name"), case[0].tag) for case in cases]


@pytest.fixture
def github(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "output"))
    return tmp_path


def test_the_summary_puts_failures_before_the_figures():
    text = summary(Outline(run(workload("fine"), workload("serve[http]", "fail"))))
    places = [text.index(part) for part in ("[FAIL]", "keeps 240 MB", FINDING.message, LEAK_MESSAGE, "fine")]
    assert places == sorted(places)


def test_users_text_stays_text_in_markdown():
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(summary(Outline(awkward_run())))
    assert not re.search("<(img|em|a)[ >]", html)
    assert html.count("<h2>") == 1 and "| `tick` *star* [link](https://example.org)" in html


@pytest.mark.parametrize(
    "result",
    [
        run(workload()),
        run(workload(status="fail")),
        run(workload(status="error")),
        run(workload(status="inconclusive")),
        run(workload(status="inconclusive"), strict=True),
        run(control()),
        run(control(caught=False)),
        run(workload(status="fail", processes=[process()], ending=Ending.ABORTED, reason="abort_above was reached.")),
        run(workload(), status=Status.ERROR, reason="The run was cut short."),
        run(workload(status="skipped"), status=Status.ERROR),
    ],
)
def test_junit_is_red_exactly_when_the_run_is(result):
    tags = {tag for *_, tag in outcomes(result)}
    assert (3 if "error" in tags else 1 if "failure" in tags else 0) == exit_code_of(result)


def test_junit_has_a_case_for_each_check_under_a_class_without_stray_dots():
    assert outcomes(run(workload("py3.11", "fail"), workload("busyop", "skipped"))) == [
        ("Inference Server.py3_11", "server: memory.mean_max", "system-out"),
        ("Inference Server.py3_11", "server: memory.growth", "failure"),
        ("Inference Server.busyop", "workload", "skipped"),
    ]


def test_junit_is_well_formed_whatever_a_log_holds():
    root = ElementTree.fromstring(junit(Outline(awkward_run())))
    assert (root.get("errors"), root.get("failures")) == ("1", "1")


def test_a_log_gets_plain_unwrapped_lines_that_end_with_the_report(tmp_path, capsys):
    (tmp_path / "index.html").touch()
    print_summary(run(workload("w" * 70, "fail"), workload("crash", "error")), tmp_path)
    lines = capsys.readouterr().out.splitlines()
    assert lines[lines.index("  Rate: 240 MB an hour.") + 1] == f"  Why: {FINDING.message}"
    assert "    | KeyError: 'model'" in lines
    assert any(line.startswith("FAIL") and "w" * 70 in line and line.endswith("240 MB an hour") for line in lines)
    assert lines[-1] == f"Report: {tmp_path / 'index.html'}"


def test_a_log_cannot_be_given_commands_or_escapes(tmp_path, capsys):
    print_summary(awkward_run(), tmp_path, stderr=True)
    out, err = capsys.readouterr()
    assert out == "" and "forged" in err
    assert not re.search(r"^\s*::|##\[|[\x00\x1b\r]", err, re.MULTILINE)


def test_a_terminal_gets_colour_and_brackets_stay(tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdout", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    print_summary(run(workload("serve[red]", "fail")), tmp_path)
    assert "\x1b[1;31mFAIL" in terminal.getvalue() and "serve[red]" in terminal.getvalue()


def test_workloads_that_never_ran_are_one_problem():
    lost = [WorkloadResult(name=f"w{number}", reason="Its shard is missing.") for number in range(25)]
    titles = [problem.title for problem in Outline(run(*lost, workload(status="fail"))).problems]
    assert titles == ["serve / server: growth of memory", "w0, w1, w2 and 22 more"]


def test_outside_github_actions_nothing_is_published(github, monkeypatch, capsys):
    monkeypatch.delenv("GITHUB_ACTIONS")
    publish(run(workload(status="fail")), github)
    assert capsys.readouterr().out == "" and not list(github.iterdir())


def test_github_gets_a_summary_outputs_and_an_escaped_annotation(github, capsys):
    publish(run(workload("a,b: 5%", "fail"), control()), github)
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith(
        "::error title=a%2Cb%3A 5%25 / server%3A growth of memory::server keeps 240 MB an hour%0ARate"
    )
    assert (github / "output").read_text() == f"status=fail\nfolder={github}\n"
    assert LEAK_MESSAGE in (github / "summary").read_text()


def test_github_s_limits_are_kept_whatever_the_step_wrote_before(github, capsys):
    (github / "summary").write_text("x" * 900_000)
    wordy = process(error="broke", log_tail=("y" * 300 + "\n") * 50)
    publish(run(*[workload(f"w{number}", "error", processes=[wordy]) for number in range(300)]), github)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 10 and "291 more" in lines[-1] and max(map(len, lines)) < 4096
    assert 950_000 < (github / "summary").stat().st_size < 2**20


def test_a_process_that_ran_too_briefly_is_told_of_once():
    brief = process(status="inconclusive")
    brief.checks.extend([brief.checks[1].replace(resource=resource) for resource in ("fds", "threads")])
    (doubt,) = Outline(run(workload(status="inconclusive", processes=[brief]))).doubts
    assert doubt.title == "serve / server: growth of memory, descriptors and threads"


def test_watched_and_analyzed_recordings_are_spoken_of_by_their_own_names():
    files = [process("a.csv", role="process"), process("b.csv", "fail", role="process")]
    outline = Outline(run(workload("recordings", "fail", processes=files)))
    assert (outline.headline, outline.problems[0].title) == ("b.csv keeps 240 MB an hour", "b.csv: growth of memory")


@pytest.mark.parametrize(
    ("judged", "is_hinted"),
    [
        (workload(status="fail", processes=[process(status="fail", command="./serve")]), True),
        (workload(status="fail", processes=[process(status="fail", diagnosis=Diagnosis(message="Done."))]), False),
        (workload(status="fail", processes=[process(status="fail", role="process")]), False),
        (control(), False),
        (workload(), False),
    ],
)
def test_a_failure_points_to_diagnose_where_that_would_help(judged, is_hinted):
    assert ("--diagnose" in summary(Outline(run(judged)))) == is_hinted


def test_a_pass_never_shows_a_rate_above_its_limit():
    noisy = process()
    noisy.checks[1] = noisy.checks[1].replace(value=400, limit=100)
    assert "| under 1.8 MB" in summary(Outline(run(workload(processes=[noisy]))))


def test_the_terminal_says_how_many_kinds_of_request_it_leaves_out(tmp_path, capsys):
    kinds = [RequestKind(name=f"GET /{number}", client="load", done=1) for number in range(200)]
    print_summary(run(workload("api", "pass").replace(requests=kinds, connections=8)), tmp_path)
    said = capsys.readouterr().out
    assert (said.count("GET /"), "... and 180 more, in index.html." in said) == (20, True)
