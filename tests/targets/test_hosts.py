"""`host:`, against a real sshd."""

import ast
import json
import os
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path

import pytest

from harness.targets.hosts import bundle, link
from tests.support import cli
from tests.support.cli import HARNESS, LOOSE, PATIENCE_S, Run, is_alive, python, start, wait_for, write_scenario
from tests.support.hosts import in_namespaces, oldest_python, running
from tests.support.observing import observe
from tests.support.tools import require

LEAK = """
kept = []
while len(kept) < 400:
    kept.append(b"x" * 200_000)
    print("round", flush=True)
    time.sleep(0.04)
"""
SERVE = "import socket; s = socket.create_server(('127.0.0.1', int(sys.argv[1]))); time.sleep(80)"
# It ignores SIGTERM, and has a child in a session of its own.
STUBBORN = """
import signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if not (child := os.fork()):
    os.setsid()
else:
    print(os.getpid(), child, sys.argv[2], file=open(sys.argv[1] + ".new", "w"), flush=True)
    os.rename(sys.argv[1] + ".new", sys.argv[1])
time.sleep(80)
"""


def on(host, code, *arguments, name="remote", **keys):
    return {"name": name, "host": host, "command": python(code, *arguments), "checks": LOOSE, **keys}


def test_a_leak_on_a_host_fails_by_the_round_and_says_what_grew(ssh, tmp_path):
    server = on("node1", LEAK, checks={"memory": {"growth": "50KB/round"}})

    done = observe(tmp_path, {"servers": [server], "rounds": {"count": 80, "marker": "round"}})

    growth = done.check("memory", "growth")
    assert growth["status"] == "fail"
    assert growth["value"] == pytest.approx(200_000, rel=0.1)
    assert done.process()["findings"]
    version = subprocess.run([oldest_python(), "-V"], capture_output=True, text=True).stdout.split()[1]
    assert (done.process()["host"], done.process()["machine"]["python"]) == ("node1", version)


@pytest.mark.slow
def test_the_blocks_of_a_leak_on_a_host_are_counted(ssh, tmp_path):
    code = "kept = []\nwhile len(kept) < 9000:\n    kept.append(b'x' * (20_000 + len(kept) % 2)); time.sleep(0.005)"
    server = on("node1", code, checks={"warmup": "0.3s", "memory": {"peak": "1MB", "growth": "off"}})

    done = cli.run(tmp_path, {"servers": [server], "duration": "4s"}, options=["--diagnose"])

    assert [done.process()["findings"][0][key] for key in ("kind", "type")] == ["blocks", "bytes"], done.output


def test_a_host_gets_the_scratch_folder_and_gives_back_its_artifacts(ssh, tmp_path, monkeypatch):
    monkeypatch.setenv("ONLY_HERE", "1")
    (tmp_path / "conf.in").write_text("in ${{ workdir }}")
    code = """
        made, conf = (open(f"{sys.argv[1]}/{name}").read() for name in ("made", "conf"))
        facts = [made, conf, os.getcwd(), os.environ.get("ONLY_HERE"), os.environ["ON_HOST"]]
        print(__import__("json").dumps(facts), file=open(os.environ["HARNESS_ARTIFACTS"] + "/facts", "w"))
        time.sleep(0.3)
    """
    client = on("node1", code, "${{ workdir }}", files={"conf": "conf.in"})
    setup = {"command": "printf setup > ${{ workdir }}/made", "shell": True}

    done = observe(tmp_path, {"setup": [setup], "clients": [client]})

    assert done.workload["artifacts"] == ["work/artifacts/node1/facts"], done.output
    made, conf, cwd, only_here, on_host = json.loads((done.folder / "work/artifacts/node1/facts").read_text())
    assert (made, cwd, only_here, on_host) == ("setup", str(tmp_path), None, "127.0.0.1")
    assert conf.startswith("in /tmp/harness-") and not Path(conf[3:]).parent.exists()


def test_the_other_commands_of_a_process_run_on_its_host(ssh, tmp_path):
    there = ["sh", "-c", 'test -n "$ON_HOST" && echo 42']
    keys = {"ready": {"command": there}, "prepare": [{"command": there}], "gauges": {"answer": {"command": there}}}
    server = on("node1", "time.sleep(80)", **keys, stop={"command": there, "grace": "0.5s"})

    done = observe(tmp_path, {"servers": [server], "duration": "1s"})

    assert done.workload["ending"] == "completed", done.output
    assert done.process()["stats"]["answer"]["max"] == 42
    assert done.workload["notes"] == ["remote did not stop in time (grace: 0.5 s) and was killed."]


def test_a_client_is_run_anew_in_each_round(ssh, tmp_path):
    client = on("node1", "held = b'x' * 5_000_000 * int(sys.argv[1]); time.sleep(0.2)", "${{ round }}")

    done = observe(tmp_path, {"clients": [client], "rounds": 4})

    assert set(done.column("life")) == {1, 2, 3, 4}, done.output
    assert 20e6 < max(done.column("memory_bytes")) < 30e6


def test_the_heap_of_a_node_on_a_host_is_said_to_be_unseen(ssh, tmp_path):
    server = on("node1", "") | {"command": [require("node"), "-e", "setInterval(() => {}, 10)"]}

    done = observe(tmp_path, {"servers": [server | {"checks": {}}], "duration": "3.5s"})

    assert any("was not seen" in note and "another host" in note for note in done.process()["notes"])


@pytest.mark.parametrize(
    ("host", "cause"),
    [("unknown", "Host key verification failed"), ("changed", "Host key verification failed"), ("locked", "denied")],
)
def test_a_login_that_would_need_an_answer_is_an_error(ssh, tmp_path, host, cause):
    done = observe(tmp_path, {"clients": [on(host, "")]})

    assert done.workload["status"] == "error"
    assert f"Could not start on {host}" in done.output and cause in done.output


def test_a_program_that_the_host_lacks_is_named_with_the_host(ssh, tmp_path):
    done = observe(tmp_path, {"clients": [on("node1", "") | {"command": "./absent"}]})

    assert "remote on node1 could not be started" in done.output and "./absent" in done.output


def test_harness_ssh_takes_the_place_of_ssh_and_a_login_script_may_print(ssh, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_SSH", """sh -c 'printf Welcome; shift; exec ssh node1 "$@"' sh""")

    done = observe(tmp_path, {"clients": [on("any.invalid", "time.sleep(0.3)")]})

    assert done.workload["status"] == "pass", done.output


def stubborn(host, tmp_path):
    return on(host, STUBBORN, str(tmp_path / host), "${{ workdir }}", name=host, stop={"grace": "0.2s"})


def await_stubborn(path):
    wait_for(path.exists)
    *pids, workdir = path.read_text().split()
    return [int(pid) for pid in pids], Path(workdir)


def test_nothing_is_left_on_a_host_when_the_harness_is_killed(ssh, tmp_path):
    with start(tmp_path, {"servers": [stubborn("node1", tmp_path)], "duration": "60s"}) as running_harness:
        pids, workdir = await_stubborn(tmp_path / "node1")
        running_harness.send_signal(signal.SIGKILL)

    wait_for(lambda: not workdir.parent.exists())
    assert not any(map(is_alive, pids))


def test_a_cut_link_is_an_error_that_keeps_the_curve_and_ends_the_remote_tree(tmp_path):
    (tmp_path / "ssh").mkdir()
    # Only its own host can reach its port.
    second = on("node2", SERVE, "${{ ports.own }}", name="node2", ready={"tcp": "${{ ports.own }}"})
    scenario = write_scenario(tmp_path, {"servers": [second, stubborn("node1", tmp_path)], "duration": "60s"})
    samples = tmp_path / "out/work/node1.csv"
    with in_namespaces(tmp_path / "ssh") as network:
        argv = [*network.home, *HARNESS, "run", scenario, "--out", tmp_path / "out"]
        with running(argv, env=os.environ | network.hosts.env) as running_harness:
            pids, _ = await_stubborn(tmp_path / "node1")
            wait_for(lambda: samples.exists() and samples.read_text().count("\n") > 10)

            network.ip("link set to1 down")
            cut_at = time.monotonic()

            wait_for(lambda: not any(map(is_alive, pids)))
            assert time.monotonic() - cut_at < 10  # the promise, and so the one time that a test measures
            assert running_harness.wait(PATIENCE_S) == 3

    done = Run(tmp_path / "out")
    assert "node1 was lost with the link to node1" in done.workload["reason"]
    assert done.column("time_s", "node2")[-1] - done.column("time_s", "node1")[-1] > 4  # none is made up meanwhile
    assert len(done.column("memory_bytes", "node1")) >= 10
    page = (done.folder / "index.html").read_text()
    assert "machine1:" in page and "machine2:" in page


def test_the_users_config_neither_replaces_our_command_nor_shares_our_connection(tmp_path):
    (tmp_path / "config").write_text("ControlMaster auto\nRemoteCommand tmux\nRequestTTY force\n")
    command = [require("ssh"), *link._SSH.split()[1:], "-G", "-F", tmp_path / "config", "127.0.0.1", "ours"]
    settings = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert {"controlmaster false", "requesttty false", "batchmode yes"} <= set(settings)


def test_what_is_sent_to_a_host_imports_with_the_standard_library_alone():
    """A module that the agent needs must not come to import pydantic, NumPy or psutil."""
    sources = json.loads(zlib.decompress(bundle.modules().partition(b"\n")[2]))
    statements = (node for source in sources.values() for node in ast.parse(source).body)
    imports = [node for node in statements if isinstance(node, ast.Import | ast.ImportFrom)]
    packages = {(getattr(node, "module", None) or node.names[0].name).partition(".")[0] for node in imports}

    assert packages - sys.stdlib_module_names == {"harness"}
