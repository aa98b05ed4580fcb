"""Finds the workflow run that last kept an artifact, through GitHub's REST API."""

import json
import os
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from harness.model.errors import HarnessError

_PAGE_SIZE, _MOST_PAGES, _TIMEOUT_S = 100, 20, 30


def last_run_with(name: str) -> int | None:
    """On this branch of this repository, whether that run passed or not. A fork's artifact is never taken."""
    branch = os.environ.get("GITHUB_HEAD_REF") or os.environ.get("GITHUB_REF_NAME")
    try:
        ours = [
            (artifact["created_at"], int(run["id"]))
            for artifact in _artifacts(name)
            if artifact["name"] == name
            and not artifact["expired"]
            and (run := artifact.get("workflow_run"))
            and run["head_branch"] == branch
            and run["head_repository_id"] == run["repository_id"]
        ]
    except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
        raise HarnessError(
            f"Cannot list earlier artifacts ({error}). The job needs `permissions: actions: read`."
        ) from None
    return max(ours)[1] if ours else None


def _artifacts(name: str) -> Iterator[dict[str, Any]]:
    address = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/actions/artifacts"
    for page in range(1, _MOST_PAGES + 1):
        request = Request(f"{address}?{urlencode({'name': name, 'per_page': _PAGE_SIZE, 'page': page})}")
        request.add_header("Accept", "application/vnd.github+json")
        request.add_unredirected_header("Authorization", f"Bearer {os.environ['GITHUB_TOKEN']}")
        with urlopen(request, timeout=_TIMEOUT_S) as response:
            artifacts = json.load(response)["artifacts"]
        yield from artifacts
        if len(artifacts) < _PAGE_SIZE:
            return
