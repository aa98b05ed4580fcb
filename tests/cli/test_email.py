import pytest

from harness.model.record import MailSettings
from tests.support.invoke import invoke
from tests.support.mail import html_of, mail_server
from tests.support.results import run, save, workload


@pytest.fixture
def inbox(tmp_path, monkeypatch):
    with mail_server(tmp_path) as inbox:
        for name, value in inbox.environment.items():
            monkeypatch.setenv(name, value)
        yield inbox


def test_it_exits_0_once_the_mail_of_a_failed_run_is_accepted(inbox, tmp_path):
    assert invoke("email", save(run(workload(status="fail")), tmp_path / "run")).code == 0
    assert "cid:" in html_of(inbox.messages[0])


def test_to_replaces_the_scenario_s_recipients_and_when_does_not_hold_it_back(inbox, tmp_path):
    folder = save(run(workload(), email=MailSettings(to=["all@example.org"], when="failure")), tmp_path / "run")
    assert invoke("email", folder, "--to", "a@example.org", "--to", "b@example.org").code == 0
    assert inbox.envelopes[0].rcpt_tos == ["a@example.org", "b@example.org"]


def test_a_refusal_exits_3(inbox, tmp_path):
    inbox.replies["team@example.org"] = ["550 No such user"]
    done = invoke("email", save(run(workload()), tmp_path / "run"))
    assert done.code == 3 and "team@example.org: 550" in done.err


def test_without_a_server_it_exits_2(tmp_path, monkeypatch):
    monkeypatch.delenv("HARNESS_SMTP_URL", raising=False)
    done = invoke("email", save(run(workload()), tmp_path))
    assert done.code == 2 and "HARNESS_SMTP_URL" in done.err
