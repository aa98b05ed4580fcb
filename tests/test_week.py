"""A real repository through a team's week, by the action's own steps, with a real mail server and a webhook."""

import re

import pytest

from harness.store.run_folder import load_result
from tests.support.actions import Job, github_api, pull_request_event
from tests.support.chat import webhook
from tests.support.invoke import invoke
from tests.support.mail import mail_server, text_of
from tests.support.project import Project

NAME = "memory-growth-scenarios-nightly"
SCENARIO = """\
name: Shop
cadence: nightly
sampling: {interval: 10ms}
email: {when: always}
notify: {when: change}
workloads:
  - name: orders
    rounds: {count: 30, marker: done}
    clients: [{name: app, command: "${{ python }} ../app.py"}]
"""
KNOWN = """\
    known:
      - {check: app.memory.growth, up_to: 1MB/round, until: 2999-01-01, reason: "@all see #412"}
"""
PROGRAM = """\
import os, time
assert not {{"HARNESS_NOTIFY_URLS", "GITHUB_TOKEN"}} & set(os.environ)
kept = []
for _ in range(30):
    kept.append(b"x" * {})
    time.sleep(0.04)
    print("done", flush=True)
"""


@pytest.mark.slow
def test_a_week(tmp_path):
    project = Project(tmp_path / "shop")
    with github_api(tmp_path) as github, mail_server(tmp_path) as inbox, webhook() as (chat, notices):
        settings = inbox.environment | {"HARNESS_NOTIFY_URLS": f"json://{chat}/s3cret-hook"}
        commits = []

        def night(leak_bytes, known="", event=None):
            """The exit code, the verdict and the news in the mail's subject, and the notice's text."""
            (project.folder / "scenarios/nightly.yaml").write_text(SCENARIO + known)
            commits.append(project.commit(PROGRAM.format(leak_bytes))[:7])
            github.run_id += 1
            inbox.envelopes.clear()
            notices.clear()
            night.job = job = Job(github, project.folder, settings | (event or {}), scenario="scenarios/nightly.yaml")
            (folder,) = github.kept(NAME)
            assert not any(b"s3cret-hook" in path.read_bytes() for path in folder.rglob("*") if path.is_file())
            assert len(github.kept(f"{NAME}-history")) == (0 if event else 1), job.log
            beginning = f" Shop Memory Growth Nightly Summary: {load_result(folder).started:%Y-%m-%d}"
            subjects = [message["Subject"] for message in inbox.messages]
            assert [each["title"] for each in notices] in ([], subjects)
            return job.code, "".join(subjects).replace(beginning, ""), "".join(each["message"] for each in notices)

        code, subject, notice = night(0)
        assert (code, subject, notice.splitlines()[0]) == (0, "[PASS]", "orders passed.")

        code, subject, notice = night(400_000)
        assert code == 1 and re.fullmatch(rf"\[FAIL\] - app keeps \d+ KB a round, since {commits[1]}", subject)
        assert subject.partition(" - ")[2] in notice and f"{commits[0]}..{commits[1]}" in notice
        assert notice.endswith(f"https://git.localhost/org/app/actions/runs/{github.run_id}")

        code, subject, notice = night(400_000, KNOWN)
        assert (code, subject) == (0, "[PASS] - 1 known leak")
        assert "up to 1MB/round and until 2999-01-01" in notice and "@all" not in notice
        assert "| KNOWN | orders | app |" in night.job.summary.read_text()

        code, subject, notice = night(4_000_000, KNOWN)
        assert code == 1 and subject.endswith(f" MB a round, worse since {commits[3]}")
        assert "but only up to 1MB/round" in text_of(inbox.messages[0]) and f"{commits[2]}..{commits[3]}" in notice

        code, subject, notice = night(4_000_000, KNOWN)
        assert (code, notice) == (1, "") and subject.endswith(f" MB a round, since {commits[1]}")

        # A pull request is not blamed for main's leak, but its second push is for making that worse.
        event = pull_request_event(tmp_path)
        assert night(4_000_000, KNOWN, event) == (0, "", "")
        assert "Nothing is new or worse" in github.comments[0]["body"] and "::error" not in night.job.log
        assert night(10_000_000, KNOWN, event) == (1, "", "")
        (comment,) = (each["body"] for each in github.comments)
        assert f"worse since {commits[6]}" in comment and "@all" not in comment and "#412" not in comment

        code, subject, notice = night(0, KNOWN)
        assert (code, subject) == (0, f"[PASS] - 1 fixed ({commits[4]}..{commits[7]})")
        assert "after 4 bad runs" in notice and "can be removed" in notice

    assert invoke("history", night.job.outputs["history"], "--out", tmp_path / "site").code == 0
    page = (tmp_path / "site/index.html").read_text()
    assert "Nothing fails" in page and "6 runs" in page
