import subprocess
import sys
from textwrap import dedent

import pytest

SUITE = """
import asyncio, ctypes, functools, itertools, logging, mmap, os, threading, unittest, warnings
import pytest
import harness

libc = ctypes.CDLL(None)
kept, serial, never = [], itertools.count(), threading.Event()
no_growth = pytest.mark.no_growth(timeout=80)

def test_leaves_holes_in_the_heap_for_later_leaks_to_hide_in():
    for size in (100, 2000):
        blocks = [bytes(size) + b"x" for _ in range(40_000_000 // (size + 40))]
        kept.append(blocks[::50])

@no_growth
def test_leak_bytes():
    kept.append(os.urandom(67))

@no_growth
def test_leak_small_objects():
    kept.append([os.urandom(95) for _ in range(15)])

@no_growth
def test_leak_malloc():
    libc.malloc(2000)

@no_growth
def test_leak_mapping():
    libc.mmap(None, 4096 * 4, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE, -1, 0)

@no_growth
def test_leak_descriptor():
    kept.append(os.open(os.devnull, os.O_RDONLY))

@no_growth
def test_leak_thread():
    threading.Thread(target=never.wait, daemon=True).start()

class TestInUnittest(unittest.TestCase):
    @no_growth
    def test_leak_in_a_test_case(self):
        kept.append(os.urandom(2000))

    @no_growth
    def test_subtests_of_a_test_case(self):
        with self.subTest(number=1):
            os.urandom(2000)

class TestInAsyncio(unittest.IsolatedAsyncioTestCase):
    @no_growth
    async def test_leak_in_an_async_test_case(self):
        kept.append(os.urandom(2000))

@no_growth
def test_subtests(subtests):
    with subtests.test(number=1):
        os.urandom(2000)

def test_leak_async():
    async def handle():
        kept.append(os.urandom(2000))
    harness.assert_no_growth(handle, timeout=80)

@functools.lru_cache(maxsize=2000)
def cached(key):
    return os.urandom(5000)

@no_growth
def test_cache_that_fills_once():
    cached(next(serial))

@no_growth
def test_garbage_in_cycles():
    cycle = [os.urandom(20_000)]
    cycle.append(cycle)

@no_growth
def test_logs_and_warns(tmp_path, monkeypatch, record_property):
    (tmp_path / "out").mkdir()
    monkeypatch.setenv("MODE", "x")
    record_property("mode", "x")
    logging.warning("x" * 2000)
    warnings.warn(f"old {next(serial) % 2}", DeprecationWarning)

def test_one_time_load():
    harness.assert_no_growth(functools.cache(lambda: os.urandom(50_000_000)), timeout=80)

@no_growth
def test_own_failure():
    assert next(serial) < 0, "the test's own"
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    (folder / "test_suite.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "-rA", "--tb=no", "--strict-markers", "-p", "no:cacheprovider"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=280, env={"COLUMNS": "400"})
    lines = [line for line in done.stdout.splitlines() if line.startswith(("PASSED", "FAILED"))]
    return {line.split()[1].rpartition("::test_")[2]: line for line in lines}


def test_the_marker_and_the_function_catch_leaks_and_pass_what_is_healthy(outcomes):
    for name in (
        "cache_that_fills_once",
        "garbage_in_cycles",
        "logs_and_warns",
        "one_time_load",
        "subtests",
        "subtests_of_a_test_case",
    ):
        assert outcomes[name].startswith("PASSED"), outcomes[name]
    for name, rate in {
        "leak_bytes": "memory by 12",
        "leak_small_objects": "memory by 2.",
        "leak_malloc": "memory by 2.0",
        "leak_mapping": "memory by 16.4 KB a call",
        "leak_descriptor": "descriptors by 1 a call",
        "leak_thread": "threads by 1 a call",
        "leak_in_a_test_case": "memory by 2.0",
        "leak_in_an_async_test_case": "memory by 2.0",
        "leak_async": "memory by 2.0",
        "own_failure": "the test's own",
    }.items():
        assert outcomes[name].startswith("FAILED")
        assert rate in outcomes[name]


def test_too_few_calls_to_tell_is_no_pass():
    import harness

    with pytest.raises(AssertionError, match=r"Could not tell.*Raise the timeout"):
        harness.assert_no_growth(lambda: None, timeout=0)


def test_an_unmarked_test_loads_nothing_heavy(tmp_path):
    (tmp_path / "test_plain.py").write_text(
        dedent("""
        import sys
        def test_plain():
            assert "harness.integrations.pytest_plugin" in sys.modules
            assert not {"numpy", "pydantic", "psutil", "harness.sampler"} & set(sys.modules)
        """)
    )
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
