"""Ends commands and all that they started, and says what was left behind.

A cancelled CI job is killed after 7 s. Each wait here therefore ends a fixed time after a signal to the
harness, whenever that comes, which leaves the rest for the report.
"""

import signal
from collections.abc import Sequence

from harness.model.units import format_duration, plural
from harness.runner.errand import Errand
from harness.runner.process import ManagedProcess
from harness.runner.site import Site
from harness.runner.supervised import Supervised, Target
from harness.runner.waiting import Waiter, in_seconds
from harness.sampler.psutil_tree import describe, is_alive

STOPPED_AFTER_SIGNAL_S = 1.5
SWEPT_AFTER_SIGNAL_S = 1.8
TORN_DOWN_AFTER_SIGNAL_S = 3.0

# Helpers such as Python's resource tracker follow their parent by themselves, and are no leftovers.
_LINGER_S = 0.5
_LEFTOVER_GRACE_S = 1.0
_KILL_S = 5.0
_SHORTEST_STOP_COMMAND_S = 30.0
_POLL_S = 0.05  # nothing wakes us when a process that is not our child ends
_MOST_NAMED = 10


def stop(processes: Sequence[ManagedProcess], site: Site, longest_grace_s: float) -> list[str]:
    """Stops these at the same time, and returns notes for the report."""
    running = [process for process in processes if process.is_running and process.supervised]
    notes = []
    errands = {process: _ask_to_stop(process, site) for process in running}
    deadlines = {process: in_seconds(min(process.plan.stop.grace_s, longest_grace_s)) for process in running}
    for process in sorted(running, key=deadlines.__getitem__):
        notes += _await_stop(process, errands[process], deadlines[process], site.waiter)
    for process in running:
        process.note_stop()
    return notes + sweep_processes(processes, site.waiter)


def _ask_to_stop(process: ManagedProcess, site: Site) -> Errand | None:
    assert process.supervised is not None
    how = process.plan.stop
    if how.command:
        process.supervised.signal(0, "root")  # sends nothing, but whatever exit follows is now of our making
        return Errand(
            site.launch(how.command, process.plan), site.waiter.wake, process.log.write if process.log else None
        )
    # A shell passes no signal on. Any other program is left to stop its own workers, in its own order.
    target: Target = "all" if process.plan.pid else "group" if process.plan.command.shell else "root"
    process.supervised.signal(how.signal, target)
    return None


def _await_stop(process: ManagedProcess, errand: Errand | None, deadline: float, waiter: Waiter) -> list[str]:
    supervised, name, notes = process.supervised, process.plan.name, []
    assert supervised is not None
    if errand:
        patience = max(deadline, in_seconds(_SHORTEST_STOP_COMMAND_S)) if process.plan.pid else deadline
        waiter.wait(lambda: errand.has_ended, patience, after_signal_s=STOPPED_AFTER_SIGNAL_S)
        if errand.exit_code != 0:
            notes.append(f"The stop command of {name} {errand.ending}.")
        errand.close()
    real = process.followed
    if errand and real:
        while is_alive(real) and in_seconds(0) < min(deadline, waiter.signalled_at + STOPPED_AFTER_SIGNAL_S):
            waiter.wait(lambda: False, in_seconds(_POLL_S))
        supervised.signal(signal.SIGTERM, "root")

    def has_stopped() -> bool:
        """A launcher's daemon is our descendant, and gets the whole grace too."""
        return supervised.is_empty if real and not errand else supervised.has_ended

    if not waiter.wait(has_stopped, deadline, after_signal_s=STOPPED_AFTER_SIGNAL_S):
        notes.append(
            f"{name} did not stop in time (grace: {format_duration(process.plan.stop.grace_s)}) and was killed."
        )
        supervised.signal(signal.SIGKILL, "all")
        waiter.wait(lambda: supervised.is_empty, in_seconds(_KILL_S), after_signal_s=SWEPT_AFTER_SIGNAL_S)
    return notes


def sweep_processes(processes: Sequence[ManagedProcess], waiter: Waiter) -> list[str]:
    notes = sweep({process.plan.name: process.supervised for process in processes if process.supervised}, waiter)
    for process in processes:
        if process.followed and is_alive(process.followed):
            notes.append(
                f"{describe(process.followed)}, which {process.plan.name} launched, is still running. "
                "The harness signals only its own descendants; give it `stop: {command: ...}`."
            )
        process.supervised = process.followed = None
    return notes


def sweep(commands: dict[str, Supervised], waiter: Waiter) -> list[str]:
    """Ends what these commands left running."""

    def all_gone() -> bool:
        return all(command.is_empty for command in commands.values())

    notes = []
    if not waiter.wait(all_gone, in_seconds(_LINGER_S), after_signal_s=STOPPED_AFTER_SIGNAL_S):
        for name, command in commands.items():
            if survivors := [] if command.is_empty else command.survivors():
                listed = ", ".join(survivors[:_MOST_NAMED]) + (", ..." if len(survivors) > _MOST_NAMED else "")
                count = plural(len(survivors), "leftover process", "leftover processes")
                notes.append(f"The harness ended {count} of {name}: {listed}.")
            command.signal(signal.SIGTERM, "all")
        waiter.wait(all_gone, in_seconds(_LEFTOVER_GRACE_S), after_signal_s=SWEPT_AFTER_SIGNAL_S)
    for command in commands.values():
        command.signal(signal.SIGKILL, "all")
    if not waiter.wait(all_gone, in_seconds(_KILL_S), after_signal_s=TORN_DOWN_AFTER_SIGNAL_S + 0.5):
        stuck = [survivor for command in commands.values() for survivor in command.survivors()]
        notes += [f"The harness could not end {', '.join(stuck[:_MOST_NAMED])}."] if stuck else []
    for command in commands.values():
        command.close()
    return notes
