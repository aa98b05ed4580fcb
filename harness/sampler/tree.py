"""What the two ways of measuring a process tree have in common."""

import os
import re
from collections.abc import Collection
from typing import NamedTuple, Protocol

_INTERPRETER = re.compile(r"(python|pypy|node|ruby|perl|php|bash|sh|dash)[\d.]*")
KERNEL_NAME_LENGTH = 15
_MOST_NOTES = 10


class Reading(NamedTuple):
    memory: int
    rss: int
    fds: int | None
    threads: int
    peak: int  # a lower bound on the highest `memory` so far
    processes: int | None = None  # with zombies. None where children are not followed
    stopped: int = 0  # 1 while its root, or most of it, is stopped by a signal


class Notes(dict[str, None]):
    """Sentences for the report, each once, and only a few however many processes come and go."""

    def add(self, sentence: str) -> None:
        if len(self) < _MOST_NOTES:
            self[sentence] = None


class Member(Protocol):
    pid: int
    first_seen: float
    own: int  # the memory that it allocated or copied
    rss: int
    fds: int | None
    threads: int

    @property
    def name(self) -> str: ...

    @property
    def program(self) -> str: ...


class Tree(Protocol):
    notes: Notes
    births: int  # how many members have been found so far

    @property
    def cpu_s(self) -> float:
        """Used so far, also by members that have ended."""

    @property
    def members(self) -> Collection[Member]: ...

    def read(self, now: float, *, thorough: bool = False) -> Reading | None:
        """None once the root is exiting. Unless `thorough`, a small change may show a second late."""

    def count_open_files(self, patterns: list[re.Pattern[str]]) -> list[int] | None: ...

    def peak_at_exit(self, peak_rss: int, faults: int) -> int:
        """The bound in `Reading.peak`, given what wait4 said about the root."""

    def close(self) -> None: ...


def member_name(pid: int, kernel_name: str, argv: list[str]) -> str:
    return f"{program_name(kernel_name, argv)} ({pid})"


def program_name(kernel_name: str, argv: list[str]) -> str:
    """`python worker.py`. No further arguments, which may be secret; and nothing that is special in CSV."""
    program = os.path.basename(argv[0].split(" ")[0]) if argv else ""
    cut_short = len(kernel_name) == KERNEL_NAME_LENGTH and program.startswith(kernel_name)
    names_a_thread = bool(program) and kernel_name.endswith("MainThread")  # as Node's does
    name = program if cut_short or names_a_thread else kernel_name
    if _INTERPRETER.fullmatch(name):
        if "--multiprocessing-fork" in argv:
            name += " worker"
        elif not {"-c", "-e"} & set(argv[:3]):
            name += " " + next((os.path.basename(word) for word in argv[1:3] if not word.startswith("-")), "")
    safe = re.sub(r"[^\w .:+@/\[\]-]", "_", name)[:60].strip(" +-@")
    return safe or "process"
