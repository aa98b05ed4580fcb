"""The one place where the main thread sleeps, and how a signal wakes it."""

import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import TypeVar

NEVER = float("inf")
_LONGEST_SLEEP_S = 3600.0  # poll takes no infinity

# A cancelled CI job is killed after 7 s. Each wait therefore ends a fixed time after a signal to the harness,
# whenever that comes, which leaves the rest for the report.
STOPPED_AFTER_SIGNAL_S = 1.5
SWEPT_AFTER_SIGNAL_S = 1.8
TORN_DOWN_AFTER_SIGNAL_S = 3.0
REPORTED_AFTER_SIGNAL_S = 5.5

# Like Waiter.wait, but it raises when the workload breaks meanwhile.
Wait = Callable[[Callable[[], object], float], bool]
_Result = TypeVar("_Result")


class Waiter:
    def __init__(self) -> None:
        self.signal: int | None = None
        self.signalled_at = NEVER
        self._calls, self._caller = socket.socketpair()
        self._caller.setblocking(False)
        self._poll = select.poll()
        self._poll.register(self._calls, select.POLLIN)

    @property
    def report_deadline(self) -> float | None:
        return None if self.signal is None else self.signalled_at + REPORTED_AFTER_SIGNAL_S

    def wake(self) -> None:
        with suppress(BlockingIOError):
            self._caller.send(b"\0")

    def wait(self, condition: Callable[[], object], deadline: float = NEVER, *, after_signal_s: float = NEVER) -> bool:
        """Whether the condition came true before the deadline, which a signal brings forward."""
        while not condition():
            limit = min(deadline, self.signalled_at + after_signal_s)
            if time.monotonic() >= limit:
                return False
            self.sleep(limit)
        return True

    def result_of(self, work: Callable[[], _Result], *, after_signal_s: float = 0) -> _Result | None:
        """Does it in a thread of its own. None if a signal left no time for it, and it is then abandoned."""
        outcome: Future[_Result] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)
            self.wake()

        if time.monotonic() < self.signalled_at + after_signal_s:
            threading.Thread(target=attempt, name="interruptible", daemon=True).start()
        return outcome.result() if self.wait(outcome.done, after_signal_s=after_signal_s) else None

    def sleep(self, deadline: float) -> None:
        """Until someone calls `wake`, at the latest."""
        if self._poll.poll(1000 * min(max(deadline - time.monotonic(), 0), _LONGEST_SLEEP_S)):
            self._calls.recv(4096)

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
        # A signal that lands on another thread would otherwise leave this one asleep.
        wakeup_before = signal.set_wakeup_fd(self._caller.fileno(), warn_on_full_buffer=False)
        try:
            yield
        finally:
            signal.set_wakeup_fd(wakeup_before)
            for number, handler in before.items():
                signal.signal(number, handler)


def in_seconds(seconds: float | None) -> float:
    return NEVER if seconds is None else time.monotonic() + seconds


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
