"""The functions that a running process's files export. They are read from its memory: a file may have been replaced."""

import re
import struct
from collections.abc import Collection
from contextlib import suppress

from harness.meter.live.figures import Torn
from harness.meter.live.memory import AddressSpace, Extent, Region

_WANTED = re.compile(rb"/(libc[.-]|libpthread[.-]|ld-musl|libpython)[^/]*$")
_LOAD, _DYNAMIC = 1, 2
_STRINGS, _SYMBOLS, _GNU_HASH = 5, 6, 0x6FFFFEF5
_FUNCTION = 2


def exported(space: AddressSpace, names: Collection[str]) -> dict[str, tuple[int, Extent]]:
    """The address of each that was found, with the code that it lies in. The program's own come first."""
    regions = [each for each in space.regions() if each.inode]
    files: dict[int, Region] = {}
    for region in regions:
        if region.inode == regions[0].inode or _WANTED.search(region.name):
            files.setdefault(region.inode, region)
    found: dict[str, tuple[int, Extent]] = {}
    for first in files.values():
        code = [(each.start, each.end) for each in regions if each.inode == first.inode and b"x" in each.rights]
        with suppress(Torn, KeyError, StopIteration):
            for name in names:
                address = _look_up(space, first.start, name.encode())
                if extent := next((each for each in code if each[0] <= address < each[1]), None):
                    found.setdefault(name, (address, extent))
    return found


def _look_up(space: AddressSpace, base: int, name: bytes) -> int:
    """As the dynamic linker does. 0 if it is not there."""
    magic, table, count = struct.unpack("4s28xQ16xH", space.read(base, 58))
    if magic != b"\x7fELF":
        return 0
    headers = list(struct.iter_unpack("I12xQ16xQ8x", space.read(base + table, 56 * count)))
    shift = base - next(address for kind, address, _ in headers if kind == _LOAD)
    start, size = next((address, size) for kind, address, size in headers if kind == _DYNAMIC)
    entries = dict(struct.iter_unpack("2Q", space.read(shift + start, size)))
    # glibc has made these absolute, and musl has not.
    strings, symbols, hashes = (entries[tag] + shift * (entries[tag] < base) for tag in (_STRINGS, _SYMBOLS, _GNU_HASH))
    buckets, first, filter_words = struct.unpack("3I", space.read(hashes, 12))
    buckets_at, key = hashes + 16 + 8 * filter_words, 5381
    for letter in name:
        key = (key * 33 + letter) % (1 << 32)
    (index,) = struct.unpack("I", space.read(buckets_at + 4 * (key % buckets), 4))
    while index >= first:
        text, kind, section, value = struct.unpack("IBxHQ", space.read(symbols + 24 * index, 16))
        if section and kind & 15 == _FUNCTION and space.gather([strings + text], len(name) + 1) == name + b"\0":
            return int(shift + value)
        if space.read(buckets_at + 4 * (buckets + index - first), 1)[0] & 1:  # the last of its chain
            break
        index += 1
    return 0
