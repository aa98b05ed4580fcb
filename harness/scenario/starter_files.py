"""The files that `harness init` writes."""

from importlib.resources import files
from pathlib import Path

from harness.model.errors import InputError

SCENARIO = Path("scenarios/weekly.yaml")
WORKFLOW = Path(".github/workflows/memory-growth.yml")
_TARGETS = {
    "weekly.yaml": SCENARIO,
    "example_server.py": SCENARIO.with_name("example_server.py"),
    "workflow.yml": WORKFLOW,
}


def write_starter(folder: Path, action: str) -> list[Path]:
    """`action` is what the workflow `uses`."""
    targets = {name: folder / target for name, target in _TARGETS.items()}
    if existing := [str(target) for target in targets.values() if target.exists() or target.is_symlink()]:
        raise InputError(
            f"Nothing was written, because these exist: {', '.join(existing)}. Move them, or give another DIR."
        )
    try:
        for name, target in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            text = (files("harness.scenario") / "starter" / name).read_text("utf-8")
            target.write_text(text.replace("OWNER/REPO@REF", action), "utf-8")
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename}: {error.strerror}. Give a DIR that you can write to."
        ) from None
    return list(targets.values())
