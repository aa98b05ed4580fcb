import json
import os
import sys
from unittest.mock import Mock

import pytest

from harness.model.version import VERSION
from harness.provenance import find_commit, own_action, repeat_command, web_address
from tests.support.project import Project


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@example.org:team/repo.git", "https://example.org/team/repo"),
        ("ssh://git@example.org:2222/team/repo.git", "https://example.org/team/repo"),
        ("https://user:token@example.org:8443/team/repo/", "https://example.org:8443/team/repo"),
        ("/srv/repo.git", None),
        ("file:///srv/repo", None),
    ],
)
def test_a_remote_becomes_a_web_address_without_credentials(remote, address):
    assert web_address(remote) == address


def test_the_command_that_repeats_a_run_leaves_out_where_this_one_went(monkeypatch):
    arguments = ["run", "a b.yaml", "--out", "x", "--upload=s3://key:secret@b", "--set", "soak=1h", "--email"]
    monkeypatch.setattr(sys, "argv", ["/bin/harness", *arguments])
    assert repeat_command() == "harness run 'a b.yaml' --set soak=1h"


def test_where_git_refuses_the_checkout_the_job_names_the_commit(tmp_path, monkeypatch):
    project = Project(tmp_path / "app")
    sha = project.commit("")
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    assert find_commit(project.folder) is None
    job = {"SHA": sha, "WORKSPACE": project.folder, "SERVER_URL": "https://git.example", "REPOSITORY": "org/app"}
    for name, value in job.items():
        monkeypatch.setenv(f"GITHUB_{name}", str(value))
    commit = find_commit(project.folder / "scenarios")
    assert (commit.sha, commit.repository_url) == (sha, "https://git.example/org/app")


@pytest.mark.parametrize(
    ("origin", "action"),
    [
        ({"url": "ssh://git@github.com/acme/mgh.git", "vcs_info": {"commit_id": "abc123"}}, "acme/mgh@abc123"),
        ({"url": "file:///nowhere/harness.whl"}, f"OWNER/memory-growth-harness@v{VERSION}"),
    ],
)
def test_the_action_is_pinned_to_where_pip_got_the_harness(monkeypatch, origin, action):
    monkeypatch.setattr("harness.provenance.distribution", lambda _: Mock(read_text=lambda _: json.dumps(origin)))
    assert own_action() == action
