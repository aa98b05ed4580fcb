"""The hooked side of ../mailbox.py. Its thread takes no signal and is unknown to `threading`."""

from __future__ import annotations

import os
import sys
from _thread import start_new_thread
from time import sleep  # before gevent or a test can replace it

TYPE_CHECKING = False  # importing `typing` would slow down the start of every Python
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Handler = Callable[[dict[str, Any]], dict[str, Any]]

_POLL_S = 0.1
_FORK_WARNING = r"This process \(pid=\d+\) is multi-threaded"
_ours: list[str] = []  # one for each thread


def serve(folder: str, handle: Handler) -> None:
    """`handle` gets each new question to this process, and returns the answer. A fork answers for itself."""

    def begin() -> None:
        try:  # noqa: SIM105
            start_new_thread(answer_while, (lambda: os.path.exists(folder), folder, handle))
        except RuntimeError:  # at the limit of threads, or while the interpreter ends
            pass

    _ours.append(folder)
    os.register_at_fork(before=_excuse_our_thread, after_in_child=begin)
    begin()


def _excuse_our_thread() -> None:
    """From 3.12 on, a fork warns if the process has threads. That must not be for ours alone."""
    if sys.version_info >= (3, 12):
        import warnings

        theirs = [each for each in warnings.filters if getattr(each[1], "pattern", "") != _FORK_WARNING]
        warnings.filters[:] = theirs  # type: ignore[index]
        if os.stat("/proc/self/task").st_nlink - 2 <= 1 + len(_ours):
            warnings.filterwarnings("ignore", _FORK_WARNING, DeprecationWarning)


def stem(folder: str) -> str:
    return os.path.join(folder, "answers", f"{os.getpid()}-{os.getpid()}")


def answer_while(goes_on: Callable[[], bool], folder: str, handle: Handler) -> None:
    import _signal  # type: ignore[import-not-found]

    _signal.pthread_sigmask(_signal.SIG_BLOCK, range(1, 32))
    latest = None
    while goes_on():
        sleep(_POLL_S)
        try:
            text = os.readlink(os.path.join(folder, "question"))
            if text != latest:
                import json

                latest, question = text, json.loads(text)
                if os.getpid() in question["pids"]:
                    _reply(folder, question, handle, json.dumps)
        except Exception:  # the harness notes that there is no answer
            continue


def _reply(folder: str, question: dict[str, Any], handle: Handler, dumps: Callable[[Any], str]) -> None:
    def post(answer: dict[str, Any]) -> None:
        os.symlink(dumps({**answer, "number": question["number"]}), stem(folder) + ".new")
        os.replace(stem(folder) + ".new", stem(folder))

    if question.get("takes_long"):
        post({"busy": True})
    try:
        answer = handle(question)
    except Exception as error:
        answer = {"declined": f"the hook failed with {type(error).__name__}"}
    post(answer)


def describe_python(cwd: str) -> dict[str, Any]:
    """`cwd` is where it started."""
    return {
        "python": sys.executable,
        "version": sys.version.split()[0],
        "stdlib": os.path.dirname(os.__file__),
        "cwd": cwd,
        "runs_text": getattr(sys, "argv", [])[:1] == ["-c"],
    }
