"""Runs a scenario of scenarios/systems, and watches what it starts."""

import ipaddress
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.cli import HARNESS, Run, is_alive

SYSTEMS = Path(__file__).parents[2] / "scenarios/systems"
LONGEST_S = 600


class SystemRun(Run):
    """`started` is every process that was seen below the harness, and `addresses` those of their sockets."""

    def __init__(self, scenario, folder, options):
        super().__init__(folder / "out")
        self.started, self.addresses = set(), set()
        self._output = folder / "output.txt"
        with self._output.open("w") as output:
            command = [*HARNESS, "run", scenario, "--out", self.folder, *options]
            self.harness = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)

    def watch(self, until=lambda: False):
        deadline = time.monotonic() + LONGEST_S
        while self.harness.poll() is None and not until():
            assert time.monotonic() < deadline, self._output.read_text()
            self._look()
            with suppress(subprocess.TimeoutExpired):
                self.harness.wait(0.5)
        self._look()
        self.code, self.output = self.harness.returncode, self._output.read_text()

    def _look(self):
        with suppress(psutil.Error):
            self.started.update(psutil.Process(self.harness.pid).children(recursive=True))
        ours = {process.pid for process in self.started}
        for socket in psutil.net_connections("tcp"):
            if socket.pid in ours:
                self.addresses.update(end.ip for end in (socket.laddr, socket.raddr) if end)

    @property
    def left(self):
        return [process for process in self.started if process.is_running() and is_alive(process.pid)]

    @property
    def beyond_loopback(self):
        addresses = (ipaddress.ip_address(address.removeprefix("::ffff:")) for address in self.addresses)
        return [address for address in addresses if not address.is_loopback]

    @property
    def page(self):
        return (self.folder / "index.html").read_text()

    def named(self, name):
        return next(workload for workload in self.result["workloads"] if workload["name"] == name)

    def member(self, workload, name):
        return next(process for process in self.named(workload)["processes"] if process["name"] == name)

    def judged(self, workload, name, resource, rule):
        checks = self.member(workload, name)["checks"]
        return next(check for check in checks if (check["resource"], check["rule"]) == (resource, rule))


@contextmanager
def running(scenario, folder, *options):
    run = SystemRun(scenario, folder, options)
    try:
        yield run
    finally:
        run.harness.kill()
        run.harness.wait()
        for process in run.left:
            with suppress(psutil.Error):
                process.kill()


def run_system(name, folder, *options):
    """Fails if any process outlives the run."""
    with running(SYSTEMS / name / "scenario.yaml", folder, *options) as run:
        run.watch()
        assert run.started and not run.left
    return run


def assert_sound(run):
    """What holds for each of the five."""
    assert run.code == 0, run.output
    assert {workload["status"] for workload in run.result["workloads"]} == {"pass"}, run.output
    assert any(workload["control"] for workload in run.result["workloads"])
    assert not run.beyond_loopback
