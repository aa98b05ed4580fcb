import re
import subprocess
import sys

import pytest

LEAKY = """
import ctypes, os, threading, unittest
import pytest

KEPT, SPARE, never = [], [], threading.Event()

@pytest.mark.parametrize("case", range(5))
def test_bytes(case):
    KEPT.append(bytes(90_000_000))

@pytest.fixture
def worker():
    os.pipe()

@pytest.fixture
def client(worker, tmp_path):
    return bytes(2_000_000)

@pytest.mark.parametrize("case", range(3))
def test_innocent(client, case):
    pass
"""
MORE = """
def test_thread():
    threading.Thread(target=never.wait, daemon=True).start()

def test_native():
    ctypes.CDLL(None).malloc(30_000_000)

class TestOld(unittest.TestCase):
    def test_method(self):
        with self.subTest(1):
            SPARE.append(os.urandom(30_000_000))

@pytest.fixture(scope="module")
def log():
    yield open(os.devnull).fileno() and os.open(os.devnull, os.O_RDONLY)

def test_with_log(log):
    pass
"""
HEALTHY = """
import functools, itertools, logging, os, threading, gc, weakref
import pytest

serial, ran = itertools.count(), []

@pytest.fixture(scope="session")
def model():
    return os.urandom(20_000_000)

@pytest.fixture(scope="module")
def table():
    return [os.urandom(10_000_000)]

@functools.cache
def load():
    return os.urandom(10_000_000)

@functools.lru_cache(maxsize=20)
def render(key):
    return os.urandom(2_000_000)

class Knot:
    def __init__(self):
        self.me, self.load = self, os.urandom(3_000_000)

def test_imports():
    import decimal, sqlite3, xml.dom.minidom, http.server

def test_fixtures(model, table, tmp_path):
    (tmp_path / "out").mkdir()
    table.append(os.urandom(3_000_000))

def test_loads_once():
    load()

def test_fills_a_cache():
    render(next(serial))

def test_is_loud():
    print("x" * 1_000_000)
    logging.warning("x" * 1_000_000)

def test_leaves_garbage_and_a_thread_that_ends():
    Knot()
    threading.Timer(0.3, int).start()

def test_runs_only_once():
    assert not ran
    ran.append(Knot())
    threading.Event().wait(0.11)  # a quicker test may share its reading with the module's end, which frees more

def test_may_still_collect_what_is_old():
    watched = weakref.ref(ran[0])
    ran[0] = os.urandom(6_000_000)
    gc.collect()
    assert watched() is None
"""


def pytest_on(folder, suite, *options):
    (folder / "test_suite.py").write_text(suite)
    command = [sys.executable, "-m", "pytest", "-q", "--memory-growth", "--junit-xml=junit.xml", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=500)
    return done.returncode, done.stdout.partition(" memory growth ")[2].partition("short test summary")[
        0
    ] or done.stdout


def assert_names_the_leaks(said):
    assert "::test_bytes keeps 90 MB each time it runs. That makes 450 MB in its 5 runs." in said
    assert "It is held by test_suite.KEPT (list of your code)." in said
    assert "The fixture worker keeps 2 descriptors each time it runs. That makes 6 descriptors in its 3 runs." in said
    assert "client" not in said
    assert "innocent" not in said


def test_it_names_the_tests_and_fixtures_that_keep_something(tmp_path):
    code, said = pytest_on(tmp_path, LEAKY)
    assert_names_the_leaks(said)
    assert (code, "2 leaks in 8 tests" in said) == (1, True)
    assert (tmp_path / "junit.xml").read_text().count("<failure") == 2


@pytest.mark.slow
def test_under_xdist_it_names_each_once(tmp_path):
    code, said = pytest_on(tmp_path, LEAKY + MORE, "-n", "2")
    assert_names_the_leaks(said)
    assert "::test_native keeps 30 MB each time it runs. No Python object" in said
    assert "::TestOld::test_method keeps 30 MB each time it runs. It is held by test_suite.SPARE" in said
    assert re.search(r"::test_thread keeps .*1 thread each", said)
    assert "The fixture log keeps 1 descriptor" in said
    assert (code, "6 leaks in 12 tests" in said) == (1, True)


@pytest.mark.slow
def test_a_little_from_every_test_adds_up(tmp_path):
    suite = (
        "import os, pytest\nKEPT = []\n@pytest.fixture(autouse=True)\ndef trace(): KEPT.append(os.urandom(10_000))\n"
        "@pytest.mark.parametrize('case', range(200))\ndef test_it(case): pass\n"
    )
    code, said = pytest_on(tmp_path, suite)
    assert (code, "The fixture trace keeps 10" in said, "1 leak in" in said) == (1, True, True), said


@pytest.mark.slow
def test_a_slow_test_is_named_for_a_small_leak(tmp_path):
    suite = "import os, time\nKEPT = []\ndef test_slow():\n    KEPT.append(os.urandom(300_000))\n    time.sleep(1.2)\n"
    code, said = pytest_on(tmp_path, suite)
    assert (code, bool(re.search(r"::test_slow keeps 30\d KB", said))) == (1, True), said


def test_what_is_kept_once_or_by_pytest_is_no_leak(tmp_path):
    code, said = pytest_on(tmp_path, HEALTHY)
    assert (code, "0 leaks in 8 tests" in said) == (0, True), said
    assert "only the first time" in said
    assert "and failed when run again" in said
    assert "\n8 passed" in said


def test_tests_in_other_processes_are_no_pass(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "import pytest\ndef pytest_runtest_protocol(item):\n"
        "    report = pytest.TestReport(item.nodeid, item.location, {}, 'passed', None, 'call')\n"
        "    item.ihook.pytest_runtest_logreport(report=report)\n    return True\n"
    )
    code, said = pytest_on(tmp_path, "def test_it(): pass")
    assert (code, "Nothing was judged" in said) == (1, True)
