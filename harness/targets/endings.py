"""How a command ended, in words."""

import signal
from pathlib import Path

from harness.model.units import plural
from harness.sampler import procfs
from harness.targets.supervised import Launch, Supervised
from harness.targets.waiting import signal_name

_SHELLS_CODE_FOR_A_KILL = 128 + signal.SIGKILL


class Broken(Exception):
    """The workload cannot go on. The message is its reason."""


def describe_ending(supervised: Supervised, launch: Launch) -> str:
    """The rest of a sentence that starts with the command's name."""
    code = supervised.exit_code
    if code is not None:
        return f"was killed by {signal_name(-code)}" if code < 0 else f"exited with code {code}"
    if not launch.cwd.is_dir():
        return f"could not be started: there is no folder {launch.cwd}; check its cwd"
    if supervised.is_lost:
        return "lost its supervisor, which something killed"
    program = launch.argv[0]
    place = f"in {launch.cwd}" if "/" in program else "on the PATH"
    remedy = f"check that {program} is {place}, is executable and, if a script, starts with #!"
    return f"could not be started ({supervised.start_error}); {remedy}"


class OomCounter:
    """SIGKILL alone proves nothing, but the kernel counts the processes that it kills for lack of memory."""

    def __init__(self) -> None:
        self._before = _oom_kills()

    def notes(self) -> list[str]:
        """The victim may be a worker, whose parent just goes on."""
        kills = _oom_kills()[0] - self._before[0]
        victims = plural(kills, "process", "processes")
        return [f"Meanwhile the kernel killed {victims} in this control group for lack of memory."] if kills else []

    def explain(self, exit_code: int | None) -> str:
        """More of that sentence, or nothing."""
        if exit_code not in (-signal.SIGKILL, _SHELLS_CODE_FOR_A_KILL):
            return ""
        ours, anywhere = (now > before for now, before in zip(_oom_kills(), self._before, strict=True))
        if ours:
            return ": the kernel killed it for lack of memory (out of memory, OOM)"
        return ", probably for lack of memory: the kernel reports an out-of-memory (OOM) kill" if anywhere else ""


def _oom_kills() -> tuple[int, int]:
    """In our control group, and on the whole machine."""
    ours = 0
    for line in procfs.read_or_empty("/proc/self/cgroup").decode(errors="replace").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            top, name = ("memory", "memory.oom_control") if controllers else ("", "memory.events")
            # A container often sees its own group at the top, under the host's name for it.
            files = [Path("/sys/fs/cgroup", top, folder, name) for folder in (group.lstrip("/"), "")]
            ours += next((procfs.counter(str(file), "oom_kill") or 0 for file in files if file.exists()), 0)
    return ours, procfs.counter("/proc/vmstat", "oom_kill") or 0
