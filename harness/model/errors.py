"""Errors that are shown to the user as they are, without a traceback."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class HarnessError(Exception):
    """Something went wrong while working: exit 3. The message says what, and what to do."""


class InputError(HarnessError):
    """Bad usage, scenario or input file: exit 2, and nothing was started."""


@dataclass(frozen=True, order=True)
class Mistake:
    """In a user's file. The message includes the remedy."""

    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message}"


class ScenarioError(InputError):
    """All the mistakes that were found, in file order."""

    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = sorted(set(mistakes), key=lambda mistake: (mistake.file, mistake.line or 0, mistake.message))
        super().__init__("\n".join(map(str, self.mistakes)))


def closest(word: str, known: Iterable[str]) -> str | None:
    """The one that the word may be a misspelling of."""
    return next(iter(get_close_matches(word.lower(), list(known), n=1)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for a word that is not one of `known`."""
    choices = list(known)
    if close := closest(word, choices):
        return f'did you mean "{close}"?'
    return f"choose from: {', '.join(choices)}" if choices else "none is defined"


def missing_extra(feature: str, package: str, extra: str) -> str:
    return (
        f"{feature} needs {package}. Install the `{extra}` extra (memory-growth-harness[{extra}]), or {package} itself."
    )
