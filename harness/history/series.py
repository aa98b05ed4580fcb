"""What a history holds, for `harness history`."""

import json
import sqlite3
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from harness.history.past import Past

_COLUMNS = {
    "verdicts": "nullif(process, '') AS process, nullif(topic, '') AS 'check', status, settings, known_json",
    "figures": "process, topic AS resource, status, settings, level, peak, rate, per, unit",
}


def all_series(database: sqlite3.Connection) -> list[sqlite3.Row]:
    """The name, the cadence and the number of runs of each, from the one that began first."""
    query = "SELECT name, cadence, count(*) AS runs FROM runs GROUP BY name, cadence ORDER BY min(started)"
    return database.execute(query).fetchall()


def all_runs(database: sqlite3.Connection) -> Iterator[dict[str, Any]]:
    """Oldest first, in the shape that `--json` prints. One at a time, since thousands would take much memory."""
    return _runs(database, "", ())


def latest_runs(database: sqlite3.Connection, series: sqlite3.Row, most: int) -> list[dict[str, Any]]:
    query = "SELECT started FROM runs WHERE name = ? AND cadence = ? ORDER BY started DESC LIMIT ?"
    *_, (since,) = database.execute(query, (series["name"], series["cadence"], most))
    where = "WHERE name = ? AND cadence = ? AND started >= ?"
    return list(_runs(database, where, (series["name"], series["cadence"], since)))[-most:]


def _runs(database: sqlite3.Connection, where: str, key: tuple[object, ...]) -> Iterator[dict[str, Any]]:
    entries = {table: _by_run(database, table, where, key) for table in _COLUMNS}
    upcoming = {table: next(groups, None) for table, groups in entries.items()}
    for row in database.execute(f"SELECT * FROM runs {where} ORDER BY started, number", key):
        past = Past.of(row)
        run = {
            "id": row["id"],
            "name": row["name"],
            "cadence": row["cadence"] or None,
            "started": past.started.isoformat(),
            "status": past.status.value,
            "commit": past.commit and past.commit.model_dump(),
            "machine": json.loads(row["machine_json"] or "null"),
            "machine_kind": row["machine_kind"],
            "machine_pool": past.machine_pool,
            "ci_url": past.ci_url,
            "vars": json.loads(row["vars_json"]),
        }
        for table, group in upcoming.items():
            run[table] = []
            if group and group[0] == past.number:
                run[table], upcoming[table] = group[1], next(entries[table], None)
        for verdict in run["verdicts"]:
            verdict["known"] = (text := verdict.pop("known_json")) and json.loads(text)
        yield run


def _by_run(
    database: sqlite3.Connection, table: str, where: str, key: tuple[object, ...]
) -> Iterator[tuple[int, list[dict[str, Any]]]]:
    source = f"subjects CROSS JOIN {table} ON number = subject {where}"
    rows = database.execute(
        f"SELECT workload, {_COLUMNS[table]}, run FROM {source} ORDER BY started, run, subject", key
    )
    rows.row_factory = None  # tuples are quicker
    names = [column[0] for column in rows.description[:-1]]
    for run, group in groupby(rows, key=itemgetter(-1)):
        yield run, [dict(zip(names, row, strict=False)) for row in group]
