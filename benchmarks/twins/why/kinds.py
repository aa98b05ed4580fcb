"""Usage: python kinds.py KIND. Leaks that are easy to blame on the wrong thing, at 100 pieces of work a second."""

import asyncio
import atexit
import collections
import ctypes
import functools
import sqlite3
import sys

from store import SESSIONS

RECENT, SEEN, ROWS = collections.deque(maxlen=50_000), [], {}
DATABASE = sqlite3.connect(":memory:")
DATABASE.execute("create table log (entry)")
LIBC = ctypes.CDLL(None)
LIBC.syscall.restype = LIBC.malloc.restype = ctypes.c_void_p


class Job:
    def __init__(self):
        self.body = bytearray(5000)

    def close(self):
        pass

    def expire(self):
        pass


async def await_reply(job):
    await REPLIED.wait()


@functools.lru_cache(maxsize=100_000)
def render(number):
    return bytearray(5000)


def work(kind, number):
    if kind == "imported":
        SESSIONS[number] = Job()
    elif kind == "tasks":
        asyncio.ensure_future(await_reply(Job()))  # noqa: RUF006
    elif kind == "timers":
        asyncio.get_running_loop().call_later(3600, Job().expire)
    elif kind == "atexit":
        atexit.register(Job().close)
    elif kind == "lru":
        render(number)
    elif kind == "deque":
        RECENT.append(Job())
    elif kind == "beside":  # SQLite's line gains more than any one of the holder's does
        ROWS[number] = [
            bytearray(3000),
            bytearray(3000),
            bytearray(3000),
        ]
        DATABASE.execute("insert into log values (?)", [bytes(3900)])
    elif kind == "decoy":  # memray does not see what ctypes calls
        SEEN.append(str(number) * 50)
        ctypes.memset(LIBC.malloc(20_000), 1, 20_000)
    elif kind == "unseen":  # by mmap's own system call, which no profiler sees
        SEEN.append(str(number) * 50)
        ctypes.memset(LIBC.syscall(*map(ctypes.c_long, (9, 0, 20_480, 3, 0x22, -1, 0))), 1, 20_480)


async def main():
    for number in range(12_000):
        work(sys.argv[1], number)
        await asyncio.sleep(0.01)


REPLIED = asyncio.Event()
asyncio.run(main())
