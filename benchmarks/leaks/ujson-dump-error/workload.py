"""Write reports to a peer that has gone away.

Usage: python workload.py SECONDS
"""

import contextlib
import sys
import time

import ujson

ROUNDS = 80
TICK = 0.02  # seconds between steps


class Gone:
    def write(self, text):
        raise BrokenPipeError


def step():
    for n in range(10):
        with contextlib.suppress(BrokenPipeError):
            ujson.dump({"readings": list(range(n, n + 150))}, Gone())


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
