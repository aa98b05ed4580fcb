"""Sends the requests of an order, at its rate, and counts the answers."""

import asyncio
import os
import random
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from urllib.parse import quote, urlsplit

import aiohttp
from yarl import URL

from harness.load.messages import KEY, N, Order, OrderedRequest, Tally
from harness.model.network import is_loopback

_TALLY_S = 0.1
# After a pause, no more than this much of the missed requests is made up for.
_MOST_LAG_S = 0.25
# A server without `ready:` gets this long to open its port.
_OPENING_S, _RETRY_S = 5.0, 0.05
# It gives up when so many requests in a row have failed, over this long; sooner if none has ever succeeded.
_HOPELESS_COUNT, _HOPELESS_S, _HOPELESS_AT_FIRST_S = 3, 10.0, 2.0
_LAST_ANSWERS_S = 0.5  # to wait for at the end, since a server may print a traceback for each client that hangs up
_MOST_FAILURES = 20
_EXCERPT_BYTES = 120
_LONGEST_HEADER_BYTES = 1 << 18  # a Content-Security-Policy or a Link can be over aiohttp's own 8 KB
_AS_WRITTEN = "%/:?=&#@+,;$!*'()[]~"


class _Sender:
    """One kind of request, with all that does not vary worked out once."""

    def __init__(self, request: OrderedRequest, order: Order, share: float) -> None:
        self.name, self.method, self.statuses = request.name, request.method, request.statuses or range(200, 300)
        self._keys, self._sent = order.keys, round(order.sent_before * share)
        parts = urlsplit(request.url)
        self._url_text = f"{parts.scheme}://{parts.netloc}" + "".join(
            letter if letter in (N, KEY) else quote(letter, _AS_WRITTEN)
            for letter in (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        )
        self._url = None if _varies(self._url_text) else URL(self._url_text, encoded=True)
        self._headers = request.headers
        self._headers_vary = any(map(_varies, request.headers.values()))
        self._body_text = request.body if request.body and _varies(request.body) else None
        self._body = Path(request.file).read_bytes() if request.file else request.body and request.body.encode()

    def next(self, n: int) -> tuple[URL, dict[str, str], bytes | None]:
        number, key = str(n), str(self._sent % self._keys)
        self._sent += 1

        def filled(text: str) -> str:
            return text.replace(N, number).replace(KEY, key)

        headers = (
            {name: filled(value) for name, value in self._headers.items()} if self._headers_vary else self._headers
        )
        body = filled(self._body_text).encode() if self._body_text else self._body or None
        return self._url or URL(filled(self._url_text), encoded=True), headers, body


def _varies(text: str) -> bool:
    return N in text or KEY in text


class Generator:
    def __init__(self, order: Order, report: Callable[[Tally], None]) -> None:
        """Raises OSError for a body's file."""
        self.tally = Tally()
        self._order, self._report = order, report
        total = sum(request.weight for request in order.requests)
        senders = [(_Sender(each, order, each.weight / total), each.weight) for each in order.requests]
        turns = [sender for sender, weight in senders for _ in range(weight)]
        # The first of each goes in the order written, since a later one may read what an earlier one made.
        rest = turns.copy()
        for sender, _ in senders:
            rest.remove(sender)
        random.Random(0).shuffle(rest)
        self._turns = cycle([*(sender for sender, _ in senders), *rest])
        self._sent = self._failed_in_a_row = self._in_flight = 0
        self._is_over = False
        self._began = self._due = self._last_success = time.monotonic()

    async def run(self, stop: asyncio.Event) -> None:
        order, url = self._order, urlsplit(self._order.requests[0].url)
        is_local = is_loopback(url.hostname or "")
        async with aiohttp.ClientSession(
            # A server on this machine has no certificate that anybody has signed.
            connector=aiohttp.TCPConnector(limit=0, force_close=not order.keep_alive, ssl=not is_local),
            timeout=aiohttp.ClientTimeout(total=order.timeout_s),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_field_size=_LONGEST_HEADER_BYTES,
            skip_auto_headers=["Accept-Encoding"],
            trust_env=not is_local,
        ) as session:
            work = asyncio.ensure_future(self._work(session, url.hostname if is_local else None, url.port))
            stopped = asyncio.ensure_future(stop.wait())
            while not (work.done() or stopped.done() or self.tally.gave_up):
                await asyncio.wait([work, stopped], timeout=_TALLY_S, return_when=asyncio.FIRST_COMPLETED)
                self._take_stock()
            self._is_over, deadline = True, time.monotonic() + _LAST_ANSWERS_S
            while self._in_flight and time.monotonic() < deadline:
                await asyncio.sleep(_RETRY_S)
            if work.done():
                work.result()
            work.cancel()
            stopped.cancel()
            await asyncio.wait([work, stopped])

    async def _work(self, session: aiohttp.ClientSession, local_host: str | None, port: int | None) -> None:
        while local_host and port and time.monotonic() < self._began + _OPENING_S:
            try:
                (await asyncio.open_connection(local_host, port))[1].close()
                break
            except OSError:
                await asyncio.sleep(_RETRY_S)
        self._began = self._due = self._last_success = time.monotonic()
        await asyncio.gather(*(self._send_many(session) for _ in range(self._order.concurrency)))

    async def _send_many(self, session: aiohttp.ClientSession) -> None:
        order = self._order
        while order.count is None or self._sent < order.count:
            sender = next(self._turns)
            url, headers, body = sender.next(order.first_n + self._sent * order.n_step)
            self._sent += 1
            if order.rate:
                now = time.monotonic()
                due, self._due = self._due, max(self._due, now - _MOST_LAG_S) + 1 / order.rate
                if due > now:
                    await asyncio.sleep(due - now)
            if self._is_over:
                return
            self._in_flight += 1
            try:
                async with session.request(
                    sender.method, url, headers=headers, data=body, allow_redirects=False
                ) as answer:
                    excerpt = b""
                    while chunk := await answer.content.readany():  # in pieces, since a body may be of any size
                        excerpt = excerpt or chunk
                if answer.status in sender.statuses:
                    self.tally.done += 1
                    self._failed_in_a_row, self._last_success = 0, time.monotonic()
                else:
                    self._note_failure(f"{sender.name} got HTTP {answer.status} {answer.reason}", excerpt)
            except (aiohttp.ClientError, OSError, ValueError) as error:
                self._note_failure(f"{sender.name} {self._describe(error, url)}")
                await asyncio.sleep(_RETRY_S)
            finally:
                self._in_flight -= 1

    def _describe(self, error: Exception, url: URL) -> str:
        if isinstance(error, TimeoutError):
            return f"got no answer within {self._order.timeout_s:g} s"
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            why = getattr(error.certificate_error, "verify_message", error.certificate_error)
            return f"did not trust the certificate of {url.host} ({why}); SSL_CERT_FILE names a private authority"
        if isinstance(error, aiohttp.ClientSSLError):  # its errno is OpenSSL's, not the system's
            return f"could not speak TLS with {url.host}:{url.port} ({error.strerror})"
        if isinstance(error, aiohttp.ClientConnectorError):
            cause = os.strerror(error.errno) if error.errno and error.errno > 1 else str(error.os_error)
            return f"could not connect to {url.host}:{url.port} ({cause})"
        cause = " ".join(str(getattr(error, "message", error)).split())[:_EXCERPT_BYTES]
        return f"failed ({cause or type(error).__name__})"

    def _note_failure(self, description: str, body: bytes = b"") -> None:
        failures = self.tally.failures
        self.tally.failed += 1
        self._failed_in_a_row += 1
        if description not in failures and len(failures) < _MOST_FAILURES:
            failures[description] = 0
            excerpt = " ".join(body[: 4 * _EXCERPT_BYTES].decode("utf-8", "replace").split())[:_EXCERPT_BYTES]
            print(description + (f": {excerpt}" if excerpt else ""), flush=True)
        if description in failures:
            failures[description] += 1

    def _take_stock(self) -> None:
        now, tally = time.monotonic(), self.tally
        tally.elapsed_s = round(now - self._began, 3)
        patience_s = _HOPELESS_S if tally.done else _HOPELESS_AT_FIRST_S
        is_hopeless = self._failed_in_a_row >= _HOPELESS_COUNT and now - self._last_success >= patience_s
        if is_hopeless and self._order.max_failed < 1:
            tally.gave_up = f"none succeeded for {now - self._last_success:.0f} s" if tally.done else "none succeeded"
        self._report(tally)
