"""Runs a test once more, with fresh fixtures, and drops what pytest would keep of that.

Pytest has no public way to do either, so all use of its insides is here.
"""

import logging
import shutil
import signal
import threading
import unittest
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
from _pytest.runner import call_and_report


def repeat_until_sure(item: Any, call: Callable[[], None], timeout: float | None = None) -> None:
    """In place of the call of a test that is marked `no_growth`. Fixtures of a wider scope stay."""
    __tracebackhide__ = True
    from harness.integrations.no_growth import DEFAULT_TIMEOUT_S, calls_until_sure

    state, capture = item.session._setupstate, item.config.pluginmanager.getplugin("capturemanager")
    handlers: list[Any] = [each for each in logging.root.handlers if type(each).__name__ == "LogCaptureHandler"]
    stash = dict(item.stash._storage)
    with closing(calls_until_sure(timeout or DEFAULT_TIMEOUT_S)) as calls:
        next(calls)
        call()  # its output and warnings are reported as usual
        if capturing := capture and item.config.getoption("capture") in ("sys", "tee-sys"):  # else it is in a file
            for name, text in zip(("stdout", "stderr"), capture.read_global_capture(), strict=True):
                item.add_report_section("call", name, text)
        has_fixtures = any(each.scope == "function" for each in item._request._fixture_defs.values())
        has_fixtures |= isinstance(item.instance, unittest.TestCase)  # which is one itself
        records = _Records(item)
        with warnings.catch_warnings(record=True) as caught:
            while not getattr(item, "_excinfo", None):  # where unittest puts a failure
                if has_fixtures:
                    records.note_fixtures()
                    state.teardown_exact(item.parent)
                    item.stash._storage.update(stash)
                    item._initrequest()
                records.drop()
                caught.clear()
                for handler in handlers:
                    handler.clear()
                if capturing:
                    capture.read_global_capture()
                try:
                    is_over = next(calls, True)
                finally:
                    if has_fixtures:  # at the end too, for pytest to tear down
                        state.setup(item)
                if is_over:
                    return
                _make_subtests_plain(item)
                call()


def run_again(item: Any, fixtures: Sequence[str] | None, longest_s: float) -> bool:
    """Whether it passed. With `fixtures`, only those are set up and torn down. The session's fixtures stay."""
    names, records = getattr(item, "fixturenames", None), _Records(item)
    with warnings.catch_warnings(record=True), _ended_after(longest_s):
        if hasattr(item, "_request"):
            item._initrequest()
            item.fixturenames = names if fixtures is None else list(fixtures)
        reports = [call_and_report(item, "setup", log=False)]
        if reports[0].passed and fixtures is None:
            _make_subtests_plain(item)
            reports.append(call_and_report(item, "call", log=False))
        records.note_fixtures()
        reports.append(call_and_report(item, "teardown", log=False, nextitem=item.session))
    if hasattr(item, "_request"):
        item._request, item.funcargs, item.fixturenames = False, None, names
    records.drop()
    return not any(report.failed for report in reports)


def end_session_fixtures(session: Any) -> None:
    session._setupstate.teardown_exact(None)


def fixtures_of(item: Any) -> dict[str, Any]:
    """The definitions of those that are made anew when it runs again, by name."""
    known = item._fixtureinfo.name2fixturedefs if hasattr(item, "_fixtureinfo") else {}
    own = {name: each[-1] for name, each in known.items() if each and each[-1].scope != "session"}
    return {name: each for name, each in own.items() if not each.func.__module__.startswith("_pytest.")}


def output_kept(item: Any) -> int:
    return sum(len(text) for *_, text in item._report_sections)


class _Records:
    """What pytest keeps of a test from now on."""

    def __init__(self, item: Any) -> None:
        self._item = item
        self._lists = [(each, len(each)) for each in (item._report_sections, item.user_properties, item.own_markers)]
        self._fixtures: dict[str, Any] = {}
        self._folder: Path | None = None

    def note_fixtures(self) -> None:
        """Before they are torn down."""
        self._fixtures = getattr(getattr(self._item, "_request", None), "_fixture_defs", {})
        own = self._fixtures.get("tmp_path")
        self._folder = own.cached_result[0] if own and own.func.__module__ == "_pytest.tmpdir" else None

    def drop(self) -> None:
        for each, length in self._lists:
            del each[length:]
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        for fixture in self._fixtures.values():  # each has a finalizer for every use by another, which is over by now
            fixture._finalizers[:] = [each for each in fixture._finalizers if not _finishes_nothing(each)]


def _finishes_nothing(finalizer: Any) -> bool:
    return getattr(getattr(getattr(finalizer, "func", None), "__self__", None), "cached_result", True) is None


def _make_subtests_plain(item: Any) -> None:
    """Pytest would report each."""
    if isinstance(case := getattr(item, "instance", None), unittest.TestCase):
        vars(case)["subTest"] = _plain_block
    if type(getattr(item, "funcargs", {}).get("subtests")).__name__.lower() == "subtests":
        item.funcargs["subtests"] = SimpleNamespace(test=_plain_block)


def _plain_block(*_: object, **__: object) -> nullcontext[None]:
    return nullcontext()


@contextmanager
def _ended_after(seconds: float) -> Iterator[None]:
    """A test may wait for ever for what happens only once. Another plugin's timer is left to do this."""
    if threading.current_thread() is not threading.main_thread() or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return
    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("It took too long."))
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before or signal.SIG_DFL)
