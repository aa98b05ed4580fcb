"""Where a run comes from: its commit, its CI job and the command that repeats it."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from harness.model.record import Commit
from harness.model.version import VERSION
from harness.text.printing import printable

_GIT_TIMEOUT_S = 10
_REMOTE = re.compile(r"(?:(https?)://|ssh://|git://)?(?:[^@/]*@)?([\w.-]+)(:\d+(?=/))?[:/](.+?)(?:\.git)?/?")
# They say where this run's output goes, which a repeat must not share, and a URL may hold credentials.
_NAME = "memory-growth-harness"
_NOT_REPEATED = ("--out", "--upload", "--history", "--baseline")
_CI_CHECKOUTS = (
    ("GITHUB_SHA", "GITHUB_WORKSPACE", ("GITHUB_HEAD_REF", "GITHUB_REF_NAME")),
    ("CI_COMMIT_SHA", "CI_PROJECT_DIR", ("CI_COMMIT_REF_NAME",)),
)


def find_commit(folder: Path) -> Commit | None:
    """Of the repository around `folder`, or else around the working directory."""
    for place in (folder, Path()):
        if head := _git(place, "log", "-1", "--no-show-signature", "--format=%H%n%s"):
            sha, _, subject = head.partition("\n")
            return Commit(
                sha=sha,
                subject=printable(subject),
                branch=_git(place, "branch", "--show-current") or None,
                dirty=bool(_git(place, "status", "--porcelain", "--untracked-files=no")),
                repository_url=web_address(_git(place, "remote", "get-url", "origin")) or _repository_in_ci(),
            )
    return _commit_in_ci(folder)


def _commit_in_ci(folder: Path) -> Commit | None:
    """In a container job, git may be missing, or refuse the checkout as another user's."""
    for sha, workspace, branches in _CI_CHECKOUTS:
        if os.environ.get(sha) and folder.resolve().is_relative_to(Path(os.environ.get(workspace, "/")).resolve()):
            branch = next(filter(None, map(os.environ.get, branches)), None)
            return Commit(sha=printable(os.environ[sha]), branch=branch, repository_url=_repository_in_ci())
    return None


def _git(folder: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-C", str(folder), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode("utf-8", "replace").strip() if done.returncode == 0 else ""


def web_address(remote: str) -> str | None:
    """Without credentials. None for a remote that is a local path."""
    match = _REMOTE.fullmatch(remote)
    if not match or ":" not in remote or remote.startswith(("file:", ".")):
        return None
    scheme, host, port, path = match.groups()
    return f"{scheme or 'https'}://{host}{port if scheme and port else ''}/{path}"


def _repository_in_ci() -> str | None:
    if server := os.environ.get("GITHUB_SERVER_URL"):
        return f"{server}/{os.environ.get('GITHUB_REPOSITORY', '')}"
    return os.environ.get("CI_PROJECT_URL")


def ci_url() -> str | None:
    if "GITHUB_RUN_ID" in os.environ and (repository := _repository_in_ci()):
        return f"{repository}/actions/runs/{os.environ['GITHUB_RUN_ID']}"
    return os.environ.get("CI_JOB_URL") or os.environ.get("BUILD_URL")


def repeat_command() -> str:
    words, arguments = ["harness"], iter(sys.argv[1:])
    for word in arguments:
        if word == "--":
            words += [word, *arguments]
        elif word in _NOT_REPEATED:
            next(arguments, None)
        elif word.partition("=")[0] not in (*_NOT_REPEATED, "--email", "--notify"):
            words.append(word)
    return printable(shlex.join(words))


def own_action() -> str:
    """The action of this release, with its repository and commit where pip has kept the place that it came from."""
    origin: dict[str, Any] = {}
    with suppress(PackageNotFoundError, ValueError):
        origin = json.loads(distribution(_NAME).read_text("direct_url.json") or "{}")
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    if url.startswith("file:") and (clone := Path(unquote(urlsplit(url).path))).joinpath(".git").exists():
        url = _git(clone, "remote", "get-url", "origin") or ""
        # A clone that it was copied from may have moved on since.
        is_this_code = origin.get("dir_info", {}).get("editable")
        commit = commit or (_git(clone, "rev-parse", "HEAD") if is_this_code else None)
    repository = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", url)
    return f"{repository[1] if repository else f'OWNER/{_NAME}'}@{commit or f'v{VERSION}'}"
