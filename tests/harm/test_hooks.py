"""A program that works alone works under the harness."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from harness.runtimes.mailbox import INJECTED, Mailbox
from tests.support import cli
from tests.support.tools import require

APP = 'setTimeout(() => console.log("app ok"), 700)'
NODE = f"node -e {shlex.quote(APP)}"
PRIVATE_TMP = "mount -t tmpfs none /tmp; mount -t tmpfs none /var/tmp"


@pytest.fixture(scope="module")
def permission():
    usage = subprocess.run([require("node"), "--help"], capture_output=True, text=True).stdout
    return "--experimental-permission" if "--experimental-permission " in usage.replace(",", " ") else "--permission"


def watch(tmp_path, script):
    (tmp_path / "start.sh").write_text(script)
    (tmp_path / "tmp").mkdir(mode=0o700)
    options = ["--growth", "off", "--peak", "1GB", "--heap", "on", "--interval", "0.05s", "--out", tmp_path / "out"]
    options.append("--no-strict")  # a second start is a large part of so short a run
    done = cli.harness("watch", *options, "--", "sh", tmp_path / "start.sh", env={"TMPDIR": str(tmp_path / "tmp")})
    assert done.returncode == 0 and done.stdout.count("app ok") == 1, done.stdout + done.stderr
    return done


def needs_root():
    if os.geteuid() or subprocess.run([require("unshare"), "--mount", "true"]).returncode:
        pytest.skip("it needs root, with the right to mount")


@pytest.mark.parametrize(
    "script",
    [
        f'rm -rf "${{TMPDIR:?}}"/*; exec {NODE}',
        f"cd /; exec setpriv --reuid nobody --regid nogroup --clear-groups {NODE}",
        f"cd /; exec unshare -m sh -c {shlex.quote(f'{PRIVATE_TMP}; {NODE}')}",
    ],
    ids=["empties its temporary folder", "drops root", "has a private /tmp"],
)
def test_a_start_script_leaves_the_hook_within_reach(tmp_path, script):
    require("node")
    if "cd /" in script:
        needs_root()
    assert "Error" not in watch(tmp_path, script).stderr


@pytest.mark.parametrize("way", ["spawnSync", "execFileSync", "spawn", "execFile"])
def test_a_child_under_the_permission_model_is_not_told_of_the_hook(tmp_path, permission, way):
    child = f"[{permission!r}, '--no-warnings', '-e', {APP!r}]"
    call = f"require('child_process').{way}(process.execPath, {child}, {{stdio: 'inherit'}})"
    call += ".stdout.pipe(process.stdout)" * (way == "execFile")
    assert "Error" not in watch(tmp_path, f"exec node -e {shlex.quote(call)}").stderr


def test_watch_takes_the_hook_back_from_a_node_that_died_of_it(tmp_path, permission):
    watch(tmp_path, f"exec node {permission} -e {shlex.quote(APP)}")


def test_a_node_that_fails_by_itself_is_not_started_twice(tmp_path):
    done = cli.harness("watch", "--out", tmp_path, "--", require("node"), "-e", "console.log('once'); throw 1")
    assert (done.returncode, done.stdout) == (3, "once\n")


@pytest.mark.runtimes
def test_deno_runs_without_leave_to_read(tmp_path):
    subprocess.run([require("npm"), "install", "--silent", "--prefix", tmp_path, "deno@2.9.6"], check=True)
    (tmp_path / "app.js").write_text(APP)
    watch(tmp_path, f"DENO_NO_UPDATE_CHECK=1 exec {tmp_path}/node_modules/.bin/deno run {tmp_path}/app.js")


@pytest.mark.runtimes
@pytest.mark.parametrize(("threads", "is_warned"), [(0, False), (1, True)])
def test_a_fork_warns_only_of_the_programs_own_threads(tmp_path, threads, is_warned):
    pythons = [*Path(os.environ.get("HARNESS_TESTS_RUNTIMES", "/")).glob("python-3.14/bin/python3")]
    if not pythons and sys.version_info < (3, 12):
        pytest.skip("no Python here warns of a fork")
    mailbox = Mailbox(tmp_path / "hook")
    mailbox.hook_python(INJECTED / "live_heap.py")
    code = "import os, threading, time\n" + "threading.Thread(target=time.sleep, args=[1]).start()\n" * threads
    command = [*(pythons or [sys.executable]), "-c", code + "os.fork() or os._exit(0)"]
    done = subprocess.run(command, env=mailbox.hook.env, capture_output=True, text=True, check=True)
    assert ("multi-threaded" in done.stderr) == is_warned
