"""Looking into processes that are running already. Each is one that the test has started."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

from harness.meter.cgroup import ControlGroup
from harness.model.places import RunningProcess
from harness.model.runtime import Runtime
from harness.profilers.attach import visits
from harness.profilers.attach.visits import JvmVisit, NodeVisit, PythonVisit
from harness.profilers.blocks import Blocks
from harness.profilers.profile import NoProfile
from tests.support import cli
from tests.support.profiling import STEPPED_NODE, STEPPED_PYTHON, SteppedWindow, case_for
from tests.support.tools import require

TWINS = Path(__file__).parents[2] / "benchmarks/twins"
RUNTIMES = Path(os.environ.get("HARNESS_TESTS_RUNTIMES", "build/runtimes")).absolute()
PYTHON = """
class Receipt:
    def __init__(self):
        self.lines = bytearray(700)
KEPT = []
def work(number):
    KEPT.append(Receipt())
"""
NODE = "const kept = new Map();\nfunction work(number) { kept.set(number, new Array(200).fill(number)); }"
CPP = """
#include <cstdio>
#include <cstdlib>
namespace shop { struct Receipt { virtual ~Receipt() {} char lines[200]; }; }
void* volatile lost;
int main(int count, char**) {
  while (getchar() > 0) {
    for (int i = 0; i < 100; i++) { auto made = new shop::Receipt; lost = made; if (count > 1) delete made; }
    puts(""), fflush(stdout);
  }
}
"""


@contextmanager
def started(*command, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(list(map(str, command)), **pipes, **options) as program:
        try:
            yield program
        finally:
            program.kill()


def step(program):
    program.stdin.write(b"\n")
    program.stdin.flush()
    return program.stdout.readline()


def look(kind, runtime, program, folder, longest_pause_s=60):
    assert step(program)
    case = case_for(folder, runtime)
    case = replace(case, plan=replace(case.plan, place=RunningProcess(program.pid, longest_pause_s)))
    members = lambda: [program.pid]  # noqa: E731
    profiler = kind(case, folder / "own")
    profiler.observe(SteppedWindow(0, 0, members, {}, nullcontext, on_malloc=members, program=program))
    return profiler


def script(folder, name, code):
    (folder / name).write_text(dedent(code))
    return folder / name


def own_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def node(folder, code="", *options):
    options = options or [f"--inspect-port={own_port()}"]
    return started(require("node"), *options, script(folder, "main.js", f"{NODE}\n{code}{STEPPED_NODE}"))


def ports(pid):
    return [each.laddr.port for each in psutil.Process(pid).net_connections() if each.status == psutil.CONN_LISTEN]


def traces(pid):
    """Its threads, its children, and its pages of code that are no file's."""
    process, maps = psutil.Process(pid), Path(f"/proc/{pid}/maps").read_text()
    return process.num_threads(), process.children(), maps.count("r-xp 00000000 00:00 0 \n")


def test_blocks_name_the_class_of_a_stripped_program_and_nothing_in_its_healthy_twin(tmp_path):
    subprocess.run([require("g++"), "-s", "-o", tmp_path / "shop", script(tmp_path, "shop.cpp", CPP)], check=True)
    with started(tmp_path / "shop") as leaky, started(tmp_path / "shop", "healthy") as healthy:
        found, none = (look(Blocks, Runtime.NATIVE, each, tmp_path).collect().holders for each in (leaky, healthy))
    assert ([(each.path, each.entries, each.size) for each in found], none) == ([("shop::Receipt", 200, 43_200)], [])


def test_blocks_name_pythons_types(tmp_path):
    code = f"{PYTHON}\ndef work(number):\n    KEPT.extend(Receipt() for _ in range(10))\n{STEPPED_PYTHON}"
    with started(sys.executable, "-S", script(tmp_path, "main.py", code)) as program:
        holders = look(Blocks, Runtime.PYTHON, program, tmp_path).collect().holders
    assert {"Receipt": 2000, "bytearray": 2000}.items() <= {each.path: each.entries for each in holders}.items()


VERSIONS = [pytest.param(f"3.{minor}", marks=pytest.mark.runtimes) for minor in range(9, 16)]


@pytest.mark.parametrize("version", [None, *VERSIONS])
def test_python_tells_its_holder_and_line_and_is_left_as_it_was(tmp_path, version):
    python = RUNTIMES / f"python-{version}/bin/python3" if version else Path(sys.executable)
    if not python.exists():
        pytest.skip(f"`make runtimes` installs {python}")
    ending = "import tracemalloc\nprint([name for name in sys.modules if 'harness' in name], tracemalloc.is_tracing())"
    with started(python, "-S", script(tmp_path, "main.py", PYTHON + STEPPED_PYTHON + ending)) as program:
        step(program)
        before = traces(program.pid)
        holder = look(PythonVisit, Runtime.PYTHON, program, tmp_path).collect().holders[0]
        cli.wait_for(lambda: traces(program.pid) == before)
        assert program.communicate() == (b"[] False\n", b"")
    assert (holder.path, holder.entries, holder.allocated[0][0].line) == ("main.KEPT", 200, 4)


@pytest.mark.slow
@pytest.mark.parametrize("main_thread", ["threading.Event().wait()", "while True: sum(range(1000))"])
def test_python_is_entered_whatever_its_main_thread_does(tmp_path, main_thread):
    serving = f"import threading\nthreading.Thread(target=exec, args=({STEPPED_PYTHON!r}, globals())).start()\n"
    with started(sys.executable, script(tmp_path, "main.py", PYTHON + serving + main_thread)) as program:
        assert look(PythonVisit, Runtime.PYTHON, program, tmp_path).collect().holders[0].path == "main.KEPT"


def test_a_python_whose_copy_might_not_fit_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(visits, "room_for", lambda pid: 1e6)
    with started(sys.executable, "-S", script(tmp_path, "main.py", PYTHON + STEPPED_PYTHON)) as program:
        profiler = look(PythonVisit, Runtime.PYTHON, program, tmp_path)
    with pytest.raises(NoProfile, match=r"No code was run in it, because a copy of .* might not fit into the 1 MB"):
        profiler.collect()


def test_the_room_in_a_control_group_is_what_cannot_be_reclaimed(tmp_path):
    group = ControlGroup("none", tmp_path)
    for name, text in {"max": "1000", "current": "900", "stat": "anon 500\ninactive_file 300\n"}.items():
        (tmp_path / f"memory.{name}").write_text(text)
    assert list(group.rooms()) == [400]


@pytest.mark.slow
@pytest.mark.parametrize("is_open", [False, True])
def test_node_tells_its_holder_and_its_inspector_is_left_as_it_was(tmp_path, is_open):
    with node(tmp_path, "", f"--inspect{'-port' * (not is_open)}=127.0.0.1:{own_port()}") as program:
        step(program)
        before = ports(program.pid)
        holders = look(NodeVisit, Runtime.NODE, program, tmp_path).collect().holders
        assert (holders[0].path, ports(program.pid), len(before)) == ("kept in main.js", before, is_open)
        assert program.communicate()[0] == b"" and program.returncode == 0


@pytest.mark.parametrize(
    ("code", "option", "why"),
    [
        ("process.on('SIGUSR1', () => process.exit(1));", "", "it listens for SIGUSR1 itself"),
        pytest.param("", "--inspect-port=0.0.0.0:{}", "would open on 0.0.0.0", marks=pytest.mark.slow),
        pytest.param("", "--inspect-port={}", "on which it would open its inspector, is taken", marks=pytest.mark.slow),
    ],
)
def test_node_gets_no_signal_that_could_do_harm(tmp_path, code, option, why):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        node(tmp_path, code, *option.format(taken.getsockname()[1]).split()) as program,
    ):
        profiler = look(NodeVisit, Runtime.NODE, program, tmp_path)
        assert (program.communicate(), program.returncode) == ((b"", b""), 0)
    with pytest.raises(NoProfile, match=why):
        profiler.collect()


@pytest.mark.slow
@pytest.mark.parametrize(("longest_pause_s", "load_per_core"), [(0.2, 1), (60, 300)])
def test_node_declines_a_snapshot_that_would_pause_too_long(tmp_path, monkeypatch, longest_pause_s, load_per_core):
    monkeypatch.setattr(os, "getloadavg", lambda: [load_per_core * os.cpu_count()] * 3)  # such a load cannot be had
    with node(tmp_path) as program:
        capture = look(NodeVisit, Runtime.NODE, program, tmp_path, longest_pause_s).collect()
    assert capture.holders is None and "that needs a longer --max-pause" in capture.remarks[0]


@pytest.mark.runtimes
@pytest.mark.parametrize("longest_pause_s", [60, 1e-4])
def test_a_jvm_tells_its_holder_or_declines_and_no_recording_is_left(tmp_path, longest_pause_s):
    source = """
        public class Shop {
            static final java.util.List<byte[]> KEPT = new java.util.ArrayList<>();
            public static void main(String[] arguments) throws Exception {
                while (System.in.read() > 0) {
                    for (int i = 0; i < 100; i++) KEPT.add(new byte[5000]);
                    System.out.println();
                }
            }
        }"""
    subprocess.run([require("javac"), script(tmp_path, "Shop.java", source)], check=True)
    with started(require("java"), "-cp", tmp_path, "Shop") as program:
        profiler = look(JvmVisit, Runtime.JVM, program, tmp_path, longest_pause_s)
        assert "No available recordings" in visits.Jvm(program.pid).command("JFR.check")
    with pytest.raises(NoProfile, match="--max-pause") if longest_pause_s < 1 else nullcontext():
        assert profiler.collect().holders[0].path == "Shop.KEPT"


def watch(pid, folder, *options):
    options = ["--pid", pid, "--duration", "6s", "--diagnose", "--out", folder / "out", *options]
    return list(map(str, [*cli.HARNESS, "watch", *options]))


def process_in(folder):
    return cli.Run(folder / "out").process()


@pytest.mark.slow
def test_by_default_it_only_reads(tmp_path):
    with started(sys.executable, TWINS / "why/kinds.py", "imported") as program:
        threads, over = set(), threading.Event()
        counter = threading.Thread(
            target=lambda: [threads.add(traces(program.pid)[0]) for _ in iter(lambda: over.wait(0.1), True)]
        )
        counter.start()
        done = subprocess.run(watch(program.pid, tmp_path, "--peak", "1MB"), capture_output=True, text=True)
        over.set()
        counter.join()
    finding, diagnosis = process_in(tmp_path)["findings"][0], process_in(tmp_path)["diagnosis"]
    assert (done.returncode, threads, finding["kind"], diagnosis["longest_pause_s"]) == (1, {1}, "blocks", None)
    assert "of Job" in finding["message"] and "Add --inject" in diagnosis["message"]


@pytest.mark.slow
@pytest.mark.parametrize("prefix", [[], ["unshare", "-mpfn", "--kill-child", "sh", "-c"]], ids=["here", "contained"])
def test_inject_says_what_it_will_do_and_how_long_it_paused(tmp_path, prefix):
    if prefix and subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("no namespaces can be made")
    code = f"{PYTHON}import time\nfor number in range(99_999):\n    work(number), time.sleep(0.001)"
    own_tmp = [*prefix, 'mount -t tmpfs none /tmp && exec "$@"', "sh"] if prefix else []
    with started(*own_tmp, os.path.realpath(sys.executable), "-c", code, cwd="/") as program:
        pid = cli.wait_for(psutil.Process(program.pid).children)[0].pid if prefix else program.pid
        done = subprocess.run(watch(pid, tmp_path, "--inject", "--peak", "1MB"), capture_output=True, text=True)
        assert program.poll() is None and not (prefix and os.listdir(f"/proc/{pid}/root/tmp"))
    said = done.stderr + done.stdout
    assert "a thread is started in it" in done.stderr and "The diagnosis paused it for at most" in said, said
    assert "Why: __main__.KEPT, a list" in said and "Allocated by your code at <string>:4" in said, said


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("runtime", ["python", "node"])
def test_all_is_undone_after_a_signal(tmp_path, runtime, number):
    python = [sys.executable, TWINS / "why/kinds.py", "imported"]
    command = (
        python
        if runtime == "python"
        else [require("node"), f"--inspect-port={own_port()}", TWINS / "twin.js", "leak", 200]
    )
    (scratch := tmp_path / "tmp").mkdir()
    env = {**os.environ, "TMPDIR": str(scratch)}
    with started(*command) as program, started(*watch(program.pid, tmp_path, "--inject"), env=env) as harness:
        cli.wait_for(lambda: ports(program.pid) if runtime == "node" else traces(program.pid)[0] > 1)
        harness.send_signal(number)
        harness.wait()
        cli.wait_for(lambda: not ports(program.pid) if runtime == "node" else traces(program.pid)[:2] == (1, []))
        cli.wait_for(lambda: not list(scratch.glob("harness-*")))
        assert program.poll() is None


@pytest.mark.runtimes
def test_go_is_asked_through_its_address(tmp_path, go_twin):
    port = own_port()
    with started(go_twin, "leak", 300, env={**os.environ, "PPROF_PORT": str(port)}) as program:
        subprocess.run(watch(program.pid, tmp_path, "--inject", "--pprof", f"http://127.0.0.1:{port}/debug/pprof"))
    assert "under pprof" in json.dumps(process_in(tmp_path)["diagnosis"])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--inject --diagnose -- true", "--inject belongs to --pid PID --diagnose"),
        ("--max-pause 1s -- true", "--max-pause belongs to --inject"),
        ("--pprof 6060 -- true", "--pprof is not a URL"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, said):
    done = cli.harness("watch", *options.split())
    assert done.returncode == 2 and said in done.stderr
