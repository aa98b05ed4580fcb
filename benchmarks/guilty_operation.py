"""Plants one leak at a time in Prefect's server, and sees whether its operation is named first.

    python -m venv build/prefect && build/prefect/bin/pip install prefect
    python benchmarks/guilty_operation.py build/prefect/bin/python [--size BYTES] [NUMBER...]

Each case is `harness watch --openapi --writes` and then the search for the request, without the rest of `--diagnose`.
Under these writes Prefect grows by some 20 MB itself, and a case may be hit only 25 times. A leak of the default size
is then a quarter of the growth. The target is nine of ten. Prefect reaches out, so run this where there is only
loopback.
"""

import argparse
import os
import socket
import sys
import tempfile
import time
from pathlib import Path

from harness.diagnosis.requests import with_guilty_requests
from harness.model.checks import DEFAULT_RULES, Checks
from harness.pipeline.watch import WatchOptions, plan_for_command, watch
from harness.reporter.render.progress import Progress
from harness.scenario.one_line import LoadOptions
from harness.targets.waiting import Waiter

CASES = (
    ("GET /variables/{id}", "404"),
    ("POST /flows/filter", "200"),
    ("GET /flow_runs/{id}", "hang-up"),
    ("POST /task_runs/", "422"),
    ("GET /block_types/{id}", "200"),
    ("DELETE /work_queues/{id}", "404"),
    ("GET /deployments/{id}", "hang-up"),
    ("POST /logs/filter", "200"),
    ("PATCH /artifacts/{id}", "400"),
    ("GET /work_pools/{name}", "hang-up"),
)


def is_named(python, operation, occasion, size, folder):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    os.environ.update(PREFECT_HOME=str(folder / "home"), PREFECT_SERVER_ANALYTICS_ENABLED="false", DO_NOT_TRACK="1")
    load = LoadOptions(load=(f"http://127.0.0.1:{port}/api",), openapi="/openapi.json", writes=True)
    options = WatchOptions(Checks(rules=DEFAULT_RULES), 0.5, None, folder / "run", load=load)
    server = [python, str(Path(__file__).with_name("planted_prefect.py")), str(port), operation, occasion, str(size)]
    plan, began = plan_for_command(server, options), time.monotonic()
    with (waiter := Waiter()).catching_signals():
        (workload,) = watch(plan, options, waiter, Progress(1), lambda _: None).run.workloads
        judged = time.monotonic()
        workload = with_guilty_requests(plan, workload, waiter, Progress(1))
    if waiter.signal:
        sys.exit(1)
    blamed = [each for each in workload.processes[0].findings if each.kind == "request"]
    is_right = bool(blamed) and blamed[0].where == operation
    print(
        f"{'right' if is_right else 'WRONG'}: {operation} on {occasion}; {workload.status.value} after "
        f"{judged - began:.0f} s and {workload.work.done if workload.work else 0:,} requests, "
        f"searched for {time.monotonic() - judged:.0f} s",
        *filter(None, [workload.reason, *workload.notes, *(each.message for each in blamed)]),
        sep="\n  ",
        flush=True,
    )
    return is_right


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("python")
    parser.add_argument("numbers", nargs="*", type=int, default=range(len(CASES)))
    parser.add_argument("--size", type=int, default=250_000)
    parser.add_argument("--out", type=Path, help="keep the runs here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = {number: Path(arguments.out or scratch, str(number)) for number in arguments.numbers}
        right = sum(is_named(arguments.python, *CASES[each], arguments.size, folders[each]) for each in folders)
    print(f"{right} of {len(folders)} were named first.")
    sys.exit(right < 0.9 * len(folders))
