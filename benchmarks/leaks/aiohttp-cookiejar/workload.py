"""Fetch distinct item URLs from a loopback server with one logged-in session.

Usage: python workload.py SECONDS
"""

import asyncio
import itertools
import sys
import time

import aiohttp
from aiohttp import web

ROUNDS = 80
TICK = 0.02  # seconds between steps


async def item(request):
    response = web.Response(text="ok")
    if "visitor" not in request.cookies:
        response.set_cookie("visitor", "42")
    return response


async def main(seconds):
    app = web.Application()
    app.router.add_get("/{tail:.*}", item)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    base = f"http://127.0.0.1:{runner.addresses[0][1]}"
    serial = itertools.count()
    # unsafe=True only lets the jar keep cookies for a numeric host
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as session:

        async def step():
            for _ in range(5):
                async with session.get(f"{base}/orders/{next(serial)}/lines/1/notes") as response:
                    assert await response.text() == "ok"

        await pace(seconds, step)
    await runner.cleanup()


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
