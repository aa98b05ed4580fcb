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


def holders_of(tmp_path, code, python=sys.executable):
    (tmp_path / "shop.py").write_text(dedent(code) + STEPPED_PYTHON)
    profiler = PythonCensus(case := case_for(tmp_path, Runtime.PYTHON), tmp_path / "census")
    env = {**os.environ, **launch_env(profiler, case)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([python, "shop.py"], cwd=tmp_path, env=env, **pipes) as program:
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


def test_knows_tasks_timers_and_the_interpreters_registries_by_name(tmp_path):
    code = """
        import asyncio, atexit, codecs, functools, os
        loop, TASKS = asyncio.new_event_loop(), []
        class Job:
            def __init__(self):
                self.body = bytes(2000)
            def expire(self, *_):
                pass
        async def await_reply(job):
            await loop.create_future()
        def work(number):
            TASKS.append(loop.create_task(await_reply(Job())))
            loop.call_later(3600, functools.partial(Job().expire))
            loop.run_until_complete(asyncio.sleep(0))
            atexit.register(Job().expire), codecs.register(Job().expire), os.register_at_fork(before=Job().expire)
        """
    holders = holders_of(tmp_path, code)
    assert {path: each.classic for path, each in holders.items()} == {
        "shop.TASKS": "tasks",
        "the event loop._scheduled": "timers",
        **dict.fromkeys(["atexit.register", "codecs.register", "os.register_at_fork"], "registry"),
    }
    assert holders["shop.TASKS"].contents[0] == "task await_reply()"
    assert holders["the event loop._scheduled"].contents[0] == "timer for expire()"


def test_each_holder_has_its_own_line_and_the_module_that_defines_it(tmp_path):
    (tmp_path / "store.py").write_text("ORDERS: dict = {}\nPAGES = []\nimport views\n")
    (tmp_path / "views.py").write_text("from store import ORDERS\n")
    code = """\
        from store import ORDERS, PAGES as pages
        class Order:
            pass
        def work(number):
            ORDERS[number] = [Order() for _ in range(20)]
            pages.append(bytes(2000))
        """
    made = {path: each.allocated[0][0] for path, each in holders_of(tmp_path, code).items()}
    lines = {path: (frame.function, frame.line) for path, frame in made.items()}
    assert lines == {"store.ORDERS": ("work", 5), "store.PAGES": ("work", 6)}


def test_reads_the_bound_of_a_cache_and_of_nothing_else(tmp_path):
    code = """
        import cachetools, collections, functools
        class Server:
            def __init__(self):
                self.max_size, self.history = 5000, []
        RECENT, SERVER = collections.deque(maxlen=7000), Server()
        BY_SIZE, USERS = cachetools.LRUCache(9_000_000, getsizeof=len), cachetools.TTLCache(10, 3600)
        @functools.lru_cache(maxsize=8000)
        def render(number):
            return bytes(2000)
        def work(number):
            RECENT.append(bytes(2000)), SERVER.history.append(bytes(2000)), render(number)
            BY_SIZE[number] = bytes(2000)
            USERS.setdefault(number % 5, []).append(bytes(2000))
        """
    assert {path: each.bound for path, each in holders_of(tmp_path, code).items()} == {
        "shop.RECENT": (300, 7000, 200),
        "shop.render": (300, 8000, 200),
        "shop.BY_SIZE": (600_000, 9_000_000, 400_000),
        "shop.SERVER.history": None,
        "shop.USERS._Cache__data[*]": None,
    }


@pytest.mark.runtimes
def test_counts_tensors_by_their_storage_and_follows_their_graph(tmp_path):
    python = os.environ.get("HARNESS_TESTS_TORCH") or (pytest.importorskip("torch") and sys.executable)
    code = """
        import torch
        MODEL, VIEWS, ARRAYS = torch.nn.Linear(50, 50), [], []
        MODEL.register_buffer("running", torch.zeros(50))
        def work(number):
            whole = torch.ones(25_000)
            VIEWS.extend([whole[:1], whole[1:2]])
            ARRAYS.append(torch.ones(10_000).numpy())
            MODEL.running = MODEL.running + MODEL(torch.ones(100, 50)).mean(0)
        """
    holders = holders_of(tmp_path, code, python)
    sizes = {path: each.size / 200 for path, each in holders.items()}
    assert sizes == pytest.approx({"shop.VIEWS": 1e5, "shop.ARRAYS": 4e4, "shop.MODEL.running": 2e4}, rel=0.1)
    assert [each.classic for each in holders.values()] == [None, None, "autograd graph"]
