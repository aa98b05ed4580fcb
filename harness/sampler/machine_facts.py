"""What describes a machine, with the standard library alone, so that a host can tell it too."""

import os
import platform
import re
from typing import Any

from harness.sampler import procfs


def machine_facts() -> dict[str, Any]:
    """The fields of a `Machine`, but for its GPUs."""
    model = re.search(rb"^model name\s*: (.+)", procfs.read_or_empty("/proc/cpuinfo"), re.MULTILINE)
    total = procfs.parse_sizes(procfs.read_or_empty("/proc/meminfo")).get(b"MemTotal")
    return {
        "host": platform.node(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu": model[1].decode(errors="replace") if model else platform.machine(),
        "cores": os.cpu_count() or 1,
        "memory_bytes": total or os.sysconf("SC_PHYS_PAGES") * procfs.PAGE,
        "python": platform.python_version(),
    }
