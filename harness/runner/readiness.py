"""Waits until a server is ready, and until a launcher's real process is known."""

import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil

from harness.model.plan import DEFAULT_READY_TIMEOUT_S, Ready
from harness.model.template import Command
from harness.model.units import format_duration
from harness.runner.errand import Errand
from harness.runner.probes import QUESTIONS, Attempt
from harness.runner.process import ManagedProcess
from harness.runner.site import Site
from harness.runner.waiting import in_seconds
from harness.sampler.psutil_tree import is_alive

# Like Waiter.wait, but it raises when the workload breaks meanwhile.
Wait = Callable[[Callable[[], object], float], bool]

_PAUSE_S = 0.1
_LONGEST_NETWORK_ATTEMPT_S = 10.0
# How long a launcher that still runs gets to replace a pid file from earlier, and one that is done to write it.
_OLD_FILE_WAIT_S, _FINISHED_LAUNCHER_WAIT_S = 2.0, 10.0


def await_ready(process: ManagedProcess, ready: Ready, site: Site, wait: Wait) -> None:
    deadline = in_seconds(ready.timeout_s)
    if isinstance(ready.target, Command):
        objection = _retry(partial(_ask_command, process, ready.target, site, wait, deadline), wait, deadline)
    elif ready.kind == "log":
        objection = None if wait(lambda: process.printed_ready_line, deadline) else "no line of its output matched"
    else:
        ask = partial(_ask_network, ready.kind, ready.target.fill(site.values), site, wait, deadline)
        objection = _retry(ask, wait, deadline)
    if objection:
        raise process.blame(
            f"was not ready after {format_duration(ready.timeout_s)} ({ready.kind} {ready.target!r}: {objection}). "
            "Check the probe, or raise its timeout"
        )


def _retry(ask: Callable[[], str | None], wait: Wait, deadline: float) -> str | None:
    objection = ask()
    while objection and time.monotonic() + 2 * _PAUSE_S < deadline:
        wait(lambda: False, in_seconds(_PAUSE_S))
        objection = ask()
    return objection


def _ask_network(kind: str, target: str, site: Site, wait: Wait, deadline: float) -> str | None:
    attempt = Attempt(QUESTIONS[kind], target, _LONGEST_NETWORK_ATTEMPT_S, site.waiter.wake)
    wait(lambda: attempt.has_ended, deadline)
    return attempt.objection


def _ask_command(process: ManagedProcess, command: Command, site: Site, wait: Wait, deadline: float) -> str | None:
    errand = _run(process, command, site, wait, deadline)
    return None if errand.exit_code == 0 else f"it {errand.ending}"


def _run(process: ManagedProcess, command: Command, site: Site, wait: Wait, deadline: float) -> Errand:
    errand = Errand(site.launch(command, process.plan), site.waiter.wake)
    try:
        wait(lambda: errand.has_ended, deadline)
    finally:
        errand.close()
    return errand


def follow_launcher(process: ManagedProcess, site: Site, wait: Wait) -> None:
    """Finds the process that `pid:` names, and measures it."""
    source = process.plan.pid
    deadline = in_seconds(process.plan.ready.timeout_s if process.plan.ready else DEFAULT_READY_TIMEOUT_S)
    old_file_counts_at = in_seconds(_OLD_FILE_WAIT_S)
    while source is not None:
        try:
            if isinstance(source, Command):
                errand = _run(process, source, site, wait, deadline)
                if errand.exit_code != 0:
                    raise LookupError(f"it {errand.ending}")
                real = _process_named_by(errand.output)
            else:
                accept_old = process.launcher_has_ended or time.monotonic() > old_file_counts_at
                real = _process_in_file(process.cwd / source.fill(site.values), process.started_wall_time, accept_old)
            process.follow(real)
            return
        except (LookupError, ProcessLookupError) as objection:
            if process.launcher_has_ended:
                deadline = min(deadline, in_seconds(_FINISHED_LAUNCHER_WAIT_S))
            if time.monotonic() + _PAUSE_S > deadline:
                raise process.blame(f"has no process to measure (pid {source!r}: {objection}). Check `pid:`") from None
        wait(lambda: False, in_seconds(_PAUSE_S))


def _process_in_file(path: Path, launched: float, accept_old: bool) -> psutil.Process:
    try:
        with path.open(errors="replace") as file:
            text, written = file.readline(100), path.stat().st_mtime
    except OSError as error:
        raise LookupError(error.strerror) from None
    real = _process_named_by(text)
    # An old file may name an earlier instance, or a stranger that got the same id since. Start times are coarse.
    if written < launched - 0.05 and (not accept_old or real.create_time() > written + 2):
        raise LookupError("the file is left over from an earlier run")
    return real


def _process_named_by(text: str) -> psutil.Process:
    match = re.search(r"^\s*(?:\w+=)?(\d{1,9})\s*\Z", text, re.MULTILINE)
    if not match or int(match[1]) == 0:
        raise LookupError(f'"{text[-80:].strip()}" is not a process id')
    try:
        if is_alive(real := psutil.Process(int(match[1]))):
            return real
    except psutil.Error:
        pass
    raise LookupError(f"no process {match[1]} is running")
