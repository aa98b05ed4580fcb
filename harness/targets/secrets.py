"""Keeps secrets out of the run's folder: values that a scenario takes from the environment, and those it inherits."""

import html
import json
import os
import re
import shlex
from base64 import b64encode
from collections.abc import Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

# Replacing "1" or "true" everywhere would ruin a log, and hide nothing.
_SHORTEST = 6
_SHORTEST_LINE = 16  # of a key that spans several, which a logger may print one by one
_SECRET_NAME = re.compile(
    r"SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|API_?KEY|WEBHOOK|(TOKENS?|[^A-Z]KEYS?|[^A-Z]PASS|[^A-Z]PWD)(?![A-Z])"
    r"|(?<![A-Z])(AUTH|AUTHORIZATION|COOKIE|DSN|PAT)$"
)
_NAMES_A_PLACE = re.compile(r"_(FILE|PATH|DIR|SOCK|NAME|TYPE)$|^(MAX|MIN|NUM)_")
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s]+)@")


def secrets_among(variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each by the slot that would name it. A variable is secret if its name says so, or it is a URL with a password."""
    for name, value in variables.items():
        is_path = value.startswith("/") and os.path.exists(value)
        if _SECRET_NAME.search(name.upper()) and not _NAMES_A_PLACE.search(name.upper()) and not is_path:
            yield f"env.{name}", value
        for password in _PASSWORD_IN_URL.findall(value):
            yield from ((f"env.{name}", password), (f"env.{name}", unquote(password)))


def _forms_of(value: str) -> set[str]:
    """As programs print it."""
    data = os.fsencode(value)
    quoted = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value), ascii(value), repr(data)[1:])
    escaped = {text[1:-1] for text in quoted}
    escaped |= {json.dumps(text)[1:-1] for text in escaped} | {json.dumps(value)[1:-1].replace("/", "\\/")}
    escaped |= {
        value.replace("\\", "\\\\").replace("'", "\\'"),
        value.replace("'", "'\\''"),
        shlex.quote(value).strip("'"),
    }
    encoded = {quote(data), quote(data, safe=""), quote_plus(data), html.escape(value), html.escape(value, quote=False)}
    lines = {line for line in map(str.strip, value.splitlines()) if len(line) >= _SHORTEST_LINE}
    return {value, value.strip(), b64encode(data).decode().rstrip("="), *escaped, *encoded, *lines}


class Secrets:
    def __init__(self, by_slot: Mapping[str, str]) -> None:
        """The secrets of our own environment are added to these."""
        slots = {
            form: f"${{{{ {slot} }}}}"
            for slot, value in (*secrets_among(os.environ), *by_slot.items())
            if len(value) >= _SHORTEST
            for form in _forms_of(value)
            if len(form) >= _SHORTEST
        }
        self._texts = sorted(slots.items(), key=lambda item: -len(item[0]))
        self._bytes = [(os.fsencode(value), slot.encode("utf-8", "replace")) for value, slot in self._texts]

    def redact(self, text: str) -> str:
        for value, slot in self._texts:
            text = text.replace(value, slot)
        return text

    def redact_stream(self, data: bytes) -> tuple[bytes, bytes]:
        """What can be written now, and an end that may be the start of a secret."""
        for value, slot in self._bytes:
            data = data.replace(value, slot)
        end = len(data)
        for value, _ in self._bytes:
            start = data.find(value[:1], max(len(data) - len(value) + 1, 0), end)
            while start >= 0 and not value.startswith(data[start:]):
                start = data.find(value[:1], start + 1, end)
            end = end if start < 0 else start
        return data[:end], data[end:]
