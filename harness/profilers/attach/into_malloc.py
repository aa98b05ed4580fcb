"""Usage: into_malloc PID -. Has malloc give its free pages back, which it would keep after heap snapshots."""

from harness.meter.live.memory import AddressSpace
from harness.profilers.attach.borrowing import call, start_thread
from harness.profilers.attach.entry import serve


def trim(space: AddressSpace, pid: int, _: str) -> float:
    return start_thread(space, pid, ["malloc_trim"], lambda known, _: call(known["malloc_trim"], 0))


if __name__ == "__main__":
    serve(trim)
