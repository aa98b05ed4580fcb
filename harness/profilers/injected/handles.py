"""Notes which line opens each descriptor and starts each thread, and tells the harness of those that are left."""

from __future__ import annotations

import builtins
import io
import os
import socket
import sys
import threading
from collections import Counter
from functools import partial, update_wrapper, wraps
from importlib import import_module
from os import fstat
from time import time
from typing import Any

_DEPTH = 40
_IN_OS = "open pipe pipe2 dup openpty memfd_create eventfd pidfd_open"
_descriptors: dict[int, tuple[Any, Any]] = {}  # by number: which file it was, and the stack
_threads: dict[int, Any] = {}  # by ident


def install(folder: str) -> None:
    mailbox, cwd, real_open = import_module("_harness_mailbox"), os.getcwd(), io.open
    for name in _IN_OS.split():
        if hasattr(os, name):
            original = getattr(os, name)
            setattr(os, name, _noting(original))
            if original in os.supports_dir_fd:
                os.supports_dir_fd.add(getattr(os, name))
    builtins.open = io.open = _noting(real_open)
    _after(socket.socket, "__init__", lambda made: _note(made.fileno()))
    _after(threading.Thread, "start", lambda thread: _threads.__setitem__(thread.ident, _stack()))
    _after(import_module("selectors").DefaultSelector, "__init__", lambda selector: _note(selector))

    def answer(question: dict[str, Any]) -> dict[str, Any]:
        alive = sys._current_frames()
        threads = Counter(stack for ident, stack in list(_threads.items()) if ident in alive)
        files = Counter(stack for number, (file, stack) in list(_descriptors.items()) if _identity(number) == file)
        point = {"time": time(), "fds": list(files.items()), "threads": list(threads.items())}
        with real_open(mailbox.stem(folder) + ".points", "a", encoding="utf-8") as file:
            file.write(import_module("json").dumps({**point, "python": mailbox.describe_python(cwd)}) + "\n")
        return {}

    mailbox.serve(folder, answer)


def _noting(opener: Any) -> Any:
    """Like the built-in that it replaces, it does not become a method when a class refers to it."""

    def call(*arguments: Any, **options: Any) -> Any:
        made = opener(*arguments, **options)
        for each in made if type(made) is tuple else (made,):
            _note(each)
        return made

    return update_wrapper(partial(call), opener)


def _after(kind: Any, name: str, note: Any) -> None:
    method = getattr(kind, name)

    @wraps(method)
    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        outcome = method(self, *arguments, **options)
        note(self)
        return outcome

    setattr(kind, name, call)


def _note(made: Any) -> None:
    try:
        number = made if type(made) is int else made.fileno()
    except (AttributeError, OSError, ValueError):
        return
    _descriptors[number] = _identity(number), _stack()


def _identity(number: int) -> Any:
    try:
        status = fstat(number)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _stack() -> tuple[tuple[str, str, int], ...]:
    frames: list[tuple[str, str, int]] = []
    frame: Any = sys._getframe(1)
    while frame is not None and len(frames) < _DEPTH:
        if frame.f_code.co_filename != __file__:
            frames.append((frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return tuple(frames)
