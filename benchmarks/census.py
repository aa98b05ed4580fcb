"""The CPU time of one census of a Python with two million objects, beside the collector's own walk over them.

Usage: python benchmarks/census.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from harness.profilers import python_census
from harness.profilers.profiler import ask_and_wait
from harness.runtimes.mailbox import Mailbox

PROGRAM = """
import gc, sys, time
class Order:
    def __init__(self, number):
        self.name, self.lines = str(number), [number]
ORDERS = {number: Order(number) for number in range(500_000)}  # with its name, its list and its number
began = time.process_time()
gc.collect()
print(time.process_time() - began, flush=True)
sys.stdin.read()
"""

with tempfile.TemporaryDirectory() as folder:
    mailbox, injected = Mailbox(Path(folder)), Path(python_census.__file__).with_name("injected")
    mailbox.hook_python(injected / "census.py", injected / "object_graph.py")
    env, pipes = {**os.environ, "PYTHONPATH": folder}, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], env=env, **pipes) as program:
        collection_s = float(program.stdout.readline())
        ask_and_wait(mailbox, [program.pid], 300, most_objects=10**8, longest_s=300)
        assert list(mailbox.answers_folder.glob("*.census")), "no census was taken"
        times = psutil.Process(program.pid).cpu_times()
census_s = times.children_user + times.children_system
print(f"census: {census_s:.1f} s of CPU time, {census_s / collection_s:.0f} times that of gc.collect()")
