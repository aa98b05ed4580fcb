"""`harness analyze`: recordings that already exist, judged and reported like a run."""

from collections.abc import Sequence
from pathlib import Path

from harness.importers.detect import read_file
from harness.importers.own import write_members
from harness.importers.source import Hints
from harness.importers.tasks import hungriest_first
from harness.model.checks import Checks
from harness.model.errors import InputError
from harness.model.names import file_name
from harness.model.record import Ending, ProcessRecord, TaskKind, WorkloadRecord
from harness.model.recording import Recording
from harness.model.text import printable
from harness.model.units import plural
from harness.pipeline.begin import new_run, open_folder
from harness.pipeline.finish import Outcome, finish
from harness.pipeline.judging import judge_run
from harness.store.samples import write_samples

# Each gets its plots; far more than this is a column of labels taken for the wrong thing.
_MOST_RECORDINGS = 1000


def analyze(files: Sequence[Path], checks: Checks, file_format: str | None, hints: Hints, out: Path | None) -> Outcome:
    recordings, tasks = _read_all(files, file_format, hints)
    run = new_run(printable(files[0].name) if len(files) == 1 else plural(len(files), "file"), measured_in=None)
    processes = []
    folder = open_folder(run, out)
    stems: set[str] = set()
    while recordings:  # one is let go before it is read back, which halves the memory for a long one
        name, recording = recordings.pop(0)
        stems.add(stem := file_name(name.removesuffix(".csv"), stems))
        process = ProcessRecord(
            name=name,
            role="process",
            samples=f"samples/{stem}.csv",
            axis=recording.axis,
            applied=_for_recording(checks, recording),
            notes=list(recording.notes),
        )
        write_samples(folder / "samples" / f"{stem}.csv", recording)
        if recording.members:
            write_members(folder / "samples" / f"{stem}.csv", recording.members)
        processes.append(process)
        del recording
    workload = WorkloadRecord(
        name="recordings", ending=Ending.COMPLETED, tasks=hungriest_first(tasks), processes=processes
    )
    return finish(judge_run(run.replace(workloads=[workload]), folder), folder)


def _read_all(
    files: Sequence[Path], file_format: str | None, hints: Hints
) -> tuple[list[tuple[str, Recording]], list[TaskKind]]:
    """Every file's problem is reported at once, before anything is written. Each recording gets a name of its own."""
    found: list[tuple[Path, Recording]] = []
    tasks, problems = [], []
    for path in files:
        try:
            contents = read_file(path, file_format, hints)
        except InputError as error:
            problems.append(str(error))
            continue
        found += [(path, recording) for recording in contents.recordings]
        tasks += contents.tasks
    if len(found) > _MOST_RECORDINGS:
        problems.append(f"These are {len(found):,} recordings. Give at most {_MOST_RECORDINGS:,} at a time.")
    if problems:
        raise InputError("\n".join(problems))
    names = [recording.name for _, recording in found]
    named: dict[str, Recording] = {}
    for path, recording in found:
        name = recording.name
        if names.count(name) > 1:
            name = name.replace(path.name, str(path), 1) if name.startswith(path.name) else f"{name} ({path})"
        name = " ".join(printable(name).split())
        named[f"{name} ({len(named) + 1})" if name in named else name] = recording
    return list(named.items()), tasks


def _for_recording(checks: Checks, recording: Recording) -> Checks:
    """The limits on the command line are for memory; in a file that has only a GPU's, they are for that."""
    if "memory" in recording.series or "gpu" not in recording.series:
        return checks
    rules = [rule for rule in checks.rules if rule.resource != "gpu"]
    rules = [rule.model_copy(update={"resource": "gpu"}) if rule.resource == "memory" else rule for rule in rules]
    return checks.model_copy(update={"rules": tuple(rules)})
