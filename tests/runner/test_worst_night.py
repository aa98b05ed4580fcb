import os
import resource
import signal
import socket
import subprocess
import sys
import uuid
from datetime import datetime
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

from harness.model.errors import InputError
from harness.store.run_folder import claim_folder
from harness.targets import endings
from tests.support import cli
from tests.support.cli import Run, client, run, server
from tests.support.tools import require

STUBBORN_FAMILY = """
import signal
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_IGN)
if os.fork() == 0:
    os.setsid()
    if os.fork():
        os._exit(0)
os.write(1, b"%d\\n" % os.getpid())
"""


@pytest.fixture
def night(tmp_path):
    """A run in its first workload, with samples on disk, and the ids of the processes that it started."""
    workload = {"duration": "80s", "servers": [server(STUBBORN_FAMILY)], "teardown": ["touch torn"]}
    with cli.start(tmp_path, workload, {**workload, "name": "later"}) as harness:
        try:
            log, samples = tmp_path / "out/work/server.log", tmp_path / "out/work/server.csv"
            cli.wait_for(lambda: log.exists() and len(log.read_text().split()) == 2)
            cli.wait_for(lambda: samples.exists() and samples.read_text().count("\n") > 5)
            yield harness, [child.pid for child in psutil.Process(harness.pid).children(recursive=True)]
        finally:
            harness.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_everything_and_leaves_a_partial_report(tmp_path, night, number):
    harness, pids = night
    harness.send_signal(number)
    harness.send_signal(number)
    harness.communicate(timeout=cli.PATIENCE_S)
    done = Run(tmp_path / "out")
    assert (harness.returncode, done.result["status"], done.result["cut_short"]) == (128 + number, "error", True)
    assert done.process()["stats"]["memory"]["count"] >= 5
    assert [workload["status"] for workload in done.result["workloads"]] == ["error", "skipped"]
    assert (done.folder / "index.html").exists()
    assert (tmp_path / "torn").exists()
    assert not any(map(cli.is_alive, pids))


def test_nothing_outlives_a_killed_harness_and_report_rebuilds_the_run(tmp_path, night):
    harness, pids = night
    assert "still going" in cli.harness("report", tmp_path / "out").stderr
    harness.kill()
    harness.wait()
    cli.wait_for(lambda: not any(map(cli.is_alive, pids)))
    report = cli.harness("report", tmp_path / "out")
    done = Run(tmp_path / "out")
    assert (report.returncode, done.result["cut_short"]) == (3, True)
    assert done.process()["stats"]["memory"]["count"] >= 5
    assert "cut short" in (done.folder / "index.html").read_text()


def test_a_second_run_cannot_take_the_folder_of_the_first(tmp_path, night):
    second = cli.harness("run", tmp_path / "scenario.yaml", "--out", tmp_path / "out")
    assert (second.returncode, night[0].poll()) == (2, None)
    assert "never overwritten" in second.stderr


def test_a_folder_that_a_full_disk_kept_empty_can_be_given_again(tmp_path, monkeypatch):
    real_open = Path.open

    def on_a_full_disk(path, *arguments, **options):
        real_open(path, *arguments, **options).close()
        return open("/dev/full", "w")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Give --out a folder with room"):
        patch.setattr(Path, "open", on_a_full_disk)
        claim_folder(tmp_path, "run", datetime.now(), "{}")
    assert claim_folder(tmp_path, "run", datetime.now(), "{}") == tmp_path


def test_a_killed_harness_still_stops_what_a_launcher_started(tmp_path):
    launcher = server(
        command="touch launched", pid={"command": f"echo {os.getpid()}"}, stop={"command": "touch stopped"}
    )
    with cli.start(tmp_path, {"duration": "80s", "servers": [{**launcher, "tree": False}]}) as harness:
        cli.wait_for((tmp_path / "launched").exists)
        harness.kill()
    cli.wait_for((tmp_path / "stopped").exists)


def test_a_workload_that_kills_its_supervisor_is_an_error_and_is_ended(tmp_path):
    done = run(
        tmp_path, {"clients": [client("measured(1); print(os.getpid()); os.kill(os.getppid(), 9); time.sleep(80)")]}
    )
    assert (done.code, done.workload["reason"]) == (3, "client lost its supervisor, which something killed.")
    cli.wait_for(lambda: not cli.is_alive(int(done.log())))


@pytest.mark.slow
def test_a_flood_without_line_ends_costs_no_memory_and_the_log_keeps_both_ends(tmp_path):
    flood = (
        "print('FIRST'); chunk = bytes(range(128, 256)) * 8192\nfor _ in range(300): os.write(1, chunk)\nprint('LAST')"
    )
    done = run(tmp_path, {"name": "quiet", "clients": [client(name="client")]}, {"clients": [client(flood)]})
    log = (done.folder / "work/client.log").read_bytes()
    assert (done.code, log[:5], log[-5:], log.count(b"of output left out")) == (0, b"FIRST", b"LAST\n", 1)
    assert len(log) < 9e6
    assert done.result["cost_memory_bytes"] < 150e6


def test_when_the_disk_fills_what_was_recorded_is_kept_and_the_run_says_so(tmp_path):
    """A limit on the size of files stands in for the disk, which only root could fill."""
    scenario = cli.write_scenario(tmp_path, {"duration": "80s", "servers": [server()]}, interval="2ms")
    small = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))  # noqa: E731
    done = cli.harness("run", scenario, "--out", tmp_path / "out", preexec_fn=small)
    assert (done.returncode, "Traceback" in done.stderr) == (3, False)
    assert "Could not write server.csv" in done.stdout
    assert cli.harness("report", tmp_path / "out").returncode == 3
    assert Run(tmp_path / "out").process()["stats"]["memory"]["count"] > 100


def test_an_unwritable_folder_is_refused_before_anything_starts(tmp_path):
    scenario = cli.write_scenario(tmp_path, {"setup": ["touch started"], "clients": [client()]})
    done = cli.harness("run", scenario, "--out", "/proc/harness")
    assert (done.returncode, (tmp_path / "started").exists()) == (2, False)
    assert "Cannot write to /proc/harness" in done.stderr


def test_a_clock_that_jumps_moves_no_sample_and_no_time_limit(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import itertools, time\nreal, jumps = time.time, itertools.cycle([86400, -86400])\n"
        "time.time = lambda: real() + next(jumps)"
    )
    done = run(tmp_path, {"clients": [client()]}, env={"PYTHONPATH": str(tmp_path)})
    times = done.column("time_s")
    assert (done.code, times) == (0, sorted(times))
    assert times[-1] < cli.PATIENCE_S


def test_names_cannot_leave_the_folder_or_collide(tmp_path):
    quick = {"duration": "0.3s", "servers": [server(name="../../up"), server(name="UP")]}
    done = run(tmp_path, {"name": "../result.json", **quick}, {"name": "result json", **quick})
    files = {process["log"] for workload in done.result["workloads"] for process in workload["processes"]}
    assert files == {f"{folder}/{name}.log" for folder in ("result-json", "result-json-2") for name in ("up", "up-2")}
    assert {path.name for path in tmp_path.iterdir()} == {"out", "scenario.yaml"}


def test_values_from_the_environment_do_not_reach_the_runs_folder(tmp_path):
    telling = cli.python("print(sys.argv[1], os.environ.get('HARNESS_SMTP_PASSWORD')); sys.exit(1)", "${{ env.TOKEN }}")
    done = run(
        tmp_path,
        {"name": "tells", "clients": [client(command=telling, env={"KEY": "literal-secret"})]},
        {"name": "missing", "clients": [client(command="${{ env.TOKEN }}")]},
        {"name": "setup", "setup": ["ls ${{ env.TOKEN }}"], "clients": [client()]},
        env={"TOKEN": "token-secret", "HARNESS_SMTP_PASSWORD": "mail-secret"},
    )
    assert done.log() == "${{ env.TOKEN }} None\n"
    assert [path for path in done.folder.rglob("*") if path.is_file() and b"-secret" in path.read_bytes()] == []


def test_a_segment_left_in_dev_shm_is_reported_and_never_deleted(tmp_path):
    segment = Path("/dev/shm", f"harness-test-{uuid.uuid4().hex}")
    try:
        # A small one, since the trees of tests that run meanwhile may be charged for it.
        done = run(tmp_path, {"clients": [client(f"open({str(segment)!r}, 'wb').write(bytes(100))")]})
        assert str(segment) in done.output
        assert segment.exists()
    finally:
        segment.unlink(missing_ok=True)


@pytest.fixture
def small_control_group():
    """The file through which a process joins a new group that may use 200 MB, and no swap."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    top, limit = ("memory", "memory.limit_in_bytes") if "memory" in groups else ("", "memory.max")
    parent = Path("/sys/fs/cgroup", top, groups.get(top, "").lstrip("/"))
    # Under v2, only a group without processes hands the controller down.
    while not top and "memory" not in (parent / "cgroup.subtree_control").read_text() and parent.name != "cgroup":
        parent = parent.parent
    group = parent / f"harness-test-{uuid.uuid4().hex}"
    try:
        group.mkdir()
    except OSError:
        pytest.skip("needs the right to make a control group")
    try:
        if not (group / limit).exists():
            pytest.skip("needs the memory controller")
        if psutil.swap_memory().total:
            (group / ("memory.swappiness" if top else "memory.swap.max")).write_text("0")
        (group / limit).write_text("200000000")
        yield group / "cgroup.procs"
    finally:
        cli.wait_for(lambda: not (group / "cgroup.procs").read_text())
        group.rmdir()


def test_a_real_kill_by_the_kernel_is_named(tmp_path, small_control_group):
    greedy = f"open({str(small_control_group)!r}, 'w').write(str(os.getpid())); held = b'x' * 400_000_000"
    assert "lack of memory" in run(tmp_path, {"clients": [client(greedy)]}).workload["reason"]


def test_a_kill_is_put_down_to_memory_only_when_the_kernel_counted_one(monkeypatch):
    counts = [(0, 0)]
    monkeypatch.setattr(endings, "_oom_kills", lambda: counts[0])
    counter = endings.OomCounter()
    assert counter.explain(-9) == ""
    counts[0] = (1, 1)
    assert ("lack of memory" in counter.explain(-9), counter.explain(-11)) == (True, "")


def test_inherited_secrets_and_their_escapes_do_not_reach_the_runs_folder(tmp_path):
    prints = """
    import json, urllib.parse
    for value in map(os.environ.get, ("API_KEY", "DB_PASSWORD", "DATABASE_URL", "TOKENIZER_NAME")):
        print(value, json.dumps(value), [value], value.encode(), urllib.parse.quote(value))
    sys.exit(1)
    """
    env = {
        "API_KEY": "k-Xq7Zk7Zq",
        "DB_PASSWORD": "Xq7Z\"'\\ é&Xq7Z",
        "DATABASE_URL": "postgres://me:Xq7ZXq7Z@db/shop",
        "TOKENIZER_NAME": "not-a-secret",
    }
    done = run(tmp_path, {"clients": [client(prints)]}, env=env)
    assert "${{ env.API_KEY }}" in done.output and "not-a-secret" in done.output and "Xq7Z" not in done.output
    assert not [path for path in done.folder.rglob("*.*") if b"Xq7Z" in path.read_bytes()]


def with_open_files(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_low_soft_limit_on_open_files_is_raised_for_us_alone_and_a_low_hard_one_is_refused(tmp_path):
    replicas = {"name": "c", "command": "ulimit -n; sleep 2", "shell": True, "replicas": 12, "checks": cli.LOOSE}
    scenario = cli.write_scenario(tmp_path, {"clients": [replicas]})
    done = cli.harness("run", scenario, "--out", tmp_path / "out", preexec_fn=with_open_files(64, 1024))
    assert done.returncode == 0 and Run(tmp_path / "out").log("c-12").strip() == "64"
    done = cli.harness("run", scenario, "--out", tmp_path / "none", preexec_fn=with_open_files(64, 64))
    assert done.returncode == 2 and "ulimit -Hn" in done.stderr and not (tmp_path / "none").exists()


@pytest.mark.parametrize("given", [{}, {"OPENBLAS_NUM_THREADS": "7"}])
def test_a_workload_keeps_the_threads_that_it_was_given(tmp_path, monkeypatch, given):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    done = run(tmp_path, {"clients": [{"name": "c", "command": "env", "checks": cli.LOOSE}]}, env=given)
    seen = dict(line.split("=", 1) for line in done.log().splitlines() if line.startswith("OPENBLAS_NUM_THREADS="))
    assert "HARNESS_ARTIFACTS=" in done.log() and seen == given


def test_what_a_killed_supervisor_had_adopted_is_ended_and_listed(tmp_path):
    orphans = f"""
    import subprocess
    for env in (os.environ, {{}}):
        subprocess.run(["/bin/sh", "-c", "/bin/sleep 70 & echo $!"], env=env)
    measured(5)
    os.kill(os.getppid(), {int(signal.SIGKILL)})
    time.sleep(70)
    """
    done = run(tmp_path, {"clients": [client(orphans)]})
    pids = list(map(int, done.log().split()))
    assert done.code == 3 and all(f"sleep ({pid})" in done.output for pid in pids) and len(pids) == 2
    cli.wait_for(lambda: not any(map(cli.is_alive, pids)))


def test_a_signal_while_a_mail_server_is_silent_ends_the_wait(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("HARNESS_SMTP_URL", f"smtp://127.0.0.1:{silent.getsockname()[1]}")
        scenario = cli.write_scenario(
            tmp_path, {"clients": [client()]}, email={"to": "a@example.org", "from": "b@example.org"}
        )
        command = [*cli.HARNESS, "run", scenario, "--out", tmp_path / "out", "--email"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as harness:
            silent.settimeout(cli.PATIENCE_S)
            with silent.accept()[0]:
                harness.terminate()
                output = harness.communicate(timeout=cli.PATIENCE_S)[0]
    assert harness.returncode == 128 + signal.SIGTERM and "no time to deliver" in output
    assert Run(tmp_path / "out").result["status"] == "pass"


def test_a_signal_during_start_up_prints_no_traceback(tmp_path):
    """A stand-in for the first library that it imports waits on a pipe."""
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "path").mkdir()
    (tmp_path / "path/click.py").write_text(f"open({str(tmp_path / 'pipe')!r}).read()")
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "path")}
    with (
        subprocess.Popen([*cli.HARNESS, "--help"], stderr=subprocess.PIPE, env=env) as harness,
        (tmp_path / "pipe").open("w"),
    ):
        harness.send_signal(signal.SIGINT)
        assert (harness.communicate(timeout=cli.PATIENCE_S)[1], harness.returncode) == (b"", 128 + signal.SIGINT)


@pytest.mark.parametrize("redirection", [">&-", "<&- >&- 2>&-", "| true"])
def test_a_closed_output_changes_nothing(tmp_path, redirection):
    scenario = cli.write_scenario(tmp_path, {"clients": [client()]})
    script = f'set -o pipefail; "$@" validate {scenario} {redirection} && "$@" run {scenario} --out out {redirection}'
    done = subprocess.run(["bash", "-c", script, "bash", *cli.HARNESS], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, Run(tmp_path / "out").result["status"]) == (0, "pass") and "Error" not in done.stderr


def test_under_gvisor_abort_above_holds_and_track_works(tmp_path):
    sandbox = [require("runsc"), "--rootless", "--network=none", "do", "--force-overlay=false"]
    if subprocess.run([*sandbox, "true"], capture_output=True).returncode:
        pytest.skip("this kernel does not let gVisor run")
    code = "import harness, time\nwith harness.track('rounds.csv'): pass\nkept = b'x' * 200_000_000\ntime.sleep(60)"
    workload = {"abort_above": "150MB", "clients": [{"name": "c", "command": ["${{ python }}", "-c", code]}]}
    command = [*sandbox, *cli.HARNESS, "run", cli.write_scenario(tmp_path, workload), "--out", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=cli.PATIENCE_S, cwd=tmp_path)
    assert "over its abort_above limit" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("place", ["client", "teardown"])
def test_a_supervisor_that_is_killed_while_it_ends_a_leftover_leaves_nothing(tmp_path, place):
    leftover = """
    import signal
    is_set, tell = os.pipe()
    if pid := os.fork():
        os.read(is_set, 1)
        print(pid, file=open("pid", "w"), flush=True)
    else:
        signal.signal(signal.SIGTERM, lambda *_: os.kill(supervisor, signal.SIGKILL))
        os.write(tell, b"x")
        time.sleep(70)
    """
    command = cli.python("supervisor = os.getppid()\n" + dedent(leftover))
    clients = [{"name": "c", "command": command if place == "client" else "true", "checks": cli.LOOSE}]

    done = run(tmp_path, {"clients": clients, "teardown": [{"command": command}] * (place == "teardown")})

    pid = int((tmp_path / "pid").read_text())
    assert any("killed supervisor" in note and f"({pid})" in note for note in done.workload["notes"])
    cli.wait_for(lambda: not cli.is_alive(pid))


def test_a_harness_that_is_killed_at_its_first_wait_for_the_disk_leaves_a_run_that_can_be_read(tmp_path):
    dying = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); import harness.__main__"
    scenario = cli.write_scenario(tmp_path, {"clients": [client("pass")]})
    killed = subprocess.run([sys.executable, "-c", dying, "run", scenario, "--out", tmp_path / "out"])
    assert killed.returncode == -signal.SIGKILL

    done = cli.harness("report", tmp_path / "out")

    assert done.returncode == 3 and "cut short" in done.stdout, done.stderr
