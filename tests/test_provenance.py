import sys

import pytest

from harness.provenance import repeat_command, web_address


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
