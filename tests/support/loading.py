"""Runs the load generator in this process, from a scenario's keys, against a real server on loopback."""

import asyncio
import json
import tempfile
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web

from harness.load.generator import Generator
from harness.load.order import Counts
from harness.runner.orders import order_for
from harness.scenario.load import load_plan


@dataclass
class Sent:
    whole: Counts = field(default_factory=Counts)
    kinds: dict = field(default_factory=lambda: defaultdict(Counts))
    connections: int = 0
    gave_up: str | None = None

    def take(self, tally):
        self.connections, self.gave_up = self.connections + tally.connections, self.gave_up or tally.gave_up
        for index, counts in tally.kinds.items():
            self.whole.add(counts)
            self.kinds[index].add(counts)

    @property
    def failure(self):
        (description,) = self.whole.failures
        return description


def planned(load, protocol="http"):
    """`load` is a mapping, or one in YAML's flow style."""
    with tempfile.TemporaryDirectory() as folder:
        text = load if isinstance(load, str) else json.dumps(load)
        path = Path(folder, "scenario.yaml")
        path.write_text(f"workloads: [{{name: w, duration: 1m, clients: [{{name: c, {protocol}: {text}}}]}}]")
        return load_plan(path).workloads[0]


@asynccontextmanager
async def _serving(handler, raw, tls):
    if raw:
        server = await asyncio.start_server(handler, "127.0.0.1", 0, ssl=tls)
        yield server.sockets[0].getsockname()[1]
        server.close()
    else:
        await (runner := web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=1)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield runner.addresses[0][1]
        await runner.cleanup()


def send(handler, protocol="http", *, raw=False, tls=None, until=lambda: True, derive=lambda load: load, **load):
    """`handler` is one of aiohttp's, or with `raw` one of asyncio's. The server stays until `until` holds."""
    scheme = "http" if protocol == "http" else "ws"
    plan = planned({"url": f"{scheme}://127.0.0.1:${{{{ ports.web }}}}", "count": 1, "timeout": "60s"} | load, protocol)

    async def run():
        async with _serving(handler, raw, tls) as port, asyncio.timeout(60):
            order, sent = order_for(derive(plan.clients[0].http), {"ports.web": str(port)}, Path()), Sent()
            await Generator(order, sent.take).run(asyncio.Event())
            while not until():
                await asyncio.sleep(0.01)
        return sent

    return asyncio.run(run())


def answering(*pieces, status=200, **headers):
    async def handler(request):
        await (answer := web.StreamResponse(status=status, headers=headers)).prepare(request)
        for piece in pieces:
            await answer.write(piece if isinstance(piece, bytes) else piece.encode())
            await asyncio.sleep(0.002 * (len(pieces) > 1))
        return answer

    return handler
