"""Names who keeps what a test leaves, by the censuses that `--diagnose` takes."""

import gc
import json
import math
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import PyDLL
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.diagnosis.owners import Owners, owner_in_words
from harness.profilers.holders import FEWEST_CENSUSES, LEAST_BYTES, find_holders
from harness.profilers.injected import census, object_graph, tensors
from harness.profilers.profiler import interpreter_of
from harness.profilers.python_census import census_row
from harness.runtimes.injected.mailbox import describe_python

_LONGEST_S = 60
_LEAST_SHARE = 0.2  # of what the test keeps


def name_holder(run: Callable[[], object], each_bytes: float, home: Path, known: Sequence[str]) -> str:
    """A sentence, other than those `known`."""
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        return ""
    python, runs = describe_python(os.getcwd()), math.ceil(2 * LEAST_BYTES / each_bytes)
    with TemporaryDirectory() as folder, suppress(OSError):
        paths = [Path(folder, str(number)) for number in range(FEWEST_CENSUSES)]
        for path in paths:
            for _ in range(runs * (path != paths[0])):
                run()
            gc.unfreeze()  # a census does not see what is frozen
            gc.collect()
            census.take(PyDLL(None), object_graph, tensors, python, os.fsencode(path), {"longest_s": _LONGEST_S})
            gc.freeze()
        censuses = [[census_row(*cells) for cells in json.loads(path.read_bytes())["rows"]] for path in paths]
        for holder in find_holders(censuses):
            is_enough = holder.opaque or holder.size >= _LEAST_SHARE * each_bytes * runs * (len(paths) - 1)
            owner = Owners(home, interpreter_of(python)).first_owner(holder.declared)
            whose = f" of {owner_in_words(owner)}" if owner else ""
            sentence = f"It is held by {holder.path} ({holder.type}{whose})."
            if is_enough and not holder.path.startswith("<native") and sentence not in known:
                return sentence
        return "No Python object was seen to hold it, so native code may."
    return ""
