"""Usage: python twin.py healthy|leak SECONDS [BYTES_PER_SECOND] [spike]

A paced shop: 500 requests a second, a fixed model, a bounded cache that turns over, short-lived garbage with cycles.
The leak keeps about 100 KB a second in AUDIT. With `spike`, start-up leaves free space for it to hide in.
"""

import json
import sys
import time

leak, seconds = sys.argv[1] == "leak", float(sys.argv[2])
rate = float(sys.argv[3]) if len(sys.argv) > 3 else 100_000
MODEL = [{"id": i, "name": f"item {i}"} for i in range(100_000)]
CACHE, AUDIT = {}, {}
if "spike" in sys.argv:
    PINS = [f"{i:0150}" for i in range(200_000)][::50]


class Request:
    def __init__(self, n):
        self.rows = json.loads(json.dumps([{"row": n + i} for i in range(5)]))
        self.me = self


start, n, kept = time.monotonic(), 0, 0
while (t := time.monotonic() - start) < seconds:
    while n < t * 500:
        n += 1
        CACHE[n] = Request(n).rows[0]
        CACHE.pop(n - 1000, None)
    while kept * 270 < t * rate:
        kept += 1
        AUDIT[kept] = f"{kept:0150}"  # LEAK: allocated here
        if not leak:
            del AUDIT[kept]
    time.sleep(0.02)
