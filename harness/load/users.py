"""The users of a load: each logs in, takes the steps of a request in order, and keeps what it captures."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol
from urllib.parse import quote, unquote

from harness.load.exchange import Exchange, Failure
from harness.load.hang_ups import HangUps
from harness.load.order import Manner, Order, OrderedRequest, OrderedStep
from harness.text.printing import clip, one_line
from harness.text.secrets import MASK

_EXCERPT_LENGTH = 200
_SHORTEST_ANYWHERE = 6  # a shorter value is masked only as a whole word
_MARKUP = re.compile(r"<(script|style)\b.*?(</\1>|\Z)|<[^>]*(>|\Z)", re.DOTALL | re.IGNORECASE)


class Client(Protocol):
    """A protocol's part."""

    connections: int  # that it has opened

    async def open(self) -> None:
        """Once the server's port is. Raises GiveUp."""

    def is_safe(self, step: OrderedStep) -> bool:
        """Whether it may hang up without being asked to."""

    async def send(self, exchange: Exchange) -> None:
        """Raises Failure."""

    def cookies(self) -> Iterator[str]:
        """The values that any user has."""

    def forget(self, user: int) -> None: ...

    async def disconnect(self) -> None:
        """While no request is open. It can connect again."""

    async def close(self) -> None: ...


class RequestOutcome(NamedTuple):
    last: Exchange
    failure: Failure | None = None
    hung_up: bool = False
    is_checked: bool = False


class Users:
    def __init__(self, order: Order, client: Client) -> None:
        """`client` is open."""
        self._order, self._client = order, client
        self._captured: list[dict[str, str]] = [{} for _ in range(order.concurrency)]
        self._hang_ups: dict[OrderedStep, HangUps] = {}

    async def log_in(self, user: int) -> RequestOutcome:
        values = {"n": str(self._order.first_n + user * self._order.n_step), "key": str(user % self._order.keys)}
        return await self._take(self._order.login, user, values, None, has_cookies=True)

    async def send(
        self, request: OrderedRequest, user: int, values: Mapping[str, str], manner: Manner | None
    ) -> RequestOutcome:
        if request.journey and not self._order.login:
            self._client.forget(user)
        return await self._take(
            request.steps, user, values, manner, has_cookies=bool(request.journey or self._order.login)
        )

    async def _take(
        self,
        steps: Sequence[OrderedStep],
        user: int,
        values: Mapping[str, str],
        manner: Manner | None,
        *,
        has_cookies: bool,
    ) -> RequestOutcome:
        captured, hung_up, is_checked = self._captured[user], False, True
        for step in steps:
            if (hang_ups := self._hang_ups.get(step)) is None:
                hang_ups = self._hang_ups[step] = HangUps(step, self._order, is_safe=self._client.is_safe(step))
            exchange = Exchange(step, user if has_cookies else None, {**captured, **values}, hang_ups.next(manner))
            try:
                await exchange.run(self._client.send(exchange))
                captured.update(exchange.captured())
            except Failure as failure:
                hang_ups.note_failure()
                return RequestOutcome(exchange, failure.with_traceback(None))
            hung_up |= exchange.hung_up
            if exchange.hung_up and not exchange.intent.is_check:
                is_checked = False
            else:  # what was cut short had at least one more piece
                pieces = exchange.pieces + exchange.hung_up
                hang_ups.note_good_answer(exchange.intent, exchange.first_piece_s, pieces, is_stream=exchange.is_stream)
        return RequestOutcome(exchange, None, hung_up, is_checked)

    def shown(self, text: str, exchange: Exchange) -> str:
        """A server's words, without any captured value or cookie, and only then cut short."""
        values = {*self._client.cookies(), *exchange.named.get("cookie", {}).values(), *_captured_in(exchange.values)}
        values.update(*(each.values() for each in self._captured))
        forms = {form for each in values for form in (each, unquote(each), quote(each, ""), json.dumps(each)[1:-1])}
        for form in sorted((form for form in forms if form and form in text), key=len, reverse=True):
            word = re.escape(form) if len(form) >= _SHORTEST_ANYWHERE else rf"(?<![\w.]){re.escape(form)}(?!\w)"
            text = re.sub(word, MASK, text)
        return clip(one_line(_MARKUP.sub(" ", text) if text.lstrip()[:2] == "<!" else text), _EXCERPT_LENGTH)


def _captured_in(values: Mapping[str, str]) -> Iterator[str]:
    return (value for slot, value in values.items() if slot.startswith("captured."))
