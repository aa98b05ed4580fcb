"""What the action asks of GitHub's REST API: the run that last kept an artifact, and a pull request's comment."""

import json
import os
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from harness.model.errors import HarnessError

MOST_COMMENT_CHARACTERS = 65_536
_PAGE_SIZE, _MOST_PAGES, _TIMEOUT_S = 100, 20, 30
_TROUBLE = (OSError, HTTPException, ValueError, KeyError, TypeError)


def last_run_with(name: str, branch: str) -> int | None:
    """On that branch of this repository, whether that run passed or not. A fork's artifact is never taken."""
    try:
        ours = [
            (artifact["created_at"], int(run["id"]))
            for artifact in _pages("actions/artifacts", key="artifacts", name=name)
            if artifact["name"] == name
            and not artifact["expired"]
            and (run := artifact.get("workflow_run"))
            and run["head_branch"] == branch
            and run["head_repository_id"] == run["repository_id"]
        ]
    except _TROUBLE as error:
        raise HarnessError(
            f"Cannot list earlier artifacts ({error}). The job needs `permissions: actions: read`."
        ) from None
    return max(ours)[1] if ours else None


def keep_comment(pull_request: int, name: str, text: str, *, is_from_a_fork: bool) -> None:
    """Rewrites the comment that has this name, or adds it."""
    mark = f"<!-- memory-growth-harness: {name} -->\n"
    try:
        ours = (
            comment["id"]
            for comment in _pages(f"issues/{pull_request}/comments")
            # Anybody can write the mark, but only the workflow's token writes as a bot.
            if (comment["body"] or "").startswith(mark) and (comment.get("user") or {}).get("type") != "User"
        )
        if (earlier := next(ours, None)) is None:
            _call("POST", f"issues/{pull_request}/comments", {"body": mark + text})
        else:
            _call("PATCH", f"issues/comments/{int(earlier)}", {"body": mark + text})
    except _TROUBLE as error:
        remedy = ""
        if isinstance(error, HTTPError) and error.code in (401, 403, 404):
            lack = (
                "A fork's token may only read"
                if is_from_a_fork
                else "The job needs `permissions: pull-requests: write`"
            )
            remedy = f" {lack}."
        raise HarnessError(f"Could not comment on the pull request ({error}).{remedy}") from None


def _pages(path: str, key: str | None = None, **query: str) -> Iterator[dict[str, Any]]:
    for page in range(1, _MOST_PAGES + 1):
        answer = _call("GET", f"{path}?{urlencode({**query, 'per_page': _PAGE_SIZE, 'page': page})}")
        entries = answer[key] if key else answer
        yield from entries
        if len(entries) < _PAGE_SIZE:
            return


def _call(method: str, path: str, body: dict[str, str] | None = None) -> Any:
    address = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}"
    headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
    request = Request(address, json.dumps(body).encode() if body else None, headers, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['GITHUB_TOKEN']}")
    with urlopen(request, timeout=_TIMEOUT_S) as response:
        return json.load(response) if method == "GET" else None
