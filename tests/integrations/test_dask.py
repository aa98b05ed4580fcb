import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import cli

PROGRAM = Path(__file__).with_name("dask_program.py")


def tasks(folder, mode):
    command, env = [sys.executable, PROGRAM, mode], {**os.environ, "TMPDIR": str(folder)}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    with (folder / "tasks.csv").open() as file:
        reader = csv.DictReader(file)
        assert reader.fieldnames[:3] == ["task_key", "min_memory_mb", "max_memory_mb"]
        return list(reader)


def rise(row):
    return float(row["max_memory_mb"]) - float(row["min_memory_mb"])


def test_every_task_gets_a_true_row(tmp_path):
    rows = tasks(tmp_path, "client")
    by_key = {row["task_key"]: row for row in rows}
    short = [by_key[f"('short', {number})"] for number in range(30)]
    assert len(rows) == 36
    assert not {"before", "after"} & by_key.keys()
    assert rise(by_key["hungry"]) == pytest.approx(100, abs=5)
    assert all(float(row["min_memory_mb"]) > 10 and rise(row) < 20 for row in short), "idle time was charged"
    assert {key for key, row in by_key.items() if row["overlapped"] == "1"} == {"left", "right"}
    assert {key for key, row in by_key.items() if row["failed"] == "1"} == {"'=broken", "fatal"}
    assert by_key["fatal"]["max_memory_mb"] == ""
    assert by_key["late"]["worker"] != by_key["hungry"]["worker"]
    assert "hungry" in cli.harness("analyze", "tasks.csv", cwd=tmp_path).stdout


def test_it_works_as_a_scheduler_preload(tmp_path):
    assert sorted(map(rise, tasks(tmp_path, "preload"))) == pytest.approx([10, 50], abs=5)


def test_without_dask_the_message_names_the_extra():
    code = "import sys; sys.modules['distributed'] = None; import harness.integrations.dask"
    assert (
        "memory-growth-harness[dask]"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
