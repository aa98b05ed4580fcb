"""The harness leaves nothing behind, and charges a program only for what is its own."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support import cli
from tests.support.tools import require


def with_gauge(tmp_path, script):
    (tmp_path / "gauge.sh").write_text(script)
    return cli.server(gauges={"depth": {"command": "sh gauge.sh"}})


def test_a_gauges_daemon_serves_all_of_its_reads_and_is_then_ended(tmp_path):
    daemon = "[ -e pid ] || { setsid sleep 60 </dev/null >/dev/null 2>&1 & echo $! > pid; }"
    server = with_gauge(tmp_path, f"{daemon}; kill -0 $(cat pid) || exit 1; echo a warning >&2; echo 5")
    run = cli.run(tmp_path, {"servers": [server], "clients": [cli.client("measured(30)")]})
    assert run.column("gauge:depth", "server")[-3:] == [5, 5, 5]
    assert "leftover process of the gauge command `sh gauge.sh`: sleep" in run.output
    assert not cli.is_alive(int((tmp_path / "pid").read_text()))


def test_a_gauge_that_hangs_does_not_outlive_a_killed_harness(tmp_path):
    server = with_gauge(tmp_path, "echo $$ > pid.new; mv pid.new pid; exec sleep 60")
    with cli.start(tmp_path, {"duration": "60s", "servers": [server]}) as harness:
        cli.wait_for((tmp_path / "pid").exists)
        harness.kill()
    cli.wait_for(lambda: not cli.is_alive(int((tmp_path / "pid").read_text())))
    cli.wait_for(lambda: not [*tmp_path.glob("harness-*")])


@pytest.mark.parametrize("number", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_no_heap_snapshot_outlives_the_harness(tmp_path, number):
    code = "const kept = []; setInterval(() => kept.push(new Array(12500).fill(1.5)), 50)"
    server = {"name": "s", "command": [require("node"), "-e", code], "checks": {"memory": {"peak": "1MB"}}}
    scenario = cli.write_scenario(tmp_path, {"duration": "3s", "servers": [server | {"heap": "on"}]})
    command = [*cli.HARNESS, "run", scenario, "--diagnose", "--out", tmp_path / "out"]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as harness:

        def snapshots():
            try:
                options = " ".join(each.environ().get("NODE_OPTIONS", "") for each in harness.children(recursive=True))
            except psutil.Error:
                return []
            folders = {Path(word).parent for word in options.split() if word.startswith("/")}
            return [path for folder in folders for path in folder.rglob("*.heapsnapshot*")]

        snapshot = cli.wait_for(snapshots)[0]
        started = harness.children(recursive=True)
        harness.send_signal(number)
    cli.wait_for(lambda: not any(cli.is_alive(each.pid) for each in started))
    assert not snapshot.parents[1].exists()
    assert cli.harness("report", tmp_path / "out").returncode in (1, 128 + signal.SIGTERM)


def in_own_mounts(tmp_path, script, workload, *, may_trace=True):
    if os.geteuid() or subprocess.run([require("unshare"), "--mount", "true"]).returncode:
        pytest.skip("it needs root, with the right to mount")
    rights = [] if may_trace else [require("setpriv"), "--bounding-set", "-sys_admin"]
    harness = [*rights, *cli.HARNESS, "run", cli.write_scenario(tmp_path, workload), "--out", tmp_path / "out"]
    command = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none /dev/shm; {script}\n"$@"', "sh", *harness]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    return cli.Run(tmp_path / "out", done.returncode, done.stdout)


def server(code):
    return {"duration": "5s", "servers": [{"name": "s", "command": cli.python(code)}]}


@pytest.mark.parametrize("may_trace", [True, False])
def test_another_jobs_segments_are_not_charged_or_mentioned(tmp_path, may_trace):
    stranger = "for i in $(seq 70); do head -c 500000 /dev/zero > /dev/shm/other-$i; sleep .1; done >/dev/null &"
    busy = "for _ in range(300): bytearray(b'x') * 9_000_000; time.sleep(0.1)"
    run = in_own_mounts(tmp_path, stranger, server(busy), may_trace=may_trace)
    assert run.process()["stats"]["memory"]["max"] < 16e6 and "/dev/shm" not in run.output


@pytest.mark.parametrize("may_trace", [True, False])
@pytest.mark.parametrize(
    "make",
    [
        "open(path, 'wb').write(bytes(300_000))",
        "os.system(f'head -c 300000 /dev/zero > {path}')",
        "f = open(path, 'w+b'); f.truncate(300_000); mmap.mmap(f.fileno(), 0).write(bytes(300_000)); f.close()",
    ],
    ids=["written", "by a child", "mapped"],
)
def test_segments_that_are_made_and_closed_between_two_samples_are_a_leak(tmp_path, may_trace, make):
    code = f"import mmap\nfor tick in range(300): path = f'/dev/shm/frame-{{tick}}'; {make}; time.sleep(0.04)"
    run = in_own_mounts(tmp_path, "", server(code), may_trace=may_trace)
    assert run.code == 1 and "more in /dev/shm/frame-" in run.output and "s left " in run.output


def test_a_log_in_the_scratch_folder_is_no_growth_where_the_temporary_folder_is_in_memory(tmp_path):
    code = "log = open(sys.argv[1] + '/log', 'wb')\nfor _ in range(900): log.write(bytes(100_000)); time.sleep(0.03)"
    workload = {"duration": "3s", "servers": [{"name": "s", "command": cli.python(code, "${{ workdir }}")}]}
    run = in_own_mounts(tmp_path, "mkdir t; mount -t tmpfs none t; export TMPDIR=$PWD/t", workload)
    assert run.code == 0, run.output
