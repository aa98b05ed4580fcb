"""The list of outlets, and delivery through those that are asked for."""

from pathlib import Path

from harness.delivery.chat import ChatOutlet
from harness.delivery.mail import MailOutlet
from harness.delivery.outlet import Destinations, Outlet, Receipt
from harness.delivery.upload import UploadOutlet
from harness.model.errors import HarnessError
from harness.model.record import RunFacts
from harness.model.result import RunResult

OUTLETS: tuple[type[Outlet], ...] = (MailOutlet, ChatOutlet, UploadOutlet)
SECRET_VARIABLES = tuple(name for kind in OUTLETS for name in kind.secret_variables)


def check_delivery(run: RunFacts, destinations: Destinations) -> None:
    for outlet in _asked_for(destinations):
        outlet.check(run)


def deliver(run: RunResult, folder: Path, destinations: Destinations) -> list[Receipt]:
    """No outlet's failure costs another."""
    receipts = []
    for outlet in _asked_for(destinations):
        try:
            receipts.append(outlet.send(run, folder))
        except HarnessError as error:
            receipts.append(Receipt(problems=(str(error),)))
    return receipts


def _asked_for(destinations: Destinations) -> list[Outlet]:
    return [outlet for kind in OUTLETS if (outlet := kind.asked_for(destinations))]
