"""Gets a hook into a running process. That is done by a process of its own, so that no signal leaves it half done."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from harness.meter.live.figures import Declined, Torn
from harness.meter.live.memory import AddressSpace
from harness.meter.live.rights import why_refused

_LONGEST_S = 30.0


def enter(part: str, pid: int, argument: str) -> float:
    """Returns for how long it stood still. Raises Declined."""
    helper = subprocess.Popen(
        [sys.executable, "-m", f"{__package__}.into_{part}", str(pid), argument],
        cwd=Path(__file__).parents[3],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        last_line = helper.communicate(timeout=_LONGEST_S)[0].strip().rpartition(b"\n")[2]
        answer = json.loads(last_line)
    except subprocess.TimeoutExpired:  # it goes on until it can leave all as it was
        answer = f"it did not respond within {_LONGEST_S:g} s"
    except ValueError:
        answer = f"the harness failed with {last_line.decode(errors='replace')}"
    if isinstance(answer, str):
        raise Declined(answer)
    return float(answer)


def serve(work: Callable[[AddressSpace, int, str], float]) -> None:
    """The helper's side."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP])
    pid = int(sys.argv[1])
    answer: float | str
    try:
        with closing(AddressSpace(f"/proc/{pid}", float("inf"))) as space:
            if space.stat().state in b"Tt":
                raise Declined("it is stopped")
            answer = work(space, pid, sys.argv[2])
    except Declined as declined:
        answer = declined.figure.why
    except PermissionError:
        answer = why_refused(f"/proc/{pid}")
    except (FileNotFoundError, ProcessLookupError, ChildProcessError, Torn):
        answer = "it has ended, or was ending"
    print(json.dumps(answer))


def is_ours(pid: int) -> bool:
    """Whether we may run its program ourselves: it has our user and our files."""
    with suppress(OSError):
        return os.stat(f"/proc/{pid}").st_uid == os.geteuid() and os.path.samefile(
            f"/proc/{pid}/ns/mnt", "/proc/self/ns/mnt"
        )
    return False
