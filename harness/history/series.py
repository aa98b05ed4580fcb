"""All that a history holds, for `harness history`."""

import json
import sqlite3
from typing import Any

from harness.history.past import Past


def all_runs(database: sqlite3.Connection) -> list[dict[str, Any]]:
    """Oldest first, in the shape that `--json` prints."""
    runs = {}
    for row in database.execute("SELECT * FROM runs ORDER BY started, number"):
        past = Past.of(row)
        runs[past.number] = {
            "id": row["id"],
            "name": row["name"],
            "cadence": row["cadence"] or None,
            "started": past.started.isoformat(),
            "status": past.status.value,
            "commit": past.commit and past.commit.model_dump(),
            "machine": json.loads(row["machine_json"] or "null"),
            "machine_kind": past.machine_kind,
            "vars": json.loads(row["vars_json"]),
            "verdicts": [],
            "figures": [],
        }
    columns = {
        "verdicts": "nullif(process, '') AS process, nullif(topic, '') AS 'check', status, settings",
        "figures": "process, topic AS resource, status, settings, level, peak, rate, per",
    }
    for table, selected in columns.items():
        query = f"SELECT run, workload, {selected} FROM {table} JOIN subjects ON number = subject ORDER BY subject"
        for row in database.execute(query):
            entry = dict(row)
            runs[entry.pop("run")][table].append(entry)
    return list(runs.values())
