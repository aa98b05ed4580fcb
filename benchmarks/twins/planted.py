"""Usage: python planted.py healthy|leak SECONDS lru|labels|tasks|handlers|untracked|closure|buffer

Common ways for Python code to keep memory. `labels` needs prometheus_client.
"""

import asyncio
import functools
import logging
import sys
import time

leak, seconds, kind = sys.argv[1] == "leak", float(sys.argv[2]), sys.argv[3]
SEEN, RECENT, LOG = {}, {}, bytearray()
if kind == "labels":
    from prometheus_client import Histogram

    LATENCY = Histogram("latency", "Seconds", ["path"])


class Order:
    def __init__(self, n):
        self.lines = [n] * 100

    @functools.lru_cache(maxsize=None if leak else 100)
    def total(self):
        return sum(self.lines)


def recorder():
    history = []

    def record(n):
        history.append([n] * 50)
        if not leak:
            history.clear()

    return record


record = recorder()


async def wait_for(event, payload):
    await event.wait()


async def main():
    never, start, n = asyncio.Event(), time.monotonic(), 0
    while (t := time.monotonic() - start) < seconds:
        while n < t * 100:
            n += 1
            RECENT[n] = [n] * 20  # a bounded cache, in every case
            RECENT.pop(n - 200, None)
            if kind == "lru":
                Order(n).total()
            elif kind == "labels":
                LATENCY.labels(f"/orders/{n}" if leak else "/orders/:id").observe(0.1)
            elif kind == "tasks":
                task = asyncio.create_task(wait_for(never, bytes(500)))
                if not leak:
                    task.cancel()
            elif kind == "handlers":
                logging.getLogger("shop").addHandler(handler := logging.StreamHandler())
                if not leak:
                    logging.getLogger("shop").removeHandler(handler)
            elif kind == "untracked":
                SEEN[f"{n if leak else n % 50:0500}"] = n
            elif kind == "closure":
                record(n)
            elif kind == "buffer":
                LOG.extend(bytes(1000))
                if not leak:
                    LOG.clear()
        await asyncio.sleep(0.02)


asyncio.run(main())
