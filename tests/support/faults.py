"""faults.py NAME [ARGUMENT]: one behaviour whose truth is known by construction. Each is bounded in time and size."""

import ctypes
import mmap
import os
import resource
import signal
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress

kept = []


def ticks(count=1500):
    for tick in range(count):
        yield tick
        time.sleep(0.04)


def leak(size=100_000, count=1500):
    for _ in ticks(count):
        kept.append(b"x" * size)


def slow_leak_beside_a_model():  # 0.75 MB a second
    kept.append(b"x" * 250_000_000)
    print("loaded", flush=True)
    leak(30_000)


def stuck_round():
    for _ in ticks(12):
        print("round done", flush=True)
    leak()


def killed_worker(count=55):
    if not os.fork():
        leak(400_000, count)
        os.kill(os.getpid(), signal.SIGKILL)
    os.wait()


def replaced_workers():
    for _ in range(25):
        killed_worker()


def only_worker_dies():
    killed_worker(70)
    time.sleep(60)


def frozen():
    os.kill(os.getpid(), signal.SIGSTOP)


def failing_load():
    for _ in ticks():
        with suppress(OSError):
            urllib.request.urlopen(sys.argv[2]).read()


def memfd():
    descriptor = os.memfd_create("buffer")
    for _ in ticks():
        os.write(descriptor, b"x" * 200_000)


def deleted_tmpfs_file():
    with tempfile.TemporaryFile(dir="/dev/shm", buffering=0) as file:
        for _ in ticks():
            file.write(b"x" * 200_000)


def left_segments():
    for tick in ticks(150):
        with open(f"/dev/shm/{sys.argv[2]}-{tick}", "wb") as file:
            file.write(b"x" * 200_000)


def mapped_memfd():
    descriptor = os.memfd_create("mapped")
    os.ftruncate(descriptor, 50_000_000)
    with mmap.mmap(descriptor, 0) as mapped:
        for start in range(0, len(mapped), 1_000_000):
            mapped[start : start + 1_000_000] = b"x" * 1_000_000
            time.sleep(0.01)
        time.sleep(60)


def mappings():
    libc = ctypes.CDLL(None)
    for _ in ticks(1000):
        for index in range(40):
            libc.mmap(None, 4096, index % 2, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)


def out_of_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    for _ in ticks():
        with suppress(OSError):
            kept.extend(os.open("/dev/null", os.O_RDONLY) for _ in range(3))


def zombies():
    for _ in ticks(300):
        if not os.fork():
            os._exit(0)


def parent_execs():  # as `haproxy -W` does; the worker's memory is constant
    kept.append(b"x" * 30_000_000)
    if os.fork():
        time.sleep(0.5)
        os.execvp("sleep", ["sleep", "60"])
    for _ in ticks():
        with mmap.mmap(-1, 65536, flags=mmap.MAP_PRIVATE) as scratch:
            scratch.write(b"x" * 65536)


def peak_rises_by_round():
    kept.append(b"x" * (20_000_000 + 3_000_000 * int(sys.argv[2])))
    time.sleep(0.2)


globals()[sys.argv[1]]()
