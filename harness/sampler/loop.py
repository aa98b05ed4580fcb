"""The thread that samples all processes of one workload."""

import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from queue import SimpleQueue

from harness.meter.sample import Ended, Look, Meter
from harness.sampler.recorder import Recorder
from harness.sampler.sources.source import Answer

# Just after exec a program has not even been loaded.
_FIRST_SAMPLE_S = 0.05
# A client that lives for one round may be gone within an interval, so it is sampled densely while it is young.
_DENSEST_S, _SAMPLES_PER_AGE = 0.01, 10
# Rounds can be far shorter than a sample is worth.
_SHORTEST_ROUND_GAP_S = 0.02
# A script that only launches something is over in a moment, so a tree is glanced at densely for its first second.
_YOUNG_S, _YOUNG_GLANCE_S = 1.0, 0.02
_GUARD_S = 0.25  # abort_above does not wait for a long interval
_NEVER = float("inf")


@dataclass(slots=True)
class _Entry:
    recorder: Recorder
    began: float
    due: float
    brief: bool
    sampled: float = -_NEVER
    gone: bool = False
    glance: float = _NEVER


class Sampler:
    def __init__(self, interval_s: float, wake: Callable[[], None], memory_limit: float | None = None) -> None:
        """`wake` is called when a process is gone, `over_limit` is set or there is an `error`."""
        self.round = 1
        self._rounds_are_over = False
        self.over_limit: int | None = None  # the memory of all processes together, once it passed the limit
        self.error: str | None = None
        self._interval_s = interval_s
        self._wake = wake
        self._memory_limit = memory_limit
        self._entries: dict[Recorder, _Entry] = {}
        self._lock = threading.Lock()
        self._alarm = threading.Lock()  # released to cut the wait short; far cheaper than an Event
        self._alarm.acquire()
        self._origin = time.monotonic()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="sampler", daemon=True)
        self._thread.start()

    def add(self, recorder: Recorder, meter: Meter, *, brief: bool = False) -> None:
        with self._lock:
            if self._closed:  # the workload was stopped while this process started
                meter.close()
                return
            now = time.monotonic()
            recorder.end(exited=True)  # the life before, where something else has restarted it
            recorder.begin(meter, now)
            entry = self._entries[recorder] = _Entry(recorder, now, now + min(_FIRST_SAMPLE_S, self._interval_s), brief)
            if brief:
                self._sample(entry, now)
            if not brief or self._memory_limit is not None:
                entry.glance = now + _YOUNG_GLANCE_S
            self._ring()

    def is_gone(self, recorder: Recorder) -> bool:
        entry = self._entries.get(recorder)
        return entry is not None and entry.gone

    def remove(self, recorder: Recorder, usage: tuple[int, int] | None = None) -> None:
        with self._lock:
            if self._entries.pop(recorder, None):
                recorder.end(exited=True, usage=usage)

    def end_round(self, *, is_last: bool = False) -> None:
        """Samples at the same point of each round, and goes on to the next."""
        with self._lock:
            now = time.monotonic()
            for entry in self._entries.values():
                if now - entry.sampled >= _SHORTEST_ROUND_GAP_S:
                    self._sample(entry, now, ends_round=True)
            self.round += not is_last
            self._rounds_are_over = is_last

    def read_now(self, recorder: Recorder, signal: str) -> float | None:
        """Whatever that costs, and whether or not its source is due."""
        answers: SimpleQueue[Answer] = SimpleQueue()
        with self._lock:
            if entry := self._entries.get(recorder):
                self._sample(entry, time.monotonic())
            if not (entry and (sample := recorder.latest)):
                return None
            if (reader := recorder.reader_of(signal)) is None:
                return getattr(sample, signal, None) or getattr(sample.survey, signal, None)
            reader.ask(sample, time.monotonic(), answers.put)
        return answers.get().values.get(signal)

    def flush(self) -> None:
        with self._lock:
            for recorder in self._entries:
                recorder.flush()

    def close(self, *, last_sample: bool = False) -> None:
        """Call it before the processes are told to stop: what they do then is not data."""
        with self._lock:
            now = time.monotonic()
            for entry in self._entries.values():
                if last_sample:
                    self._sample(entry, now, Look.LAST)
                entry.recorder.end(exited=entry.gone)
            self._entries.clear()
            self._closed = True
            self._ring()
        self._thread.join()

    def _ring(self) -> None:
        if self._alarm.locked():
            self._alarm.release()

    def _run(self) -> None:
        while not self._closed:
            next_due = _NEVER
            with self._lock:
                now = time.monotonic()
                for entry in self._entries.values():
                    if now >= entry.due:
                        self._sample(entry, now)
                    if now >= entry.glance:
                        self._glance(entry, now)
                    next_due = min(next_due, entry.due, entry.glance)
            self._alarm.acquire(True, -1 if next_due == _NEVER else max(next_due - time.monotonic(), 0))

    def _sample(self, entry: _Entry, now: float, look: Look = Look.SAMPLE, *, ends_round: bool = False) -> None:
        if entry.gone:
            return
        recorder, interval_s = entry.recorder, self._interval_s
        alive = True
        try:
            recorder.sample(now, None if self._rounds_are_over else self.round, look, ends_round=ends_round)
        except Ended:
            alive = False
        except Exception:
            # A sampler that died quietly would leave a green run that measured nothing.
            alive, self.error = False, f"The sampler failed, which is a fault in the harness:\n{traceback.format_exc()}"
        entry.sampled = now
        # On a fixed grid, so that sampling never drifts and ticks that were missed are not made up for.
        entry.due = now + interval_s - (now - self._origin) % interval_s
        if entry.brief:
            entry.due = min(entry.due, now + max(_DENSEST_S, (now - entry.began) / _SAMPLES_PER_AGE))
        if not alive or recorder.error:
            self.error = self.error or recorder.error
            entry.gone, entry.due, entry.glance = not alive, _NEVER, _NEVER
            self._wake()
        elif self._memory_limit is not None:
            self._guard()

    def _glance(self, entry: _Entry, now: float) -> None:
        entry.glance = _NEVER
        try:
            if entry.due - time.monotonic() >= _FIRST_SAMPLE_S:  # it must not delay a sample
                entry.recorder.glance(now)
        except Ended:
            return
        except Exception:
            self._sample(entry, now)  # which says what is wrong
            return
        if now - entry.began < _YOUNG_S:
            entry.glance = now + _YOUNG_GLANCE_S
        elif self._memory_limit is not None and self._interval_s > _GUARD_S:
            entry.glance = now + _GUARD_S
        self._guard()

    def _guard(self) -> None:
        if self._memory_limit is not None and self.over_limit is None:
            total = sum(each.latest.memory for each in self._entries if each.latest)
            if total > self._memory_limit:
                self.over_limit = total
                self._wake()
