"""A run's way into the history."""

from pathlib import Path

from harness.history.database import transaction
from harness.history.entries import add
from harness.history.review import review
from harness.model.errors import InputError
from harness.model.result import RunResult

_NOT_ADDED = "This run was not added to the history."


def add_to_history(result: RunResult, path: Path) -> RunResult:
    """The result with its history. Trouble with the file becomes a note, and costs the run nothing."""
    if result.shard and result.shard.count > 1:
        remedy = "`harness report SHARD... --history FILE` adds them as one run."
        return result.with_history_note(f"{_NOT_ADDED} It is one shard; {remedy}")
    result = result.with_history_note(None)
    try:
        with transaction(path, keep=True) as database:
            add(database, result)
            history = review(database, result)
    except InputError as error:
        return result.with_history_note(f"{_NOT_ADDED} {error}")
    return result.replace(history=history)
