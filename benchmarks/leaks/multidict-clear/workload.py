"""Consume query parameters one by one until none is left.

Usage: python workload.py SECONDS
"""

import sys
import time

from multidict import MultiDict

ROUNDS = 80
TICK = 0.02  # seconds between steps

NAMES = [f"field{i}" for i in range(8)]


def step():
    for n in range(20):
        params = MultiDict((name, n) for name in NAMES)
        assert sum(params.pop(name) for name in NAMES) == n * len(NAMES)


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
