"""Which request is next, with which values, and when."""

import asyncio
import random
import time
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

from harness.load.order import Order, OrderedRequest

# After a pause, no more than this much of the missed requests is made up for.
_MOST_LAG_S = 0.25


class Pacer:
    def __init__(self, order: Order) -> None:
        self._order, self._sent = order, 0
        self._due: float | None = None
        self._rate = order.rate
        self.take(order.requests)

    def take(self, requests: Sequence[OrderedRequest]) -> None:
        weights = [request.weight for request in requests]
        # The first of each goes in the order written, since a later one may read what an earlier one made.
        rest = [kind for kind, weight in enumerate(weights) for _ in range(weight - 1)]
        random.Random(0).shuffle(rest)
        self._turns = cycle([*range(len(weights)), *rest])
        self._sent_by_kind = [round(self._order.sent_before * weight / sum(weights)) for weight in weights]

    def focus(self, requests: Sequence[OrderedRequest], names: Sequence[str], rate: float) -> None:
        if kinds := [kind for kind, each in enumerate(requests) if each.name in names for _ in range(each.weight)]:
            random.Random(0).shuffle(kinds)
            self._turns, self._rate = cycle(kinds), rate

    def turns(self) -> Iterator[tuple[int, None]]:
        """The index of each request in turn, in no particular manner."""
        return ((kind, None) for kind in islice(self._turns, self._order.count))

    def resume(self) -> None:
        """After a pause that is not to be made up for."""
        self._due = None

    async def values_for(self, kind: int) -> dict[str, str]:
        """For its slots, once it is due."""
        order = self._order
        values = {
            "n": str(order.first_n + self._sent * order.n_step),
            "key": str(self._sent_by_kind[kind] % min(order.keys, order.steered_keys or order.keys)),
        }
        self._sent += 1
        self._sent_by_kind[kind] += 1
        if self._rate:
            now = time.monotonic()
            due = self._due or now
            self._due = max(due, now - _MOST_LAG_S) + 1 / self._rate
            if due > now:
                await asyncio.sleep(due - now)
        return values
