"""What a profiler saw of one process, whichever profiler it was."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from harness.model.finding import Classic
from harness.model.recording import Floats

USER = "app"
UNKNOWN = "?"


@dataclass(frozen=True)
class Authorship:
    """Whose a source file or a library is."""

    name: str  # a short form of its path
    owner: str | None = None  # USER, or a package and its version; None for the platform's code
    path: Path | None = None

    @property
    def is_users(self) -> bool:
        return self.owner == USER


class Frame(NamedTuple):
    function: str
    file: str  # empty without debug information
    line: int
    library: str | None  # None for code that is not native, and empty where it is not known
    authorship: Authorship | None = None  # for Python and native code it is found from the file


@dataclass(frozen=True, eq=False)
class Stack:
    frames: tuple[Frame, ...]  # innermost first
    held: Floats  # of the profile's resource, at each of its times
    mapped: bool = False  # by mmap, and so outside the heap


@dataclass(frozen=True, eq=False)
class Readings:
    times: Floats  # seconds since the epoch
    values: Floats


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    version: str
    stdlib: Path
    cwd: Path
    runs_text: bool = False  # `python -c`


class Allocator(Enum):
    """Whose allocator served the program while it was profiled."""

    OWN = auto()
    PROFILERS = auto()
    COLLECTOR = auto()  # a garbage collector's, whose pages say nothing of what is live


@dataclass(frozen=True, eq=False)
class Profile:
    times: Floats  # seconds since the epoch, about evenly spaced
    stacks: list[Stack]
    saw_the_end: bool  # and with it any clean-up, which frees the leak
    live: Readings | None = None  # the whole heap in use, also what was allocated before the profile began
    resident: Readings | None = None
    interpreter: Interpreter | None = None
    allocator: Allocator = Allocator.OWN
    resource: str = "memory"  # or "fds", "threads" or "goroutines"


class Keeping(Enum):
    REFERENCE = auto()  # a container or an object refers to them
    CYCLE = auto()  # nothing but each other
    INSTANCES = auto()  # all that is known is their class
    BLOCKS = auto()  # all that is known is their type or size, as counted from outside


class Bound(NamedTuple):
    """What a cache or a queue declares, in entries or in its own units of weight."""

    held: float
    most: float
    gained: float


@dataclass(frozen=True)
class Holder:
    """Something that kept more and more. It has names and counts, and none of the program's data."""

    path: str
    type: str
    size: float  # bytes gained
    entries: int  # gained
    contents: tuple[str, ...] = ()  # the types that gained the most
    declared: tuple[Frame, ...] = ()  # the code that declares each step of the path, the last step first
    # Where its objects may have memory of their own that is not in `size`: their type's file, or else UNKNOWN.
    opaque: str = ""
    keeping: Keeping = Keeping.REFERENCE
    allocated: tuple[tuple[Frame, ...], ...] = ()  # the stacks that made this very holder's contents, the largest first
    classic: Classic | None = None
    bound: Bound | None = None
    span: tuple[float, float] | None = None  # in which it gained, if not in that of the profiles
    unsampled: float = 0  # of its size, what the profiler of lines cannot see
    interpreter: Interpreter | None = None
    kept_pace: float = 1.0  # its gain in the second half, as a share of that in the first; at most 1

    @property
    def lasting_size(self) -> float:
        """What it would gain in as long again, if it went on slowing as it has. A cache that fills ranks low by it."""
        return self.size * self.kept_pace**2


class Extension(NamedTuple):
    """A package with native code, which the program has loaded."""

    module: str
    file: str


@dataclass(frozen=True)
class Capture:
    """All that one profiler saw of a tree."""

    profiles: Sequence[Profile] = ()
    holders: Sequence[Holder] | None = None  # None where it did not look for any
    extensions: Sequence[Extension] = ()
    remarks: Sequence[str] = ()  # what it declined to do, in sentences
    has_only_types: bool = False  # in the place of holders
    has_bounds: bool = True  # where its holders declare any


class NoProfile(Exception):
    """Why there is none, and what to do, in sentences."""


def relative_name(path: Path, home: Path) -> str:
    path, home = path.resolve(), home.resolve()
    return str(path.relative_to(home) if path.is_relative_to(home) else path)
