"""Which requests hang up, when, and how."""

import random
import socket
import struct
import threading
from contextlib import suppress
from typing import Any, NamedTuple

from harness.load.order import Manner, Order, OrderedStep
from harness.model.work import DEFAULT_HANG_UP, HttpLoad

# Then one waits for its answer, since hang-ups would go on just as well against a server that has ceased to work.
_MOST_IN_A_ROW = 19
_SHARE_OF_FEW = 0.2  # by default, of streams, which last long, and of each of an API's many cases
_SHORTEST_WAIT_S = 0.001  # that the event loop can keep


class Intent(NamedTuple):
    """How one request is to end."""

    timeout_s: float
    after_s: float | None = None  # it hangs up this long after it was sent
    after_pieces: int | None = None  # or when it has so many pieces of an answer that goes on
    resets: bool = False
    is_impatient: bool = False  # its timeout is a hang-up
    closes: bool = False  # its connection, afterwards
    is_check: bool = False  # the start of its answer has to stand for the whole

    @property
    def hangs_up(self) -> bool:
        return self.after_s is not None or self.after_pieces is not None


# Once it is set, no connection is renewed, and only those hang up that were asked to.
calm = threading.Event()


class HangUps:
    """Of one step. It hangs up only while its answers are good, and learns from them when to."""

    def __init__(self, step: OrderedStep, order: Order, *, is_safe: bool) -> None:
        usual = _SHARE_OF_FEW if step.is_made else DEFAULT_HANG_UP
        self._share = usual * is_safe if step.hang_up is None else step.hang_up
        self._was_asked = step.hang_up is not None
        self._plain = self._patient = Intent(HttpLoad.timeout_s if order.is_impatient else order.timeout_s)
        if order.is_impatient and not step.captures and step not in order.login:
            self._plain = Intent(order.timeout_s, is_impatient=True)
        if self._share == 1 and not step.contains:  # its answer may never end
            self._patient = self._patient._replace(after_pieces=1, is_check=True)
        self._streams_more = step.hang_up is None and is_safe and order.protocol != "websocket"
        self._random = random.Random(repr(step) if step.is_made else step.label)
        self._is_sound = False
        self._owed = self._random.random() if step.is_made and self._share else 0.0  # not all at once
        self._first_piece_s = 0.0
        self._in_a_row = self._pieces = 0

    def next(self, manner: Manner | None = None) -> Intent:
        if manner:
            hangs_up = manner == "hang_up" and self._is_sound and (self._share or self._plain.is_impatient)
            return self._hang_up() if hangs_up else self._patient._replace(closes=manner == "connect")
        self._owed = 0 if calm.is_set() and not self._was_asked else min(self._owed + self._share, 2)
        if not self._is_sound or self._in_a_row >= _MOST_IN_A_ROW:
            self._in_a_row = 0
            return self._patient
        # Evenly, for a smooth curve; but not in step with the keys.
        if self._owed < self._random.uniform(0.8, 1):
            self._in_a_row = self._in_a_row + 1 if self._plain.is_impatient else 0
            return self._plain
        self._owed, self._in_a_row = self._owed - 1, self._in_a_row + 1
        return self._hang_up()

    def _hang_up(self) -> Intent:
        intent = self._plain._replace(resets=self._random.random() < 1 / 3)
        if self._pieces > 1 and self._random.random() < 2 / 3:
            return intent._replace(after_pieces=self._random.randint(1, self._pieces // 2))
        wait_s = self._random.uniform(0.1, 0.9) * self._first_piece_s
        return intent._replace(after_s=wait_s if wait_s >= _SHORTEST_WAIT_S else 0)

    def note_failure(self) -> None:
        self._is_sound = False

    def note_good_answer(self, intent: Intent, first_piece_s: float, pieces: int, *, is_stream: bool) -> None:
        self._share = _SHARE_OF_FEW if is_stream and self._streams_more else self._share
        self._is_sound, self._first_piece_s, self._pieces = True, first_piece_s, pieces
        self._owed += intent.hangs_up and not intent.is_check  # the answer was quicker


def reset_when_closed(connection: Any) -> None:
    """`connection` is anything with asyncio's `get_extra_info`."""
    with suppress(OSError, AttributeError):  # it is closed already
        connection.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
