"""`--memory-growth` and the `no_growth` marker. Pytest loads this for every run, so all else is imported when used."""

from collections.abc import Generator
from functools import partial

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("memory growth").addoption(
        "--memory-growth",
        action="store_true",
        help="fail the tests and fixtures that keep memory, descriptors or threads; suspects run again at the end",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "no_growth(timeout=20): repeat the test, and fail if memory, descriptors or threads grow with each call",
    )
    if config.getoption("memory_growth"):
        from harness.integrations.suite.plugin import MemoryGrowth

        config.pluginmanager.register(MemoryGrowth(config))


# The older kind of wrapper, because the user's pytest may be older than ours.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if (marker := item.get_closest_marker("no_growth")) and isinstance(item, pytest.Function):
        from harness.integrations.suite.repeats import repeat_until_sure

        vars(item)["runtest"] = partial(repeat_until_sure, item, item.runtest, *marker.args, **marker.kwargs)
        yield
        del vars(item)["runtest"]
    else:
        yield
