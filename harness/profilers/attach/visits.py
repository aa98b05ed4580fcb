"""The profilers as they look into a process that was running already. They spare it, and undo what they did."""

import os
import re
import resource
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from harness.meter.cgroup import ControlGroup
from harness.meter.live.figures import Declined
from harness.meter.live.rights import why_refused
from harness.model.places import RunningProcess
from harness.model.runtime import Runtime
from harness.profilers.attach.entry import enter, is_ours
from harness.profilers.jvm import JvmHeap
from harness.profilers.profile import Capture, NoProfile
from harness.profilers.profiler import Case, Profiler, Window, as_it_sees, await_condition
from harness.profilers.python_census import PythonCensus
from harness.profilers.v8 import V8
from harness.runtimes.jvm import Jvm, NotYet, Refused
from harness.runtimes.mailbox import Mailbox
from harness.sampler.sources.heap_meters import PAUSE_S_PER_BYTE, tenured_bytes
from harness.text.units import format_duration, format_size

_INJECTED = Path(__file__).parents[1] / "injected"
_MOST_PROCESSES = 2
_ARRIVING_S, _LEAVING_S, _SPARE_S = 10.0, 10.0, 300.0
_SHARE_OF_THE_ROOM = 0.8
_FORK_S_PER_BYTE, _WALK_BYTES_PER_OBJECT = 3e-11, 200
_SNAPSHOT_S_PER_BYTE, _SNAPSHOT_BYTES_PER_BYTE = 1e-7, 20
_SNAPSHOT_COLLECTIONS = 40  # a snapshot takes about as long as so many
_DUMP_S_PER_BYTE, _DUMP_BYTES_PER_BYTE, _RECORDER_BYTES = 1e-8, 6, 100e6  # three dumps, perhaps in a tmpfs


def folder_within_reach(pid: int, ours: str) -> str:
    """Where to make a folder for it. It may have a /tmp of its own, as in a container or under systemd."""
    with suppress(OSError):
        if not os.path.samefile(f"/proc/{pid}/ns/mnt", "/proc/self/ns/mnt"):
            return f"/proc/{pid}/root/tmp"
    return ours


def room_for(pid: int) -> float:
    """The memory that we may make it take."""
    rooms = [psutil.virtual_memory().available, *ControlGroup(pid).rooms()]
    with suppress(OSError, psutil.Error):
        if (limit := resource.prlimit(pid, resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            rooms.append(limit - psutil.Process(pid).memory_info().vms)
    return _SHARE_OF_THE_ROOM * max(min(rooms), 0)


def _longest_pause_s(case: Case) -> float:
    assert isinstance(case.plan.place, RunningProcess) and case.plan.place.longest_pause_s
    return case.plan.place.longest_pause_s


def _work_within(pause_s: float) -> float:
    """The CPU time that a process gets in so long, where more are waiting to run than there are cores."""
    return pause_s / max(os.getloadavg()[0] / (os.cpu_count() or 1), 1)


class _Visit(Profiler):
    """It gets its hook in, and has it leave again."""

    runtime: Runtime
    _mailbox: Mailbox

    def __init__(self, case: Case, folder: Path) -> None:
        super().__init__(case, folder)  # type: ignore[safe-super]
        self._longest_pause_s = _longest_pause_s(case)
        self._entered: list[int] = []
        self._refusal = "it has ended"

    def _script(self, pid: int, folder: str, longest_s: float) -> str:
        """Raises Declined."""
        raise NotImplementedError

    def _followed(self, window: Window, so_far: list[int]) -> list[int]:
        return self._entered

    @contextmanager
    def _visiting(self, window: Window) -> Iterator[None]:
        (stay := self._mailbox.folder / "stay").touch()
        try:
            for pid in window.followed(self.runtime, [], _MOST_PROCESSES):
                try:
                    script = self._script(pid, as_it_sees(self._mailbox.folder), window.longest_s + _SPARE_S)
                    window.pauses.append(enter(self.runtime.value, pid, script))
                    if not await_condition(self._sign(pid, "arrived").is_symlink, _ARRIVING_S):
                        raise Declined("it did not load the hook. It may be blocked, or may not read the hook's folder")
                    self._entered.append(pid)
                except Declined as declined:
                    self._refusal = declined.figure.why
            yield
        finally:
            stay.unlink(missing_ok=True)
            await_condition(lambda: all(self._sign(pid, "left").is_symlink() for pid in self._entered), _LEAVING_S)

    def observe(self, window: Window) -> None:
        with self._visiting(window):
            if self._entered:
                super().observe(window)  # type: ignore[safe-super]

    def _sign(self, pid: int, what: str) -> Path:
        return self._mailbox.answers_folder / f"{pid}.{what}"

    def collect(self) -> Capture:
        partings = [os.readlink(sign) for pid in self._entered if (sign := self._sign(pid, "left")).is_symlink()]
        if not self._entered or (len(partings) == len(self._entered) and "." not in partings):
            raise NoProfile(f"No code was run in it, because {next(iter(partings), self._refusal)}.")
        return super().collect()  # type: ignore[safe-super]


class PythonVisit(_Visit, PythonCensus):
    runtime = Runtime.PYTHON
    notice = (
        "a thread is started in it, which walks five forked copies of it. For a few seconds it traces allocations, "
        "which slows it"
    )
    _longest_trace_s = 4

    def _script(self, pid: int, folder: str, longest_s: float) -> str:
        size, room = 0, room_for(pid)
        with suppress(psutil.Error):
            memory = psutil.Process(pid).memory_info()
            size = memory.rss - memory.shared
        if size >= room:
            raise Declined(f"a copy of its {format_size(size)} might not fit into the {format_size(room)} it has left")
        if size * _FORK_S_PER_BYTE > _work_within(self._longest_pause_s):
            raise Declined(f"copying its {format_size(size)} would pause it for longer than --max-pause")
        most = min(self._question["most_objects"], int((room - size) / _WALK_BYTES_PER_OBJECT))
        self._question = self._question | {"most_objects": most, "is_visit": True}
        source = (_INJECTED / "visit.py").read_text("ascii")
        (script := self._mailbox.folder / f"{pid}.py").write_text(f"{source}visit({folder!a}, {pid}, {longest_s})\n")
        return str(script)


class NodeVisit(_Visit, V8):
    runtime = Runtime.NODE
    notice = (
        "SIGUSR1 opens its inspector on loopback for a moment, as it says on its standard error. It then samples "
        "allocations, and stops for nine collections and three heap snapshots. At last a thread gives their memory back"
    )
    _moments, _kept = 9, ""

    def _script(self, pid: int, folder: str, longest_s: float) -> str:
        self._mailbox.copy(_INJECTED / "visit.cjs", "visit.cjs")
        (script := self._mailbox.folder / f"{pid}.cjs").write_text(f"require('./visit.cjs')({pid}, {longest_s});")
        script.chmod(0o644)
        return f"{folder}/{script.name}"

    def observe(self, window: Window) -> None:
        super().observe(window)
        for pid in self._entered:
            try:
                window.pauses.append(enter("malloc", pid, "-"))
            except Declined as declined:
                self._kept = f"What the snapshots took is free again but stays resident, because {declined.figure.why}."

    def collect(self) -> Capture:
        capture = super().collect()
        return replace(
            capture, remarks=[*capture.remarks, "A function that V8 has inlined goes by its caller.", self._kept]
        )

    def _limits(self, window: Window) -> dict[str, float]:
        limits = {
            "a longer --max-pause": _work_within(self._longest_pause_s) / _SNAPSHOT_S_PER_BYTE,
            "more free memory": min(map(room_for, self._entered)) / _SNAPSHOT_BYTES_PER_BYTE,
            "": super()._limits(window)["largest"],
        }
        if max(window.pauses) > self._longest_pause_s or any(self._mailbox.answers_folder.glob("*.declined")):
            limits["a longer --max-pause"] = 0
        need = min(limits, key=limits.__getitem__)
        self._why_no_snapshot = f"that needs {need}" if need else self._why_no_snapshot
        # Its first collection shows how dense its heap is, and how busy the machine.
        longest_s = self._longest_pause_s / _SNAPSHOT_COLLECTIONS if len(window.pauses) == len(self._entered) else 1e9
        return {
            "largest": limits[need],
            "largest_collected": _work_within(self._longest_pause_s) / PAUSE_S_PER_BYTE,
            "longest_collection_s": longest_s,
        }


class JvmVisit(JvmHeap):
    notice = "it stops for nine collections and three heap dumps, and its flight recorder runs meanwhile"

    def __init__(self, case: Case, folder: Path) -> None:
        super().__init__(case, folder)
        self._longest_pause_s = _longest_pause_s(case)

    def observe(self, window: Window) -> None:
        # The recording ends by itself if the harness is killed.
        self._recording = f"duration={window.longest_s + _SPARE_S:.0f}s filename=/dev/null"
        try:
            super().observe(window)
        finally:
            for followed in self._followed.values():
                with suppress(Refused, NotYet):
                    followed.jvm.command(f"JFR.stop name={self._recording_name}", may_fail=True)

    def _look(self, pid: int, number: int, window: Window) -> None:
        if not os.access(f"/proc/{pid}/root", os.X_OK) and psutil.pid_exists(pid):
            raise Refused(why_refused(f"/proc/{pid}"))
        jvm, room = self._followed[pid].jvm if pid in self._followed else Jvm(pid), room_for(pid)
        size, longest = tenured_bytes(jvm.command("GC.heap_info")), format_duration(self._longest_pause_s)
        work_s = _work_within(self._longest_pause_s)
        if size * PAUSE_S_PER_BYTE > work_s or max(window.pauses, default=0) > self._longest_pause_s:
            raise Refused(f"collecting its heap takes more than {longest}. Give a longer --max-pause")
        if pid not in self._followed and (
            flag := re.search(r"\+HeapDump(Before|After)FullGC", jvm.command("VM.flags"))
        ):
            raise Refused(f"with -XX:{flag[0]}, each collection would write its heap to the disk")
        if pid not in self._followed and room < _RECORDER_BYTES:
            raise Refused(f"it has only {format_size(room)} left before its limit")
        limits = work_s / _DUMP_S_PER_BYTE, room / _DUMP_BYTES_PER_BYTE
        self._largest_bytes = min(JvmHeap._largest_bytes, *limits)
        super()._look(pid, number, window)
        if not is_ours(pid):
            self._followed[pid].program = shutil.which("java") or "java"
