"""What a profiler saw of one process, whichever profiler it was."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.model.recording import Floats


class Frame(NamedTuple):
    function: str
    file: str  # empty without debug information
    line: int
    library: str | None  # None for Python code, and empty where it is not known


@dataclass(frozen=True, eq=False)
class Stack:
    frames: tuple[Frame, ...]  # innermost first
    held: Floats  # bytes at each of the profile's times
    mapped: bool = False  # by mmap, and so outside the heap


@dataclass(frozen=True, eq=False)
class Curve:
    times: Floats  # seconds since the epoch
    values: Floats


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    version: str
    stdlib: Path
    cwd: Path
    runs_text: bool = False  # `python -c`


@dataclass(frozen=True, eq=False)
class Profile:
    times: Floats  # seconds since the epoch, about evenly spaced
    stacks: list[Stack]
    saw_the_end: bool  # and with it any clean-up, which frees the leak
    live: Curve | None = None  # the whole heap in use, also what was allocated before the profile began
    resident: Curve | None = None
    interpreter: Interpreter | None = None


class NoProfile(Exception):
    """Why there is none, and what to do, in sentences."""
