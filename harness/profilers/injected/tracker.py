"""Runs memray inside a workload's process, from when the file `start` appears until the file `stop` does.

It tells what it does in a journal, one line of JSON an event. It holds no descriptor and takes no signal,
and its thread is unknown to `threading`, so the program does not notice it.
"""

from __future__ import annotations

import atexit
import json
import os
import signal
import sys
import threading  # whichever thread imports it first counts as the main one
from _thread import allocate_lock, start_new_thread
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES
from time import sleep, time  # before gevent or a test can replace them
from typing import Any

_POLL_S = 0.05
_READINGS, _SNAPSHOTS = 24, 128  # in the time that tracking is expected to last
_LARGEST_READING_SHARE = 0.1
_YOUTH_SHARE = 0.1  # a process that is born late gets this much of that time for its own warm-up


def install(folder: str) -> None:
    with open(os.path.join(folder, "settings.json"), encoding="utf-8") as file:
        tracking = Tracking(folder, json.load(file))
    atexit.register(tracking.stop, "exit")
    os.register_at_fork(before=tracking.hold, after_in_parent=tracking.let_go, after_in_child=tracking.begin)
    tracking.begin()


class Tracking:
    def __init__(self, folder: str, settings: dict[str, Any]) -> None:
        self._folder, self._settings = folder, settings
        self._cwd = os.getcwd()
        self._tracker: Any = None

    def begin(self) -> None:
        """In each new process. A fork has its parent's hooks, but none of its threads."""
        self._busy = allocate_lock()
        self._held_by: int | None = None
        self._is_over = False
        self._stem = os.path.join(self._folder, "answers", f"{time():.4f}-{os.getpid()}")
        start_new_thread(self._work, ())

    def hold(self) -> None:
        """A fork in the middle of an import or of memray's start would inherit locks that nobody releases."""
        if self._busy.acquire(timeout=10):
            self._held_by = threading.get_ident()

    def let_go(self) -> None:
        if self._held_by == threading.get_ident():
            self._held_by = None
            self._busy.release()

    def stop(self, why: str) -> None:
        with self._busy:
            was_over, self._is_over = self._is_over, True
            if self._tracker and not was_over and os.path.exists(self._stem + ".bin"):
                self._end_tracker()
                self._tell("stopped", why=why)

    def _end_tracker(self) -> None:
        tracker, self._tracker = self._tracker, None
        _stop_tracing()
        tracker.__exit__(None, None, None)

    def _work(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, range(1, 32))
        try:
            if self._asked("start"):
                self._sleep(self._settings["expected_s"] * _YOUTH_SHARE)
            while not self._asked("start") and not self._asked("stop"):
                sleep(_POLL_S)
            with self._busy:
                if self._is_over or self._asked("stop"):
                    return
                self._start()
            self._watch()
        except Exception as error:
            missing = isinstance(error, ImportError) and error.name == "memray"
            self._tell("missing" if missing else "failed", python=sys.executable, error=repr(error))
        finally:
            self.stop("request")

    def _start(self) -> None:
        self._tell("found", pid=os.getpid())
        if self._tracker:
            self._end_tracker()  # the parent's
        self._heap = self._open_heap()
        borrowed = self._settings["borrowed"] if EXTENSION_SUFFIXES[0] == self._settings["abi"] else []
        sys.path.extend(borrowed)  # last, so that the environment's own memray comes first
        try:
            memray = import_module("memray")
            tracker = memray.Tracker(
                destination=memray.FileDestination(self._stem + ".bin", compress_on_exit=False),
                native_traces=True,
                trace_python_allocators=True,
                memory_interval_ms=max(10, int(1000 * self._settings["expected_s"] / _SNAPSHOTS)),
            )
        finally:
            for entry in borrowed:
                sys.path.remove(entry)
        _stop_tracing()
        tracker.__enter__()
        self._tracker = tracker
        self._tell(
            "tracking",
            python=sys.executable,
            version=sys.version.split()[0],
            stdlib=os.path.dirname(os.__file__),
            cwd=self._cwd,
            runs_text=getattr(sys, "argv", [])[:1] == ["-c"],
            path=[os.path.dirname(memray.__path__[0]), *borrowed],
        )

    def _open_heap(self) -> Any:
        """What counts the live bytes, also those from before tracking began. It needs glibc 2.33."""
        try:
            if hasattr(import_module("ctypes").CDLL(None), "mallinfo2"):
                scope: dict[str, Any] = {}
                with open(os.path.join(self._folder, "_harness_heap.py"), encoding="utf-8") as file:
                    exec(file.read(), scope)
                return scope["Heap"]()
        except (ImportError, OSError):
            pass
        return None

    def _watch(self) -> None:
        """It collects no garbage, which would hide the cycles that the program's own collections leave."""
        while not self._is_over:
            is_last, began = self._asked("stop"), time()
            self._tell("reading", live=self._heap.live_bytes() if self._heap else None, resident=_resident_bytes())
            if is_last:
                return
            self._sleep(max(self._settings["expected_s"] / _READINGS, (time() - began) / _LARGEST_READING_SHARE))

    def _sleep(self, seconds: float) -> None:
        until = time() + seconds
        while time() < until and not self._asked("stop"):
            sleep(_POLL_S)

    def _asked(self, request: str) -> bool:
        """A folder that is gone asks to stop."""
        return os.path.exists(os.path.join(self._folder, request)) or not os.path.exists(self._folder)

    def _tell(self, event: str, **facts: object) -> None:
        try:
            with open(self._stem + ".jsonl", "a", encoding="utf-8") as file:
                file.write(json.dumps({"event": event, "time": time(), **facts}) + "\n")
        except OSError:
            pass


def _stop_tracing() -> None:
    """The census's. It and memray each put back the allocators that they found."""
    if "_harness_hook_census" in sys.modules:
        sys.modules["_harness_hook_census"].stop_tracing()


def _resident_bytes() -> int | None:
    """Without files' pages, since memray maps its capture."""
    try:
        with open("/proc/self/status", "rb") as file:
            return sum(int(line.split()[1]) << 10 for line in file if line.startswith((b"RssAnon:", b"VmSwap:")))
    except OSError:
        return None
