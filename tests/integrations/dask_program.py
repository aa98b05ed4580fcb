"""Run by test_dask.py, in a process of its own: real clusters of processes, on loopback only."""

import os
import sys
import time

from distributed import Client, KilledWorker, LocalCluster, wait

from harness.integrations.dask import track_tasks

MIB = 2**20
LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


def spike(mib):
    """Holds the GIL throughout, so that no thread can see it."""
    return len(b"x" * (mib * MIB))


def meet(folder, name):
    open(os.path.join(folder, name), "w").close()
    while not all(os.path.exists(os.path.join(folder, each)) for each in ("left", "right")):
        time.sleep(0.01)


def with_client():
    import dask

    dask.config.set({"distributed.scheduler.allowed-failures": 0})
    with LocalCluster(n_workers=1, threads_per_worker=2, **LOCAL) as cluster, Client(cluster) as client:
        client.submit(spike, 1, key="before").result()
        with track_tasks(client, "tasks.csv"):
            client.submit(spike, 100, key="hungry").result()
            client.run(spike, 200)  # between tasks
            for number in range(30):
                client.submit(abs, number, key=("short", number)).result()
            wait([client.submit(meet, os.getcwd(), name, key=name) for name in ("left", "right")])
            wait(client.submit(int, "no number", key="=broken"))
            first = set(client.nthreads())
            cluster.scale(2)
            client.wait_for_workers(2)
            late = list(set(client.nthreads()) - first)
            client.submit(abs, 1, key="late", workers=late).result()
            fatal = client.submit(lambda: (time.sleep(0.5), os._exit(1)), key="fatal", workers=late)
            assert isinstance(fatal.exception(), KilledWorker)
        client.submit(abs, 1, key="after").result()
        threads = client.run(lambda: [thread.name for thread in __import__("threading").enumerate()], workers=first)
        assert all("harness" not in names for names in threads.values())


def with_preload():
    preload = {"preload": ["harness.integrations.dask"], "preload_argv": [["--memusage-csv", "tasks.csv"]]}
    settings = {**LOCAL, "scheduler_kwargs": {**LOCAL["scheduler_kwargs"], **preload}}
    with LocalCluster(n_workers=1, threads_per_worker=1, **settings) as cluster, Client(cluster) as client:
        client.gather(client.map(spike, [10, 50]))


if __name__ == "__main__":
    {"client": with_client, "preload": with_preload}[sys.argv[1]]()
