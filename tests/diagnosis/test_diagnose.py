"""`harness run --diagnose` on real programs that really leak."""

import email
import email.policy
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import cli
from tests.support.diagnosing import CHECKS, PACED, WITHOUT_JEMALLOC, diagnose, first, line_of, workload, write
from tests.support.tools import require, require_library

WHY = Path(__file__).parents[2] / "benchmarks/twins/why"


def test_names_the_line_in_a_server_with_a_model_and_a_cache_everywhere(tmp_path):
    source = write(
        tmp_path,
        "app/server.py",
        """
        import collections, signal, sys
        from pace import *

        MODEL = bytes(range(250)) * 200_000
        CACHE = collections.deque((bytes(100_000) + b"x" for _ in range(100)), maxlen=100)
        KEPT = []

        def remember(number):
            KEPT.append(b"swordfish-42" * 1000 + b"%d" % number)

        signal.signal(signal.SIGTERM, lambda *_: (KEPT.clear(), sys.exit()))
        print("ready")
        for number in paced():
            CACHE.append(MODEL[number : number + 100_000])
            remember(number)
        """,
    )
    server = workload(
        "${{ python }} -m app.server", "servers", "3s", ready={"log": "ready"}, env={"KEY": "${{ env.KEY }}"}
    )
    run = diagnose(tmp_path, server, env={"KEY": "swordfish-42"})

    where = f"app/server.py:{line_of(source, 'KEPT.append')} in remember"
    assert (run.code, run.workload["status"]) == (1, "fail")
    assert [first(run)[key] for key in ("kind", "where", "type", "owner")] == ["holder", "server.KEPT", "list", "app"]
    assert (first(run)["allocated_at"], run.process()["findings"][1]["where"]) == (where, where)
    assert first(run)["amount"] == pytest.approx(12_040 * first(run)["entries"], rel=0.02)
    assert [finding["kind"] for finding in run.process()["findings"]].count("holder") == 1
    assert first(run)["source_line"].startswith('KEPT.append(b"${{ env.KEY }}"')
    assert run.process()["diagnosis"]["explained"] > 0.5
    stages = ["FAIL work / program", "starting and warming up (at most", "looking into program", "reading what was"]
    assert sorted(stages, key=run.output.rindex) == stages
    page = (run.folder / "index.html").read_text()
    mail = email.message_from_bytes((run.folder / "email.eml").read_bytes(), policy=email.policy.default)
    bodies = [mail.get_body([kind]).get_content() for kind in ("plain", "html")]
    for report in (run.output, page, (run.folder / "summary.md").read_text().replace("\\", ""), *bodies):
        assert "server.KEPT, a list of your code, gained" in report
        assert f"Allocated by your code at {where}" in report
        assert "under memray, memory grew" in report
    assert f"<title>{where}: " in page  # a box of the flame graph
    files = [path for path in run.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if b"swordfish" in path.read_bytes() or path.suffix == ".bin"]


def test_names_a_library_in_another_environment_though_the_client_frees_the_leak_as_it_ends(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    packages = next((tmp_path / "env").glob("lib/*/site-packages"))
    write(packages, "sitecustomize.py", "GREETING = 'from their own sitecustomize'")
    write(packages, "keeper-1.2.dist-info/METADATA", "Name: keeper\nVersion: 1.2\n")
    write(packages, "keeper-1.2.dist-info/RECORD", "keeper/__init__.py,,\n")
    write(packages, "keeper/__init__.py", "import copy\ndef note(book, page):\n    book.append(copy.deepcopy(page))")
    script = write(
        tmp_path,
        "tool",
        f"""\
        #!{tmp_path}/env/bin/python
        import keeper, time
        from pace import *
        from sitecustomize import GREETING
        book = []
        for number in paced(is_seen):
            keeper.note(book, bytearray(20_000))
        book.clear()
        """,
    )
    script.chmod(0o755)
    run = diagnose(tmp_path, {**workload("./tool"), "expect": "fail"})

    assert run.code == 0
    holder, line = run.process()["findings"][:2]
    assert (holder["where"], line["owner"], line["where"]) == (
        "__main__.book",
        "keeper 1.2",
        "keeper/__init__.py:3 in note",
    )
    assert line["called_from"] == "tool:7 in <module>"
    assert "Allocated by keeper 1.2 at keeper/__init__.py:3 in note, called from tool:7" in run.output


@pytest.mark.runtimes
def test_follows_children_that_are_forked_spawned_or_born_while_it_tracks(tmp_path):
    write(
        tmp_path,
        "parent.py",
        """
        import multiprocessing, signal, sys
        from pace import *

        def work():
            kept = []
            for number in paced():
                kept.append(b"x" * 20_000 + b"%d" % number)

        if __name__ == "__main__":
            if "late" in sys.argv[1] and hook("_hook_tracker"):
                wait_for(lambda: lines(hook("_hook_tracker") + "/answers/*.jsonl") > 1)
            multiprocessing.get_context(sys.argv[1].split("-")[-1]).Process(target=work, daemon=True).start()
            signal.pause()
        """,
    )
    methods = ["fork", "spawn", "late-fork"]
    servers = [{"name": each, "command": "${{ python }} parent.py " + each, "checks": CHECKS} for each in methods]
    run = diagnose(tmp_path, {"servers": servers, "duration": "4s"})
    assert {first(run, each)["where"] for each in methods} == {"work().kept"}


def test_finds_the_library_of_a_stripped_extension_that_leaks_inside_the_interpreter(tmp_path):
    source = write(
        tmp_path,
        "forget.c",
        """
        void *PyBytes_FromStringAndSize(const char *, long);
        static char text[20000];
        static __attribute__((noinline)) int lose(void) { return !PyBytes_FromStringAndSize(text, sizeof text); }
        int forget(void) { return lose() + 1; }
        """,
    )
    write(tmp_path, "vendor/fast-3.0.dist-info/METADATA", "Name: fast\nVersion: 3.0\n")
    write(tmp_path, "vendor/fast-3.0.dist-info/RECORD", "_fast.so,,\n")
    subprocess.run([require("gcc"), "-shared", "-fPIC", "-s", source, "-o", tmp_path / "vendor/_fast.so"], check=True)
    code = """
        import ctypes
        from pace import *
        fast = ctypes.PyDLL("vendor/_fast.so")
        for number in paced(is_seen):
            fast.forget()
        """
    write(tmp_path, "main.py", code)
    finding = first(diagnose(tmp_path, workload("${{ python }} main.py")))

    assert (finding["owner"], finding["called_from"]) == ("fast 3.0", "main.py:6 in <module>")
    assert finding["native_frame"].endswith(" in _fast.so")
    assert "_fast.so" in finding["where"]


def test_blames_the_allocator_when_the_live_heap_is_flat(tmp_path):
    code = """
        import ctypes
        from pace import *
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free.argtypes = [ctypes.c_void_p]
        libc.realloc.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
        blocks = []
        wait_for(lambda: not hook("_hook_tracker") or lines(hook("_hook_tracker") + "/answers/*.jsonl") > 1)
        for number in paced(is_seen):
            # Each hole is a little too small for the next block.
            size = 40_000
            blocks.append(libc.malloc(size))
            ctypes.memset(blocks[-1], 1, size)
            if len(blocks) > 30:
                libc.realloc(blocks.pop(0), 16)
        """
    write(tmp_path, "main.py", code)
    finding = first(diagnose(tmp_path, workload("${{ python }} main.py")))
    assert finding["kind"] == "allocator"
    assert "keeping or fragmenting" in finding["message"]
    assert "MALLOC_ARENA_MAX" in finding["message"]


NATIVE = """
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    static char *kept[20000], *cache[20];
    static char *xmalloc(size_t size) { return memset(malloc(size), 1, size); }
    static void remember(int i) { kept[i] = xmalloc(20000); }
    int main(void) {
        char *model = xmalloc(30000000);
        for (int i = 0; i < 20000; i++) {
            free(cache[i % 20]);
            cache[i % 20] = xmalloc(600000);
            remember(i);
            usleep(3000);
        }
    }
"""


@pytest.mark.parametrize("profiler", ["jemalloc", pytest.param("massif", marks=pytest.mark.runtimes)])
def test_names_the_caller_of_a_native_programs_allocator_also_behind_a_launcher(tmp_path, monkeypatch, profiler):
    source = write(tmp_path, "program.c", NATIVE)
    subprocess.run([require("gcc"), "-g", source, "-o", tmp_path / "program"], check=True)
    commands = {"plain": "./program", "launched": "sh -c './program; true'"}
    if profiler == "massif":
        require("valgrind")
        monkeypatch.setattr(cli, "HARNESS", WITHOUT_JEMALLOC)
        commands["launched"] = "sh -c 'exec ./program'"
    else:
        require_library("jemalloc")
        commands["child"] = "${{ python }} -c \"import subprocess; subprocess.run('./program')\""
    servers = [{"name": name, "command": command, "checks": CHECKS} for name, command in commands.items()]
    # Valgrind takes seconds to load the program, and its own memory grows meanwhile.
    run = diagnose(tmp_path, {"servers": servers, "duration": "15s" if profiler == "massif" else "3s"})

    for name in commands:
        assert first(run, name)["where"] == f"program.c:{line_of(source, 'void remember')} in remember"
        assert (first(run, name)["owner"], run.process(name)["diagnosis"]["profiler"]) == ("app", profiler)


def test_a_missing_profiler_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(cli, "HARNESS", WITHOUT_JEMALLOC)
    write(
        tmp_path,
        "main.py",
        "from pace import *\nsys.modules['memray'], kept = None, []\nfor n in paced(): kept.append(bytes(9000))",
    )
    native = {"name": "native", "command": f"{require('sleep')} 60", "checks": {"memory": {"peak": "1KB"}}}
    servers = [native, *workload("${{ python }} main.py")["clients"]]
    run = diagnose(tmp_path, {"servers": servers, "duration": "2s"}, env={"PATH": ""})
    assert run.code == 1
    assert first(run, "program")["where"] == "main.kept"  # the holder needs no memray
    assert "needs valgrind" in run.output
    assert f"{sys.executable} -m pip install 'memray>=1.15,<2'" in run.output


def test_another_languages_blocks_are_counted_and_its_interpreter_is_not_blamed(tmp_path):
    leak = 'for (1 .. 9000) { push @kept, "x" x 20_000; select undef, undef, undef, 0.003 }'
    run = diagnose(tmp_path, workload([require("perl"), "-e", leak], "servers", "2s"))
    assert (run.code, first(run)["kind"], first(run)["type"]) == (1, "blocks", "blocks of about 20 KB")


@pytest.mark.slow
def test_the_card_says_that_we_could_not_tell_and_then_where_it_grew(tmp_path):
    checks = {**CHECKS, "memory": {"growth": "1KB/s"}}
    run = diagnose(
        tmp_path, workload(["${{ python }}", str(WHY / "kinds.py"), "unseen"], "servers", "12s", checks=checks)
    )
    assert "  Why: We could not tell why." in run.output and "Ruled out: every holder" in run.output
    assert first(run)["kind"] == "memory" and f"  Where: {first(run)['message']}" in run.output
    assert [each["where"] for each in run.process()["findings"] if each["resource"] == "heap"][:1] in (
        [],
        ["kinds.SEEN"],
    )


def test_a_profiled_process_that_is_killed_changes_no_verdict(tmp_path):
    code = """
        import os, threading
        from pace import *
        for number in paced(is_seen):
            if threading.getprofile():
                os.kill(os.getpid(), 9)
        """
    write(tmp_path, "main.py", code)
    run = diagnose(tmp_path, workload("${{ python }} main.py"))
    assert (run.code, run.workload["status"], run.process()["exit_code"]) == (1, "fail", 0)
    assert "The profiled run ended early" in run.output
    assert "SIGKILL" in run.process()["diagnosis"]["message"]


def test_runs_nothing_again_that_passed_or_that_no_profiler_fits(tmp_path):
    counted = {"setup": [{"command": "echo >> runs", "shell": True}]}
    descriptors = workload(f"{require('sleep')} 60", "servers", "0.5s", checks={**cli.LOOSE, "fds": {"peak": 1}})
    run = diagnose(tmp_path, {**counted, "clients": [cli.client()]}, {**counted, "name": "fds", **descriptors})
    assert run.code == 1
    assert (tmp_path / "runs").read_text() == "\n\n"


def test_the_verdicts_are_saved_first_and_a_signal_still_gives_the_report(tmp_path):
    code = """
        import os, pathlib, signal
        from pace import *
        if os.path.exists("out/result.json"):
            pathlib.Path("pid").write_text(str(os.getpid()))
            signal.pause()
        wait_for(is_seen)
        """
    write(tmp_path, "main.py", code)
    write(tmp_path, "pace.py", PACED)
    scenario = cli.write_scenario(tmp_path, workload("${{ python }} main.py"))
    command = [*cli.HARNESS, "run", scenario, "--diagnose", "--out", tmp_path / "out"]
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=env) as running:
        try:
            pid = int(cli.wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
            saved = json.loads((tmp_path / "out/result.json").read_text())
        finally:
            running.terminate()
    run = cli.Run(tmp_path / "out")

    assert running.returncode == 128 + signal.SIGTERM
    assert saved["status"] == run.result["status"] == "fail"
    assert saved["workloads"][0]["processes"][0]["checks"] == run.process()["checks"]
    assert "cut short by SIGTERM" in (run.folder / "index.html").read_text()
    assert not cli.is_alive(pid)
    assert not list(tmp_path.glob("harness-*"))


def test_profiling_ends_at_its_limit_of_disk(tmp_path, monkeypatch):
    small_disk = "import harness.diagnosis.profiled_run as it; it._MOST_DISK_BYTES = 1000"
    monkeypatch.setattr(cli, "HARNESS", [sys.executable, "-c", f"{small_disk}; import harness.__main__"])
    write(tmp_path, "main.py", "from pace import *\nwait_for(lambda: not hook('_hook_tracker') and is_seen())")
    run = diagnose(tmp_path, workload("${{ python }} main.py"))
    assert run.code == 1
    assert "Profiling ended early, at its 1 KB of disk." in run.output


@pytest.mark.runtimes
def test_watch_diagnoses_a_leaker_that_was_killed(tmp_path):
    code = """
        from pace import *
        KEPT = []
        for number in paced():
            KEPT.append(b"x" * 20_000 + b"%d" % number)
            if number == 2000:
                os.kill(os.getpid(), 9)
        """
    write(tmp_path, "main.py", code)
    write(tmp_path, "pace.py", PACED)
    done = cli.harness(
        "watch", "--diagnose", "--interval", "0.1s", "--out", "out", "--", sys.executable, "main.py", cwd=tmp_path
    )
    assert done.returncode == 3
    assert "main.KEPT, a list of your code" in " ".join(done.stderr.split())


@pytest.mark.runtimes
def test_go_without_pprof_is_told_how_to_get_it_and_is_not_run_again(tmp_path, go_twin):
    run = diagnose(tmp_path, workload([go_twin, "leak", "80"], "servers", "2s"))
    assert '"net/http/pprof"' in run.process()["diagnosis"]["message"]
    assert "again under" not in run.output


@pytest.mark.slow
def test_profiling_waits_for_imports_that_outlast_the_warm_up(tmp_path):
    for number in range(25):
        write(tmp_path, f"part{number}.py", "import time\ntime.sleep(0.2)")
    write(tmp_path, "parts.py", "\n".join(f"import part{number}" for number in range(25)))
    code = """
        from pace import *
        if hook("_hook_census"):
            import parts
        KEPT = []
        for number in paced():
            KEPT.append(bytearray(10_000))
        """
    write(tmp_path, "main.py", code)
    assert first(diagnose(tmp_path, workload("${{ python }} main.py", "servers", "3s")))["where"] == "main.KEPT"


def test_a_server_that_never_got_ready_is_not_run_again(tmp_path):
    server = workload(cli.python("time.sleep(60)"), "servers", "5s", ready={"log": "never", "timeout": "1.5s"})
    run = diagnose(tmp_path, server)
    assert (run.code, run.process()["diagnosis"], "again under" in run.output) == (3, None, False)


@pytest.mark.runtimes
def test_requests_that_timed_out_do_so_in_the_second_run_too(tmp_path):
    url = "http://127.0.0.1:${{ ports.web }}/"
    command = ["${{ python }}", str(WHY / "cancel_server.py"), "${{ ports.web }}"]
    loads = [{"url": url, "rate": "40/s", "hang_up": "0%"}, {"url": url, "rate": "20/s", "hang_up": "0%"}]
    clients = [{"name": "patient", "http": loads[0]}]
    clients.append({"name": "impatient", "http": {**loads[1], "timeout": "30ms", "max_failed": "100%"}})
    server = workload(command, "servers", "6s", ready={"tcp": "${{ ports.web }}"})
    assert first(diagnose(tmp_path, {**server, "clients": clients}))["where"] == "cancel_server.STATES"


@pytest.mark.runtimes
def test_threads_that_nobody_joined_are_named_with_the_line_that_started_them(tmp_path):
    require_library("jemalloc")
    subprocess.run([require("gcc"), "-g", WHY / "unjoined.c", "-o", tmp_path / "program", "-pthread"], check=True)
    finding = first(diagnose(tmp_path, workload("./program", "servers", "8s")))
    assert finding["classic"] == "unjoined threads" and finding["allocated_at"].endswith("unjoined.c:9 in start_job")
