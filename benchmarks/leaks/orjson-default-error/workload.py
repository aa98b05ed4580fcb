"""Encode records, some of which the default hook refuses.

Usage: python workload.py SECONDS
"""

import contextlib
import sys
import time

import orjson

ROUNDS = 80
TICK = 0.02  # seconds between steps


def refuse(value):
    raise TypeError("cannot encode")


def step():
    for n in range(20):
        with contextlib.suppress(TypeError):
            orjson.dumps({"id": n, "tags": {n}}, default=refuse)


def main(seconds):
    start = time.monotonic()
    for number in range(1, ROUNDS + 1):
        while time.monotonic() < start + seconds * number / ROUNDS:
            began = time.monotonic()
            step()
            spent = time.monotonic() - began
            time.sleep(max(TICK - spent, spent * 2.5))
        print(f"round {number} done", flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]))
