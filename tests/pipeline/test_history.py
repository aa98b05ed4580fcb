"""Real commits, real runs and a real mail server."""

import pytest

from tests.support.mail import html_of, mail_server, text_of
from tests.support.project import HEALTHY, LEAKING, Project

RUN = ("harness", "run", "scenarios/nightly.yaml", "--only", "serve[http]", "--history", "history.sqlite")


@pytest.mark.slow
def test_the_mail_names_the_last_good_and_the_first_bad_commit_and_then_the_fix(tmp_path):
    project, commits, codes = Project(tmp_path / "app"), [], []
    with mail_server(tmp_path) as inbox:
        for program in (HEALTHY, HEALTHY, LEAKING, LEAKING, HEALTHY):
            commits.append(project.commit(program))
            codes.append(project.run(*RUN, "--email", **inbox.environment).returncode)
    assert codes == [0, 0, 1, 1, 0]
    _, _, new, ongoing, fixed = inbox.messages
    good, bad = commits[1:3]
    for message, news in ((new, "New in this run"), (ongoing, "for 2 runs")):
        for body in (text_of(message), html_of(message)):
            assert news in body
            assert f"Last good: {good[:12]}" in body and f"First bad: {bad[:12]}" in body
            assert f"https://git.example/org/app/compare/{good}...{bad}" in body
    assert "memory.mean_max passes again, after 2 bad runs" in text_of(fixed)


def test_a_damaged_history_costs_neither_the_report_nor_the_verdict(tmp_path):
    project = Project(tmp_path / "app")
    project.commit(HEALTHY)
    (project.folder / "history.sqlite").write_text("not a database " * 50)
    done = project.run(*RUN, "--out", "run")
    assert done.returncode == 0 and "is damaged" in done.stdout
    assert "is damaged" in (project.folder / "run/index.html").read_text()
