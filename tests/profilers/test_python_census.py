"""Censuses of real Pythons, taken between steps that the test asks for."""

import os
import subprocess
import sys
from contextlib import nullcontext
from textwrap import dedent

import pytest

from harness.model.runtime import Runtime
from harness.profilers.profile import Keeping
from harness.profilers.python_census import PythonCensus
from tests.support.profiling import STEPPED_PYTHON, SteppedWindow, case_for, launch_env


def holders_of(tmp_path, code):
    (tmp_path / "shop.py").write_text(dedent(code) + STEPPED_PYTHON)
    profiler = PythonCensus(case := case_for(tmp_path, Runtime.PYTHON), tmp_path / "census")
    env = {**os.environ, **launch_env(profiler, case)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "shop.py"], cwd=tmp_path, env=env, **pipes) as program:
        try:
            profiler.observe(SteppedWindow(0, 0, lambda: [program.pid], {}, nullcontext, program=program))
        finally:
            program.kill()
    return {holder.path: holder for holder in profiler.collect().holders}


def test_finds_each_common_way_to_keep_memory_and_nothing_that_is_bounded(tmp_path):
    holders = holders_of(
        tmp_path,
        """
        import asyncio, collections, functools, gc, logging, threading, weakref
        RESULTS, ERRORS, LOG, TASKS, HEAD = {}, [], bytearray(), set(), None
        FULL, FILLING, WEAK = collections.deque(maxlen=50), {}, weakref.WeakSet()
        loop, local = asyncio.new_event_loop(), threading.local()
        gc.disable()

        class Order:
            __slots__ = ("lines", "next", "__weakref__")
            def __init__(self, following=None):
                self.lines, self.next = bytes(2000), following
            @functools.lru_cache(maxsize=None)
            def total(self):
                return 0

        def recorder():
            history = []
            return lambda: history.append(bytes(2000))
        record = recorder()

        def remember(number, seen=[]):
            seen.append(bytes(2000))

        def fail(page):
            raise ValueError

        def litter():
            (cycle := [bytes(2000)]).append(cycle)

        async def audit(page):
            await loop.create_future()

        def work(number):
            global HEAD
            RESULTS[f"alice-{number}"] = order = Order()
            WEAK.add(order)
            Order().total(), record(), remember(number), LOG.extend(bytes(2000))
            HEAD = Order(HEAD)
            try:
                fail(bytes(2000))
            except ValueError as error:
                ERRORS.append(error)
            TASKS.add(loop.create_task(audit(bytes(2000))))
            loop.run_until_complete(asyncio.sleep(0))
            litter()
            FULL.append(bytes(9000))
            FILLING[number % 150] = bytes(9000)
        """,
    )
    names = ["RESULTS", "Order.total", "record.history", "remember(seen=)", "LOG", "ERRORS", "TASKS", "HEAD"]
    assert set(holders) == {"<garbage>", *(f"shop.{name}" for name in names)}
    results = holders["shop.RESULTS"]
    assert (results.type, results.entries, results.contents) == ("dict", 200, ("Order", "bytes"))
    assert results.size == pytest.approx(200 * 2200, rel=0.1)
    assert holders["<garbage>"].keeping is Keeping.CYCLE
    assert "alice" not in repr(holders)


def test_finds_what_only_a_thread_or_a_suspended_task_has(tmp_path):
    code = """
        import queue, threading, types
        def main():
            session = types.SimpleNamespace(cookies={})
            while True:
                session.cookies[len(session.cookies)] = yield
        def consume(jobs):
            done = []
            while True:
                done.append(jobs.get())
                jobs.task_done()
        task, jobs = main(), queue.Queue()
        next(task)
        threading.Thread(target=consume, args=[jobs], daemon=True).start()
        def work(number):
            task.send(bytes(2000)), jobs.put(bytes(2000)), jobs.join()
        """
    assert set(holders_of(tmp_path, code)) == {"main().session.cookies", "consume().done"}


def test_runs_none_of_the_programs_code_in_the_copy(tmp_path):
    code = """
        import gc, os, sys, threading, weakref
        ORIGINAL = os.getpid()
        def told(what, value=None):
            if os.getpid() != ORIGINAL:
                os.mkdir("ran-" + what)
            return value
        class Meta(type):
            __hash__ = lambda cls: told("class hash", 1)
            __getattribute__ = lambda cls, name: told("class attribute") or type.__getattribute__(cls, name)
        class Nosy(dict, metaclass=Meta):
            __del__ = lambda self: told("finalizer")
            __repr__ = lambda self: told("repr", "")
            __len__ = __sizeof__ = lambda self: told("size", 0)
            __hash__ = lambda self: told("hash", 0)
            __eq__ = lambda self, other: told("comparison", self is other)
            __iter__ = keys = values = items = lambda self: told("iteration", iter(()))
            __getattribute__ = lambda self, name: told("attribute") or object.__getattribute__(self, name)
            __dict__ = property(lambda self: told("dict", {}))
        os.register_at_fork(before=lambda: os.mkdir("ran-fork"), after_in_child=lambda: told("fork"))
        def hold():
            (local := threading.local()).mine = Nosy()
            threading.Event().wait()
        threading.Thread(target=hold, daemon=True).start()
        log = open("log", "w")
        log.write("not flushed")
        gc.disable()
        KEPT = []
        def work(number):
            KEPT.append({Nosy(): Nosy(page=bytes(2000))})
            garbage = Nosy()
            garbage["self"] = garbage
            weakref.finalize(garbage, told, "callback")
        """
    assert "shop.KEPT" in holders_of(tmp_path, code)
    assert list(tmp_path.glob("ran-*")) == []
    assert (tmp_path / "log").read_text() == ""


def test_an_audit_hook_goes_on_in_the_program_and_is_not_called_in_the_copy(tmp_path):
    holders = holders_of(
        tmp_path,
        """
        import os, sys
        KEPT, OWN = [], os.getpid()

        def hook(event, arguments):
            if os.getpid() != OWN:
                os._exit(1)
            if event == "shop.sold":
                KEPT.append(bytes(2000))
        sys.addaudithook(hook)

        def work(number):
            sys.audit("shop.sold")
        """,
    )
    assert list(holders) == ["shop.KEPT"]
