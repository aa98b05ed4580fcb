"""Chooses the way to measure a process tree."""

import os
import sys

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
    return sys.platform == "linux" and os.environ.get("HARNESS_SAMPLER") != "psutil"
