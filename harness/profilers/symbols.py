"""Functions and lines for addresses in native code, through binutils. Without them there are only offsets."""

import re
import subprocess
from bisect import bisect_right
from collections.abc import Collection
from contextlib import suppress

from harness.profilers.profile import Frame

_TIMEOUT_S = 60
_FIXED_ADDRESS = b"\2\0"  # ET_EXEC
_SYMBOL = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) [TtWwi] ([^@\n]+)", re.MULTILINE)
_PLACE = re.compile(r"(.*):(\d+).*")


def is_relocated(library: str) -> bool:
    with suppress(OSError), open(library, "rb") as file:
        return file.read(18)[16:] != _FIXED_ADDRESS
    return True


def resolve(library: str, addresses: Collection[int]) -> dict[int, list[Frame]]:
    """Several frames, innermost first, where calls were inlined."""
    listed = _output("nm", "-CS", "--defined-only", library) + _output("nm", "-CSD", "--defined-only", library)
    symbols = sorted((int(start, 16), int(size, 16), name) for start, size, name in _SYMBOL.findall(listed))
    starts = [start for start, _, _ in symbols]
    frames = {}
    for address in addresses:
        # In a stripped file the nearest symbol is often another function's.
        start, size, name = symbols[max(bisect_right(starts, address) - 1, 0)] if symbols else (0, 0, "")
        frames[address] = [Frame(name if start <= address < start + size else hex(address), "", 0, library)]
    answers = _output("addr2line", "-aCfi", "-e", library, text="".join(f"{address:#x}\n" for address in addresses))
    for answer in f"\n{answers}".split("\n0x")[1:]:
        head, *lines = answer.splitlines()
        places = [(name, _PLACE.fullmatch(place)) for name, place in zip(lines[::2], lines[1::2], strict=False)]
        if found := [Frame(name, place[1], int(place[2]), "") for name, place in places if place and int(place[2])]:
            frames[int(head, 16)] = found
    return frames


def demangled(type_name: str) -> str:
    return _output("c++filt", "-t", type_name).strip() or type_name


def _output(*command: str, text: str = "") -> str:
    try:
        # Without debuginfod, which would fetch symbols over the network.
        run = subprocess.run(
            ["env", "DEBUGINFOD_URLS=", *command], input=text.encode(), capture_output=True, timeout=_TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return run.stdout.decode("utf-8", "replace")
