"""The history file: its schema, and opening it so that nothing in it is ever lost."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import ValidationError

from harness.model.errors import InputError

APPLICATION_ID = 0x4D47484E  # "MGHN": tells our files from other SQLite files
_WAIT_FOR_WRITER_S = 60

# A file's version (`PRAGMA user_version`) is how many of these it has had. To change the schema, append one.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            name TEXT NOT NULL,
            cadence TEXT NOT NULL,  -- with the name, this makes a series
            started REAL NOT NULL,  -- seconds since 1970
            status TEXT NOT NULL,
            commit_json TEXT,
            machine_json TEXT,
            machine_kind TEXT NOT NULL,  -- equal for machines whose figures are comparable
            vars_json TEXT NOT NULL
        )""",
        "CREATE INDEX runs_in_order ON runs (name, cadence, started)",
        """CREATE TABLE subjects (
            number INTEGER PRIMARY KEY,
            name TEXT NOT NULL,
            cadence TEXT NOT NULL,
            workload TEXT NOT NULL,
            process TEXT NOT NULL,  -- empty, like the topic, for the workload itself
            topic TEXT NOT NULL,  -- a check ("memory.growth") or a resource ("memory")
            UNIQUE (name, cadence, workload, process, topic)
        )""",
        # Both are stored in order of subject and time, so a report reads only the rows that it shows.
        """CREATE TABLE verdicts (
            subject INTEGER NOT NULL REFERENCES subjects,
            started REAL NOT NULL,
            run INTEGER NOT NULL REFERENCES runs,
            status TEXT NOT NULL,
            settings TEXT,
            PRIMARY KEY (subject, started, run)
        ) WITHOUT ROWID""",
        """CREATE TABLE figures (
            subject INTEGER NOT NULL REFERENCES subjects,
            started REAL NOT NULL,
            run INTEGER NOT NULL REFERENCES runs,
            status TEXT NOT NULL,  -- the worst of the resource's checks
            settings TEXT,
            level REAL NOT NULL,
            peak REAL NOT NULL,
            rate REAL,
            per TEXT,
            PRIMARY KEY (subject, started, run)
        ) WITHOUT ROWID""",
    ),
    (
        "ALTER TABLE runs ADD COLUMN ci_url TEXT",
        "ALTER TABLE figures ADD COLUMN unit TEXT",  # null in older rows, whose resource tells it
        # Of a bad verdict: what was said, how large it was by each measure, and the entry of `known:` that excused it.
        "ALTER TABLE verdicts ADD COLUMN message TEXT",
        "ALTER TABLE verdicts ADD COLUMN magnitudes_json TEXT",
        "ALTER TABLE verdicts ADD COLUMN known_json TEXT",
        """UPDATE verdicts SET magnitudes_json = (
            SELECT '{"' || per || '": ' || rate || '}'
            FROM subjects AS checked
            JOIN subjects AS measured USING (name, cadence, workload, process)
            JOIN figures ON figures.subject = measured.number
            WHERE checked.number = verdicts.subject AND checked.topic = measured.topic || '.growth'
            AND figures.started = verdicts.started AND figures.run = verdicts.run
        ) WHERE status = 'fail'""",
    ),
    (
        "ALTER TABLE verdicts ADD COLUMN why TEXT",  # of a failure: its first finding
        # The curves of the recent runs, and of the last that passed.
        """CREATE TABLE sketches (
            subject INTEGER NOT NULL REFERENCES subjects,
            started REAL NOT NULL,
            run INTEGER NOT NULL REFERENCES runs,
            status TEXT NOT NULL,
            sketch_json TEXT NOT NULL,
            PRIMARY KEY (subject, started, run)
        ) WITHOUT ROWID""",
    ),
]


class UnusableHistory(InputError):
    def __init__(self, path: Path, fault: str, remedy: str) -> None:
        super().__init__(f"The history {path} {fault}, and was left as it is. {remedy}")
        self.fault = fault


@contextmanager
def transaction(path: Path, *, keep: bool) -> Iterator[sqlite3.Connection]:
    """The file at the current version. All changes are kept or none is; without `keep`, it is a copy.

    The journal is SQLite's default one, so that between runs the history is a single file to carry.
    """
    try:
        if keep:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.is_file():
            raise InputError(f"{path} does not exist. `harness run SCENARIO --history {path}` starts a history.")
        _refuse_other_files(path)
        with closing(sqlite3.connect(path.absolute(), timeout=_WAIT_FOR_WRITER_S, isolation_level=None)) as database:
            if keep:
                database.execute("BEGIN IMMEDIATE")
                yield _brought_up_to_date(database, path)
                database.execute("COMMIT")
            else:
                with closing(sqlite3.connect("", isolation_level=None)) as copy:  # a temporary file
                    database.execute("BEGIN")
                    database.execute(
                        "SELECT count(*) FROM sqlite_master"
                    )  # waits for a writer, as `backup` would for ever
                    database.backup(copy)
                    database.execute("ROLLBACK")
                    copy.execute("BEGIN")
                    yield _brought_up_to_date(copy, path)
    except OSError as error:
        raise InputError(f"Cannot use the history {path}: {error.strerror}.") from None
    except (ValidationError, json.JSONDecodeError):
        raise _damaged(path, "a run in it cannot be read") from None
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            raise _damaged(path, str(error)) from None
        raise InputError(f"Cannot use the history {path}: {error}. It was left as it is.") from None


def _refuse_other_files(path: Path) -> None:
    """SQLite takes a file of one byte for an empty database, and would overwrite it."""
    if path.is_file() and path.stat().st_size == 1:
        raise _damaged(path, "file is not a database")


def _brought_up_to_date(database: sqlite3.Connection, path: Path) -> sqlite3.Connection:
    database.row_factory = sqlite3.Row
    (version,) = database.execute("PRAGMA user_version").fetchone()
    (application,) = database.execute("PRAGMA application_id").fetchone()
    (tables,) = database.execute("SELECT count(*) FROM sqlite_master").fetchone()
    if application != APPLICATION_ID and (tables or application or version):
        raise UnusableHistory(path, "is another program's database", "Give the history its own file.")
    if version > len(MIGRATIONS):
        raise UnusableHistory(path, f"has version {version}, from a newer harness", "Upgrade to use it.")
    (health,) = database.execute("PRAGMA quick_check(1)").fetchone()
    if health != "ok":
        raise _damaged(path, health.splitlines()[-1])
    if database.execute("PRAGMA foreign_key_check").fetchone():
        raise _damaged(path, "it has figures of a run that it lacks")
    for number, statements in enumerate(MIGRATIONS[version:], version + 1):
        for statement in (*statements, f"PRAGMA application_id = {APPLICATION_ID}", f"PRAGMA user_version = {number}"):
            database.execute(statement)
    return database


def _damaged(path: Path, how: str) -> InputError:
    return UnusableHistory(path, f"is damaged ({how})", "Restore it, or move it away to start a new one.")
