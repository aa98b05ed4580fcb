"""What a scenario's keys do, on real processes."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import cli
from tests.support.cli import LOOSE, client, python, run, server
from tests.support.tools import require

WEB_SERVER = """
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    answers = [503, 503]
    def do_GET(self):
        self.send_response(self.answers.pop() if self.answers else 200)
        self.end_headers()
        if not self.answers:
            open("web", "w").close()
HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
TCP_SERVER = """
import socket
assert os.path.exists("web")
open("tcp", "w").close()
listener = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
"""


def test_servers_start_in_order_behind_each_kind_of_probe_and_stop_in_reverse(tmp_path):
    def noting_its_stop(name, code, **settings):
        on_term = f"import signal; signal.signal(15, lambda *_: (open('stops', 'a').write('{name} '), os._exit(9)))\n"
        return server(on_term + code, name=name, **settings)

    servers = [
        noting_its_stop(
            "web", WEB_SERVER, env={"PORT": "${{ ports.a }}"}, ready={"http": "http://127.0.0.1:${{ ports.a }}"}
        ),
        noting_its_stop("tcp", TCP_SERVER, env={"PORT": "${{ ports.b }}"}, ready={"tcp": "127.0.0.1:${{ ports.b }}"}),
        noting_its_stop("log", "os.rename('tcp', 'log'); print('up>', end='')", ready={"log": "^up>"}),
        noting_its_stop("cmd", "os.rename('log', 'cmd')", ready={"command": "test -e cmd"}),
    ]
    done = run(
        tmp_path,
        {"servers": servers, "clients": [client("assert os.path.exists('cmd')")]},
        env={"http_proxy": "http://127.0.0.1:9"},
    )
    assert done.code == 0, done.output
    assert (tmp_path / "stops").read_text() == "cmd log tcp web "


def test_setup_and_teardown_share_the_folders_and_artifacts_are_kept(tmp_path):
    workload = {
        "setup": [["touch", "${{ workdir }}/model"], {"command": "echo ${{ workdir }} > where", "shell": True}],
        "clients": [
            client(
                "open(os.environ['HARNESS_ARTIFACTS'] + '/kept.txt', 'w').write(open('model').read())",
                cwd="${{ workdir }}",
            )
        ],
        "teardown": ["cp ${{ workdir }}/model ${{ artifacts }}/last"],
    }
    done = run(tmp_path, workload)
    assert (done.code, done.workload["artifacts"]) == (0, ["work/artifacts/kept.txt", "work/artifacts/last"])
    assert not Path((tmp_path / "where").read_text().strip()).exists()


def test_broken_workloads_say_why_and_do_not_stop_the_others(tmp_path):
    never = {"tcp": "${{ ports.closed }}", "timeout": "0.3s"}
    hung = server(name="client")
    workloads = {
        "crash": ({"clients": [client("print('last words'); sys.exit(7)")]}, "client exited with code 7"),
        "signal": ({"clients": [client("os.abort()")]}, "killed by SIGABRT"),
        "missing": ({"clients": [client(command="no-such-program")]}, "no-such-program is on the PATH"),
        "folder": ({"clients": [client(cwd="nowhere")]}, "there is no folder"),
        "dies": ({"servers": [server("sys.exit(4)", ready={**never, "timeout": "80s"})], "clients": [hung]}, "code 4"),
        "leaves": ({"servers": [server("sys.exit(0)")], "clients": [hung]}, "code 0 before the workload was done"),
        "unready": ({"servers": [server(ready=never)], "clients": [hung]}, "was not ready after 0.3 s"),
        "slow": ({"timeout": "0.3s", "clients": [hung]}, "Timed out after 0.3 s"),
        "slow round": ({"rounds": {"count": 3, "timeout": "0.3s"}, "clients": [hung]}, "round 1 of 3"),
        "short": ({"rounds": {"count": 3, "marker": "^end"}, "clients": [client(command="echo end")]}, "1 of 3 rounds"),
        "setup": ({"setup": ["ls /no/such"], "teardown": ["touch torn"], "clients": [hung]}, "setup step `ls"),
        "teardown": ({"teardown": ["false"], "duration": "0.2s", "clients": [hung]}, "teardown step `false`"),
        "control": ({"expect": "fail", "clients": [client("sys.exit(1)")]}, "exited with code 1"),
        "instant": ({"clients": [{"name": "c", "command": "true"}]}, "no verdict"),
        "unchecked": ({"clients": [client(command="true", checks="off")]}, "every check is off"),
    }
    allowed = {"name": "fine", "clients": [client("measured(1); sys.exit(2)", exit_codes=[0, 2])]}
    done = run(
        tmp_path, *({"name": name, **workload} for name, (workload, _) in workloads.items()), allowed, interval="0.5s"
    )
    *broken, fine = done.result["workloads"]
    for result, (_, reason) in zip(broken, workloads.values(), strict=True):
        assert result["status"] == "error", result["name"]
        assert reason in result["reason"]
    assert (done.code, fine["status"], broken[0]["processes"][0]["exit_code"]) == (3, "pass", 7)
    assert "| last words" in done.output
    assert "| ls: " in done.output
    assert (tmp_path / "torn").exists()


def test_a_marker_counts_when_it_is_printed_even_by_a_program_that_does_not_flush(tmp_path):
    # -E ignores PYTHONUNBUFFERED, so this buffers like a C program.
    code = cli.MEASURED + "for n in (1, 2, 3):\n    measured(1, 'server')\n    print(f'\\x1b[1mround {n}\\x1b[0m done')"
    command = python(code)
    command.insert(1, "-E")
    rounds = {"count": 3, "marker": r"round \d+ done", "from": "server"}
    done = run(tmp_path, {"rounds": rounds, "servers": [server(command=command)]})
    seen = done.column("round")
    assert (done.code, done.workload["rounds"], set(seen)) == (0, 3, {1, 2, 3})
    assert seen == sorted(seen)


def test_without_a_marker_the_clients_run_once_a_round_and_a_child_with_their_output_holds_nothing_up(tmp_path):
    code = "print('round', sys.argv[1])\nif sys.argv[1] == '2' and os.fork() == 0: time.sleep(80)"
    ready = server("print('up')", ready={"log": "up"})
    done = run(tmp_path, {"rounds": 3, "servers": [ready], "clients": [client(command=python(code, "${{ round }}"))]})
    assert (done.code, done.log("client")) == (0, "round 1\nround 2\nround 3\n")
    assert set(done.column("round", "server")) == {1, 2, 3}
    assert "1 leftover process of client" in done.workload["notes"][0]


def test_a_spike_just_before_exit_counts_for_peak(tmp_path):
    spiking = client("measured(1); len(b'x' * 100_000_000); os._exit(0)", checks={"memory": {"peak": "50MB"}})
    done = run(tmp_path, {"clients": [spiking]}, interval="0.5s")
    assert done.code == 1
    assert done.check("memory", "peak")["value"] == pytest.approx(105e6, abs=7e6)


def test_orphans_are_credited_to_their_own_command_and_ended_with_it(tmp_path):
    orphaning = """
        if os.fork() == 0:
            os.setsid()
            if os.fork():
                os._exit(0)
            block = b"x" * 80_000_000
            print(os.getpid(), "is up")
    """
    done = run(tmp_path, {"servers": [server(orphaning, ready={"log": "is up"})], "clients": [client()]})
    assert (
        done.process("server")["stats"]["memory"]["max"]
        > 80e6
        > 20e6
        > done.process("client")["stats"]["memory"]["max"]
    )
    assert not cli.is_alive(int(done.log("server").split()[0]))
    assert "leftover" in done.workload["notes"][0]


def test_a_server_that_ignores_its_signal_is_killed_after_its_grace(tmp_path):
    deaf = server(
        "import signal; signal.signal(15, signal.SIG_IGN); print('up')", ready={"log": "up"}, stop={"grace": "0.1s"}
    )
    done = run(tmp_path, {"servers": [deaf], "clients": [client()]})
    assert (done.code, done.process("server")["exit_code"]) == (0, -9)
    assert "did not stop in time" in done.workload["notes"][0]


@pytest.fixture
def stranger(tmp_path):
    """A process that is no descendant of the harness, and ends when the file `quit` appears."""
    code = "block = b'x' * 70_000_000; print(flush=True)\nwhile not os.path.exists('quit'): time.sleep(0.02)"
    argv = [cli.HARNESS[0], *python(code)[1:]]
    with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.kill()


def test_pid_follows_a_launcher_and_only_the_stop_command_stops_the_real_process(tmp_path, stranger):
    launcher = server(command=f"echo {stranger.pid} > real.pid", shell=True, pid={"file": "real.pid"})
    by_command = server(command="true", pid={"command": f"echo {stranger.pid}"}, stop={"command": "touch quit"})
    done = run(
        tmp_path,
        {"name": "left", "servers": [launcher], "clients": [client()]},
        {"name": "stopped", "servers": [by_command], "clients": [client()]},
    )
    left, stopped = done.result["workloads"]
    assert done.code == 0, done.output
    assert min(each["processes"][0]["stats"]["memory"]["min"] for each in (left, stopped)) > 70e6
    assert ("is still running" in left["notes"][0], stopped["notes"]) == (True, [])
    assert stranger.wait(cli.PATIENCE_S) == 0


def test_a_launchers_own_daemon_gets_the_stop_signal_and_is_no_leftover(tmp_path):
    daemon = """
        import signal
        if os.fork():
            os._exit(0)
        os.setsid()
        signal.signal(signal.SIGUSR1, lambda *_: (print("stopped"), os._exit(0)))
        open("daemon.pid", "w").write(str(os.getpid()))
    """
    launcher = server(daemon, pid={"file": "daemon.pid"}, stop={"signal": "USR1"})
    done = run(tmp_path, {"servers": [launcher], "clients": [client()]})
    assert (done.code, done.log("server"), done.workload["notes"]) == (0, "stopped\n", [])


def test_a_server_that_crashes_as_the_last_client_leaves_is_an_error(tmp_path):
    crashing = server("open('server.pid', 'w').write(str(os.getpid())); print('up')", ready={"log": "up"})
    last_act = """
        import select
        measured(2)
        os.kill(pid := int(open("server.pid").read()), 11)
        try:
            select.select([os.pidfd_open(pid)], [], [])
        finally:
            os._exit(0)
    """
    done = run(tmp_path, {"servers": [crashing], "clients": [client(last_act)]})
    assert (done.code, done.workload["reason"]) == (3, "server was killed by SIGSEGV.")


def test_a_pid_file_that_is_older_than_its_process_is_not_believed(tmp_path, stranger):
    (tmp_path / "old.pid").write_text(str(stranger.pid))
    os.utime(tmp_path / "old.pid", (0, 0))
    stale = server(command="true", pid={"file": "old.pid"}, ready={"command": "true", "timeout": "0.5s"})
    assert "left over" in run(tmp_path, {"servers": [stale], "clients": [client()]}).workload["reason"]


def test_abort_above_stops_a_runaway_and_keeps_its_curve(tmp_path):
    runaway = server("kept = [b'x' * 5_000_000 for _ in range(60) if not time.sleep(0.02)]")
    done = run(tmp_path, {"abort_above": "60MB", "duration": "80s", "servers": [runaway]})
    assert (done.code, done.workload["status"]) == (1, "fail")
    assert "abort_above" in done.workload["reason"]
    assert max(done.column("memory_bytes")) > 60e6


def test_open_files_caps_matching_files_and_the_finding_gives_their_pattern(tmp_path):
    code = """
        measured(25)
        kept = []
        for number in range(9):
            os.mkdir(f"trial{number}")
            kept.append(open(f"trial{number}/events.out.tfevents.17{number}", "w"))
    """
    holder = client(
        code + "\n        open('done', 'w').close(); time.sleep(80)", checks={**LOOSE, "open_files": {"*tfevents*": 4}}
    )
    waiting = client("while not os.path.exists('done'): time.sleep(0.02)\nos._exit(0)", name="waiter", checks="off")
    done = run(tmp_path, {"servers": [holder], "clients": [waiting]})
    assert (done.code, done.check("fds", "open_files")["value"]) == (1, 9)
    assert "9 more of */events.out.tfevents.*" in done.output


def test_massif_measures_the_heap_of_a_c_program(tmp_path):
    require("valgrind")
    (tmp_path / "leak.c").write_text("""
        #include <stdlib.h>
        #include <unistd.h>
        int main(void) { for (int i = 0; i < 200; i++) { void *volatile kept = malloc(100000); usleep(5000); } }
    """)
    subprocess.run([require("gcc"), "-O0", "-o", tmp_path / "leak", tmp_path / "leak.c"], check=True)
    checks = {"warmup": "50%", "memory": {"mean_max": {"limit": "1MB", "trim": "5%"}}}
    done = run(tmp_path, {"clients": [{"name": "c", "command": "./leak", "sampler": "massif", "checks": checks}]})
    assert (done.code, done.process()["stats"]["memory"]["max"]) == (1, 20_000_000)
    assert done.check("memory", "mean_max")["value"] == pytest.approx(0.225 * 20e6, rel=0.1)
    assert re.search(r"^time_unit: ms", (done.folder / "work/c.massif").read_text(), re.MULTILINE)


def test_a_command_gets_a_session_of_its_own_and_ignores_no_signal_that_the_harness_does(tmp_path):
    command = ["sh", "-c", "grep SigIgn /proc/$$/status; echo session $(cut -d' ' -f6 /proc/$$/stat) of $$"]
    scenario = cli.write_scenario(
        tmp_path, {"clients": [client(), client(name="shell", command=command, checks="off")]}
    )
    in_background = ["sh", "-c", 'trap "" INT QUIT; exec "$@"', "sh", *cli.HARNESS]
    subprocess.run([*in_background, "run", scenario, "--out", tmp_path / "out"], check=True, capture_output=True)
    log = cli.Run(tmp_path / "out").log("shell")
    assert int(log.split()[1], 16) & 0x7FFFFFFF == 0
    assert re.search(r"session (\d+) of \1$", log, re.MULTILINE)
