"""`pytest --memory-growth`. Suspects run again only after the last test, so that they cannot disturb another."""

import gc
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from time import perf_counter
from typing import Any

import pytest

from harness.integrations.levels import reading_levels
from harness.integrations.suite import repeats
from harness.integrations.suite.confirming import Confirmation, Confirming, Leak
from harness.integrations.suite.screening import LARGE, Screening
from harness.text.printing import listing
from harness.text.units import format_size, plural

_SHORTEST_PATIENCE_S, _PATIENCE = 30.0, 5  # for a test that runs again: so many times what the slowest one took
_MOST_LISTED = 5
_Wrapper = Generator[None, Any, None]


class MemoryGrowth:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._outcome = config, Confirmation()
        self._screening: Screening | None = None
        self._tests: dict[pytest.Item, None] = {}  # that were called in this process
        self._failed: set[str] = set()
        self._has_passed_any, self._slowest_s = False, 0.0
        self._again: list[Sequence[str] | None] = []  # while a test runs again: its `fixtures`

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> _Wrapper:
        if self._config.pluginmanager.has_plugin("dsession"):  # xdist's workers run the tests
            ending = yield
        else:
            with reading_levels(trims=False) as read:
                began, screening = perf_counter(), Screening(read)
                self._screening = screening
                gc.callbacks.append(screening.heed_collection)
                ending = yield
                gc.callbacks.remove(screening.heed_collection)
                self._screening = None
            if not (ending.excinfo or session.shouldfail or session.shouldstop):
                self._confirm(session, screening, perf_counter() - began)
            gc.unfreeze()
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["memory_growth"] = asdict(self._outcome)
        elif not ending.excinfo:
            session.testsfailed += self._has_passed_any and not self._outcome.tests
            for leak in self._outcome.leaks:
                report = pytest.TestReport(leak.test, leak.location, {}, "failed", _told(leak), "call")
                with suppress(pytest.Session.Failed):
                    self._config.hook.pytest_runtest_logreport(report=report)

    def _confirm(self, session: pytest.Session, screening: Screening, session_s: float) -> None:
        def run(item: pytest.Item, fixtures: Sequence[str] | None) -> bool:
            self._again = [fixtures]
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)  # for the sake of other plugins' wrappers
            return self._has_passed_again

        for suspect in screening.suspects:  # a marked one has been repeated already
            own = (each for each in suspect.items if each in self._tests and each.nodeid not in self._failed)
            suspect.items = [each for each in own if not each.get_closest_marker("no_growth")]
        with reading_levels() as read:
            confirming = Confirming(read, run, list(self._tests))
            try:
                confirming.examine(screening.suspects, session_s)
            finally:
                self._again, self._outcome = [], confirming.outcome
                with suppress(Exception, pytest.fail.Exception):  # any such fault was reported the first time
                    repeats.end_session_fixtures(session)

    @pytest.hookimpl(tryfirst=True, specname="pytest_runtest_protocol")
    def pytest_runtest_protocol_again(self, item: pytest.Item) -> bool | None:
        for fixtures in self._again:
            patience_s = max(_SHORTEST_PATIENCE_S, _PATIENCE * self._slowest_s)
            self._has_passed_again = repeats.run_again(item, fixtures, patience_s)
        return bool(self._again) or None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> _Wrapper:
        began = perf_counter()
        yield
        if self._screening:
            self._slowest_s = max(self._slowest_s, perf_counter() - began)
            self._screening.after(item, ends_module=nextitem is None or nextitem.path != item.path)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._tests[item] = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> _Wrapper:
        if self._screening is None or fixturedef.scope != "session":
            yield
            return
        ending, values = self._screening.excusing(), self._screening.ending
        request.addfinalizer(lambda: values.append(fixturedef.cached_result))
        request.addfinalizer(lambda: ending.__exit__(None, None, None))
        with self._screening.excusing():
            yield
        request.addfinalizer(ending.__enter__)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_passed_any |= report.passed and report.when == "call"
        if report.failed:
            self._failed.add(report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        whole, part = self._outcome, Confirmation(**getattr(node, "workeroutput", {}).pop("memory_growth", {}))
        for name in ("tests", "repeated", "passed_over"):
            setattr(whole, name, getattr(whole, name) + getattr(part, name))
        whole.once |= part.once
        whole.unrepeatable |= part.unrepeatable
        for leak in (Leak(**each) for each in vars(part)["leaks"]):
            if same := next((each for each in whole.leaks if each.name == leak.name), None):
                same.runs += leak.runs
            else:
                whole.leaks.append(leak)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._outcome.tests or self._has_passed_any:
            terminalreporter.section("memory growth", red=bool(self._outcome.leaks or not self._outcome.tests))
            terminalreporter.line("\n".join(_summary(self._outcome)))


def _amounts(levels: Sequence[float]) -> str:
    memory, words = max(levels[:2]), zip(levels[2:], ("descriptor", "thread"), strict=True)
    return listing([format_size(memory)] * (memory > 0) + [plural(int(n), word) for n, word in words if n > 0])


def _told(leak: Leak) -> str:
    whole = f" That makes {_amounts([leak.runs * each for each in leak.each])} in its {leak.runs:,} runs."
    return f"{leak.name} keeps {_amounts(leak.each)} each time it runs.{whole * (leak.runs > 1)} {leak.holder}".strip()


def _summary(outcome: Confirmation) -> Iterator[str]:
    if not outcome.tests:
        yield "Nothing was judged: the session was cut short, or its tests ran in other processes, as under --forked."
        return
    yield from map(_told, outcome.leaks)
    for gains, rest in ((outcome.unrepeatable, "and failed when run again"), (outcome.once, "only the first time")):
        for name, gain in sorted(gains.items(), key=lambda entry: -entry[1][0])[:_MOST_LISTED]:
            large = [amount * (amount >= bar) for amount, bar in zip(gain, LARGE, strict=True)]
            yield f"Not counted: {name} kept {_amounts(large)} {rest}."
    yield f"{plural(len(outcome.leaks), 'leak')} in {plural(outcome.tests, 'test')}; {outcome.repeated:,} ran again."
    if outcome.passed_over:
        yield f"To save time, {plural(outcome.passed_over, 'test')} that kept under {format_size(LARGE[0])} did not."
