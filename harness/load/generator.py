"""Sends the requests of an order through the client of their protocol, until it is done or stopped."""

import asyncio
import json
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from harness.load.counting import Counter
from harness.load.exchange import GiveUp
from harness.load.hang_ups import calm
from harness.load.http import HttpClient
from harness.load.openapi import Callers
from harness.load.order import DRAINED, Manner, Order, Tally
from harness.load.pacing import Pacer
from harness.load.users import Client, Users
from harness.load.websocket import WebSocketClient
from harness.text.addresses import is_loopback
from harness.text.secrets import take_over

_TALLY_S = 0.1
# A server without `ready:` gets this long to open its port.
_OPENING_S, _RETRY_S = 5.0, 0.05
_LAST_ANSWERS_S = 0.5  # to wait for at the end, so that no request hangs up without being meant to
_LONGEST_HOLD_S = 0.5
_POLL_S, _LONGEST_AFTERMATH_S, _A_CONNECTION = 0.002, 2.0, 3
_LOGINS_AT_ONCE = 2  # checking a password is slow on purpose


def _client_for(order: Order) -> Client:
    if order.protocol == "grpc":
        from harness.load.grpc import GrpcClient  # grpcio is an extra

        return GrpcClient(order)
    return WebSocketClient(order) if order.protocol == "websocket" else HttpClient(order)


class Generator:
    def __init__(self, order: Order, report: Callable[[Tally], None]) -> None:
        self._order, self._client, self._report = order, _client_for(order), report
        self._pacer = Pacer(order)
        take_over(order.secrets)
        self._counter: Counter | None = None
        self._in_flight = 0
        self._took_s: dict[int, float] = {}  # the latest whole answer to each request
        self._is_over = False
        self._may_send = asyncio.Event()
        self._may_send.set()
        self._held_until: asyncio.TimerHandle | None = None

    def hold(self) -> None:
        """No request begins until it is released, or for a moment."""
        self.release()
        self._may_send.clear()
        self._held_until = asyncio.get_running_loop().call_later(_LONGEST_HOLD_S, self.release)
        self._tell_if_drained()

    def calm_down(self) -> None:
        if self._counter:  # before, that signal tells of a child of its own
            calm.set()

    def release(self) -> None:
        self._may_send.set()
        if self._held_until:
            self._held_until.cancel()

    def _tell_if_drained(self) -> None:
        if not (self._in_flight or self._may_send.is_set()):
            print(DRAINED, flush=True)

    async def run(self, stop: asyncio.Event) -> None:
        work, stopped = asyncio.ensure_future(self._work()), asyncio.ensure_future(stop.wait())
        while not self._is_over:
            await asyncio.wait([work, stopped], timeout=_TALLY_S, return_when=asyncio.FIRST_COMPLETED)
            self._is_over = self._take_stock() or work.done() or stopped.done()
        deadline = time.monotonic() + _LAST_ANSWERS_S
        while self._in_flight and time.monotonic() < deadline:
            await asyncio.sleep(_RETRY_S)
        self._take_stock()
        work.cancel()
        stopped.cancel()
        await asyncio.wait([work, stopped])
        await self._client.close()
        if not work.cancelled():
            work.result()

    def _take_stock(self) -> bool:
        """Whether it has given up."""
        tally = self._counter.take_stock() if self._counter else Tally()
        tally.connections, self._client.connections = self._client.connections, 0
        self._report(tally)
        return tally.gave_up is not None

    async def _work(self) -> None:
        await self._await_the_port()
        try:
            await self._client.open()
            users = self._users = (Callers if self._order.openapi else Users)(self._order, self._client)
            everyone = range(self._order.concurrency)
            for first in everyone[::_LOGINS_AT_ONCE] if self._order.login else ():
                for outcome in await asyncio.gather(*map(users.log_in, everyone[first : first + _LOGINS_AT_ONCE])):
                    if failure := outcome.failure:
                        why = Counter(self._order, users.shown).describe(outcome.last, failure, is_first=True)
                        raise GiveUp(f"could not log in: {why}. {failure.remedy}")
            if isinstance(users, Callers):
                await self._open_the_api(users)
        except GiveUp as why:
            self._report(Tally(gave_up=str(why)))
            return
        self._counter = Counter(self._order, users.shown)
        self._report(Tally(is_idle=True))
        if self._order.steered_by:
            await self._obey(Path(self._order.steered_by))
        if self._order.focus:
            if not self._order.openapi:  # a request may read what an earlier one made
                await self._send_all(islice(self._pacer.turns(), len(self._order.requests)), 1)
            self._pacer.focus(self._order.requests, *self._order.focus)
        await self._send_all(self._pacer.turns())

    async def _open_the_api(self, users: Callers) -> None:
        """Sends each case once, uncounted, since first calls load code and fill caches. Raises GiveUp."""
        requests, left_out = await users.requests()
        self._pacer.take(requests)
        answered = {}
        turns = iter(sorted(enumerate(requests), key=lambda turn: bool(turn[1].steps[-1].defaults)))

        async def send_many(user: int) -> None:
            for kind, request in turns:
                outcome = await users.send(request, user, await self._pacer.values_for(kind), "plain")
                if not outcome.failure:
                    answered[kind] = request
                elif outcome.last.pieces and len(request.steps) == 1:  # a stream without an end
                    answered[kind] = replace(request, steps=[replace(outcome.last.step, hang_up=1)])
                else:
                    why = outcome.failure.description.format(users.shown(outcome.failure.detail, outcome.last))
                    left_out[request.name] = why

        await asyncio.gather(*map(send_many, range(self._order.concurrency)))
        if not (requests := [answered[kind] for kind in sorted(answered)]):
            why = "; ".join(f"{name}: {why}" for name, why in list(left_out.items())[:3])
            raise GiveUp(f"could send no operation of the spec ({why or 'it has none'})")
        names = {each.name for each in requests}
        self._report(
            Tally(requests=requests, left_out={name: why for name, why in left_out.items() if name not in names})
        )
        self._order = replace(self._order, requests=requests)
        self._pacer.take(requests)

    async def _obey(self, bursts: Path) -> None:
        while True:
            while not bursts.exists():
                await asyncio.sleep(_POLL_S)
            turns = json.loads(bursts.read_bytes())
            bursts.unlink()
            self._pacer.resume()
            # Each burst opens few connections and leaves none, so that they do not pass for what it keeps.
            await self._send_all(iter(turns), math.ceil(len(turns) / _A_CONNECTION))
            await self._client.disconnect()
            self._take_stock()
            self._report(Tally(is_idle=True))

    async def _await_the_port(self) -> None:
        deadline, server = time.monotonic() + _OPENING_S, self._order.server
        while server.port and is_loopback(server.hostname or "") and time.monotonic() < deadline:
            try:
                (await asyncio.open_connection(server.hostname, server.port))[1].close()
                return
            except OSError:
                await asyncio.sleep(_RETRY_S)

    async def _send_all(self, turns: Iterator[tuple[int, Manner | None]], most_users: int | None = None) -> None:
        await asyncio.gather(*(self._send_many(user, turns) for user in range(self._order.concurrency)[:most_users]))

    async def _send_many(self, user: int, turns: Iterator[tuple[int, Manner | None]]) -> None:
        assert self._counter is not None
        for kind, manner in turns:
            values = await self._pacer.values_for(kind)
            if self._is_over:
                return
            await self._may_send.wait()
            began = time.monotonic()
            self._in_flight += 1
            outcome = await self._users.send(self._order.requests[kind], user, values, manner)
            self._in_flight -= 1
            self._tell_if_drained()
            self._counter.count(kind, outcome, took_s := time.monotonic() - began)
            if not outcome.hung_up:
                self._took_s[kind] = took_s
            elif manner:  # a server goes on with a request whose client has left, and a backlog would pass for a leak
                await asyncio.sleep(min(self._took_s.get(kind, 0), _LONGEST_AFTERMATH_S))
            if outcome.failure and outcome.last.status is None:
                await asyncio.sleep(_RETRY_S)
