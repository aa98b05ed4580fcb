"""A seeded fault loop: python benchmarks/worst_night.py [RUNS] [AT_ONCE]

Each run has a server that leaks, and one fault at a random moment, from start-up to delivery. It counts processes that
outlive the run, tracebacks, folders that cannot be read, and passes.
"""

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
from contextlib import suppress
from pathlib import Path

import psutil

from harness.model.errors import InputError
from harness.pipeline.finish import load_or_rebuild

# 10 MB a second from when the recording begins, for at most 30 s. It has an orphan in a session of its own.
LEAK = """
import os, sys, time
if not os.fork():
    os.setsid()
    os._exit(0) if os.fork() else (time.sleep(60), os._exit(0))
with open(sys.argv[1], "w") as file: file.write(str(os.getpid()))
for _ in range(1000):
    if os.path.exists(os.path.join(os.path.dirname(sys.argv[1]), "out/progress.json")): break
    time.sleep(0.05)
kept = [b"x" * 200_000 for _ in range(1500) if not time.sleep(0.02)]
time.sleep(50)
"""
TARGETS = ("local", "launcher", "attached")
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


def command_for(target, folder, env):
    """And the process that is attached to, if any."""
    leak = [sys.executable, "-S", "-c", LEAK, str(folder / "pid")]
    harness = [sys.executable, "-m", "harness"]
    if target == "attached":
        outsider = subprocess.Popen(leak, start_new_session=True, env={**env, "NIGHT": "", "OUTSIDER": env["NIGHT"]})
        options = ["--pid", str(outsider.pid), "--interval", "0.03s", "--duration", "1.2s"]
        return [*harness, "watch", *options, "--out", "out"], outsider
    server = {"name": "server", "command": leak, "ready": {"command": "test -s pid"}, "stop": {"grace": "1s"}}
    if target == "launcher":
        server |= {"command": ["sh", "-c", '"$@" &', "sh", *leak], "pid": {"file": "pid"}}
    workload = {"name": "work", "duration": "1.2s", "setup": ["sleep 0.1"], "teardown": ["sleep 0.1"]}
    workload |= {"servers": [server], "clients": [{"name": "client", "command": "sleep 50", "checks": "off"}]}
    scenario = {"sampling": {"interval": "0.03s"}, "email": {"to": "a@example.org", "from": "b@example.org"}}
    (folder / "night.yaml").write_text(json.dumps(scenario | {"workloads": [workload]}))
    return [*harness, "run", "night.yaml", "--out", "out", "--history", "history.sqlite", "--email"], None


def marked(variable, mark):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if process.environ().get(variable) == mark else []
    return found


def await_stage(harness, folder, pattern):
    def has_come():
        if pattern:
            return any(folder.glob(pattern)) or (folder / "out/result.json").exists()
        caught = Path(f"/proc/{harness.pid}/status").read_text().partition("SigCgt:")[2].split()[0]
        return int(caught, 16) >> (signal.SIGTERM - 1) & 1

    while harness.poll() is None and not has_come():
        time.sleep(0.02)


def strike(fault, harness, folder, rng):
    with suppress(psutil.Error, OSError, ValueError, IndexError):
        if fault.startswith("SIG"):
            harness.send_signal(getattr(signal, fault))
        elif fault == "supervisor killed":
            children = psutil.Process(harness.pid).children()
            rng.choice([child for child in children if "supervisor.py" in " ".join(child.cmdline())]).kill()
        elif fault.startswith("server"):
            server = psutil.Process(int((folder / "pid").read_text()))
            if str(folder / "pid") in server.cmdline():
                server.send_signal(signal.SIGKILL if fault == "server killed" else signal.SIGSTOP)


def night(seed):
    rng, mark = random.Random(seed), uuid.uuid4().hex
    target, fault, moment_s = rng.choice(TARGETS), rng.choice(FAULTS), rng.uniform(0, 0.8)
    with tempfile.TemporaryDirectory() as name, socket.socket() as mail:
        folder = Path(name)
        mail.bind(("127.0.0.1", 0))
        mail.listen()  # and never answers, so each run that gets this far waits for a signal
        env = {
            **os.environ,
            "NIGHT": mark,
            "TMPDIR": name,
            "HARNESS_SMTP_URL": f"smtp://127.0.0.1:{mail.getsockname()[1]}",
        }
        command, outsider = command_for(target, folder, env)
        with (folder / "output").open("w") as output:
            stdout = subprocess.PIPE if fault == "closed output" else output
            harness = subprocess.Popen(command, cwd=folder, env=env, stdout=stdout, stderr=output)
        if harness.stdout:
            harness.stdout.close()
        await_stage(harness, folder, rng.choice(STAGES))
        time.sleep(moment_s)
        strike(fault, harness, folder, rng)
        deadline = time.monotonic() + 60
        while harness.poll() is None and not (folder / "out/email.eml").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        if target != "attached":
            harness.terminate()
        counts = Counter(runs=1)
        try:
            harness.wait(20)
        except subprocess.TimeoutExpired:
            counts["hangs"] += 1
            harness.kill()
        deadline = time.monotonic() + 10
        while (orphans := marked("NIGHT", mark)) and time.monotonic() < deadline:
            time.sleep(0.2)
        for process in orphans + marked("OUTSIDER", mark):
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
            print(
                f"Seed {seed}, {target}, {fault}: {+counts}\n{(folder / 'output').read_text()[-1500:]}", file=sys.stderr
            )
        return fault, counts


if __name__ == "__main__":
    runs, at_once = map(int, [*sys.argv[1:], *["1000", "4"][len(sys.argv) - 1 :]])
    totals = defaultdict(Counter)
    with ThreadPoolExecutor(at_once) as pool:
        for fault, counts in pool.map(night, range(runs)):
            for key in (fault, "all"):
                totals[key].update(counts)
    columns = ("runs", "orphans", "tracebacks", "unreadable folders", "false passes", "hangs")
    print("| fault |", " | ".join(columns), "|\n|" + " --- |" * (len(columns) + 1))
    for fault in (*FAULTS, "all"):
        print(f"| {fault} |", " | ".join(str(totals[fault][column]) for column in columns), "|")
