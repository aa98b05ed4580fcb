"""Chooses the way to measure a process tree."""

import os
import sys
from functools import cache

from harness.sampler import procfs
from harness.sampler.proc_tree import ProcTree
from harness.sampler.tree import Tree


def open_tree(root: int, *, adopter: int | None = None, descend: bool = True) -> Tree:
    """`adopter` is the supervisor, whose children are the tree's orphans. Without one, the root is not ours.

    Raises ProcessLookupError.
    """
    if reads_proc():
        return ProcTree(root, adopter, descend)
    from harness.sampler.psutil_tree import PsutilTree  # psutil is slow to import, and seldom needed

    return PsutilTree(root, adopter, descend)


def reads_proc() -> bool:
    return sys.platform == "linux" and os.environ.get("HARNESS_SAMPLER") != "psutil" and _has_whole_status()


@cache
def _has_whole_status() -> bool:
    """gVisor's `status` lacks the lines on memory, just as a zombie's does."""
    return procfs.parse_status(procfs.read_or_empty("/proc/self/status")) is not None
