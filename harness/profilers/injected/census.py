"""Takes a census of this Python in a forked copy, whenever the harness asks. The program goes on meanwhile.

`os.fork` would run the program's fork handlers, and in the copy the finalizers of all other threads' data.
The C library's `fork` runs neither, but leaves the GIL unusable in the copy. So the copy never lets go of it.
"""

from __future__ import annotations

import gc
import os
import sys
from _thread import get_ident
from importlib import import_module
from time import monotonic, sleep
from typing import Any

_SIGALRM = 14
_SWITCH_S = 0.5
_LAST_DESCRIPTOR = 1 << 16
_IN_THE_COPY: list[bool] = []


def install(folder: str) -> None:
    mailbox, graph, cwd = import_module("_harness_mailbox"), import_module("_harness_object_graph"), os.getcwd()
    _keep_audit_hooks_out_of_the_copy()
    # gRPC's own fork handlers would start its threads again in the copy, where they spin and spoil memray's capture.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

    def answer(question: dict[str, Any]) -> dict[str, Any]:
        if not getattr(sys, "_is_gil_enabled", lambda: True)():
            return {"declined": "it runs without the GIL"}
        if sys.getallocatedblocks() > question["most_objects"]:
            return {"declined": f"it has over {question['most_objects']:,} objects"}
        try:
            libc = import_module("ctypes").PyDLL(None)
        except ImportError:
            return {"declined": "its Python has no ctypes"}
        path = f"{mailbox.stem(folder)}.{question['number']}.census"
        _take(libc, graph, os.fsencode(path), question["longest_s"], mailbox.describe_python(cwd))
        return {}

    mailbox.serve(folder, answer)


def _keep_audit_hooks_out_of_the_copy() -> None:
    """Python cannot remove one, and the walk raises audit events."""
    if add := getattr(sys, "addaudithook", None):

        def addaudithook(hook: Any) -> None:
            def unless_in_the_copy(event: str, arguments: tuple[Any, ...]) -> None:
                if not _IN_THE_COPY:
                    hook(event, arguments)

            add(unless_in_the_copy)

        sys.addaudithook = addaudithook


def _take(libc: Any, graph: Any, path: bytes, longest_s: int, python: dict[str, Any]) -> None:
    dumps, no_signals = import_module("json").dumps, bytes(128)
    interval, was_collecting = sys.getswitchinterval(), gc.isenabled()
    # A thread that has waited this long for the GIL asks for it, and the copy would wait for that thread for ever.
    sys.setswitchinterval(_SWITCH_S)
    until = monotonic() + 2 * min(interval, _SWITCH_S)
    while monotonic() < until:  # those that were waiting already
        pass
    sleep(0.001)
    gc.disable()
    pid = libc.fork()
    if pid == 0:
        try:
            _IN_THE_COPY.append(True)
            libc.signal(_SIGALRM, None)
            libc.sigprocmask(2, no_signals, None)
            libc.alarm(longest_s)
            if not hasattr(libc, "close_range") or libc.close_range(0, -1, 0):
                for descriptor in range(_LAST_DESCRIPTOR):
                    libc.close(descriptor)
            content = dumps(_census(graph, python)).encode()
            if libc.write(libc.open(path + b".new", os.O_WRONLY | os.O_CREAT, 0o600), content, len(content)) == len(
                content
            ):
                libc.rename(path + b".new", path)
        except BaseException as error:
            libc.symlink(type(error).__name__.encode(), path + b".failed")
        finally:
            libc._exit(0)
    if was_collecting:
        gc.enable()
    sys.setswitchinterval(interval)
    try:  # noqa: SIM105
        pid > 0 and os.waitpid(pid, 0)
    except ChildProcessError:  # the program reaps all children
        pass


def _census(graph: Any, python: dict[str, Any]) -> dict[str, Any]:
    python["tracers"] = sys.getprofile(), sys.gettrace()  # kept, since letting go of one could finalize it
    sys.setprofile(None)
    sys.settrace(None)
    walk = graph.Walk()
    # The oldest first, whose names last the longest.
    frames = [frame for thread, frame in sys._current_frames().items() if thread != get_ident()][::-1]

    def is_users(file: str) -> bool:
        return bool(file) and "-packages/" not in file and not file.startswith((python["stdlib"], "<frozen"))

    rows = walk.take([frame for frame in frames if "_harness_" not in frame.f_code.co_filename], is_users)
    _KEPT.append(walk)
    return {"rows": rows, "extensions": walk.extensions(), "python": {**python, "tracers": None}}


_KEPT: list[Any] = []  # until the copy ends, so that nothing is ever freed there
