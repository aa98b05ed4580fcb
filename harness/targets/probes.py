"""Asks whether a server is ready, without holding up the main thread."""

import http.client
import socket
import ssl
import threading
from base64 import b64encode
from collections.abc import Callable
from urllib.parse import unquote, urlsplit

# An answer: None when the server is ready, and else why not.
Question = Callable[[str, float], str | None]


def ask_http(url: str, timeout_s: float) -> str | None:
    """Through no proxy. It asks only whether the server is up, so any certificate will do."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.hostname or "", parts.port, timeout_s)
    if parts.scheme == "https":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(parts.hostname or "", parts.port, timeout=timeout_s, context=context)
    login = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
    try:
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        connection.request("GET", path, headers={"Authorization": f"Basic {login}"} if parts.username else {})
        status = connection.getresponse().status
    finally:
        connection.close()
    return None if 200 <= status < 300 else f"HTTP {status}"


def ask_tcp(address: str, timeout_s: float) -> str | None:
    host, _, port = address.rpartition(":")
    with socket.create_connection((host.strip("[]") or "127.0.0.1", int(port)), timeout_s) as connection:
        # Connecting to a free port on loopback now and then connects a socket to itself.
        return "nothing is listening" if connection.getsockname() == connection.getpeername() else None


QUESTIONS: dict[str, Question] = {"http": ask_http, "tcp": ask_tcp}


class Attempt:
    def __init__(self, question: Question, target: str, timeout_s: float, wake: Callable[[], None]) -> None:
        self.has_ended = False
        self.objection: str | None = "no answer"

        def ask() -> None:
            try:
                self.objection = question(target, timeout_s)
            except (OSError, ValueError, OverflowError, http.client.HTTPException) as error:
                self.objection = getattr(error, "strerror", None) or str(error) or type(error).__name__
            self.has_ended = True
            wake()

        threading.Thread(target=ask, name="probe", daemon=True).start()
