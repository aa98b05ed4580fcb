"""Runs the command in a fork of a process that has done its imports, which saves a second each time.

It is the real entry point in a process of its own. Tests of start-up itself use `HARNESS`, and a new interpreter.
"""

import atexit
import multiprocessing.forkserver
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")


def start_fork_server():
    """Before any test changes the folder or the environment."""
    _CONTEXT.set_forkserver_preload(["tests.support.preloaded"])
    multiprocessing.forkserver.ensure_running()


def run_forked(arguments, cwd, env, timeout):
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _CONTEXT.Process(target=_become_harness, args=(arguments, cwd or os.getcwd(), env, outputs))
        process.start()
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        return subprocess.CompletedProcess(arguments, process.exitcode, *(each.read_text() for each in outputs))


def _become_harness(arguments, cwd, env, outputs):
    from harness.cli.entry import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    for number, path in enumerate(outputs, 1):
        with path.open("ab") as file:
            os.dup2(file.fileno(), number)
    sys.argv = ["harness", *arguments]
    try:
        main()
    finally:
        atexit._run_exitfuncs()  # multiprocessing would skip them
