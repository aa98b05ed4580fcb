"""The start of every run: its record, and a folder of its own."""

import uuid
from datetime import UTC, datetime
from pathlib import Path

from harness.model.record import RunRecord
from harness.provenance import ci_url, find_commit, repeat_command
from harness.sampler.machine import describe_machine
from harness.store.run_folder import claim_folder, hold_while_running, result_json


def new_run(name: str, *, measured_in: Path | None) -> RunRecord:
    """`measured_in` is a folder of the project under test; None for recordings, which come from elsewhere."""
    return RunRecord(
        id=uuid.uuid4().hex,
        name=name,
        started=datetime.now(UTC),
        command=repeat_command(),
        ci_url=ci_url(),
        machine=None if measured_in is None else describe_machine(),
        commit=None if measured_in is None else find_commit(measured_in),
    )


def open_folder(run: RunRecord, out: Path | None) -> Path:
    folder = claim_folder(out, run.name, run.started, result_json(run))
    hold_while_running(folder)
    return folder
