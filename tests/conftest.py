import os

import pytest


@pytest.fixture(autouse=True)
def outside_any_ci_job(monkeypatch):
    """So that a test's runs write nothing into the summary of the job that runs the tests, and mail nobody."""
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "HARNESS_SMTP_", "HARNESS_EMAIL_", "HARNESS_ARTIFACTS")):
            monkeypatch.delenv(name)
