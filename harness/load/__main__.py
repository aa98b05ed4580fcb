import asyncio
import json
import signal
import sys
from pathlib import Path

from harness.load.generator import Generator
from harness.load.order import CALM, HOLD, RELEASE, TALLY_PREFIX, Order, Tally


def _report(tally: Tally) -> None:
    print(TALLY_PREFIX + json.dumps(tally, default=vars), flush=True)


async def _main(path: Path) -> None:
    order, stop = Order.of(json.loads(path.read_bytes())), asyncio.Event()
    path.unlink()  # it holds secrets
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    generator = Generator(order, _report)
    for number, heed in ((HOLD, generator.hold), (RELEASE, generator.release), (CALM, generator.calm_down)):
        asyncio.get_running_loop().add_signal_handler(number, heed)
    await generator.run(stop)


# Without a buffer, as under PYTHONUNBUFFERED, a signal during a long line would lose the rest of it.
sys.stdout = open(sys.stdout.fileno(), "w", closefd=False)  # noqa: SIM115
asyncio.run(_main(Path(sys.argv[1])))
