"""What both ends of a link share: lines of JSON, a heartbeat, and folders as messages."""

import base64
import json
import os
import select
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Message = dict[str, Any]

HEARTBEAT_S = 1.0
# Then either end gives the other up. With a second for SIGTERM, the remote tree is gone within 10 s.
SILENCE_S = 7.0
MOST_FOLDER_BYTES = 256_000_000
_CHUNK_BYTES = 1 << 18


class Silence(Exception):
    """Nothing has come for too long."""


def encode(message: Message) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def lines(descriptor: int, patience_s: list[float]) -> Iterator[bytes]:
    """Until the end of the input. The caller may change the one item of `patience_s`. Raises Silence."""
    poll, received = select.poll(), b""
    poll.register(descriptor, select.POLLIN)
    while True:
        if not poll.poll(patience_s[0] * 1000):
            raise Silence
        if not (data := os.read(descriptor, _CHUNK_BYTES)):
            return
        *whole, received = (received + data).split(b"\n")
        yield from whole


def to_text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def from_text(text: str) -> bytes:
    return base64.b64decode(text)


def folder_bytes(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*"))


def pack(folder: Path) -> Iterator[Message]:
    """Its folders and regular files, in pieces. Raises OSError."""
    for path in sorted(folder.rglob("*")):
        mode = path.lstat().st_mode
        entry: Message = {"path": str(path.relative_to(folder)), "mode": mode & 0o777}
        if stat.S_ISDIR(mode):
            yield entry
        elif stat.S_ISREG(mode):
            yield entry | {"data": ""}
            with path.open("rb") as file:
                while data := file.read(_CHUNK_BYTES):
                    yield entry | {"data": to_text(data)}


def unpack(piece: Message, folder: Path) -> None:
    """Raises OSError."""
    path = folder / piece["path"]
    if not path.resolve().is_relative_to(folder.resolve()):
        raise PermissionError(f"{piece['path']} lies outside its folder")
    (path.parent if "data" in piece else path).mkdir(parents=True, exist_ok=True)
    if "data" in piece:
        with path.open("ab") as file:
            file.write(from_text(piece["data"]))
        path.chmod(piece["mode"] & 0o777 | 0o600)
