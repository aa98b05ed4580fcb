"""The hooked side of ../mailbox.py. Its thread takes no signal and is unknown to `threading`."""

from __future__ import annotations

import os
from _thread import start_new_thread
from time import sleep  # before gevent or a test can replace it

TYPE_CHECKING = False  # importing `typing` would slow down the start of every Python
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Handler = Callable[[dict[str, Any]], "dict[str, Any] | None"]

_POLL_S = 0.1


def serve(folder: str, handle: Handler) -> None:
    """`handle` gets each new question, and returns the answer or None. A fork answers for itself."""

    def begin() -> None:
        try:  # noqa: SIM105
            start_new_thread(_answer, (folder, handle))
        except RuntimeError:  # at the limit of threads, or while the interpreter ends
            pass

    os.register_at_fork(after_in_child=begin)
    begin()


def stem(folder: str) -> str:
    return os.path.join(folder, "answers", f"{os.getpid()}-{os.getpid()}")


def _answer(folder: str, handle: Handler) -> None:
    import _signal  # type: ignore[import-not-found]

    _signal.pthread_sigmask(_signal.SIG_BLOCK, range(1, 32))
    latest = None
    while os.path.exists(folder):
        sleep(_POLL_S)
        try:
            text = os.readlink(os.path.join(folder, "question"))
            if text != latest:
                import json

                latest, question = text, json.loads(text)
                answer = handle(question)
                if answer is not None:
                    os.symlink(json.dumps({**answer, "number": question["number"]}), stem(folder) + ".new")
                    os.replace(stem(folder) + ".new", stem(folder))
        except Exception:  # the harness notes that there is no answer
            continue
