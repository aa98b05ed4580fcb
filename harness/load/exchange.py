"""One step of one user, from its sending to the verdict on its answer. It is the same for each protocol."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from harness.load.hang_ups import Intent
from harness.load.order import OrderedStep, Parts, fill

_START_BYTES, _CAPTURED_FROM_BYTES = 64_000, 4_000_000
_CHECK_THE_URL = "Check the URL and the server's log"
_SAY_WHAT_IS_GOOD = "Check the request; or, if such an answer is right, say so with `expect: {contains: TEXT}`"
# What GraphQL, JSON-RPC and the streams of language models put around an error.
_AROUND_AN_ERROR = {"error", "errors", "extensions", "jsonrpc", "id", "type", "code", "error_type", "request_id"}


@dataclass(eq=False)
class Failure(Exception):
    """Only `description` and `remedy` are our own words. The rest may hold secrets."""

    description: str  # the rest of a sentence that starts with the request; `detail` goes where it has {}
    detail: str = ""
    remedy: str = _CHECK_THE_URL


class GiveUp(Exception):
    """The load cannot begin. The message is the rest of a sentence that starts with the client's name."""


class _HangUp(Exception):
    pass


class Exchange:
    """A client calls `begin` and `take`, and lets go of its connection on whatever these or a cancellation raise."""

    def __init__(self, step: OrderedStep, user: int | None, values: Mapping[str, str], intent: Intent) -> None:
        """`user` is the one whose cookies it has."""
        self.step, self.user, self.values, self.intent = step, user, values, intent
        self.status: str | None = None
        self.start = b""  # of the answer
        self.is_stream = False  # its start has one message on each line, or is of server-sent events
        self.led_to: str | None = None
        self.objection: Failure | None = None  # to its status, while the rest of the answer is read
        self.transport: asyncio.Transport | None = None
        self.named: dict[str, Mapping[str, str]] = {}  # the answer's "header"s and "cookie"s
        self.missing = [fill(each, values).encode() for each in step.contains]  # from the answer, so far
        self.pieces, self.first_piece_s, self.hung_up = 0, 0.0, False
        self._unwanted = [fill(each, values).encode() for each in step.lacks]
        self._room = step.room or (_CAPTURED_FROM_BYTES if step.captures or step.gives else _START_BYTES)
        self._overlap = b""
        self._sent_at: float | None = None

    async def run(self, sending: Awaitable[None]) -> None:
        """Raises Failure."""
        try:
            async with asyncio.timeout(self.intent.timeout_s) as self._timer:
                await sending
        except _HangUp:
            self.hung_up = True
        except TimeoutError:
            self.hung_up = self._sent_at is not None and (self.intent.is_impatient or self.intent.after_s is not None)
            if not self.hung_up:
                self.objection = self.objection or self._timed_out()
        except Failure as failure:
            self.objection = self.objection or failure
        if self.objection:
            raise self.objection
        if not self.hung_up or self.intent.is_check:
            self._judge()

    def begin(self) -> None:
        """The request is on its way."""
        self._sent_at = time.monotonic()
        if self.intent.after_s is not None and not self._timer.expired():
            self._timer.reschedule(asyncio.get_running_loop().time() + self.intent.after_s)

    def take(self, piece: bytes, *, is_last: bool = False) -> None:
        self.first_piece_s = self.first_piece_s or time.monotonic() - (self._sent_at or 0)
        self.pieces += 1
        self.start += piece[: self._room - len(self.start)]
        if sought := self.missing + self._unwanted:
            text = self._overlap + piece
            self._overlap = text[-max(map(len, sought)) :]
            self.missing = [each for each in self.missing if each not in text]
            for found in (parts for parts, each in zip(self.step.lacks, self._unwanted, strict=True) if each in text):
                raise Failure("got an answer with {}, which `expect` forbids", _quoted(found))
        if self.pieces == self.intent.after_pieces and not is_last:
            raise _HangUp

    def _timed_out(self) -> Failure:
        within = f"within {self.intent.timeout_s:g} s"
        if not self.pieces:
            return Failure(f"got no answer {within}", remedy=f"{_CHECK_THE_URL}, or raise `timeout`")
        if self.missing:
            return Failure(f"got no answer with {{}} {within}", self._first_missing())
        remedy = "Raise `timeout`; or, for a stream without an end, write `hang_up: 100%`"
        return Failure(f"got an answer that did not end {within}", remedy=remedy)

    def _first_missing(self) -> str:
        return next(_quoted(each) for each in self.step.contains if fill(each, self.values).encode() in self.missing)

    def _judge(self) -> None:
        if self.missing:
            raise Failure("got an answer without {}, which `expect` asks for", self._first_missing())
        # Whoever names a status of failure expects an error.
        is_meant = self.step.contains or (
            (self.step.statuses or self.step.is_made) and (self.status or "2")[0] not in "2O"
        )
        if b"error" in self.start and not is_meant:
            verdicts = list(_errors_among(self.start)) if self.is_stream else [_is_error(self.start)]
            if verdicts and all(verdicts):
                what = "a stream of only errors" if self.is_stream else "an answer with only errors"
                raise Failure(f"got {what}", remedy=_SAY_WHAT_IS_GOOD)

    def captured(self) -> Iterator[tuple[str, str]]:
        """Raises Failure."""
        for slot, (source, what) in self.step.captures.items():
            if not (value := self._capture(source, what)):
                cut = f" in its first {self._room // 10**6} MB" if len(self.start) == self._room else ""
                remedy = "Check `capture` against the start of the answer, in the client's log"
                raise Failure(f"captured nothing for {{}}{cut}", f"{slot.partition('.')[2]} ({source}: {what})", remedy)
            yield slot, value

    def _capture(self, source: str, what: str) -> str | None:
        if source == "regex":
            match = re.search(what, self.start.decode("utf-8", "replace"))
            return match and match[min(match.re.groups, 1)]
        if source != "json":
            return self.named[source].get(what)
        import jsonpath

        with suppress(ValueError, RecursionError, jsonpath.JSONPathError):
            if (found := jsonpath.match(what, json.loads(self.start))) and found.obj is not None:
                return found.obj if isinstance(found.obj, str) else json.dumps(found.obj)
        return None


def _quoted(parts: Parts) -> str:
    """As it was written, so that failures which differ only in their key are one."""
    return "`" + "".join(part if isinstance(part, str) else f"${{{{ {part['slot']} }}}}" for part in parts) + "`"


def _errors_among(stream: bytes) -> Iterator[bool]:
    """For each message that says anything, whether it is an error."""
    event = b""
    for line in map(bytes.strip, stream.splitlines()):
        if line.startswith(b"event:") or not line:
            event = line[6:].strip()
        elif not line.startswith((b":", b"id:", b"retry:")):
            data = line.removeprefix(b"data:").strip()
            if event == b"error" or (data not in (b"", b"[DONE]") and event not in (b"ping", b"done", b"end")):
                yield event == b"error" or _is_error(data)


def _is_error(text: bytes) -> bool:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return False
    error = isinstance(document, dict) and (document.get("error") or document.get("errors"))
    if not error or not isinstance(error, str | list | dict):
        return False
    rest = (value for key, value in document.items() if key not in _AROUND_AN_ERROR)
    return all(each is None or (isinstance(each, dict) and set(map(repr, each.values())) <= {"None"}) for each in rest)
