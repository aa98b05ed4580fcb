"""Usage: into_node PID SCRIPT. Has a running Node load the script, through an inspector that is open for a moment."""

import asyncio
import ctypes
import json
import os
import re
import signal
import time
from contextlib import suppress

import aiohttp

from harness.meter import procfs
from harness.meter.live.figures import Declined
from harness.meter.live.memory import AddressSpace
from harness.meter.live.pages import LoosePages
from harness.meter.socket_tables import LISTEN, Address, address_text, find_sockets
from harness.profilers.attach.entry import serve
from harness.runtimes.hook import refuses_hooks

_OPTION = re.compile(r"--(inspect(?:-brk|-wait|-port)?|debug-port)(?:[= ]([^\s-]\S*))?(?=\s|$)")
_PLACE = re.compile(r"(?:\[?([\w.:]*?)\]?:)?(\d+)|(.*)")
_DEFAULT_PORT, _LOOPBACK = 9229, ("", "localhost", "127.0.0.1", "::1")
# libuv's uv_signal_t for SIGUSR1, from its type to its callback and its signal.
_LISTENER = re.compile(rb"\x10\0\0\0(?=.{76}(.{8})\x0a\0\0\0)", re.DOTALL)
_PIECE, _CLONE_NEWNET = 1 << 22, 0x40000000
_USUALLY_OPEN_S = 3.0
_OPENING_S, _CLOSING_S = 600.0, 20.0  # a Node that is blocked opens it late, and it has to be closed even then
_LOAD = """(load => load('timers').setTimeout(() => {{
  try {{ if ({closes}) load('inspector').close(); load({script}); }} catch (error) {{}}
}}, 200))(require), 0"""


def run_in(space: AddressSpace, pid: int, script: str) -> float:
    variables = os.fsdecode(procfs.read(f"/proc/{pid}/environ")).split("\0")
    words = [each.partition("=")[2] for each in variables if each.startswith("NODE_OPTIONS=")]
    words += os.fsdecode(procfs.read(f"/proc/{pid}/cmdline")).split("\0")
    if refuses_hooks(words, {}) or any("--inspect-publish-uid" in word for word in words):
        raise Declined("its options keep others from its inspector")
    host, port = _inspector_address(" ".join(words))
    _join_its_network(pid)
    before = _listening(pid)
    if own := [address for address in before if address[1] == port and "--inspect" in " ".join(words)]:
        asyncio.run(_evaluate(own[0], _LOAD.format(closes="false", script=json.dumps(script))))
        return 0
    _check_that_it_opens(space, host, port)
    os.kill(pid, signal.SIGUSR1)
    began, opened = time.monotonic(), list[Address]()
    while not opened:
        if (waited_s := time.monotonic() - began) > _OPENING_S:
            raise Declined("it opened no inspector")
        time.sleep(0.02)
        # The program may have set process.debugPort.
        fresh = [each for each in _listening(pid) - before if each[0] in _LOOPBACK]
        opened = [each for each in fresh if port in (0, each[1])] or fresh * (waited_s > _USUALLY_OPEN_S)
    asyncio.run(_evaluate(opened[0], _LOAD.format(closes="true", script=json.dumps(script))))
    deadline = time.monotonic() + _CLOSING_S
    while opened[0] in _listening(pid):
        if time.monotonic() > deadline:
            raise Declined(
                f"its event loop is blocked. Its inspector on {address_text(opened[0])} closes when it turns"
            )
        time.sleep(0.02)
    return 0


def _inspector_address(options: str) -> Address:
    host, port = "", _DEFAULT_PORT
    for found in _OPTION.finditer(options):
        if found[2] and (found[1].endswith("port") or "=" in found[0]) and (place := _PLACE.fullmatch(found[2])):
            host, port = place[1] or place[3] or host, int(place[2] or port)
    return host, port


def _join_its_network(pid: int) -> None:
    if not os.path.samefile(theirs := f"/proc/{pid}/ns/net", "/proc/self/ns/net"):
        with open(theirs, "rb") as namespace:
            if ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET):
                raise Declined("it has a network of its own. Run the harness as root, with CAP_SYS_ADMIN")


def _listening(pid: int) -> set[Address]:
    inodes = set()
    for name in os.listdir(f"/proc/{pid}/fd"):
        with suppress(OSError):
            if (target := os.readlink(f"/proc/{pid}/fd/{name}")).startswith("socket:["):
                inodes.add(int(target[8:-1]))
    sockets = find_sockets(f"/proc/{pid}", inodes, time.monotonic()).values()
    return {each.local for each in sockets if each.protocol == "tcp" and each.state == LISTEN}


def _check_that_it_opens(space: AddressSpace, host: str, port: int) -> None:
    """SIGUSR1 ends a Node that does not catch it, and many a program that listens for it exits."""
    caught = re.search(rb"SigCgt:\t(\w+)", procfs.read(f"{space.folder}/status"))
    if not (caught and int(caught[1], 16) >> signal.SIGUSR1 - 1 & 1):
        raise Declined("SIGUSR1 would not open its inspector. Start it with --inspect")
    if host not in _LOOPBACK:
        raise Declined(f"its inspector would open on {host}, where others could reach it")
    tables = procfs.read(f"{space.folder}/net/tcp") + procfs.read_or_empty(f"{space.folder}/net/tcp6")
    if re.search(rb": (?:0100007F|0+):%04X \S+ 0A " % port, tables):
        raise Declined(f"port {port}, on which it would open its inspector, is taken")
    regions = space.regions()
    code = [range(each.start, each.end) for each in regions if each.inode and b"x" in each.rights]
    for start, end in LoosePages(space, regions, []).runs():
        for at in range(start, end, _PIECE):
            for found in _LISTENER.finditer(space.gather([at], min(end - at, _PIECE + 128))):
                if found.start() % 8 == 0 and any(int.from_bytes(found[1], "little") in each for each in code):
                    raise Declined(
                        "it listens for SIGUSR1 itself, which would open its inspector. Start it with --inspect"
                    )


async def _evaluate(address: Address, expression: str) -> None:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address[0], address[0])
    base = f"http://{address_text((host, address[1]))}"
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_OPENING_S)) as session:
        async with session.get(f"{base}/json/list", allow_redirects=False) as response:
            if response.status != 200:
                raise Declined(f"no inspector answered on its port {address[1]}")
            (target,) = await response.json()
        async with session.ws_connect(f"{base}/{target['id']}") as inspector:
            parameters = {"expression": expression, "includeCommandLineAPI": True, "silent": True}
            await inspector.send_json({"id": 1, "method": "Runtime.evaluate", "params": parameters})
            while "id" not in await inspector.receive_json():
                continue


if __name__ == "__main__":
    serve(run_in)
