import subprocess
import sys

import pytest

from tests.support import cli
from tests.support.cli import Run, harness

LEAK = "import os, time\nkept = [os.urandom(300_000) for _ in range(100) if not time.sleep(0.03)]\nos._exit(0)"


def test_a_watched_command_keeps_its_input_and_output(tmp_path):
    code = f"import sys; print(sys.stdin.read().upper(), end='', flush=True)\n{LEAK}"
    done = harness("watch", "--out", tmp_path, "--interval", "50ms", "--", sys.executable, "-c", code, input="abc")
    assert (done.returncode, done.stdout) == (1, "ABC")
    assert Run(tmp_path).check("memory", "growth")["status"] == "fail"
    assert "Report: " in done.stderr


def test_a_watched_command_gets_what_the_shell_opened_for_it_and_nothing_of_ours(tmp_path):
    (tmp_path / "input").write_text("abc\n")
    with (tmp_path / "input").open() as file:
        script = f"cat /dev/fd/{file.fileno()}; ls /proc/$$/fd"
        done = harness("watch", "--out", tmp_path / "out", "--", "sh", "-c", script, pass_fds=[file.fileno()])
        assert set(done.stdout.split()) == {"abc", "0", "1", "2", str(file.fileno())}


def test_a_watched_command_that_crashes_is_an_error(tmp_path):
    done = harness("watch", "--out", tmp_path, "--", "sh", "-c", "exit 5")
    assert (done.returncode, Run(tmp_path).process()["exit_code"]) == (3, 5)


def test_a_process_that_was_only_attached_to_is_never_signalled(tmp_path):
    code = "import time; held = b'x' * 50_000_000; print(flush=True); time.sleep(80)"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as target:
        try:
            target.stdout.readline()
            options = ["watch", "--pid", str(target.pid), "--interval", "20ms"]
            timed = harness(*options, "--duration", "1s", "--peak", "10MB", "--out", tmp_path / "timed")
            with subprocess.Popen(
                [*cli.HARNESS, *options, "--out", tmp_path / "open"], stdout=subprocess.PIPE
            ) as watcher:
                cli.wait_for(lambda: list(tmp_path.glob("open/*/*.csv")))
                watcher.terminate()
            assert (timed.returncode, watcher.returncode, target.poll()) == (1, 143, None)
            assert Run(tmp_path / "open").process()["stats"]["memory"]["min"] > 50e6
        finally:
            target.kill()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "either --pid PID or -- COMMAND"),
        (["--pid", "999999999"], "No process 999999999"),
        (["--peak", "150", "--", "true"], "150MB"),
        (["--trim", "5%", "--", "true"], "--mean-max"),
        (["--growth", "off", "--", "true"], "nothing would be checked"),
        (["--", "no-such-program"], "no program no-such-program"),
        (["--", "env", "docker", "run", "x"], "launcher"),
    ],
)
def test_bad_usage_exits_2_and_leaves_no_folder(tmp_path, arguments, words):
    done = harness("watch", *arguments, cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert words in done.stderr


def test_watching_pytest_points_to_the_plugin(tmp_path):
    (tmp_path / "pytest").symlink_to("/bin/true")
    done = harness("watch", "--out", tmp_path / "out", "--", tmp_path / "pytest")
    assert "Run `pytest --memory-growth` instead" in (tmp_path / "out/result.json").read_text(), done.stderr
