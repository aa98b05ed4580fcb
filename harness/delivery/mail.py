"""The outlet that mails a run's summary."""

from collections.abc import Sequence
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path
from typing import ClassVar, Self

from harness.delivery import smtp
from harness.delivery.addresses import envelope
from harness.delivery.outlet import Destinations, Receipt
from harness.model.record import RunFacts
from harness.model.result import RunResult
from harness.model.status import Status
from harness.reporter.charts.gallery import Gallery
from harness.reporter.content.news import is_due, why_not_due
from harness.reporter.content.outline import Outline
from harness.reporter.render.mail import compose
from harness.reporter.write import MAIL


class MailOutlet:
    secret_variables: ClassVar[tuple[str, ...]] = ("HARNESS_SMTP_PASSWORD", "HARNESS_SMTP_URL")

    @classmethod
    def asked_for(cls, destinations: Destinations) -> Self | None:
        return cls() if destinations.email else None

    def check(self, run: RunFacts) -> None:
        envelope(run.email, smtp.server_from_environment().user)

    def send(self, run: RunResult, folder: Path) -> Receipt:
        if run.email and not is_due(run, run.email.when):
            return Receipt(f"No mail was sent: {why_not_due(run.email.when)}.")
        return send_mail(run, folder, message=_saved_mail(folder))


def send_mail(run: RunResult, folder: Path, *, to: Sequence[str] = (), message: EmailMessage | None = None) -> Receipt:
    """Composes the mail afresh unless it is given, so that it also goes out when the disk is full."""
    server = smtp.server_from_environment()
    troubled = (each for each in run.workloads if each.status not in (Status.PASS, Status.SKIPPED))
    owners = [] if to else [owner for workload in troubled for owner in workload.owner]
    addresses = envelope(run.email, server.user, to, owners)
    if message is None:
        outline = Outline(run)
        message = compose(outline, Gallery(outline, folder))
    if problems := smtp.send(message, addresses, server):
        last = f"{problems[-1]} The run is kept; `harness email {folder}` sends it again."
        return Receipt(problems=(*problems[:-1], last))
    return Receipt(f"Mailed to {', '.join(address.addr_spec for address in addresses.recipients)}")


def _saved_mail(folder: Path) -> EmailMessage | None:
    try:
        return message_from_bytes((folder / MAIL).read_bytes(), policy=policy.SMTP)
    except OSError:
        return None
