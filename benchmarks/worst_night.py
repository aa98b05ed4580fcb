"""A seeded fault loop. It needs sshd, and the `test` extra.

Each run has a server that leaks, and one fault at a random moment, from start-up to delivery. It counts processes and
containers that outlive the run, tracebacks, folders that cannot be read, and passes.
"""

import argparse
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import psutil

from harness.model.errors import InputError
from harness.pipeline.finish import load_or_rebuild

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.cli import PATIENCE_S
from tests.support.containers import IMAGE, ask
from tests.support.hosts import on_loopback

MARK = "TEST_NIGHT"  # every process of a run has it in its environment, also on the host
# 10 MB a second from when the recording begins, for at most 30 s. It has an orphan in a session of its own.
LEAK = """
import os, sys, time
if not os.fork():
    os.setsid()
    os._exit(0) if os.fork() else (time.sleep(60), os._exit(0))
with open(sys.argv[1], "w") as file: file.write(str(os.getpid()))
for _ in range(1000):
    if os.path.exists(os.path.join(os.path.dirname(sys.argv[1]), "out")): break
    time.sleep(0.05)
kept = [b"x" * 200_000 for _ in range(1500) if not time.sleep(0.02)]
time.sleep(50)
"""
TARGETS = ("local", "diagnosed", "launcher", "attached", "host")  # or "docker" and "podman", by name
FAULTS = (
    "SIGINT",
    "SIGTERM",
    "SIGHUP",
    "SIGKILL",
    "supervisor killed",
    "server killed",
    "server stopped",
    "closed output",
)
# A fault comes soon after one of these appears. With the first it is in start-up, once the interpreter itself is up.
STAGES = ("", "out/progress.json", "out/*/*.csv", "out/*/*.snapshots.jsonl", "out/result.json")
SECOND_RUN = ("out/result.json", "harness-*/run/*.csv", "harness-*/*/answers/*")


def command_for(target, folder, env):
    """And the process that is attached to, if any."""
    leak = [sys.executable, "-c", LEAK, str(folder / "pid")]
    harness = [sys.executable, "-m", "harness"]
    if target == "attached":
        outsider = subprocess.Popen(leak, start_new_session=True, env={**env, MARK: "", "OUTSIDER": env[MARK]})
        options = ["--pid", str(outsider.pid), "--interval", "0.03s", "--duration", "1.2s"]
        return [*harness, "watch", *options, "--out", "out"], outsider
    server = {"name": "server", "command": leak, "ready": {"command": "test -s pid"}, "stop": {"grace": "1s"}}
    if target == "launcher":
        server |= {"command": ["sh", "-c", '"$@" &', "sh", *leak], "pid": {"file": "pid"}}
    elif target == "host":
        server |= {"host": "node1", "ready": {"command": f"test -s {folder}/pid"}}
    elif target in ("docker", "podman"):
        options = ["--volume", f"{folder}:{folder}", "--label", f"night={env[MARK]}", "--env", MARK]
        server |= {"container": {"image": IMAGE, "engine": target, "options": options}}
        server |= {"command": ["python3", *leak[1:]], "ready": {"command": "test -s pid", "timeout": f"{PATIENCE_S}s"}}
    workload = {"name": "work", "duration": "1.2s", "setup": ["sleep 0.1"], "teardown": ["sleep 0.1"]}
    workload |= {"servers": [server], "clients": [{"name": "client", "command": "sleep 50", "checks": "off"}]}
    scenario = {"sampling": {"interval": "0.03s"}, "email": {"to": "a@example.org", "from": "b@example.org"}}
    (folder / "night.yaml").write_text(json.dumps(scenario | {"workloads": [workload]}))
    options = ["--history", "history.sqlite", "--email", *["--diagnose"] * (target == "diagnosed")]
    return [*harness, "run", "night.yaml", "--out", "out", *options], None


def marked(variable, mark):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if process.environ().get(variable) == mark else []
    return found


def await_stage(harness, folder, pattern):
    def has_come():
        if pattern:
            with suppress(OSError):  # a folder may go while it is listed
                return any(folder.glob(pattern)) or (folder / "out/email.eml").exists()
            return False
        caught = Path(f"/proc/{harness.pid}/status").read_text().partition("SigCgt:")[2].split()[0]
        return int(caught, 16) >> (signal.SIGTERM - 1) & 1

    while harness.poll() is None and not has_come():
        time.sleep(0.02)


def strike(fault, harness, mark, rng):
    with suppress(psutil.Error, OSError, ValueError, IndexError):
        if fault.startswith("SIG"):
            harness.send_signal(getattr(signal, fault))
        elif fault == "supervisor killed":
            children = psutil.Process(harness.pid).children()
            rng.choice([child for child in children if "supervisor.py" in " ".join(child.cmdline())]).kill()
        elif fault.startswith("server"):
            leaks = [each for each in marked(MARK, mark) + marked("OUTSIDER", mark) if each.cmdline()[2:3] == [LEAK]]
            server = max(leaks, key=lambda each: each.memory_info().rss)
            server.send_signal(signal.SIGKILL if fault == "server killed" else signal.SIGSTOP)


def left_behind(target, mark):
    """Processes, and the ids of containers."""
    listing = ["ps", "--all", "--quiet", "--filter", f"label=night={mark}"]
    return marked(MARK, mark) + (ask(target, *listing).split() if target in ("docker", "podman") else [])


def night(targets, hosts, seed):
    rng, mark = random.Random(seed), uuid.uuid4().hex
    target, fault, moment_s = rng.choice(targets), rng.choice(FAULTS), rng.uniform(0, 0.8)
    with tempfile.TemporaryDirectory() as name, socket.socket() as mail:
        folder = Path(name)
        mail.bind(("127.0.0.1", 0))
        mail.listen()  # and never answers, so each run that gets this far waits for a signal
        env = {
            **os.environ,
            **(hosts.env if hosts else {}),
            MARK: mark,
            "TMPDIR": name,
            "HARNESS_SMTP_URL": f"smtp://127.0.0.1:{mail.getsockname()[1]}",
        }
        command, outsider = command_for(target, folder, env)
        with (folder / "output").open("w") as output:
            stdout = subprocess.PIPE if fault == "closed output" else output
            harness = subprocess.Popen(command, cwd=folder, env=env, stdout=stdout, stderr=output)
        if harness.stdout:
            harness.stdout.close()
        await_stage(harness, folder, rng.choice(SECOND_RUN if target == "diagnosed" else STAGES))
        time.sleep(moment_s)
        strike(fault, harness, mark, rng)
        deadline = time.monotonic() + PATIENCE_S
        while harness.poll() is None and not (folder / "out/email.eml").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        if target != "attached":
            harness.terminate()
        counts = Counter(runs=1)
        try:
            harness.wait(PATIENCE_S / 4)
        except subprocess.TimeoutExpired:
            counts["hangs"] += 1
            harness.kill()
        deadline = time.monotonic() + PATIENCE_S / 9
        while (orphans := left_behind(target, mark)) and time.monotonic() < deadline:
            time.sleep(0.2)
        for process in marked(MARK, mark) + marked("OUTSIDER", mark):
            with suppress(psutil.Error):
                process.kill()
        if outsider:
            outsider.kill()
            outsider.wait()
        counts.update(orphans=bool(orphans), tracebacks="Traceback" in (folder / "output").read_text())
        if any((folder / "out").glob("*")):
            try:
                counts["false passes"] += load_or_rebuild(folder / "out").status == "pass"
            except InputError:
                counts["unreadable folders"] += 1
        if counts.total() > 1:
            said = (folder / "output").read_text()[-1500:]
            print(f"Seed {seed}, {target}, {fault}: {+counts} {orphans}\n{said}", file=sys.stderr)
        return fault, counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--at-once", type=int, default=6)
    given, totals = parser.parse_args(), defaultdict(Counter)
    with (
        tempfile.TemporaryDirectory() as keys,
        on_loopback(Path(keys)) if "host" in given.targets else nullcontext() as hosts,
        ThreadPoolExecutor(given.at_once) as pool,
    ):
        seeds = range(given.first_seed, given.first_seed + given.runs)
        for fault, counts in pool.map(partial(night, given.targets, hosts), seeds):
            for key in (fault, "all"):
                totals[key].update(counts)
    columns = ("runs", "orphans", "tracebacks", "unreadable folders", "false passes", "hangs")
    print("| fault |", " | ".join(columns), "|\n|" + " --- |" * (len(columns) + 1))
    for fault in (*FAULTS, "all"):
        print(f"| {fault} |", " | ".join(str(totals[fault][column]) for column in columns), "|")
