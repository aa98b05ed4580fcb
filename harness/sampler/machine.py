"""The machine as a whole."""

import os
import platform
import re

import psutil

from harness.model.record import Machine
from harness.sampler import procfs
from harness.sampler.gpu import Gpus


def describe_machine() -> Machine:
    model = re.search(rb"^model name\s*: (.+)", procfs.read_or_empty("/proc/cpuinfo"), re.MULTILINE)
    gpus = Gpus.open()
    return Machine(
        host=platform.node(),
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        cpu=model[1].decode(errors="replace") if model else platform.machine(),
        cores=os.cpu_count() or 1,
        memory_bytes=psutil.virtual_memory().total,
        python=platform.python_version(),
        gpus=gpus.names() if gpus else [],
    )
