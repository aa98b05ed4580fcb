"""Starts a thread in a running process. One of its own is borrowed with ptrace, to call mmap and pthread_create."""

import ctypes
import os
import re
import signal
import struct
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from harness.meter import procfs
from harness.meter.live.figures import Declined
from harness.meter.live.memory import AddressSpace, Extent
from harness.profilers.attach.exports import exported

_NEEDED = ("mmap", "munmap", "pthread_create", "pthread_self", "pthread_detach")
_CONT, _GETREGS, _SETREGS, _DETACH = 7, 12, 13, 17
_GETREGSET, _SETREGSET, _SEIZE, _INTERRUPT, _GETSIGMASK, _SETSIGMASK = 0x4204, 0x4205, 0x4206, 0x4207, 0x420A, 0x420B
_R9, _R8, _RAX, _RCX, _RDX, _RSI, _RDI, _ORIG_RAX, _RIP, _RSP = 8, 9, 10, 11, 12, 13, 14, 15, 16, 19
_XSTATE, _ALL_THREADS, _NO_CALL = 0x202, 0x40000000, (1 << 64) - 1
# read, poll, select, pause, nanosleep, accept, recvfrom, recvmsg, wait4, restart, clock_nanosleep, epoll_wait,
# pselect, ppoll, epoll_pwait, accept4 and epoll_pwait2: in none of these does the C library hold a lock that we need.
_WAITS = {0, 7, 23, 34, 35, 43, 45, 47, 61, 219, 230, 232, 270, 271, 281, 288, 441}
_FUTEX, _WAIT_BITSET = 202, 9  # as for a semaphore or a condition, and not for a lock
_HELD_BACK = sum(1 << number - 1 for number in {*range(1, 32), *range(35, 65)} - {signal.SIGSEGV})
_TEXT_AT, _TRIES = 256, 300
_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]

# The machine code for the new thread, from the functions' addresses and that of its text.
Work = Callable[[Mapping[str, int], int], bytes]


def call(function: int, *arguments: int) -> bytes:
    """Machine code, for up to two arguments."""
    return b"".join(map(_load, (b"\xbf", b"\xbe"), arguments)) + _load(b"\xb8", function) + b"\xff\xd0"


def _load(register: bytes, value: int) -> bytes:
    return b"\x48" + register + struct.pack("Q", value)


def start_thread(space: AddressSpace, pid: int, functions: list[str], work: Work, text: bytes = b"") -> float:
    """Returns for how long a thread was held. One that runs in the first function's file may be borrowed too."""
    status, found = procfs.read(f"/proc/{pid}/status"), exported(space, [*functions, *_NEEDED])
    if os.uname().machine != "x86_64" or re.search(rb"x86_Thread_features:.*shstk", status):
        raise Declined("the harness can start a thread only on x86-64, and without a shadow stack")
    if missing := [name for name in (*functions, *_NEEDED) if name not in found]:
        raise Declined(f"it does not export {missing[0]}")
    if tracer := re.search(rb"TracerPid:\t([1-9]\d*)", status):
        raise Declined(f"process {int(tracer[1])} is debugging it")
    known = {name: address for name, (address, _) in found.items()}
    safe_code = found[functions[0]][1] if found[functions[0]][1] != found["mmap"][1] else (0, 0)
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for attempt in range(_TRIES):
            threads = os.listdir(f"/proc/{pid}/task")
            began = time.monotonic()
            with suppress(ProcessLookupError), _Borrowed(int(threads[attempt // 3 % len(threads)])) as thread:
                if thread.can_be_spared(safe_code):
                    _create(thread, memory.fileno(), known, work, text + b"\0")
                    return time.monotonic() - began
            time.sleep(0.005)
    raise Declined("none of its threads was ever in a place where it could be borrowed safely")


def _create(thread: "_Borrowed", memory: int, known: Mapping[str, int], work: Work, text: bytes) -> None:
    size = _TEXT_AT + len(text)
    page = thread.call(memory, known["mmap"], 0, size, 5, 0x22, _NO_CALL, 0)  # readable and executable
    if page >> 47:
        raise Declined("it may not map a page of code")
    code = b"\x53" + call(known["pthread_self"]) + b"\x48\x89\xc7"  # push rbx; mov rdi, rax
    code += call(known["pthread_detach"]) + work(known, page + _TEXT_AT)
    code += b"\x5b" + call(known["munmap"], page, size)[:-1] + b"\xe0"  # pop rbx; and jump, since this code goes
    try:
        os.pwrite(memory, code.ljust(_TEXT_AT) + text, page)
        if thread.call(memory, known["pthread_create"], thread.spare_stack + 64, 0, page, 0) & 0xFFFF:
            raise Declined("it could not start a thread")
    except (OSError, Declined):
        thread.call(memory, known["munmap"], page, size)
        raise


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

    def can_be_spared(self, safe_code: Extent) -> bool:
        """It waits, or runs code that holds none of the C library's locks."""
        number = self._saved[_ORIG_RAX]
        is_waiting = number in _WAITS or (number == _FUTEX and self._saved[_RSI] & 127 == _WAIT_BITSET)
        return not self._signal and (is_waiting or safe_code[0] <= self._saved[_RIP] < safe_code[1])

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
