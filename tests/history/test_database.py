import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from harness.history import database
from harness.history.series import all_runs
from harness.pipeline.history import add_to_history
from tests.support.results import run, workload

ROOT = Path(__file__).parents[2]
PRELUDE = """
import os, sys
from pathlib import Path
from harness.history import database, entries
from harness.pipeline.history import add_to_history
from tests.support.results import run, workload
path = Path(sys.argv[1])
"""


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "history.sqlite"
    add_to_history(run(workload()), path)
    return path


def runs_in(path):
    with database.transaction(path, keep=False) as connection:
        return list(all_runs(connection))


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def start(code, path, **options):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + code, path], cwd=ROOT, **options)


def test_adding_a_run_twice_changes_nothing(path):
    result = run(workload(status="fail"), day=1)
    result = add_to_history(result, path)
    first, rows = result.history, runs_in(path)
    result = add_to_history(result, path)
    assert (result.history, runs_in(path)) == (first, rows)
    assert [file.name for file in path.parent.iterdir()] == ["history.sqlite"]


def test_writers_at_once_lose_nothing_even_in_a_new_file(tmp_path):
    code = "print(flush=True); input()\nfor day in range(15): add_to_history(run(workload(), day=day), path)"
    writers = [start(code, tmp_path / "new.sqlite", stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(2)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
    assert [len(each["figures"]) for each in runs_in(tmp_path / "new.sqlite")] == [1] * 30


def test_a_kill_in_mid_write_loses_nothing(path):
    before, size = runs_in(path), path.stat().st_size
    code = """
with database.transaction(path, keep=True) as connection:
    connection.execute("PRAGMA cache_size = 1")
    entries.add(connection, run(*[workload(f"serve-{n}") for n in range(300)]))
    os.kill(os.getpid(), 9)
"""
    assert start(code, path).wait() == -signal.SIGKILL
    assert path.stat().st_size > size, "half of the run should have reached the file"
    assert runs_in(path) == before
    add_to_history(run(workload(), day=1), path)
    assert len(runs_in(path)) == 2


def overwrite_a_page(path):
    data = path.read_bytes()
    path.write_bytes(data[:-4096] + b"\xff" * 4096)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.write_text("Notes, not a database. " * 20), "is damaged"),
        (lambda path: path.write_text("x"), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "is damaged"),
        (overwrite_a_page, "is damaged"),
        (lambda path: execute(path, "DROP TABLE figures"), "is damaged"),
        (lambda path: execute(path, "DELETE FROM runs"), "is damaged"),
        (lambda path: execute(path, "UPDATE runs SET commit_json = '{'"), "is damaged"),
        (lambda path: execute(path, "PRAGMA user_version = 99"), "newer harness"),
        (lambda path: execute(path, "PRAGMA application_id = 0"), "another program's"),
    ],
)
def test_a_damaged_newer_or_foreign_file_is_left_untouched(path, spoil, words):
    spoil(path)
    before, result = path.read_bytes(), run(workload(), day=1)
    result = add_to_history(result, path)
    (note,) = result.notes
    assert words in note and str(path) in note
    assert (result.history, path.read_bytes()) == (None, before)


def test_a_path_that_cannot_be_written_costs_only_the_history(path):
    result = run(workload())
    result = add_to_history(result, path / "below-a-file.sqlite")
    assert "Cannot use the history" in result.notes[0]


def test_an_older_file_is_migrated_when_a_run_is_added_but_not_when_it_is_read(path, monkeypatch):
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, ("ALTER TABLE runs ADD COLUMN later TEXT",)])
    before = path.read_bytes()
    assert len(runs_in(path)) == 1 and path.read_bytes() == before
    add_to_history(run(workload(), day=1), path)
    assert execute(path, "PRAGMA user_version") == [(len(database.MIGRATIONS),)]
    assert execute(path, "SELECT later FROM runs") == [(None,), (None,)]


def test_a_migration_that_fails_halfway_leaves_the_file_as_it_was(path, monkeypatch):
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, ("DROP TABLE figures", "NOT SQL")])
    before = path.read_bytes()
    add_to_history(run(workload(), day=1), path)
    assert path.read_bytes() == before
