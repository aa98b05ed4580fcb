"""What every profiler promises, each on a real program that leaks."""

import subprocess
from pathlib import Path

import pytest

from harness.model.runtime import Runtime
from harness.profilers.kinds import PROFILERS
from harness.profilers.profile import NoProfile
from tests.support import cli
from tests.support.diagnosing import CHECKS, WITHOUT_JEMALLOC, diagnose, write
from tests.support.profiling import case_for
from tests.support.tools import require, require_library

TWINS = Path(__file__).parents[2] / "benchmarks/twins"
OPENER = """
import os, socket, threading, time
def connect():
    kept.append((socket.socket(), os.pipe()))
def start():
    threading.Thread(target=threading.Event().wait, daemon=True).start()
kept = []
for _ in range(250):
    open(__file__).close(), connect(), start(), time.sleep(0.1)
"""


def python(folder, request):
    return {"command": ["${{ python }}", str(TWINS / "twin.py"), "leak", "80", "1000000"]}


def opener(folder, request):
    checks = {**CHECKS, "memory": "off", "fds": {"peak": 1}, "threads": {"peak": 1}}
    return {"command": ["${{ python }}", str(write(folder, "opener.py", OPENER))], "checks": checks}


def node(folder, request):
    return {"command": [require("node"), str(TWINS / "twin.js"), "leak", "80"], "duration": "9s"}


def java(folder, request):
    subprocess.run([require("javac"), "-d", folder, TWINS / "Twin.java"], check=True)
    return {"command": [require("java"), "Twin", "leak", "80"], "duration": "9s"}


def go(folder, request):
    command, port = [request.getfixturevalue("go_twin"), "leak", "80"], "${{ ports.debug }}"
    url = f"http://127.0.0.1:{port}/debug/pprof"
    return {"command": command, "env": {"PPROF_PORT": port}, "pprof": url, "duration": "15s"}


def native(folder, request):
    subprocess.run([require("gcc"), "-g", "-o", folder / "twin", TWINS / "twin.c"], check=True)
    return {"command": "./twin leak 80", "duration": "15s"}


def with_jemalloc(folder, request):
    require_library("jemalloc")
    return native(folder, request)


def with_massif(folder, request):
    require("valgrind")
    request.getfixturevalue("monkeypatch").setattr(cli, "HARNESS", WITHOUT_JEMALLOC)
    return native(folder, request)


# For each profiler: a program, and what a finding then says.
PROGRAMS = {
    "Memray": (python, "LEAK: allocated here"),
    "PythonCensus": (python, "twin.AUDIT, a dict of your code"),
    "V8": (node, "a Map of your code"),
    "JvmHeap": (java, "Twin.AUDIT, a HashMap of your code"),
    "Pprof": (go, "LEAK: allocated here"),
    "Jemalloc": (with_jemalloc, "LEAK: allocated here"),
    "Massif": (with_massif, "LEAK: allocated here"),
    "Handles": (opener, "descriptors opened by your code at opener.py:4 in connect"),
}


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.runtimes] * (kind.__name__ != "Handles")) for kind in PROFILERS]
)
def test_it_finds_the_leak_and_leaves_no_capture(kind, tmp_path, request):
    program, expected = PROGRAMS[kind.__name__]
    settings = program(tmp_path, request)
    server = {"name": "program", "checks": CHECKS, **settings}
    run = diagnose(tmp_path, {"duration": server.pop("duration", "3s"), "servers": [server]})

    firsts = {finding["resource"]: finding for finding in reversed(run.process()["findings"])}
    assert expected in " ".join(f"{each['message']} {each['source_line']}" for each in firsts.values()), run.output
    assert run.code == 1 and "ended early" not in run.process()["diagnosis"]["message"]
    kept = {path.suffix for path in (run.folder / "work").iterdir()}
    assert kept <= {".csv", ".log", ".jsonl", ".folded"}


@pytest.mark.parametrize("kind", PROFILERS)
def test_it_says_why_when_it_saw_nothing(kind, tmp_path):
    with pytest.raises(NoProfile, match=r"\w+ \w+.*\.$"):
        kind(case_for(tmp_path, Runtime.PYTHON), tmp_path / "own").collect()


@pytest.mark.parametrize("kind", PROFILERS)
def test_it_leaves_alone_a_runtime_that_it_cannot_see_into(kind, tmp_path):
    assert not kind.fits(case_for(tmp_path, Runtime.OTHER))
