"""Outside programs that some tests need."""

import os
import shutil

import pytest

OTHER_NAMES = {"chromium": ("chromium-browser", "google-chrome")}


def require(name):
    """The program's path. Where it is missing the test skips, but under .ci/run it fails."""
    for candidate in (name, *OTHER_NAMES.get(name, ())):
        if path := shutil.which(candidate):
            return path
    if os.environ.get("HARNESS_TESTS_REQUIRE_TOOLS"):
        pytest.fail(f"{name} is not installed, and this run lets no test skip for that")
    pytest.skip(f"{name} is not installed")
