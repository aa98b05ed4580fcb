"""Run a small external command over and over.

Usage: python workload.py SECONDS
"""

import sys
import time

import sh

ROUNDS = 80
TICK = 0.12  # seconds between steps


def step():
    assert "hello" in str(sh.echo("hello"))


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
