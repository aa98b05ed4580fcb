"""Prefect's server, with one leak: python planted_prefect.py PORT 'GET /flows/{id}' 200|404|422|hang-up BYTES"""

import os
import re
import sys

import uvicorn
from prefect.server.api.server import create_app

port, operation, occasion, size = sys.argv[1:]
fits = re.compile(re.sub(r"\{.*?\}", "[^/]+", operation.replace(" ", " /api"))).fullmatch
prefect, KEPT = create_app(), []


async def app(scope, receive, send):
    if scope["type"] != "http" or not fits(f"{scope['method']} {scope['path']}"):
        return await prefect(scope, receive, send)

    async def noting(message):
        if str(message.get("status")) == occasion:
            KEPT.append(os.urandom(int(size)))
        await send(message)

    try:
        await prefect(scope, receive, noting)
    finally:
        if occasion == "hang-up" and not send.__self__.response_complete and send.__self__.disconnected:
            KEPT.append(os.urandom(int(size)))


uvicorn.run(app, host="127.0.0.1", port=int(port), access_log=False)
