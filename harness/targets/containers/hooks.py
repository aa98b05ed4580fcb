"""What it takes to load the harness's hooks and profilers inside a container."""

import os
import re
import tempfile
from collections.abc import Mapping

# Our part of each goes before the container's own.
SEPARATORS = {"NODE_OPTIONS": " ", "JAVA_TOOL_OPTIONS": " ", "PYTHONPATH": os.pathsep}


def hook_folders(text: str) -> list[str]:
    """The harness's own temporary folders, which a hook or a profiler has put into a variable."""
    found = re.findall(rf"(?:{re.escape(tempfile.gettempdir())}|/var/tmp)/harness-\w{{8}}\b", text)
    return [folder for folder in dict.fromkeys(found) if os.path.isdir(folder)]


def mount(folder: str) -> str:
    """At the same path. Under SELinux a container may not read it without the `z`."""
    return f"{folder}:{folder}:z"


def joined(name: str, ours: str, theirs: str | None) -> str:
    return SEPARATORS[name].join(filter(None, [ours, theirs])) if name in SEPARATORS else ours


def service_with_hooks(hooks: Mapping[str, str], env: Mapping[str, str]) -> dict[str, object]:
    """For a compose file that is laid over the user's. `env` is what the service has without it."""
    return {
        "environment": {name: _literal(joined(name, ours, env.get(name))) for name, ours in hooks.items()},
        "volumes": [_literal(mount(folder)) for folder in hook_folders(" ".join(hooks.values()))],
    }


def _literal(text: str) -> str:
    return text.replace("$", "$$")
