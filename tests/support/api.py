"""A shop with an OpenAPI spec: python api.py PORT OPERATIONS [LEAK...]

A leak is 404, hang-up, connection or clock, and each keeps 50 KB. With locked it wants a login, and with quiet it
prints no requests.
"""

import asyncio
import os
import sys

from aiohttp import web

port, operations, *leaks = sys.argv[1:]
KEPT, pets = [], {"a7": "Rex"}
ID = [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}]
PET = {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}}
LIMIT = [{"name": "limit", "in": "query", "schema": {"type": "integer"}, "example": 42}]


def operation(**more):
    return {"responses": {"200": {"description": ""}}, **more}


SPEC = {
    "openapi": "3.1.0",
    "info": {"title": "shop", "version": "1"},
    "servers": [{"url": "https://shop.invalid/"}],
    "paths": {
        "/pets": {
            "get": operation(parameters=LIMIT),
            "post": operation(requestBody={"required": True, "content": {"application/json": {"schema": PET}}}),
        },
        "/pets/{id}": {"get": operation(parameters=ID), "delete": operation(parameters=ID)},
        "/report": {"get": operation()},
        "/broken": {"get": operation()},
        **{f"/shelf{number}/{{id}}": {"get": operation(parameters=ID)} for number in range(int(operations) - 6)},
    },
}


def keep(leak):
    if leak in leaks:
        KEPT.append(os.urandom(50_000))


async def answer(request):
    if "quiet" not in leaks:
        print(request.method, request.raw_path, flush=True)
    if "connection" in leaks and not hasattr(request.transport, "is_known"):
        request.transport.is_known = keep("connection")
    kind, _, name = request.path[1:].partition("/")
    if kind == "openapi.json":
        return web.json_response(SPEC)
    if kind == "login":
        return web.Response(headers={"Set-Cookie": "user=ci"})
    if "locked" in leaks and request.cookies.get("user") != "ci":
        return web.Response(status=401)
    if kind == "pets" and name:
        if name not in pets:
            keep("404")
            return web.Response(status=404)
        return web.json_response({"name": pets.pop(name) if request.method == "DELETE" else pets[name]})
    if request.method == "POST":
        pets[made := os.urandom(4).hex()] = "new"
        pets.pop(list(pets)[1] if len(pets) > 50 else None, None)
        return web.json_response({"id": made}, status=201)
    if kind == "report":
        try:
            await asyncio.sleep(0.02)
        except asyncio.CancelledError:
            keep("hang-up")
            raise
    if not request.query.get("limit", "0").lstrip("-").isdecimal():
        return web.Response(status=422)
    return web.json_response([{"id": "a7"}], status=500 if kind == "broken" else 200)


async def serve():
    await (runner := web.ServerRunner(web.Server(answer, handler_cancellation=True))).setup()
    await web.TCPSite(runner, "127.0.0.1", int(port)).start()
    for _ in range(9000):
        await asyncio.sleep(0.1)
        keep("clock")


asyncio.run(serve())
