"""What `pytest --memory-growth` costs a healthy suite, against the same suite without it.

    python benchmarks/suite_cost.py [--python PYTHON] [--runs 5] FOLDER...

Each folder has a package's tests, as its source archive does. The Python needs that package, what its tests need, and
the harness. The two commands take turns, and the medians are compared. The target is under 20% more time.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

TARGET = 0.2


def cost(python, folder, *options):
    """Its seconds on the clock and of CPU, and what it printed."""
    began, cpu_s = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [python, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider", *options]
    said = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout
    return time.monotonic() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_s, said


def is_cheap(python, folder, runs):
    pairs = [(cost(python, folder), cost(python, folder, "--memory-growth")) for _ in range(runs)]
    wall, cpu = (median(own[part] / plain[part] - 1 for plain, own in pairs) for part in (0, 1))
    plain_s = median(plain[0] for plain, _ in pairs)
    print(f"{folder.name}: {wall:+.0%} on the clock and {cpu:+.0%} of CPU time, on {plain_s:.1f} s")
    for line in pairs[-1][1][2].partition("memory growth")[2].splitlines()[1:]:
        print(f"  {line}", flush=True)
    return wall < TARGET


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    verdicts = [is_cheap(arguments.python, folder, arguments.runs) for folder in arguments.folders]
    sys.exit(not all(verdicts))
