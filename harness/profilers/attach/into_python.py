"""Usage: into_python PID SCRIPT. Has a running CPython run the script in a new thread.

From 3.14 on it offers `sys.remote_exec`, which waits for its main thread. Otherwise one thread is borrowed with ptrace,
for two calls: mmap and pthread_create. memray's own way needs a debugger, and stops all threads for seconds.
"""

import ctypes
import os
import re
import signal
import struct
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from harness.meter import procfs
from harness.meter.live.figures import Declined
from harness.meter.live.memory import AddressSpace, Extent
from harness.profilers.attach.entry import is_ours, serve
from harness.profilers.attach.exports import exported

_NEEDED = (
    *("mmap", "munmap", "pthread_create", "pthread_self", "pthread_detach"),
    *("Py_IsInitialized", "PyGILState_Ensure", "PyRun_SimpleStringFlags", "PyGILState_Release"),
)
_FROM_3_14 = "PyConfig_Get"
_CONT, _GETREGS, _SETREGS, _DETACH = 7, 12, 13, 17
_GETREGSET, _SETREGSET, _SEIZE, _INTERRUPT, _GETSIGMASK, _SETSIGMASK = 0x4204, 0x4205, 0x4206, 0x4207, 0x420A, 0x420B
_R9, _R8, _RAX, _RCX, _RDX, _RSI, _RDI, _ORIG_RAX, _RIP, _RSP = 8, 9, 10, 11, 12, 13, 14, 15, 16, 19
_XSTATE, _ALL_THREADS, _NO_CALL = 0x202, 0x40000000, (1 << 64) - 1
# read, poll, select, pause, nanosleep, accept, recvfrom, recvmsg, wait4, restart, clock_nanosleep, epoll_wait,
# pselect, ppoll, epoll_pwait, accept4 and epoll_pwait2: in none of these does the C library hold a lock that we need.
_WAITS = {0, 7, 23, 34, 35, 43, 45, 47, 61, 219, 230, 232, 270, 271, 281, 288, 441}
_FUTEX, _WAIT_BITSET = 202, 9  # as for a semaphore or a condition, and not for a lock
_HELD_BACK = sum(1 << number - 1 for number in {*range(1, 32), *range(35, 65)} - {signal.SIGSEGV})
_TEXT_AT, _TRIES, _ARRIVAL_S = 256, 300, 3.0
_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


def run_in(space: AddressSpace, pid: int, script: str) -> float:
    found = exported(space, [*_NEEDED, _FROM_3_14])
    text = f"exec(compile({Path(script).read_text('ascii')!r}, '_harness_visit', 'exec'), {{}})"
    if _FROM_3_14 in found and _has_run_it_itself(pid, Path(script), text):
        return 0
    status = procfs.read(f"/proc/{pid}/status")
    if os.uname().machine != "x86_64" or re.search(rb"x86_Thread_features:.*shstk", status):
        raise Declined("before Python 3.14 that works only on x86-64, and without a shadow stack")
    if missing := [name for name in _NEEDED if name not in found]:
        raise Declined(f"it does not export {missing[0]}")
    if tracer := re.search(rb"TracerPid:\t([1-9]\d*)", status):
        raise Declined(f"process {int(tracer[1])} is debugging it")
    known = {name: address for name, (address, _) in found.items()}
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for attempt in range(_TRIES):
            threads = os.listdir(f"/proc/{pid}/task")
            began = time.monotonic()
            with suppress(ProcessLookupError), _Borrowed(int(threads[attempt // 3 % len(threads)])) as thread:
                if thread.can_be_spared(found["PyGILState_Ensure"][1]):
                    _start_thread(thread, memory.fileno(), known, text.encode() + b"\0")
                    return time.monotonic() - began
            time.sleep(0.005)
    raise Declined("none of its threads was ever in a place where it could be borrowed safely")


def _has_run_it_itself(pid: int, script: Path, text: str) -> bool:
    """A request cannot be taken back, so none is made of a main thread that sleeps. gevent's threads are none."""
    program, turns = Path(os.readlink(f"/proc/{pid}/exe")), procfs.read_or_empty(f"/proc/{pid}/schedstat")
    time.sleep(0.3)
    is_asleep = turns == procfs.read_or_empty(f"/proc/{pid}/schedstat")
    if is_asleep or b"greenlet" in procfs.read(f"/proc/{pid}/maps") or not is_ours(pid):
        return False
    if not (program.name.startswith("python") and program.exists()):
        return False
    (starter := script.with_suffix(".start")).write_text(
        f"import _thread\n_thread.start_new_thread(exec, ({text!r}, {{}}))"
    )
    ask = f"import sys; sys.remote_exec({pid}, {str(starter)!r})"
    if subprocess.run([program, "-ISc", ask], capture_output=True).returncode:
        return False
    deadline, arrived = time.monotonic() + _ARRIVAL_S, script.parent / "answers" / f"{pid}.arrived"
    while not arrived.is_symlink() and time.monotonic() < deadline:
        time.sleep(0.02)
    return arrived.is_symlink()


def _start_thread(thread: "_Borrowed", memory: int, known: dict[str, int], text: bytes) -> None:
    size = _TEXT_AT + len(text)
    page = thread.call(memory, known["mmap"], 0, size, 5, 0x22, _NO_CALL, 0)  # readable and executable
    if page >> 47:
        raise Declined("it may not map a page of code")
    try:
        os.pwrite(memory, _body(known, page, size).ljust(_TEXT_AT) + text, page)
        if thread.call(memory, known["pthread_create"], thread.spare_stack + 64, 0, page, 0) & 0xFFFF:
            raise Declined("it could not start a thread")
    except (OSError, Declined):
        thread.call(memory, known["munmap"], page, size)
        raise


def _body(known: dict[str, int], page: int, size: int) -> bytes:
    """The new thread takes the GIL as any other does. Its last act unmaps this code."""

    def load(register: bytes, value: int) -> bytes:
        return b"\x48" + register + struct.pack("Q", value)

    def call(name: str) -> bytes:
        return load(rax, known[name]) + b"\xff\xd0"

    rax, rsi, rdi = b"\xb8", b"\xbe", b"\xbf"
    run = call("PyGILState_Ensure") + b"\x89\xc3"  # mov ebx, eax
    run += load(rdi, page + _TEXT_AT) + load(rsi, 0) + call("PyRun_SimpleStringFlags")
    run += b"\x89\xdf" + call("PyGILState_Release")  # mov edi, ebx
    start = b"\x53" + call("pthread_self") + b"\x48\x89\xc7" + call("pthread_detach")  # push rbx; mov rdi, rax
    skip = call("Py_IsInitialized") + b"\x85\xc0\x74" + bytes([len(run)])  # test eax, eax; jz
    end = b"\x5b" + load(rdi, page) + load(rsi, size) + load(rax, known["munmap"]) + b"\xff\xe0"  # pop rbx; jmp rax
    return start + skip + run + end


class _Borrowed:
    def __init__(self, thread: int) -> None:
        self._thread, self._was_used = thread, False
        self._saved, self._mask = (ctypes.c_uint64 * 27)(), ctypes.c_uint64()
        self._vectors = ctypes.create_string_buffer(1 << 15)
        self._span = (ctypes.c_size_t * 2)(ctypes.addressof(self._vectors), len(self._vectors))

    def _ptrace(self, request: int, address: int = 0, data: object = 0) -> None:
        if _libc.ptrace(request, self._thread, address, data):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def _next_signal(self) -> int:
        """0 where it has stopped without one."""
        status = os.waitpid(self._thread, _ALL_THREADS)[1]
        if not os.WIFSTOPPED(status):
            raise ProcessLookupError
        return 0 if status >> 16 else os.WSTOPSIG(status)

    def __enter__(self) -> "_Borrowed":
        try:
            self._ptrace(_SEIZE)
        except PermissionError:
            if procfs.is_running(self._thread):
                raise
            raise ProcessLookupError from None
        self._ptrace(_INTERRUPT)
        self._signal = self._next_signal()
        self._ptrace(_GETREGS, 0, self._saved)
        self._ptrace(_GETREGSET, _XSTATE, self._span)
        self._ptrace(_GETSIGMASK, 8, ctypes.byref(self._mask))
        self.spare_stack = (self._saved[_RSP] - 1024) // 16 * 16 - 8
        return self

    def can_be_spared(self, interpreter: Extent) -> bool:
        """It waits, or runs the interpreter's own code."""
        call = self._saved[_ORIG_RAX]
        is_waiting = call in _WAITS or (call == _FUTEX and self._saved[_RSI] & 127 == _WAIT_BITSET)
        return not self._signal and (is_waiting or interpreter[0] <= self._saved[_RIP] < interpreter[1])

    def call(self, memory: int, function: int, *arguments: int) -> int:
        """It returns to address 0, and that fault is ours to drop. Other signals wait until it is given back."""
        registers = type(self._saved)(*self._saved)
        for register, argument in zip((_RDI, _RSI, _RDX, _RCX, _R8, _R9), arguments, strict=False):
            registers[register] = argument
        registers[_RIP], registers[_RSP], registers[_RAX], registers[_ORIG_RAX] = (
            function,
            self.spare_stack,
            0,
            _NO_CALL,
        )
        os.pwrite(memory, bytes(8), self.spare_stack)
        self._was_used, arrived = True, 0
        self._ptrace(_SETSIGMASK, 8, ctypes.byref(ctypes.c_uint64(_HELD_BACK)))
        self._ptrace(_SETREGS, 0, registers)
        while arrived != signal.SIGSEGV:
            self._ptrace(_CONT, 0, arrived)
            arrived = self._next_signal()
        self._ptrace(_GETREGS, 0, registers)
        if registers[_RIP]:
            raise Declined("the thread that was borrowed had too little stack")
        return int(registers[_RAX])

    def __exit__(self, *_: object) -> None:
        if self._was_used:
            self._ptrace(_SETREGS, 0, self._saved)
            self._ptrace(_SETREGSET, _XSTATE, self._span)
            self._ptrace(_SETSIGMASK, 8, ctypes.byref(self._mask))
        self._ptrace(_DETACH, 0, self._signal)


if __name__ == "__main__":
    serve(run_in)
