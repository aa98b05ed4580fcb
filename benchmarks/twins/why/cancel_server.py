"""Streams tokens. State is dropped only when the stream ends normally."""

import asyncio
import sys

from aiohttp import web

STATES = {}


async def generate(request):
    key = object()
    STATES[key] = bytearray(b"p" * 40_000)
    reply = web.StreamResponse()
    await reply.prepare(request)
    for _ in range(4):
        await reply.write(b"token\n")
        await asyncio.sleep(0.02)
    await reply.write_eof()
    del STATES[key]
    return reply


app = web.Application()
app.add_routes([web.get("/", generate)])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), handler_cancellation=True, print=None)
