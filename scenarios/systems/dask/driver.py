"""Usage: driver.py SCHEDULER ROUNDS TASKS_CSV [--leak]. Computes one small graph a round."""

import sys

import tasks
from distributed import Client

from harness.integrations.dask import track_tasks

scheduler, rounds, table = sys.argv[1:4]
summarize = tasks.summarize_and_keep if "--leak" in sys.argv else tasks.summarize

with Client(scheduler) as client, track_tasks(client, table):
    client.wait_for_workers(2)
    for number in range(1, int(rounds) + 1):
        blocks = client.map(tasks.load, range(4), pure=False)
        summaries = client.map(summarize, client.map(tasks.smooth, blocks))
        print(f"round {number} done: {client.submit(sum, summaries).result():.3f}", flush=True)
