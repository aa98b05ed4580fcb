"""Keeps an expensive measurement within a share of one core."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    def __init__(self, share: float, savings_s: float) -> None:
        """Up to `savings_s` of CPU time can be saved up, and is there from the start."""
        self._share = share
        self._savings_s = savings_s
        self._paid_off_at = float("-inf")

    def allows(self, now: float) -> bool:
        return now >= self._paid_off_at

    @contextmanager
    def spending(self, now: float) -> Iterator[None]:
        began = time.thread_time()
        try:
            yield
        finally:
            earliest = now - self._savings_s / self._share
            self._paid_off_at = max(self._paid_off_at, earliest) + (time.thread_time() - began) / self._share
