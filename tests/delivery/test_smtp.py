import socket
from contextlib import ExitStack

import pytest

from harness.delivery import smtp
from harness.delivery.kinds import check_delivery, deliver
from harness.delivery.mail import send_mail
from harness.delivery.outlet import Destinations
from harness.model.errors import InputError
from harness.model.record import MailSettings
from harness.reporter.write import write_reports
from tests.support.mail import PASSWORD, html_of, mail_server, saved_mail
from tests.support.results import run, save, workload


@pytest.fixture(autouse=True)
def no_settings_and_no_pauses(monkeypatch):
    monkeypatch.setattr(smtp, "RETRY_PAUSES_S", (0, 0))
    for name in ("SMTP_URL", "SMTP_PASSWORD", "EMAIL_TO", "EMAIL_FROM"):
        monkeypatch.delenv(f"HARNESS_{name}", raising=False)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    with ExitStack() as stack:

        def start(*arguments, **options):
            inbox = stack.enter_context(mail_server(tmp_path, *arguments, **options))
            for name, value in inbox.environment.items():
                monkeypatch.setenv(name, value)
            return inbox

        yield start


def mail(folder, status="fail", **fields):
    return problems_of(run(workload(status=status), **fields), folder)


def problems_of(result, folder):
    (receipt,) = deliver(result, folder, Destinations(email=True))
    return list(receipt.problems)


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_the_saved_mail_arrives_over_tls_with_a_login(serve, tmp_path, security):
    inbox = serve(security)
    result = run(workload(status="fail"), email=MailSettings(to=["Zoë <a@example.org>"], sender="bot@example.org"))
    write_reports(result, save(result, tmp_path / "run"))
    assert problems_of(result, tmp_path / "run") == []
    (message,) = inbox.messages
    assert inbox.logins == 1
    assert (message["From"], message["To"]) == ("bot@example.org", "Zoë <a@example.org>")
    assert (
        message["Subject"]
        == "[FAIL] Inference Server Memory Growth Weekly Summary: 2026-12-01 - server keeps 240 MB an hour"
    )
    assert message["Date"] and message["Message-ID"].endswith("@example.org>")
    assert html_of(message) == html_of(saved_mail(tmp_path / "run"))
    assert not any(PASSWORD.encode() in path.read_bytes() for path in (tmp_path / "run").glob("*.*"))


def test_a_relay_without_login_may_be_plain(serve, tmp_path, monkeypatch):
    inbox = serve("none")
    monkeypatch.setenv("HARNESS_SMTP_URL", inbox.environment["HARNESS_SMTP_URL"].replace("ci@", ""))
    assert mail(tmp_path) == []
    assert (len(inbox.messages), inbox.logins) == (1, 0)


def test_a_password_is_never_sent_without_tls(serve, tmp_path):
    inbox = serve("none")
    assert "offers no STARTTLS" in mail(tmp_path)[0]
    assert (inbox.messages, inbox.logins) == ([], 0)


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_a_certificate_for_another_name_is_refused(serve, tmp_path, security):
    inbox = serve(security, certified_name="other.example")
    assert "not trusted" in mail(tmp_path)[0]
    assert inbox.logins == 0


def test_a_certificate_of_an_unknown_authority_is_refused(serve, tmp_path, monkeypatch):
    inbox = serve()
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "SSL_CERT_FILE" in mail(tmp_path)[0]
    assert inbox.logins == 0


@pytest.fixture
def postfix(serve, monkeypatch):
    """As Debian sets it up: no login, and a certificate for the machine's name that nobody vouches for."""
    inbox = serve(certified_name="build-7", needs_login=False)
    monkeypatch.delenv("SSL_CERT_FILE")
    return inbox


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_relay_on_this_machine_may_sign_its_own_certificate(postfix, tmp_path, monkeypatch, host):
    monkeypatch.setenv("HARNESS_SMTP_URL", postfix.environment["HARNESS_SMTP_URL"].replace("127.0.0.1", host))
    assert mail(tmp_path) == []
    assert (len(postfix.messages), postfix.logins) == (1, 0)


def test_a_relay_elsewhere_is_verified_whatever_its_name(postfix, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_SMTP_URL", postfix.environment["HARNESS_SMTP_URL"].replace("127.0.0.1", "localhost"))
    monkeypatch.setattr(socket.socket, "getpeername", lambda _: ("192.0.2.1", 25))
    assert "not trusted" in mail(tmp_path)[0]
    assert postfix.messages == []


def test_a_wrong_password_is_named_but_not_shown(serve, tmp_path):
    serve().password = "another"
    (problem,) = mail(tmp_path)
    assert "refused the login" in problem and PASSWORD not in problem


def test_a_password_need_not_be_ascii(serve, tmp_path, monkeypatch):
    serve().password = "pässword"
    monkeypatch.setenv("HARNESS_SMTP_PASSWORD", "pässword")
    assert mail(tmp_path) == []


def test_a_passing_refusal_is_tried_again(serve, tmp_path):
    inbox = serve()
    inbox.replies["DATA"] = ["451 Try later"] * 2
    assert mail(tmp_path) == []
    assert len(inbox.messages) == 1


@pytest.mark.parametrize(("reply", "attempts"), [("451 Try later", 3), ("554 No", 1)])
def test_retries_end_and_a_final_refusal_gets_none(serve, tmp_path, reply, attempts):
    inbox = serve()
    inbox.replies["DATA"] = [reply] * 9
    (problem,) = mail(tmp_path)
    assert reply in problem and f"harness email {tmp_path}" in problem
    assert inbox.logins == attempts


def test_a_refused_recipient_is_reported_and_the_others_get_it_once(serve, tmp_path):
    inbox = serve()
    inbox.replies = {"gone@example.org": ["550 No such user"], "busy@example.org": ["450 Greylisted"]}
    (problem,) = mail(tmp_path, email=MailSettings(to=["a@example.org", "gone@example.org", "busy@example.org"]))
    assert "gone@example.org: 550 No such user" in problem
    assert [envelope.rcpt_tos for envelope in inbox.envelopes] == [["a@example.org"], ["busy@example.org"]]


@pytest.mark.parametrize(("listening", "words"), [(True, "did not answer within"), (False, "cannot talk to")])
def test_a_silent_or_absent_server_is_given_up_on(tmp_path, monkeypatch, listening, words):
    monkeypatch.setattr(smtp, "TIMEOUT_S", 0.2)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()
        monkeypatch.setenv("HARNESS_SMTP_URL", f"smtp://127.0.0.1:{server.getsockname()[1]}")
        assert words in mail(tmp_path, email=MailSettings(to=["a@example.org"], sender="b@example.org"))[0]


@pytest.mark.parametrize(("status", "mails"), [("pass", 0), ("inconclusive", 0), ("fail", 1), ("error", 1)])
def test_when_failure_mails_only_bad_news(serve, tmp_path, status, mails):
    inbox = serve()
    assert mail(tmp_path, status, email=MailSettings(when="failure")) == []
    assert len(inbox.messages) == mails


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("HARNESS_SMTP_URL", "", "needs HARNESS_SMTP_URL"),
        ("HARNESS_SMTP_URL", "127.0.0.1:587", "smtp://user@host:587"),
        ("HARNESS_SMTP_URL", "smtp://ci:secret@127.0.0.1:port", "smtp://user@host:587"),
        ("HARNESS_SMTP_PASSWORD", "", "HARNESS_SMTP_PASSWORD"),
        ("HARNESS_EMAIL_TO", "", "no recipient"),
        ("HARNESS_EMAIL_TO", "team", "not a mail address"),
        ("HARNESS_EMAIL_TO", "a@example.org\nBcc: b@example.org", "not a mail address"),
        ("HARNESS_EMAIL_FROM", "", "one sender"),
    ],
)
def test_a_missing_or_bad_setting_is_found_before_the_run(serve, monkeypatch, variable, value, words):
    serve()
    check_delivery(run(), Destinations(email=True))
    monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=words) as raised:
        check_delivery(run(), Destinations(email=True))
    assert "secret" not in str(raised.value)


def test_a_domain_that_is_not_ascii_blocks_nobodys_mail(serve, tmp_path):
    inbox = serve()  # it has no SMTPUTF8
    assert (
        mail(
            tmp_path, email=MailSettings(to=["Jö <jo@bücher.example>", "team@example.org"], sender="ci@straße.example")
        )
        == []
    )
    (envelope,) = inbox.envelopes
    assert (envelope.mail_from, envelope.rcpt_tos) == (
        "ci@xn--strae-oqa.example",
        ["jo@xn--bcher-kva.example", "team@example.org"],
    )


def test_an_owner_gets_the_mail_only_for_a_problem_of_their_own(tmp_path, monkeypatch):
    result = run(
        workload("a", "fail", owner=["Web <web@example.org>", "team@example.org"]),
        workload("b", owner=["db@example.org"]),
    )
    with mail_server(tmp_path) as inbox:
        for name, value in inbox.environment.items():
            monkeypatch.setenv(name, value)
        send_mail(result, save(result, tmp_path / "run"))
    assert inbox.envelopes[0].rcpt_tos == ["team@example.org", "web@example.org"]
