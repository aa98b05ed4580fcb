"""GPU memory through NVML. Unknown is None, never zero."""

import os
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

DEVICE_TOTAL_NOTE = (
    "GPU memory is the device total, with other programs' use: NVML does not show this process, as in most containers."
)
_DRIVER_FILES = "/dev/nvidia"


class GpuReading(NamedTuple):
    used: int
    is_device_total: bool


class Gpus:
    """Calls catch Exception, because pynvml's NVMLLibraryMismatchError is no NVMLError."""

    def __init__(self, nvml: Any, devices: list[Any]) -> None:
        self._nvml = nvml
        self._devices = devices
        self._shows_our_ids = False

    @classmethod
    def open(cls) -> "Gpus | None":
        """None without a driver or a device."""
        try:
            import pynvml

            pynvml.nvmlInit()
            devices = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        except Exception:
            return None
        return cls(pynvml, devices) if devices else None

    def names(self) -> list[str]:
        try:
            return [os.fsdecode(self._nvml.nvmlDeviceGetName(device)) for device in self._devices]
        except Exception:
            return ["GPU"] * len(self._devices)

    def read(self, pids: Collection[int]) -> GpuReading | None:
        """Summed over all devices. None when these processes use no GPU, or NVML cannot tell just now."""
        ours = self._used_by(pids)
        # Some drivers list a container's processes with 0 or None, which says nothing.
        if ours and all(ours):
            self._shows_our_ids = True
            return GpuReading(sum(filter(None, ours)), is_device_total=False)
        if self._shows_our_ids or not (ours or _may_use_a_gpu(pids)):
            return None
        try:
            return GpuReading(sum(map(self._used_on, self._devices)), is_device_total=True)
        except Exception:
            return None

    def _used_by(self, pids: Collection[int]) -> list[int | None] | None:
        figures: list[int | None] = []
        for device in self._devices:
            try:
                listed = list(self._nvml.nvmlDeviceGetComputeRunningProcesses(device))
            except Exception:
                return None
            for kind in ("Graphics", "MPSCompute"):
                with suppress(Exception):
                    listed += getattr(self._nvml, f"nvmlDeviceGet{kind}RunningProcesses")(device)
            # A process can be on several of the lists, each time with all of its memory.
            by_pid: dict[int, int | None] = {}
            for process in listed:
                if process.pid in pids:
                    by_pid[process.pid] = by_pid.get(process.pid) or process.usedGpuMemory
            figures += by_pid.values()
        return figures

    def _used_on(self, device: Any) -> int:
        # Always version 1, which includes the driver's reserve: mixing the two would draw a step.
        return int(self._nvml.nvmlDeviceGetMemoryInfo(device).used)


def _may_use_a_gpu(pids: Collection[int]) -> bool:
    """False only where we can tell, so that a CPU-only client is not charged with its server's GPU memory."""
    if not os.path.exists(f"{_DRIVER_FILES}ctl"):
        return True
    for pid in pids:
        # In our own process NVML has the other files open. Only CUDA opens the one for unified memory.
        wanted = f"{_DRIVER_FILES}-uvm" if pid == os.getpid() else _DRIVER_FILES
        try:
            if any(_target(entry.path).startswith(wanted) for entry in os.scandir(f"/proc/{pid}/fd")):
                return True
        except PermissionError:
            return True
        except OSError:
            continue
    return False


def _target(link: str) -> str:
    try:
        return os.readlink(link)
    except FileNotFoundError:
        return ""
