"""Removes all that carries one of our labels: at the end of the workload, or when the harness dies."""

import os
from pathlib import Path

from harness.targets.auxiliary import AuxiliaryCommand
from harness.targets.containers.engine import last_words
from harness.targets.supervised import Launch
from harness.targets.waiting import TORN_DOWN_AFTER_SIGNAL_S, Waiter, in_seconds

_REMOVAL_S = 120.0
# Its arguments are the engine, the label and a compose project. Podman's `rm` would wait for a graceful stop.
_SCRIPT = """
engine=$1 filter=label=$2 project=$3
containers=$("$engine" ps --all --quiet --filter "$filter") || exit
if [ -n "$containers" ]; then
  "$engine" kill $containers >/dev/null 2>&1
  "$engine" rm --force --volumes $containers >/dev/null || exit
fi
[ -n "$project" ] || exit 0
[ "$engine" != podman ] || podman pod rm --force --ignore "pod_$project" >/dev/null
for kind in network volume; do
  names=$("$engine" $kind ls --quiet --filter "$filter")
  [ -z "$names" ] || "$engine" $kind rm $names >/dev/null || exit
done
built=$("$engine" image ls --format '{{.Repository}}' | grep -E "(^|/)$project[-_]")
[ -z "$built" ] || "$engine" image rm $built >/dev/null
"""
# The engine may still be creating what it was asked for just before the harness died.
_TWICE = f"({_SCRIPT}); sleep 2; ({_SCRIPT})"
_LONGEST_S = 300.0  # a busy engine takes minutes to remove a stack


class Removal:
    def __init__(self, engine: str, label: str, waiter: Waiter, project: str = "") -> None:
        """Make it before anything gets the label."""
        self._engine, self._label, self._waiter = engine, label, waiter
        self._arguments = ["sh", engine, label, project]
        # Its supervisor outlives this empty command, and outlives us.
        watch = Launch(
            ["/bin/sh", "-c", ""], Path("/"), os.environ, if_abandoned=self._argv(_TWICE), if_abandoned_s=_LONGEST_S
        )
        self._watch = AuxiliaryCommand(watch, waiter.wake)

    def _argv(self, script: str) -> list[str]:
        return ["/bin/sh", "-c", script, *self._arguments]

    def close(self) -> list[str]:
        """Returns notes for the report. What there is no time for is done when the harness exits."""
        command = AuxiliaryCommand(Launch(self._argv(_SCRIPT), Path("/"), os.environ), self._waiter.wake)
        self._waiter.wait(lambda: command.has_ended, in_seconds(_REMOVAL_S), after_signal_s=TORN_DOWN_AFTER_SIGNAL_S)
        exit_code = command.exit_code
        command.close()
        if exit_code == 0:
            self._watch.close()
        if not exit_code:
            return []
        return [f"{self._engine} could not remove all that is labelled {self._label}: {last_words(command.output)}."]
