"""The one place where the main thread sleeps, and how a signal wakes it."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

NEVER = float("inf")
# A signal that lands on another thread is handled only when this one runs again.
_LONGEST_SLEEP_S = 1.0


class Waiter:
    def __init__(self) -> None:
        self.signal: int | None = None
        self.signalled_at = NEVER
        self._calls: SimpleQueue[None] = SimpleQueue()  # its put is safe in a signal handler

    def wake(self) -> None:
        self._calls.put(None)

    def wait(self, condition: Callable[[], object], deadline: float = NEVER, *, after_signal_s: float = NEVER) -> bool:
        """Whether the condition came true before the deadline, which a signal brings forward."""
        while not condition():
            limit = min(deadline, self.signalled_at + after_signal_s)
            if time.monotonic() >= limit:
                return False
            self.sleep(limit)
        return True

    def sleep(self, deadline: float) -> None:
        """Until someone calls `wake`, at the latest."""
        with suppress(Empty):
            self._calls.get(timeout=min(max(deadline - time.monotonic(), 0), _LONGEST_SLEEP_S))

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """A second signal changes nothing: a cancelled CI job gets one while its report is being written."""

        def note(number: int, _frame: object) -> None:
            if self.signal is None:
                self.signal, self.signalled_at = number, time.monotonic()
            self.wake()

        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            numbers.append(signal.SIGHUP)
        before = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def in_seconds(seconds: float | None) -> float:
    return NEVER if seconds is None else time.monotonic() + seconds


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
