"""The `no_growth` marker. Pytest loads this for every run, so all else is imported only for a marked test."""

import functools
import inspect
import logging
import unittest
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, nullcontext
from types import SimpleNamespace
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
    item.obj = repeating = _repeating(body, marker)
    # For an async method of a TestCase, pytest passes over `obj`, and unittest looks the method up by its name.
    case = item.instance if isinstance(item.instance, unittest.TestCase) and inspect.iscoroutinefunction(body) else None
    if case:
        setattr(case, item.name, repeating)
    yield
    item.obj = body
    if case:
        delattr(case, item.name)


def _repeating(body: Callable[..., Any], marker: pytest.Mark) -> Callable[..., Any]:
    @functools.wraps(body)
    def repeated(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        with closing(_calls(*marker.args, **marker.kwargs)) as calls, ExitStack() as patches:
            for turn, _ in enumerate(calls):
                if turn == 1:
                    kwargs = _without_subtests(body, kwargs, patches)
                body(*args, **kwargs)

    @functools.wraps(body)
    async def repeated_async(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        with closing(_calls(*marker.args, **marker.kwargs)) as calls, ExitStack() as patches:
            for turn, _ in enumerate(calls):
                if turn == 1:
                    kwargs = _without_subtests(body, kwargs, patches)
                await body(*args, **kwargs)

    return repeated_async if inspect.iscoroutinefunction(body) else repeated


def _without_subtests(body: Callable[..., Any], fixtures: dict[str, Any], patches: ExitStack) -> dict[str, Any]:
    """Pytest keeps a report of each subtest. So after the first call they are plain blocks."""

    def plain_block(*_: object, **__: object) -> nullcontext[None]:
        return nullcontext()

    if isinstance(case := getattr(body, "__self__", None), unittest.TestCase):
        vars(case)["subTest"] = plain_block
        patches.callback(vars(case).pop, "subTest")
    return fixtures | {"subtests": SimpleNamespace(test=plain_block)} if "subtests" in fixtures else fixtures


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
