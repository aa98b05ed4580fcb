"""Finds what would lead a workload to the same code at every commit."""

import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.model.plan import WorkloadPlan

_OUR_OWN = "memory_growth_harness"


def ways_into(folder: Path, plan: WorkloadPlan) -> list[str]:
    """Each is the rest of a sentence that starts with "Here,"."""
    inside = re.compile(rf"({re.escape(str(folder))}|{re.escape(folder.as_uri())})(?![\w.-])")
    found, values = [], defaultdict[str, str](str)
    for process in (each for each in plan.processes if not each.http):
        own = {name: each.fill(values) for name, each in {**plan.env, **process.env}.items()}
        env, words = os.environ | own, [word for each in process.command.words for word in each.fill(values).split()]
        texts = {
            "command": " ".join(set(words) - {sys.executable}),
            "cwd": process.cwd.fill(values) if process.cwd else "",
        }
        texts |= {name: env.get(name, "") for name in ("PYTHONPATH", "NODE_PATH", "CLASSPATH")} | own
        found += [f"{process.name}'s {name} leads into {folder}" for name in texts if inside.search(texts[name])]
        for program in filter(None, (shutil.which(word, path=env.get("PATH")) for word in words)):
            found += _packages(Path(program).parent.parent, inside, folder)
    return list(dict.fromkeys(found))


def _packages(prefix: Path, inside: re.Pattern[str], folder: Path) -> Iterator[str]:
    for pattern in ("*.dist-info/direct_url.json", "*.pth", "*.egg-link"):
        for file in prefix.glob(f"lib/python*/site-packages/{pattern}"):
            with suppress(OSError):
                if _OUR_OWN not in str(file.relative_to(prefix)) and inside.search(file.read_text(errors="replace")):
                    name = file.parent.name.partition("-")[0] if file.suffix == ".json" else file.name
                    yield f"{name} is installed in {prefix} from {folder}"
                    return
