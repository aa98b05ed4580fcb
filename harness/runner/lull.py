"""Holds a workload's own load for a moment, so that a live heap is read while no request is open."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

_MOST_HELD = 0.025  # of the time, which is what it costs a load that sends as fast as it can
_DRAINING_S, _SETTLING_S = 0.25, 0.002  # a server is not done with a request as soon as it has answered
_WORTH_WAITING_S = 2.0

# Each holds or releases one load. It gives the event that tells when none of its requests is open, if it is running.
Switch = Callable[[bool], threading.Event | None]


class Lull:
    """Those who ask at the same time share one."""

    def __init__(self) -> None:
        self.switches: Sequence[Switch] = ()
        self._lock = threading.Lock()
        self._users = self._misses = 0
        self._drained: list[threading.Event] = []
        self._began = self._next_at = 0.0
        self._quiet_at: float | None = None

    def is_near(self, now: float) -> bool:
        """Whether the next one is worth waiting for."""
        return 0 < self._next_at - now < _WORTH_WAITING_S

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            now = time.monotonic()
            if not self._users and now >= self._next_at:
                self._began, self._quiet_at = now, None
                self._drained = list(filter(None, [switch(True) for switch in self.switches]))
            self._users += 1
        try:
            if self._drained and all(each.wait(self._began + _DRAINING_S - time.monotonic()) for each in self._drained):
                self._quiet_at = self._quiet_at or time.monotonic()
                time.sleep(_SETTLING_S)
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users and self._drained:
                    self._release()

    def _release(self) -> None:
        for switch in self.switches:
            switch(False)
        now, self._drained = time.monotonic(), []
        self._misses = 0 if self._quiet_at else self._misses + 1
        # While the open requests drain, the server is still at work for most of the time.
        draining_s = (self._quiet_at or now) - self._began
        gap_s = (now - self._began - 0.75 * draining_s) / _MOST_HELD
        # A stream may never end, and a busy machine recovers: so try less and less often.
        self._next_at = self._began + gap_s * 2 ** max(self._misses - 2, 0)
