"""Export a table of zone-aware readings as JSON.

Usage: python workload.py SECONDS
"""

import sys
import time

import pandas as pd

ROUNDS = 80
TICK = 0.02  # seconds between steps

FRAME = pd.DataFrame({"at": pd.date_range("2024-03-01", periods=200, freq="h", tz="UTC"), "level": range(200)})


def step():
    assert FRAME.to_json(orient="records").startswith("[{")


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
