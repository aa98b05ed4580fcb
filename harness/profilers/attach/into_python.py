"""Usage: into_python PID SCRIPT. Has a running CPython run the script in a new thread.

From 3.14 on it offers `sys.remote_exec`, which waits for its main thread. Otherwise we start the thread ourselves:
memray's own way needs a debugger, and stops all threads for seconds.
"""

import os
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from harness.meter import procfs
from harness.meter.live.memory import AddressSpace
from harness.profilers.attach.borrowing import call, start_thread
from harness.profilers.attach.entry import is_ours, serve
from harness.profilers.attach.exports import exported

_FUNCTIONS = ["Py_IsInitialized", "PyGILState_Ensure", "PyRun_SimpleStringFlags", "PyGILState_Release"]
_FROM_3_14 = "PyConfig_Get"
_ARRIVAL_S = 3.0


def run_in(space: AddressSpace, pid: int, script: str) -> float:
    text = f"exec(compile({Path(script).read_text('ascii')!r}, '_harness_visit', 'exec'), {{}})"
    if exported(space, [_FROM_3_14]) and _has_run_it_itself(pid, Path(script), text):
        return 0
    return start_thread(space, pid, _FUNCTIONS, _run_text, text.encode())


def _run_text(known: Mapping[str, int], text: int) -> bytes:
    """It takes the GIL as any other thread does."""
    run = call(known["PyGILState_Ensure"]) + b"\x89\xc3"  # mov ebx, eax
    run += call(known["PyRun_SimpleStringFlags"], text, 0) + b"\x89\xdf"  # mov edi, ebx
    run += call(known["PyGILState_Release"])
    return call(known["Py_IsInitialized"]) + b"\x85\xc0\x74" + bytes([len(run)]) + run  # test eax, eax; jz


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


if __name__ == "__main__":
    serve(run_in)
