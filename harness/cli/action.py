"""The two steps of action.yml, `prepare` and `run`. Private: inputs arrive as INPUT_* variables, never as code."""

import os
import sys
import tempfile
import uuid
from datetime import UTC, datetime
from pathlib import Path

from harness.cli.main import main
from harness.delivery.github_artifacts import last_run_with
from harness.model.errors import HarnessError, InputError
from harness.model.names import file_name
from harness.model.result import RunResult
from harness.model.status import Exit
from harness.reporter.github import annotation, set_outputs
from harness.store.run_folder import PROGRESS, RESULT, save_result


def prepare() -> None:
    """Names the folders and artifacts, and finds the history to restore."""
    if not _input("scenario"):
        raise InputError("The input `scenario` is empty. Give the path of a scenario file.")
    name = file_name(_input("name") or f"memory-growth-{os.path.splitext(_input('scenario'))[0]}")
    shard = _input("shard")
    scratch = Path(tempfile.mkdtemp(prefix="harness-", dir=os.environ["RUNNER_TEMP"]))
    artifact = f"{name}-shard-{file_name(shard.partition('/')[0])}" if shard else name
    attempt = f"{os.environ['GITHUB_RUN_ID']}-{os.environ['GITHUB_RUN_ATTEMPT']}"
    set_outputs(name=name, artifact=artifact, folder=str(scratch / f"{artifact}-{attempt}"))
    if _is_on("merge"):
        set_outputs(shards=str(scratch / "shards"))
    if _is_on("history") and not shard:
        try:
            earlier = last_run_with(f"{name}-history")
        except HarnessError as error:
            _go_without_history(str(error))
        else:
            set_outputs(history=str(scratch / "history"), earlier=str(earlier or ""))


def run() -> None:
    """Becomes the harness, so that the runner's signals reach it."""
    options = [f"--out={_input('folder')}", *_history_options()]
    if not _input("shard"):
        mail = bool(os.environ.get("HARNESS_SMTP_URL")) if _input("email") == "auto" else _is_on("email")
        options += ["--email"] * mail + [f"--upload={url}" for url in _lines("upload")]
    if shards := _input("shards"):
        arguments = ["report", *options, "--", *map(str, _shard_folders(Path(shards)))]
    else:
        options += [f"--{key}={line}" for key in ("set", "only", "shard") for line in _lines(key)]
        options += [f"--{key}" for key in ("strict", "diagnose") if _is_on(key)]
        arguments = ["run", *options, "--", _input("scenario")]
    for variable in [variable for variable in os.environ if variable.startswith("INPUT_")]:
        del os.environ[variable]  # they are not for the workloads
    sys.argv[1:] = arguments
    main()


def _history_options() -> list[str]:
    if not _input("history"):
        return []
    file = Path(_input("history"), "history.sqlite")
    if _input("earlier") and not file.is_file():
        _go_without_history(f"The history of run {_input('earlier')} could not be downloaded.")
        return []
    return [f"--history={file}"]


def _go_without_history(cause: str) -> None:
    """A new, empty history would be the latest from now on, and bury the real one."""
    print(annotation("warning", "No history", f"{cause} This run goes without the history, which stays as it is."))


def _shard_folders(parent: Path) -> list[Path]:
    """download-artifact gives each artifact a folder, unless there is only one."""
    folders = [folder for folder in (parent, *sorted(parent.glob("*"))) if _holds_a_run(folder)]
    if folders:
        return folders
    # Somebody must still be told.
    parent.mkdir(parents=True, exist_ok=True)
    reason = "No shard left a result. The logs of the shards' jobs say why."
    save_result(
        parent, RunResult(id=uuid.uuid4().hex, name=_input("scenario"), started=datetime.now(UTC), reason=reason)
    )
    return [parent]


def _holds_a_run(folder: Path) -> bool:
    return (folder / RESULT).is_file() or (folder / PROGRESS).is_file()


def _input(name: str) -> str:
    return os.environ.get(f"INPUT_{name.upper()}", "").strip()


def _lines(name: str) -> list[str]:
    return [line.strip() for line in _input(name).splitlines() if line.strip()]


def _is_on(name: str) -> bool:
    if (word := _input(name).lower()) not in ("true", "false", ""):
        raise InputError(f"The input `{name}` is {word!r}. Write true or false.")
    return word == "true"


if __name__ == "__main__":
    try:
        {"prepare": prepare, "run": run}[sys.argv[1]]()
    except InputError as error:
        print(annotation("error", "Bad input", str(error)))
        sys.exit(Exit.BAD_INPUT)
