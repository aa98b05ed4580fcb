"""A run's way into the history."""

from pathlib import Path

from harness.history.database import transaction
from harness.history.entries import NOT_ADDED, add
from harness.history.review import review
from harness.model.errors import InputError
from harness.model.result import RunResult


def add_to_history(result: RunResult, path: Path) -> None:
    """Records the run and sets `result.history`. Trouble with the file becomes a note, and costs the run nothing."""
    result.notes = [note for note in result.notes if not note.startswith(NOT_ADDED)]
    if result.shard and result.shard.count > 1:
        result.notes.append(
            f"{NOT_ADDED}It is one shard; `harness report SHARD... --history FILE` adds them as one run."
        )
        return
    try:
        with transaction(path, keep=True) as database:
            add(database, result)
            history = review(database, result)
    except InputError as error:
        result.notes.append(f"{NOT_ADDED}{error}")
    else:
        result.history = history
