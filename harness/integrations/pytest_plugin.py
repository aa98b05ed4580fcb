"""The `no_growth` marker. Pytest loads this for every run, so all else is imported only for a marked test."""

import functools
import inspect
import logging
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

import pytest


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "no_growth(timeout=20): repeat the test's body, and fail if memory, descriptors or threads grow with each call",
    )


# The older kind of wrapper, because the user's pytest may be older than ours.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    marker = item.get_closest_marker("no_growth")
    if marker is None or not isinstance(item, pytest.Function):
        yield
        return
    body = item.obj
    item.obj = _repeating(body, marker)
    yield
    item.obj = body


def _repeating(body: Callable[..., Any], marker: pytest.Mark) -> Callable[..., Any]:
    @functools.wraps(body)
    def repeated(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        with closing(_calls(*marker.args, **marker.kwargs)) as calls:
            for _ in calls:
                body(*args, **kwargs)

    @functools.wraps(body)
    async def repeated_async(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        with closing(_calls(*marker.args, **marker.kwargs)) as calls:
            for _ in calls:
                await body(*args, **kwargs)

    return repeated_async if inspect.iscoroutinefunction(body) else repeated


def _calls(timeout: float | None = None) -> Generator[None, None, None]:
    """Pytest keeps every log record and warning of a test. That growth is not the test's, so it is dropped."""
    __tracebackhide__ = True
    from harness.integrations.no_growth import DEFAULT_TIMEOUT_S, calls_until_sure

    with closing(calls_until_sure(timeout or DEFAULT_TIMEOUT_S)) as calls:
        yield next(calls)  # its warnings are reported as usual
        with warnings.catch_warnings(record=True) as caught:
            for _ in calls:
                caught.clear()
                for handler in _capturing_handlers():
                    handler.clear()
                yield


def _capturing_handlers() -> Iterator[Any]:
    return (handler for handler in logging.root.handlers if type(handler).__name__ == "LogCaptureHandler")
