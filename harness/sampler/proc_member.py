"""One process, read straight from /proc as cheaply as it can be."""

import os
import stat
import time
from contextlib import suppress
from functools import cached_property
from time import clock_gettime_ns
from typing import NamedTuple

from harness.sampler import procfs
from harness.sampler.procfs import PAGE, STAT_MINOR_FAULTS, STAT_RSS, STAT_STATE, STOPPED, stat_signature
from harness.sampler.tree import program_name
from harness.sampler.zgc import ZgcHeap

# Reclaim and swapping change an idle process too, so it is read at least this often.
_REFRESH_S = 10.0
# Faults that leave RSS as it was are churn, copied pages or a spike. The counters keep, so a few can wait.
_FAULTS_REFRESH_S, _MANY_FAULTS = 1.0, 8192
_NEWBORN_S = 0.1
_HUGE_PAGE = 2 << 20
# Reading a file that is already open is several times cheaper, but descriptors are limited.
_MOST_KEPT_OPEN = 96
_kept_open: set["ProcMember"] = set()


class _OpenFiles(NamedTuple):
    stat: int
    status: int
    statm: int
    fd: int


def _huge_page_faults() -> int:
    return procfs.counter("/proc/vmstat", "thp_fault_alloc") or 0


class HighWater:
    """Turns members' VmHWM into a lower bound on the tree's memory."""

    def __init__(self) -> None:
        self.bound = 0
        self._huge_page_faults = _huge_page_faults()

    def note(self, member: "ProcMember", high_water: int, faults: int) -> None:
        """Call it before `member` takes in the figures that came with this mark."""
        candidate = high_water - member.most_file
        if high_water <= member.high_water or candidate <= self.bound:
            return
        # The mark includes file pages that came and went unseen. But each anonymous page costs a fault,
        # while one fault maps many file pages, so the faults since the last reading cap what can be ours.
        could_hold = member.held + member.shared + (faults - member.faults) * PAGE
        if candidate > could_hold:
            before, self._huge_page_faults = self._huge_page_faults, _huge_page_faults()
            could_hold += (self._huge_page_faults - before) * _HUGE_PAGE
        self.bound = max(self.bound, min(candidate, could_hold))


class ProcMember:
    def __init__(self, pid: int, now: float, high_water: HighWater) -> None:
        """Raises OSError when there is no such process."""
        self.pid = pid
        self.first_seen = now
        self.folder = f"/proc/{pid}"  # of a thread that lives
        self.stat = procfs.parse_stat(procfs.read(f"{self.folder}/stat"))
        self.gone = False
        self.has_run = True  # since its children were last listed
        self.is_put_off = False  # by a `Crowd`: it may have run since its last refresh
        self.statm_file = -1  # while that is kept open
        self.is_fork = False
        self.spawning_thread: str | None = None
        self.held = self.shared = self.rss = self.threads = self.faults = self.high_water = self.most_file = 0
        self.fds: int | None = None
        # Estimates that `SharedPages` corrects. Only this process maps `private`; `own` also has what its forks share.
        self.private = self.own = self.faults_at_last_count = 0
        self.inherited = 0  # the anonymous pages that it shared with others at the last count
        self.mappings = 0
        self.zombies: set[int] = set()  # its children that have ended, and that it has yet to wait for
        self.fields: list[bytes] = []  # of the latest `stat`, unparsed
        self._program: str | None = None
        self._is_young = True
        self._marks = high_water
        self._clock = procfs.cpu_clock(pid)
        self._cpu_ns = self._minor_faults = -1
        self._stale_at = self._read_at = now
        self._signature: object = None
        self._rss_field = b""
        self._has_swap = False
        self._zgc: ZgcHeap | None = None
        self._shared_when_searched = 0
        self._files: _OpenFiles | None = None
        self._open_files: list[str] | None = None
        if len(_kept_open) < _MOST_KEPT_OPEN:
            self._keep_open()

    @cached_property
    def name(self) -> str:
        """It stays the same, whatever the process calls itself later."""
        self._program = None
        return f"{self.program} ({self.pid})"

    @property
    def program(self) -> str:
        """What it runs now."""
        if self._program is None:
            name = procfs.read_or_empty(f"/proc/{self.pid}/comm").removesuffix(b"\n") or self.stat.name
            argv = os.fsdecode(procfs.read_or_empty(f"{self.folder}/cmdline")).split("\0")
            self._program = program_name(os.fsdecode(name), argv)
        return self._program

    @property
    def cpu_s(self) -> float:
        if self._cpu_ns >= 0:
            return self._cpu_ns / 1e9
        data = procfs.read_or_empty(f"/proc/{self.pid}/stat")  # some sandboxes have no clock for another process
        return (procfs.parse_stat(data) if data else self.stat).cpu_ticks / procfs.TICKS_PER_SECOND

    @property
    def children_cpu_s(self) -> float:
        """Of those that it has waited for."""
        return sum(map(int, self.fields[procfs.STAT_CHILDREN_TICKS])) / procfs.TICKS_PER_SECOND

    @property
    def address_space(self) -> bytes:
        return self.fields[procfs.STAT_ADDRESS_SPACE] if self.fields else b"0"

    @property
    def is_newborn(self) -> bool:
        """A fork that may be about to call exec, and holds nothing of its own until it does."""
        if self._is_young:
            age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - self.stat.start_ticks / procfs.TICKS_PER_SECOND
            self._is_young = self.is_fork and age_s < _NEWBORN_S
        return self._is_young

    def expire(self) -> None:
        """The next refresh reads everything."""
        self._stale_at = self._read_at = float("-inf")

    def has_used_cpu(self) -> bool:
        """Since its last refresh. True if that cannot be told."""
        try:
            return clock_gettime_ns(self._clock) != self._cpu_ns
        except OSError:
            return True

    def refresh(self, now: float) -> bool:
        """Whether anything changed. This is the hot path: each step is taken only when the one before calls for it."""
        try:
            cpu_ns = clock_gettime_ns(self._clock)
            if cpu_ns == self._cpu_ns and now < self._stale_at:
                return False  # a process that used no CPU time has done nothing
            self._cpu_ns = cpu_ns
        except OSError:
            pass
        self.has_run = True
        self._open_files = None
        files = self._files
        try:
            # Descriptors first: an exiting process closes them only after its flags say that it is exiting.
            fds = (files and os.fstat(files.fd).st_size) or self._count_fds()
            data = os.pread(files.stat, 1024, 0) if files else procfs.read(f"/proc/{self.pid}/stat")
            self.fields = fields = data[data.rfind(b")") + 2 :].split(b" ", 22)
            signature = STOPPED if fields[STAT_STATE] == STOPPED else stat_signature(fields)
            faults = int(fields[STAT_MINOR_FAULTS])
            if faults != self._minor_faults:
                self._stale_at = (
                    now if faults - self._minor_faults > _MANY_FAULTS else self._read_at + _FAULTS_REFRESH_S
                )
            is_current = signature == self._signature and now < self._stale_at
            if is_current and fields[STAT_RSS] == self._rss_field and fds == self.fds:
                return False
            if is_current and (fields[STAT_RSS] == self._rss_field or self._take_allocations()):
                self.fds = fds
            else:
                self._signature, self._minor_faults, self._read_at = signature, faults, now
                self._read_all(now, procfs.parse_stat(data), fds)
            self._rss_field = fields[STAT_RSS]
        except OSError:
            self.gone = True
        return True

    def _take_allocations(self) -> bool:
        """Whether anonymous memory alone has grown, which `statm` tells at a fraction of the cost of `status`."""
        if self._files is None:
            return False
        _, resident, not_anonymous, _ = os.pread(self._files.statm, 128, 0).split(b" ", 3)
        gain = int(resident) * PAGE - self.rss
        if gain < 0 or int(not_anonymous) * PAGE != self.rss - self.held or self._has_swap:
            return False
        self.rss += gain
        self.held += gain
        self.private += gain
        self.own += gain
        return True

    def _read_all(self, now: float, current: procfs.Stat, fds: int | None) -> None:
        if current.start_ticks != self.stat.start_ticks:
            raise ProcessLookupError
        if current.name != self.stat.name or current.flags != self.stat.flags:
            self._program = None
        self.stat, self.fds, self.threads = current, fds, current.threads
        if current.flags & procfs.EXITING:
            self._follow_a_living_thread()
            self.close()  # the open files are the main thread's
            self.fds, self.threads, self._signature = self._count_fds(), current.threads - 1, None
        status = os.pread(self._files.status, 16384, 0) if self._files else procfs.read(f"{self.folder}/status")
        if (memory := procfs.parse_status(status)) is None:
            raise ProcessLookupError
        self._stale_at = now + _REFRESH_S
        self._take(memory, current)

    def _take(self, memory: procfs.Memory, current: procfs.Stat) -> None:
        self.rss = memory.anonymous + memory.file + memory.shared
        shared = self._shared_once(memory.shared) if memory.shared and current.name == b"java" else memory.shared
        self.most_file = max(self.most_file, memory.file + memory.shared - shared)  # what the mark has too much
        if memory.high_water > self.rss:
            self._marks.note(self, memory.high_water, current.faults)
        held, self._has_swap = memory.anonymous + memory.swap, memory.swap > 0
        if self.is_fork and not current.flags & procfs.FORKED_WITHOUT_EXEC:
            self.is_fork, self.private = False, self.held
        self.private = max(self.private + held - self.held, 0)
        self.own = max(self.own + held - self.held, 0) if self.is_fork else held
        self.held, self.shared, self.faults, self.high_water = held, shared, current.faults, memory.high_water

    def _shared_once(self, resident: int) -> int:
        if self._zgc is None and resident > 2 * self._shared_when_searched:
            self._shared_when_searched = resident
            self._zgc = ZgcHeap() if ZgcHeap.is_mapped_again(self.folder) else None
        return self._zgc.counted_once(self.folder, resident) if self._zgc else resident

    def _follow_a_living_thread(self) -> None:
        """A main thread that ended before the others looks like a zombie, though the process goes on."""
        for thread in os.listdir(f"/proc/{self.pid}/task"):
            folder = f"/proc/{self.pid}/task/{thread}"
            data = procfs.read_or_empty(f"{folder}/stat")
            if data and self.stat.state == procfs.ZOMBIE and not procfs.parse_stat(data).flags & procfs.EXITING:
                self.folder = folder
                return
        raise ProcessLookupError

    def _count_fds(self) -> int | None:
        path = f"{self.folder}/fd"
        try:
            return os.stat(path).st_size or len(os.listdir(path))  # the size is the count from Linux 6.2 on
        except (PermissionError, FileNotFoundError):
            return None

    def open_files(self) -> list[str]:
        """The paths of its regular files. Raises PermissionError."""
        if self._open_files is None:
            paths = []
            with suppress(FileNotFoundError, ProcessLookupError):
                for entry in os.scandir(f"{self.folder}/fd"):
                    with suppress(FileNotFoundError, ProcessLookupError):
                        path = os.readlink(entry.path)
                        if path.startswith("/") and not path.startswith("/memfd:") and _is_regular(entry):
                            paths.append(path.removesuffix(" (deleted)"))
            self._open_files = paths
        return self._open_files

    def _keep_open(self) -> None:
        """These fail once the process is gone, and never follow a reused id."""
        opened: list[int] = []
        try:
            for name in _OpenFiles._fields:
                opened.append(os.open(f"{self.folder}/{name}", os.O_PATH if name == "fd" else os.O_RDONLY))
        except OSError:
            for descriptor in opened:
                os.close(descriptor)
            raise
        self._files = _OpenFiles(*opened)
        self.statm_file = self._files.statm
        _kept_open.add(self)

    def close(self) -> None:
        for descriptor in self._files or ():
            os.close(descriptor)
        self._files, self.statm_file = None, -1
        _kept_open.discard(self)


def _is_regular(entry: os.DirEntry[str]) -> bool:
    try:
        return stat.S_ISREG(entry.stat().st_mode)
    except OSError:
        return False
