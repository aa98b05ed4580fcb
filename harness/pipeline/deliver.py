"""Mailing and uploading a finished run."""

import sys
from collections.abc import Sequence
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path

from harness.delivery import smtp
from harness.delivery.addresses import envelope
from harness.delivery.upload import check_store
from harness.delivery.upload import upload as upload_folder
from harness.model.errors import HarnessError
from harness.model.result import MailSettings, RunResult
from harness.model.status import Exit


def check_delivery(*, email: bool, mail: MailSettings | None, upload: str | None) -> None:
    """Before the run, so that hours of it do not end in a missing setting."""
    if email:
        envelope(mail, smtp.server_from_environment().user)
    if upload is not None:
        check_store(upload)


def deliver(result: RunResult, folder: Path, *, email: bool, upload: str | None) -> list[str]:
    """The problems, as sentences. Neither kind of delivery costs the other."""
    problems = []
    if email and result.email and result.email.when == "failure" and result.exit_code == Exit.OK:
        _say("No mail was sent: nothing failed, and the scenario says `when: failure`.")
    elif email:
        try:
            problems += send_mail(result, folder, message=_saved_mail(folder))
        except HarnessError as error:
            problems.append(str(error))
    if upload is not None:
        try:
            _say(f"Uploaded to {upload_folder(folder, upload, result.id)}")
        except HarnessError as error:
            problems.append(str(error))
    return problems


def send_mail(
    result: RunResult, folder: Path, *, to: Sequence[str] = (), message: EmailMessage | None = None
) -> list[str]:
    """Composes the mail afresh unless it is given, so that it also goes out when the disk is full."""
    from harness.reporter.gallery import Gallery
    from harness.reporter.mail import compose
    from harness.reporter.outline import Outline

    server = smtp.server_from_environment()
    addresses = envelope(result.email, server.user, to)
    if message is None:
        outline = Outline(result)
        message = compose(outline, Gallery(outline, folder))
    if problems := smtp.send(message, addresses, server):
        return [*problems[:-1], f"{problems[-1]} The run is kept; `harness email {folder}` sends it again."]
    _say(f"Mailed to {', '.join(address.addr_spec for address in addresses.recipients)}")
    return []


def _saved_mail(folder: Path) -> EmailMessage | None:
    from harness.reporter.write import MAIL

    try:
        return message_from_bytes((folder / MAIL).read_bytes(), policy=policy.SMTP)
    except OSError:
        return None


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
