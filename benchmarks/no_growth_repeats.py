"""Whether `assert_no_growth` gives the same verdicts 50 times in a row, in shuffled order, beside a CPU hog.

Usage: python benchmarks/no_growth_repeats.py [REPEATS]
"""

import ctypes
import functools
import itertools
import os
import random
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import harness

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p


def cases(undo: ExitStack) -> Iterator[tuple[str, bool, Callable[[], object]]]:
    """Names, whether they leak, and functions. What they leak is freed afterwards, and leaves holes for the next."""
    kept: list[object] = []
    blocks: list[int] = []
    fds: list[int] = []
    done, serial = threading.Event(), itertools.count()
    cached = functools.lru_cache(maxsize=1000)(lambda _: os.urandom(5000))
    undo.callback(lambda: [done.set(), [libc.free(ctypes.c_void_p(each)) for each in blocks], list(map(os.close, fds))])

    def garbage() -> None:
        cycle: list[object] = [os.urandom(20_000)]
        cycle.append(cycle)

    yield "2 KB in Python", True, lambda: kept.append([os.urandom(95) for _ in range(15)])
    yield "2 KB in C", True, lambda: blocks.append(libc.malloc(2000))
    yield "a descriptor", True, lambda: fds.append(os.open(os.devnull, os.O_RDONLY))
    yield "a thread", True, lambda: threading.Thread(target=done.wait).start()
    yield "a cache that fills", False, lambda: cached(next(serial))
    yield "garbage in cycles", False, garbage


def main(repeats: str = "50") -> None:
    right: Counter[str] = Counter()
    hog = subprocess.Popen([sys.executable, "-c", "import signal; signal.alarm(1800)\nwhile True: pass"])
    try:
        for seed in range(int(repeats)):
            with ExitStack() as undo:
                shuffled = list(cases(undo))
                random.Random(seed).shuffle(shuffled)
                for name, leaks, function in shuffled:
                    try:
                        harness.assert_no_growth(function)
                        right[name] += not leaks
                    except AssertionError as failure:
                        right[name] += leaks and "keeps growing" in str(failure)
    finally:
        hog.kill()
    for name, count in sorted(right.items()):
        print(f"{name}: right {count} times of {repeats}")


if __name__ == "__main__":
    main(*sys.argv[1:])
