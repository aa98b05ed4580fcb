"""HTTP, through aiohttp. The users share their connections, as behind a proxy, and each has its own cookies."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from weakref import WeakKeyDictionary

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from harness.load.exchange import Exchange, Failure, GiveUp
from harness.load.hang_ups import calm, reset_when_closed
from harness.load.order import ORIGIN, Order, OrderedStep, fill
from harness.model.work import SAFE_METHODS, WEBSOCKET, refusal_of_body
from harness.text.addresses import is_loopback

_LONGEST_HEADER_BYTES = 1 << 18  # a Content-Security-Policy or a Link can be over aiohttp's own 8 KB
_AS_WRITTEN = "%/:?=&#@+,;$!*'()[]~"
_STREAMS = ("text/event-stream", "application/x-ndjson", "application/jsonl")
_LOGIN_PAGE = re.compile(r"(?<![a-z])((log|sign)[-_]?(in|on|out|off)(?![a-z])|(o?auth(orize|enticate)?|sso)/?$)", re.I)
_ADVICE_ON_A_REDIRECT = (
    "Redirects are not followed. If that is a login page, add `login:` to a scenario, or send a header that "
    "authorizes it; else send the request there. If the redirect is the very answer to test, write "
    "`expect: {location: PATH}`"
)
# What is about to be sent, until it has its connection.
_SENDING: ContextVar[Exchange | None] = ContextVar("sending")


class _Connector(aiohttp.TCPConnector):
    def __init__(self, client: "HttpClient", order: Order, *, verifies: bool) -> None:
        super().__init__(limit=0, force_close=order.keep_alive == 1, ssl=verifies)
        self._client, self._most_uses = client, order.keep_alive
        self.uses: WeakKeyDictionary[Any, int] = WeakKeyDictionary()

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        # aiohttp sends a GET once more when its connection is lost, and would hide a server that drops requests.
        if (exchange := _SENDING.get()) is None:
            raise aiohttp.ServerDisconnectedError
        _SENDING.set(None)
        connection = await super().connect(*arguments, **options)
        assert connection.protocol is not None
        uses = self.uses[connection.protocol] = self.uses.get(connection.protocol, 0) + 1
        self._client.connections += uses == 1
        if exchange.intent.resets:
            reset_when_closed(connection.transport)
        if exchange.intent.hangs_up or exchange.intent.closes or (uses == self._most_uses and not calm.is_set()):
            connection.protocol.force_close()  # once it is released
        exchange.transport = connection.transport
        if exchange.step.method != WEBSOCKET:
            exchange.begin()
        return connection


class HttpClient:
    def __init__(self, order: Order) -> None:
        self.connections = 0
        self._order, self._is_local = order, is_loopback(order.server.hostname or "")
        # A server on this machine has no certificate that anybody has signed.
        self._connector = _Connector(self, order, verifies=not self._is_local)
        self._sessions: dict[int | None, aiohttp.ClientSession] = {}
        self._files: dict[str | None, bytes] = {}

    async def open(self) -> None:
        for path in {Path(step.file) for step in self._order.steps if step.file}:
            try:
                if refusal := refusal_of_body(path):
                    raise GiveUp(f"cannot send its `file:`, since {refusal}")
                self._files[str(path)] = path.read_bytes()
            except OSError as error:
                raise GiveUp(f"cannot read {path}: {error.strerror}. Check `file:`") from None

    def is_safe(self, step: OrderedStep) -> bool:
        return step.method in SAFE_METHODS

    async def send(self, exchange: Exchange) -> None:
        step = exchange.step
        body = (
            fill(step.messages[0], exchange.values).encode(errors="surrogateescape")
            if step.messages
            else self._files.get(step.file)
        )
        with self._sending(exchange) as (session, url, headers):
            async with session.request(
                step.method,
                url,
                headers=headers,
                data=body or None,
                allow_redirects=False,
                auto_decompress=bool(step.contains or step.lacks or step.captures or step.gives or step.room),
            ) as answer:
                exchange.status = str(answer.status)
                if answer.status >= 500:  # uvicorn then closes it unannounced, and the next request would be blamed
                    _retire(answer, exchange)
                exchange.is_stream = answer.headers.get("Content-Type", "").startswith(_STREAMS)
                exchange.objection = None if step.is_made else _objection(exchange, answer)
                if step.captures or "Set-Cookie" in answer.headers:
                    cookies = {each.key: each.value for each in (*session.cookie_jar, *answer.cookies.values())}
                    exchange.named = {"header": answer.headers, "cookie": cookies}
                while piece := await answer.content.readany():  # in pieces, since a body may be of any size
                    exchange.take(piece, is_last=answer.content.at_eof())

    @contextmanager
    def _sending(self, exchange: Exchange) -> Iterator[tuple[aiohttp.ClientSession, URL, dict[str, str]]]:
        url = _url_of(fill(exchange.step.url, exchange.values))
        headers = {name: fill(text, exchange.values) for name, text in exchange.step.headers.items()}
        _SENDING.set(exchange)
        try:
            yield self._sessions.get(exchange.user) or self._new_session(exchange.user, url), url, headers
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _described(error, url) from None

    def _new_session(self, user: int | None, url: URL) -> aiohttp.ClientSession:
        # Like a browser, it sends Secure cookies to this machine over plain HTTP.
        secure = [url.origin().with_scheme(scheme) for scheme in ("http", "ws") if self._is_local]
        jar = aiohttp.CookieJar(unsafe=True, quote_cookie=False, treat_as_secure_origin=secure)
        self._sessions[user] = aiohttp.ClientSession(
            connector=self._connector,
            connector_owner=False,
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar() if user is None else jar,
            max_field_size=_LONGEST_HEADER_BYTES,
            skip_auto_headers=["Accept-Encoding"],
            trust_env=not self._is_local,
        )
        return self._sessions[user]

    def cookies(self) -> Iterator[str]:
        return (cookie.value for session in self._sessions.values() for cookie in session.cookie_jar)

    def forget(self, user: int) -> None:
        if session := self._sessions.get(user):
            session.cookie_jar.clear()

    async def disconnect(self) -> None:
        for protocol in list(self._connector.uses):
            protocol.close()

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()
        await self._connector.close()


def _retire(answer: aiohttp.ClientResponse, exchange: Exchange) -> None:
    if answer.connection and answer.connection.protocol is not None:  # a queue, which is false while it is empty
        answer.connection.protocol.force_close()
    elif exchange.transport:  # the whole answer is here
        exchange.transport.close()


@lru_cache(64)
def _url_of(text: str) -> URL:
    origin = ORIGIN.match(text)
    assert origin is not None
    rest = quote(text[origin.end() :].partition("#")[0], _AS_WRITTEN)
    return URL(origin[0] + (rest if rest[:1] == "/" else f"/{rest}"), encoded=True)


def _objection(exchange: Exchange, answer: aiohttp.ClientResponse) -> Failure | None:
    step, got = exchange.step, f"got HTTP {answer.status}"
    location = answer.headers.get("Location", "") if answer.status // 100 == 3 or step.location else ""
    where, _, query = re.sub(r"(?<=//)[^/]*@|[;#][^?]*", "", location).partition("?")  # the rest may hold a secret
    is_named = exchange.status in step.statuses
    is_good = is_named or (not step.statuses and (answer.status // 100 == 2 or bool(location and step.location)))
    if step.location and is_good:
        if fill(step.location, exchange.values) not in location:
            return Failure(f"{got}, which leads to {{}} and not where `expect` says", where or "no page")
    elif location:
        path = answer.url.path
        comes_back = len(path) > 1 and f"={path}" in unquote(query)
        if not is_good or comes_back or (_LOGIN_PAGE.search(where) and not _LOGIN_PAGE.search(path)):
            return Failure(f"{got}, which leads to {{}}", where, _ADVICE_ON_A_REDIRECT)
        exchange.led_to = where
    elif not is_good:
        advice = "Check the URL and the server's log. `status:` or --status names the statuses to expect"
        if answer.status in (401, 403):
            advice = "Send a header that authorizes it, or check the scenario's `login:` or add one"
        return Failure(f"{got} {{}}", answer.reason or "", advice)
    return None


def _described(error: Exception, url: URL) -> Failure:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = str(getattr(error.certificate_error, "verify_message", error.certificate_error))
        return Failure("did not trust the certificate of {}", f"{url.host} ({why})", "SSL_CERT_FILE names an authority")
    if isinstance(error, aiohttp.ClientSSLError):  # its errno is OpenSSL's, not the system's
        return Failure("could not speak TLS with {}", f"{url.host}:{url.port} ({error.strerror})")
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = os.strerror(error.errno) if error.errno and error.errno > 1 else str(error.os_error)
        return Failure("could not connect to {}", f"{url.host}:{url.port} ({cause})")
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return Failure("lost its connection before the answer")
    return Failure("failed ({})", str(getattr(error, "message", error)) or type(error).__name__)
