"""Build and unpack small ragged arrays.

Usage: python workload.py SECONDS
"""

import sys
import time

import awkward

ROUNDS = 80
TICK = 0.02  # seconds between steps


def step():
    for n in range(3):
        assert awkward.to_list(awkward.Array([{"x": [1.5, n], "name": "a"}] * 5))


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
