"""For diagnosis.py: programs that are running already, each under 100 requests a second where it is a server.

--attach scores `harness watch --pid --diagnose --inject` on leaky ones, with the longest pause that it tells of,
and the longest that a request waited. --survive has the profilers come, look and leave many times in a healthy one.
"""

import argparse
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import psutil
from programs import BUILD, PORT, SERVERS, TWINS, Program, built, chosen, collected, others

from harness.model.checks import Checks
from harness.model.places import RunningProcess
from harness.model.plan import ProcessPlan
from harness.model.template import Command
from harness.profilers.blocks import Blocks
from harness.profilers.kinds import VISITS
from harness.profilers.profiler import Case, Window
from harness.runtimes.detect import runtime_of


def _orders(leaks: bool, seconds: int) -> dict:
    folder = built("orders", ["c++", "-O2", "-s", "-pthread", "-o", "orders", TWINS / "orders.cpp"])
    return {"clients": [{"command": [str(folder / "orders"), *(["class"] if leaks else ["healthy", "6000"])]}]}


def _ledger(leaks: bool, seconds: int) -> dict:
    return {"servers": [{"command": [sys.executable, str(SERVERS / "ledger.py"), PORT]}]}


class Load(threading.Thread):
    def __init__(self, port: int) -> None:
        super().__init__(daemon=True)
        self.port, self.waits, self.failed, self.is_over = port, [], 0, False

    def run(self) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        while not self.is_over:
            began = time.monotonic()
            try:
                connection.request("GET", f"/item/{len(self.waits)}")
                connection.getresponse().read()
                self.waits.append(time.monotonic() - began)
            except (OSError, http.client.HTTPException):
                self.failed += bool(self.waits)
                connection.close()
            time.sleep(0.01)


@contextmanager
def running(program: Program, leaks: bool) -> Iterator[tuple[subprocess.Popen, Load]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        load = Load(free.getsockname()[1])
    workload = json.loads(json.dumps(program.workload(leaks, 3600)).replace(PORT, str(load.port)))
    (plan, *_) = workload.get("servers") or workload["clients"]
    env, quiet = {**os.environ, **plan.get("env", {})}, subprocess.DEVNULL
    with subprocess.Popen(plan["command"], cwd=plan.get("cwd"), env=env, stdout=quiet, stderr=quiet) as process:
        try:
            if "servers" in workload:
                load.start()
            while load.is_alive() and len(load.waits) < 1000 and process.poll() is None:
                time.sleep(0.1)
            time.sleep(2)
            load.waits[:] = load.waits[-1:]
            yield process, load
        finally:
            load.is_over = True
            process.kill()


def _of_the_load(load: Load) -> str:
    if not load.waits:
        return "no requests"
    return (
        f"{load.failed} of {len(load.waits) + load.failed:,} requests failed, the slowest took {max(load.waits):.2f} s"
    )


def attach(program: Program, seconds: int, max_pause: str) -> str:
    shutil.rmtree(folder := BUILD / "attaching" / program.name, ignore_errors=True)
    with running(program, True) as (process, load):
        options = ["--pid", str(process.pid), "--duration", f"{seconds}s", "--diagnose", "--inject", "--out", folder]
        subprocess.run(
            [sys.executable, "-m", "harness", "watch", *options, "--max-pause", max_pause], capture_output=True
        )
        result = json.loads((folder / "result.json").read_text())["workloads"][0]["processes"][0]
        first = next((each["message"] for each in result["findings"]), "")
        is_right = any(each in first for each in program.culprits) and process.poll() is None
        pause_s = result["diagnosis"]["longest_pause_s"] or 0
        said = first if is_right else f"{first} {result['diagnosis']['message']}"
        return f"{'right' if is_right else 'MISSED'}; paused for {pause_s:.3f} s; {_of_the_load(load)}\n    {said}"


def survive(program: Program, times: int) -> str:
    with running(program, False) as (process, load):
        target, survived, complete, pauses = psutil.Process(process.pid), 0, 0, [0.0]
        plan = ProcessPlan("program", "server", Command(()), Checks(), place=RunningProcess(process.pid, 10))
        case = Case(plan, Path(), frozenset({runtime_of(process.pid)}), frozenset({"memory"}), 0.5, 0, 0)
        kind = next(kind for kind in (*VISITS, Blocks) if kind.fits(case))

        def state() -> str:
            ports = sum(each.status == psutil.CONN_LISTEN for each in target.net_connections())
            return f"{target.num_threads()} threads, {ports} ports, {target.memory_info().rss / 1e6:.0f} MB"

        before = state()
        while survived < times and process.poll() is None:
            with tempfile.TemporaryDirectory() as folder:
                # A look is given up once its time is over, so this one has more than its moments need.
                window = Window(60, 60, lambda: [process.pid], {}, nullcontext, on_malloc=lambda: [process.pid])
                window.gap_s = lambda count: 0.5 / count
                profiler = kind(case, Path(folder, "own"))
                profiler._is_clear, profiler._snapshots = lambda _: False, lambda _: []  # what it saw is not analysed
                profiler.observe(window)
                pauses += window.pauses
                kinds = ("*.census", "*.heapsnapshot", "*.hprof")
                taken = sum(len(list(Path(folder).glob(f"own/answers/{each}"))) for each in kinds)
                with suppress(Exception):
                    complete += taken >= 3 or (kind is Blocks and profiler.collect() is not None)
            survived += process.poll() is None
        after = state() if process.poll() is None else f"exit code {process.returncode}"
        return (
            f"survived {survived} of {times}, {complete} with all their looks; paused for at most {max(pauses):.3f} s; "
            f"{_of_the_load(load)}\n    before: {before}; after: {after}"
        )


def main(options: argparse.Namespace) -> None:
    known = {each.name: each for each in (*others(), *collected())}
    python = Program("python-threads", "python", _ledger, ()) if options.survive else known["fastapi-dict"]
    programs = [
        python,
        known["node-express"],
        known["jvm-server"],
        Program("c++", "native", _orders, ("shop::Receipt",)),
    ]
    for program in chosen(programs, options.names):
        outcome = (
            survive(program, options.survive)
            if options.survive
            else attach(program, options.seconds, options.max_pause)
        )
        print(f"{program.name}: {outcome}", flush=True)
