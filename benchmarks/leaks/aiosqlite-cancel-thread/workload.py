"""Serve small queries; one caller in five gives up straight away.

Usage: python workload.py SECONDS
"""

import asyncio
import sys
import time

import aiosqlite

ROUNDS = 80
TICK = 0.2  # seconds between steps


async def lookup(n):
    connection = aiosqlite.connect(":memory:")
    connection.daemon = True  # so that the script can always exit
    async with connection as db, db.execute("select ? * 2", (n,)) as cursor:
        return (await cursor.fetchone())[0]


async def step():
    for n in range(4):
        assert await lookup(n) == n * 2
    abandoned = asyncio.create_task(lookup(4))
    await asyncio.sleep(0)
    abandoned.cancel()
    await asyncio.gather(abandoned, return_exceptions=True)


async def main(seconds):
    await pace(seconds, step)


async def pace(seconds, step):
    start = time.monotonic()
    for number in range(1, ROUNDS + 1):
        while time.monotonic() < start + seconds * number / ROUNDS:
            began = time.monotonic()
            await step()
            spent = time.monotonic() - began
            await asyncio.sleep(max(TICK - spent, spent * 2.5))
        print(f"round {number} done", flush=True)


if __name__ == "__main__":
    asyncio.run(main(float(sys.argv[1])))
