"""A run in the history, and how to speak of it."""

import sqlite3
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from urllib.parse import quote, urlsplit

from pydantic import TypeAdapter

from harness.history.entries import machine_pool
from harness.model.history import PastRun
from harness.model.record import Commit, Machine
from harness.model.status import Status

_STATUS = TypeAdapter(Status)


@dataclass(frozen=True)
class Past:
    number: int
    started: datetime
    status: Status
    commit: Commit | None
    machine_pool: str
    ci_url: str | None

    @classmethod
    def of(cls, row: sqlite3.Row) -> "Past":
        commit = Commit.model_validate_json(row["commit_json"]) if row["commit_json"] else None
        started = datetime.fromtimestamp(row["started"], UTC)
        status = _STATUS.validate_python(row["status"])
        return cls(row["number"], started, status, commit, pool_of(row["machine_json"]), row["ci_url"])

    @classmethod
    def load(cls, database: sqlite3.Connection, number: int) -> "Past":
        return cls.of(database.execute("SELECT * FROM runs WHERE number = ?", (number,)).fetchone())

    def __str__(self) -> str:
        day = f"{self.started:%a %Y-%m-%d}"
        if self.commit is None:
            return f"{day} {self.started:%H:%M} UTC"
        return f"{self.commit.sha[:12]}{' with uncommitted changes' if self.commit.dirty else ''} ({day})"

    def seen_from(self, now: "Past") -> PastRun:
        return PastRun(
            started=self.started,
            status=self.status,
            commit=self.commit.sha if self.commit else None,
            dirty=bool(self.commit and self.commit.dirty),
            other_machine=self.machine_pool != now.machine_pool,
        )


@lru_cache(maxsize=1000)
def pool_of(machine_json: str | None) -> str:
    return machine_pool(Machine.model_validate_json(machine_json) if machine_json else None)


def diff_url(older: Past, newer: Past) -> str | None:
    if not older.commit or not newer.commit or older.commit.sha == newer.commit.sha:
        return None
    if not (repository := newer.commit.repository_url or older.commit.repository_url):
        return None
    old, new = quote(older.commit.sha), quote(newer.commit.sha)
    host = urlsplit(repository).hostname or ""
    if host == "bitbucket.org":
        return f"{repository}/branches/compare/{new}%0D{old}"
    return f"{repository}{'/-' if 'gitlab' in host else ''}/compare/{old}...{new}"


def what_differs(older: Past, newer: Past, conditions: str = "") -> str:
    """A sentence, with a space before it, on what may lie between two runs; or nothing, when a link says it."""
    causes = [
        cause
        for cause, applies in (
            ("another machine", older.machine_pool != newer.machine_pool),
            (conditions, bool(conditions)),
        )
        if applies
    ]
    caution = f" The earlier of the two had {' and '.join(causes)}, which may be the cause." if causes else ""
    if not older.commit or not newer.commit:
        return caution
    if older.commit.sha != newer.commit.sha:
        command = f" See `git log {older.commit.sha[:12]}..{newer.commit.sha[:12]}`."
        return caution + ("" if diff_url(older, newer) else command)
    if causes or older.commit.dirty or newer.commit.dirty:
        return caution
    return " The commit is the same, so look at dependencies, data and the environment."
