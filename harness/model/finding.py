"""Why a process grows."""

from typing import Literal

from harness.model.frozen import Frozen
from harness.model.signals import AboutResource

# The resources that `--diagnose` explains. Its word stands beside the first of them that failed.
DIAGNOSED = ("heap", "memory", "goroutines", "threads", "fds")
# The kinds of leak that have a name and a usual remedy.
Classic = Literal["cycles", "autograd graph", "class loaders", "tasks", "timers", "unjoined threads", "registry"]


class Finding(AboutResource):
    where: str  # "app/cache.py:41 in remember", "*/events.out.tfevents.*", "heap of worker (4711)"
    owner: str | None = None  # whose code allocated or keeps it: "app", "multidict 6.6.3"
    amount: float  # bytes, descriptors or threads gained after warm-up
    message: str = ""  # the finding as a sentence
    kind: Literal[
        "holder", "class", "stack", "allocator", "blocks", "request", "member", "memory", "descriptors", "threads"
    ] = "stack"
    classic: Classic | None = None
    member: str | None = None  # the process of the tree in which it was seen from outside
    source_line: str | None = None
    native_frame: str | None = None
    called_from: str | None = None  # the user's line that called the library
    # Of a request: what it keeps each time, the interval of that, and a line for a shell that sends it.
    each: float | None = None
    interval: tuple[float, float] | None = None
    command: str | None = None
    # Of a holder, whose `where` is the path to it and whose `owner` declares it; and of a class:
    type: str | None = None
    entries: int | None = None  # gained
    allocated_at: str | None = None  # the line that allocated what it keeps, whose text is `source_line`
    bound: float | None = None  # the most that a holder declares it will keep, in entries or its own units of weight


class Diagnosis(Frozen):
    """What `--diagnose` did for one process."""

    profiler: str | None = None
    message: str  # what share of the growth the stacks explain, or why there are none and what to do
    explained: float | None = None  # that share, from 0 to 1
    resource: str | None = None  # whose growth the message is about: memory or heap
    found_no_cause: bool = False  # so that the findings say only where it grew
    longest_pause_s: float | None = None  # of a process that was running already
    stacks: str | None = None  # a file of folded stacks in the run's folder ("outer;inner BYTES"), for a flame graph
    outside: list[Finding] = []  # the memory findings from outside, which the stacks may have displaced
