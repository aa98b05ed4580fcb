"""Collects this Python's garbage whenever the harness asks, so that only what it keeps is left."""

from __future__ import annotations

import gc
from importlib import import_module


def install(folder: str) -> None:
    def collect(question: dict[str, object]) -> dict[str, object]:
        if gc.isenabled():  # or else its garbage does stay
            gc.collect()
            if question["is_first"]:
                gc.freeze()  # later collections skip all that is there now, which makes them quick
        return {}

    import_module("_harness_mailbox").serve(folder, collect)
