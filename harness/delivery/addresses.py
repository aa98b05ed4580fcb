"""Who sends the mail, and who gets it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from email.errors import MessageError
from email.headerregistry import Address
from email.policy import default
from itertools import chain

import idna

from harness.model.errors import InputError
from harness.model.record import MailSettings

_DOMAIN = re.compile(r'(?<=@)[^\s@<>,;"()]+(?=>|\s*(?:,|$))')


@dataclass(frozen=True)
class Envelope:
    sender: Address
    recipients: tuple[Address, ...]


def envelope(
    mail: MailSettings | None, login: str | None, to: Sequence[str] = (), also: Sequence[str] = ()
) -> Envelope:
    """`to` wins over the scenario, and that over the environment. A login that is an address can be the sender."""
    mail = mail or MailSettings()
    entries = to or mail.to or [os.environ.get("HARNESS_EMAIL_TO", "")]
    recipients = tuple(address for entry in entries for address in _parse(entry))
    if not recipients:
        raise InputError(
            "The mail has no recipient. Add `email: {to: [ADDRESS]}` to the scenario, or set HARNESS_EMAIL_TO."
        )
    sender = (
        mail.sender or os.environ.get("HARNESS_EMAIL_FROM", "").strip() or (login if login and "@" in login else "")
    )
    senders = _parse(sender)
    if len(senders) != 1:
        raise InputError(
            "The mail needs one sender. Add `email: {from: ADDRESS}` to the scenario, or set HARNESS_EMAIL_FROM."
        )
    everyone = {
        address.addr_spec.lower(): address for address in (*chain.from_iterable(map(_parse, also)), *recipients)
    }
    return Envelope(senders[0], tuple(sorted(everyone.values(), key=lambda address: address not in recipients)))


def _parse(text: str) -> tuple[Address, ...]:
    """Addresses with commas between them, each bare or as `Name <address>`."""
    if not (text := text.strip().strip(",")):
        return ()
    try:
        # Every server takes a domain in its ASCII form, and only some take it in another.
        text = _DOMAIN.sub(
            lambda domain: domain[0] if domain[0].isascii() else idna.encode(domain[0], uts46=True).decode(), text
        )
        header = default.header_factory("To", text)
        addresses: tuple[Address, ...] = header.addresses
        whole = text.isprintable() and not header.defects and all(a.username and a.domain for a in addresses)
    except (ValueError, IndexError, AttributeError, MessageError):  # the parser raises all of these on odd input
        whole = False
    if not whole:
        raise InputError(f"{text!r} is not a mail address. Write it as team@example.org, with commas between several.")
    return addresses
