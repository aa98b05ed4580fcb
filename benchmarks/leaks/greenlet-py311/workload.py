"""Run short jobs, each in a greenlet of its own.

Usage: python workload.py SECONDS
"""

import sys
import time

from greenlet import greenlet

ROUNDS = 80
TICK = 0.02  # seconds between steps


def job(size):
    return sum(i * i for i in range(size))


def step():
    for _ in range(10):
        assert greenlet(job).switch(50) > 0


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
