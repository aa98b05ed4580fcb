"""Takes a census of this Python in a forked copy, whenever the harness asks. The program goes on meanwhile.

`os.fork` would run the program's fork handlers, and in the copy the finalizers of all other threads' data.
The C library's `fork` runs neither, but leaves the GIL unusable in the copy. So the copy never lets go of it.

Between two censuses it may trace allocations, so that the second knows which line made each new object.
"""

from __future__ import annotations

import gc
import os
import posix  # whose functions gevent leaves alone
import sys
from _thread import get_ident
from importlib import import_module
from time import monotonic, sleep
from typing import Any

_SIGKILL, _SIGALRM, _CLONE, _ALL_CHILDREN = 9, 14, 56, 0x40000000
_TRIES, _MOST_NAPS = 3, 10
_IS_X86 = os.uname().machine == "x86_64"
_SWITCH_S = 0.5
_LAST_DESCRIPTOR = 1 << 16
_IN_THE_COPY: list[bool] = []
_TRACED_FRAMES = 12
_MANAGED_DICT, _HEADERS_BYTES = 1 << 4, 32
_UNTRACED: list[Any] = []  # while we trace: the allocator that each of Python's three domains had before


def install(folder: str) -> None:
    _keep_audit_hooks_out_of_the_copy()
    # gRPC's own fork handlers would start its threads again in the copy, where they spin and spoil memray's capture.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.register_at_fork(after_in_child=stop_tracing)
    import_module("_harness_mailbox").serve(folder, answerer(folder))


def answerer(folder: str) -> Any:
    mailbox, graph, tensors = (import_module(f"_harness_{name}") for name in ("mailbox", "object_graph", "tensors"))
    cwd = os.getcwd()

    def answer(question: dict[str, Any]) -> dict[str, Any]:
        if question.get("imports"):
            return {"modules": len(sys.modules) * any(map(_is_importing, _others_frames()))}
        if not getattr(sys, "_is_gil_enabled", lambda: True)():
            return {"declined": "it runs without the GIL"}
        if sys.getallocatedblocks() > question["most_objects"]:
            stop_tracing()
            return {"declined": f"it has over {question['most_objects']:,} objects"}
        try:
            libc = import_module("ctypes").PyDLL(None)
        except ImportError:
            return {"declined": "its Python has no ctypes"}
        if question.get("trace"):
            _start_tracing()
            return {}
        path = os.fsencode(f"{mailbox.stem(folder)}.{question['number']}.census")
        return {"pause_s": take(libc, graph, tensors, mailbox.describe_python(cwd), path, question)}

    return answer


def take(libc: Any, graph: Any, tensors: Any, python: dict[str, Any], path: bytes, question: dict[str, Any]) -> float:
    """Writes a census to `path`, and returns the longest pause."""

    def census() -> dict[str, Any]:
        return _census(graph.Walk(tensors.Tensors, _origins if _UNTRACED else None), python)

    pause_s = 0.0
    for _ in range(_TRIES):
        pid, paused_s = _copy(libc, census, path, question)
        pause_s = max(pause_s, paused_s)
        if pid < 0 or _has_ended_by_itself(pid):
            break
    return pause_s


def _is_importing(frame: Any) -> bool:
    while frame and frame.f_code.co_name != "_find_and_load":
        frame = frame.f_back
    return bool(frame)


def _origins(objects: list[Any]) -> Any:
    """The stack that allocated each, or None. All are of one type."""
    if sys.version_info[:2] != (3, 11) or not vars(type)["__flags__"].__get__(type(objects[0])) & _MANAGED_DICT:
        return map(sys.modules["_tracemalloc"]._get_object_traceback, objects)
    ctypes = sys.modules["ctypes"]  # that version overlooks what lies before such an object
    at = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_uint, ctypes.c_size_t)
    origin_at = at(("_PyTraceMalloc_GetTraceback", ctypes.pythonapi))
    return (origin_at(0, id(each) - _HEADERS_BYTES) for each in objects)


def _start_tracing() -> None:
    ctypes, tracemalloc = import_module("ctypes"), import_module("_tracemalloc")
    if not tracemalloc.is_tracing():
        allocators = [ctypes.create_string_buffer(64) for _ in range(3)]
        for domain, allocator in enumerate(allocators):
            ctypes.pythonapi.PyMem_GetAllocator(domain, allocator)
        restore = ctypes.pythonapi.PyMem_SetAllocator
        tracemalloc.start(_TRACED_FRAMES)
        # A thread without the GIL, as in zlib, would wait for it in the hook, and crash if tracing ended meanwhile.
        restore(0, allocators[0])
        _UNTRACED[:] = allocators


def stop_tracing() -> None:
    if _UNTRACED:
        del _UNTRACED[:]
        sys.modules["_tracemalloc"].stop()


def _keep_audit_hooks_out_of_the_copy() -> None:
    """Python cannot remove one, and the walk raises audit events."""
    if add := getattr(sys, "addaudithook", None):

        def addaudithook(hook: Any) -> None:
            def unless_in_the_copy(event: str, arguments: tuple[Any, ...]) -> None:
                if not _IN_THE_COPY:
                    hook(event, arguments)

            add(unless_in_the_copy)

        sys.addaudithook = addaudithook


def _copy(libc: Any, census: Any, path: bytes, question: dict[str, Any]) -> tuple[int, float]:
    """Returns the copy's id, and for how long the program stood still."""
    dumps, no_signals = import_module("json").dumps, bytes(128)
    set_allocator = import_module("ctypes").pythonapi.PyMem_SetAllocator
    interval, was_collecting = sys.getswitchinterval(), gc.isenabled()
    # A thread that has waited this long for the GIL asks for it, and the copy would wait for that thread for ever.
    sys.setswitchinterval(_SWITCH_S)
    until = monotonic() + 2 * min(interval, _SWITCH_S)
    while monotonic() < until:  # those that were waiting already
        pass
    sleep(0.001)
    gc.disable()
    began = monotonic()
    # The bare call runs no library's fork handler in the program, and sends it no SIGCHLD. The copy may hang for it.
    pid = libc.syscall(_CLONE, *[None] * 5) if question.get("is_visit") and _IS_X86 else libc.fork()
    if pid == 0:
        try:
            _IN_THE_COPY.append(True)
            _KEPT.extend((sys.getprofile(), sys.gettrace()))
            sys.setprofile(None)
            sys.settrace(None)
            libc.signal(_SIGALRM, None)
            libc.sigprocmask(2, no_signals, None)
            libc.alarm(question["longest_s"])
            libc.write(libc.open(b"/proc/self/oom_score_adj", os.O_WRONLY), b"1000", 4)  # the first to be killed
            for domain, allocator in enumerate(_UNTRACED):
                set_allocator(domain, allocator)
            if not hasattr(libc, "close_range") or libc.close_range(0, -1, 0):
                for descriptor in range(_LAST_DESCRIPTOR):
                    libc.close(descriptor)
            content = dumps(census()).encode()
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
    stop_tracing()
    return pid, monotonic() - began + 2 * min(interval, _SWITCH_S)


def _has_ended_by_itself(pid: int) -> bool:
    """A copy that sleeps waits for a lock of a thread that it does not have, and is ended."""
    naps = 0
    try:
        while not posix.waitpid(pid, _ALL_CHILDREN | os.WNOHANG)[0]:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                naps += stat.read().rpartition(b") ")[2][:1] == b"S"
            if naps == _MOST_NAPS:
                os.kill(pid, _SIGKILL)
                posix.waitpid(pid, _ALL_CHILDREN)
                return False
            sleep(0.05)
    except OSError:  # the program reaps all children
        pass
    return True


def _others_frames() -> list[Any]:
    """The oldest thread's first, whose names last the longest."""
    return [frame for thread, frame in sys._current_frames().items() if thread != get_ident()][::-1]


def _census(walk: Any, python: dict[str, Any]) -> dict[str, Any]:
    frames = _others_frames()

    def is_users(file: str) -> bool:
        return bool(file) and "-packages/" not in file and not file.startswith((python["stdlib"], "<frozen"))

    rows = walk.take([frame for frame in frames if "_harness_" not in frame.f_code.co_filename], is_users)
    _KEPT.append(walk)
    return {
        "rows": rows,
        "extensions": walk.extensions(),
        "shared": [names for names in walk.names.values() if len(set(names)) > 1],
        "at_exit": sys.modules["atexit"]._ncallbacks() if "atexit" in sys.modules else 0,
        "python": python,
    }


_KEPT: list[Any] = []  # until the copy ends, so that nothing is ever freed there
