"""Small services with known truth. Usage: services.py FAMILY SECONDS SEED LEAK, where LEAK is the total to lose."""

import json
import math
import mmap
import random
import socket
import sqlite3
import sys
import threading
import time
import zlib
from collections import deque

MB = 10**6
TICK = 0.05
family, seconds, seed, leak = sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
rng = random.Random(seed)
lost = []


def mapped(size):
    """Memory that goes back to the system when it is dropped."""
    block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    block.write(b"x" * size)
    return block


def batches():
    while True:
        batch = []
        for _ in range(int(rng.uniform(0.7, 1.3) * (60 + seed % 3 * 70))):
            batch.append(mapped(120_000))
            yield


def spikes():
    while True:
        report = mapped(rng.randrange(5 * MB, 40 * MB)) if rng.random() < 0.015 else None
        yield from range(rng.randrange(3, 25) if report else 1)


def tides():
    period, phase, sessions = seconds / rng.uniform(2.2, 5), rng.uniform(0, 7), []
    while True:
        wanted = int(120 + 100 * math.sin(phase + 2 * math.pi * time.monotonic() / period) + rng.gauss(0, 3))
        del sessions[wanted:]
        sessions.extend(mapped(100_000) for _ in range(wanted - len(sessions)))
        yield


def backlog():
    jobs = deque()
    while True:
        jobs.extend(mapped(100_000) for _ in range(rng.randrange(5)))
        for _ in range(sum(rng.random() < 0.025 for _ in jobs)):
            jobs.popleft()
        yield


def database():
    store, key = sqlite3.connect(":memory:"), 0
    store.execute("create table events (id integer primary key, body blob)")
    while True:
        for key in range(key + 1, key + 11):  # noqa: B020
            store.execute("insert into events values (?, ?)", (key, rng.randbytes(rng.randrange(200, 6000))))
        store.execute("delete from events where id < ?", (key - 1500 - seed % 3 * 1800,))
        store.commit()
        yield


def documents():
    recent = deque(maxlen=40)
    while True:
        rows = [{"id": row, "text": "x" * rng.randrange(900)} for row in range(int(rng.lognormvariate(4, 0.7)))]
        recent.append(json.loads(zlib.decompress(zlib.compress(json.dumps(rows).encode(), 1))))
        yield


def reload():
    """Loads a model once, late."""
    yield from range(int(rng.uniform(0.5, 0.9) * seconds / TICK))
    model = []
    for _ in range(10):
        model.append(mapped(2 * MB))
        yield
    while True:
        yield


def connections():
    live = []
    while True:
        live = [each for each in live if rng.random() > 0.03]
        live.extend(socket.socket(socket.AF_UNIX) for _ in range(rng.randrange(3)))
        yield


def handlers():
    while True:
        if rng.random() < 0.5:
            threading.Thread(target=time.sleep, args=(rng.expovariate(1),), daemon=True).start()
        yield


def lose(due):
    if family == "connections":
        lost.extend(socket.socket(socket.AF_UNIX) for _ in range(due))
    elif family == "handlers":
        for _ in range(due):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
    else:
        lost.append(b"x" * due)


# "retries" is "documents" with a leak on a rare path: a few large steps at random times.
moments = [rng.random() for _ in range(7)]
work = globals()["documents" if family == "retries" else family]()
base, start, so_far = mapped(10 * MB), time.monotonic(), 0
while (share := (time.monotonic() - start) / seconds) < 1:
    next(work)
    target = int(leak * (sum(moment < share for moment in moments) / 7 if family == "retries" else share))
    if target > so_far:
        lose(target - so_far)
        so_far = target
    time.sleep(TICK)
