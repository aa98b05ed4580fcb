"""How much of the machine's memory and swap is in use."""

import re
import warnings

from harness.sampler import procfs
from harness.sampler.trees import reads_proc

_FIELDS = re.compile(
    rb"MemTotal: *(\d+).*?\nMemAvailable: *(\d+).*?\nSwapTotal: *(\d+).*?\nSwapFree: *(\d+)", re.DOTALL
)


def memory_and_swap_in_use() -> tuple[int, int]:
    if reads_proc() and (match := _FIELDS.match(procfs.read_or_empty("/proc/meminfo"))):
        total, available, swap_total, swap_free = map(int, match.groups())
        return (total - available) << 10, (swap_total - swap_free) << 10
    import psutil

    memory = psutil.virtual_memory()
    with warnings.catch_warnings(action="ignore"):  # of figures that we do not use, which gVisor lacks
        return memory.total - memory.available, psutil.swap_memory().used
