"""Decode messages whose keys fail validation.

Usage: python workload.py SECONDS
"""

import contextlib
import sys
import time

import msgpack

ROUNDS = 80
TICK = 0.02  # seconds between steps


MESSAGE = msgpack.packb({1: "x" * 400})


def step():
    for _ in range(12):
        with contextlib.suppress(ValueError):
            msgpack.unpackb(MESSAGE)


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
