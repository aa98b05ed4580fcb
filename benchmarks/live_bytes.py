"""Runs Python, native and Go programs live, with no options, and prints resident memory and live bytes side by side.

Usage: python benchmarks/live_bytes.py [--seconds 60] [--at-once 3] [--scenario FILE]... [--build | --judge-again]
       [NAME...]

It needs g++, Ruby with Sinatra, and micromamba. Some of the servers reach out, so run it once with --build, and then
in a network namespace that has only loopback. A workload of a --scenario leaks if its name says so. The runs stay under
build/live/, where --judge-again reads them.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from programs import BUILD, LEAKS, PORT, SERVERS, TWINS, built, python_with, released_leaks

from harness.analyzer.judge import judge
from harness.model.status import Status, worst
from harness.pipeline.judging import judge_workload
from harness.scenario.load import load_plan
from harness.store.run_folder import load_result
from harness.store.samples import load_recording

PYTHON_PACKAGES = (
    "aiohttp cherrypy datasette django fastapi flask gradio gunicorn httpbin jupyter-server numpy pillow pypiserver "
    "radicale streamlit tornado twisted uvicorn waitress"
)
PROGRAMS = "caddy etcd nginx php prometheus redis-server seaweedfs"
ITEM = "/item/${{ key }}"


@dataclass(frozen=True)
class Case:
    name: str
    arguments: list  # of `harness run`
    leaks: bool = False
    rate: tuple[float, str] | None = None  # the true one, where that is known
    is_stock: bool = False


def environment() -> dict:
    python = python_with("stock-python", PYTHON_PACKAGES.split())
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", "./env", "-c", "conda-forge", *PROGRAMS.split()]
    orders = built("orders", ["g++", "-O2", "-s", "-pthread", "-o", "orders", TWINS / "orders.cpp"])
    path = [python.parent, orders, built("stock-programs", create) / "env/bin", os.environ["PATH"]]
    return {**os.environ, "PATH": os.pathsep.join(map(str, path)), "OPENBLAS_NUM_THREADS": "1"}


def written(name: str, workload: dict, **facts: object) -> Case:
    (folder := BUILD / "live" / name).mkdir(parents=True, exist_ok=True)
    (folder / "scenario.yaml").write_text(json.dumps({"workloads": [{"name": name, **workload}]}))
    return Case(name, [folder / "scenario.yaml"], **facts)


def served(command: str, path: str, seconds: int, rate: int = 200, **settings: object) -> dict:
    server = {"name": "program", "command": command, "cwd": "${{ workdir }}", "env": {"HOME": "${{ workdir }}"}}
    return {
        "duration": f"{seconds}s",
        "servers": [
            server | {"ready": {"http": f"http://127.0.0.1:{PORT}{path.replace(ITEM[6:], '1')}", "timeout": "3m"}}
        ],
        "clients": [{"name": "load", "http": {"url": f"http://127.0.0.1:{PORT}{path}", "rate": f"{rate}/s"}}],
        **settings,
    }


def twins(seconds: int):
    healthy = ("", "--spike", "--creep", "--cycles")
    leaking = [(size, more) for size in (64, 256, 1024) for more in ("", "--native", "--spike")]
    for size, more in (*((0, more) for more in healthy), *leaking, (256, "--creep"), (4096, "--cycles")):
        workload = served(f"python {TWINS}/thumbnails.py {PORT} --leak {size} {more}", "/", seconds, 100)
        yield written(f"thumbnails-{size}{more[1:]}", workload, leaks=size > 0, rate=(size, "request"))
    # Three threads each lose a block a little under a hundred times a second.
    for mode, block in (("healthy", 0), ("class", 48), ("plain", 208)):
        workload = {"duration": f"{seconds}s", "servers": [{"name": "program", "command": f"orders {mode}"}]}
        yield written(f"orders-{mode}", workload, leaks=block > 0, rate=(block * 3 * 97, "second"))


def stock(seconds: int):
    table = "import sqlite3; sqlite3.connect('${{ workdir }}/a.db').executescript(\"create table t(x); {}\")"
    rows = "with recursive n(i) as (select 1 union select i + 1 from n where i < 1000) insert into t select i from n"
    settings = {
        "datasette": {"setup": [{"command": ["python", "-c", table.replace("{}", rows)]}]},
        "prometheus": {"setup": ["touch ${{ workdir }}/prometheus.yml"]},
        "streamlit": {"setup": ["touch ${{ workdir }}/page.py"]},
        "php": {"setup": [{"shell": True, "command": "echo '<?php phpinfo(1);' > ${{ workdir }}/index.php"}]},
    }
    at = f"127.0.0.1:{PORT}"
    frameworks = ("aiohttp", "cherrypy", "fastapi", "tornado", "waitress")
    servers = {
        **{name: (f"python {SERVERS}/frameworks.py {name} {PORT}", ITEM) for name in frameworks},
        "caddy": (f"caddy file-server --browse --listen {at}", "/"),
        "datasette": (f"datasette a.db -p {PORT}", "/a/t.json?x__gt=${{ key }}&_size=5"),
        "django": (f"python {TWINS}/django_site.py {PORT}", "/"),
        "gradio": (f"python {SERVERS}/frameworks.py gradio {PORT}", "/config"),
        "http.server": (f"python -m http.server --bind 127.0.0.1 {PORT}", "/"),
        "httpbin": (f"gunicorn --workers 2 --bind {at} httpbin:app", "/anything/${{ key }}"),
        "jupyter": (f"jupyter-server --allow-root --port {PORT} --IdentityProvider.token=", "/api/contents"),
        "php": (f"php -S {at}", "/"),
        "prometheus": (f"prometheus --web.listen-address {at}", "/api/v1/query?query=${{ key }}"),
        "pypiserver": (f"pypi-server run -i 127.0.0.1 -p {PORT} .", "/simple/"),
        "radicale": (f"radicale --hosts {at} --storage-filesystem-folder . --auth-type none", "/.web/"),
        "seaweedfs": (f"weed -logdir . server -filer -ip 127.0.0.1 -filer.port {PORT} -filer.port.grpc 18888", "/"),
        "sinatra": (f"ruby {SERVERS}/sinatra.rb -o 127.0.0.1 -p {PORT} -e production -s webrick -q", ITEM),
        "streamlit": (
            f"streamlit run page.py --server.headless true --server.address 127.0.0.1 --server.port {PORT}",
            "/",
        ),
        "twisted": (f"twistd -n web --path . --listen tcp:{PORT}:interface=127.0.0.1", "/"),
    }
    for name, (command, path) in servers.items():
        length = max(seconds, 360) if name == "seaweedfs" else seconds  # its memory creeps for minutes
        yield written(name, served(command, path, length, **settings.get(name, {})), is_stock=True)


def released(seconds: int):
    has_a_fix = {path.parent.name for path in LEAKS.glob("*/case.json") if "fixed" in json.loads(path.read_text())}
    for program in (each for each in released_leaks() if each.runtime == "python" and each.name != "planted"):
        for leaks in (False, True) if program.name in has_a_fix else (True,):
            yield written(
                f"{program.name}-{'leak' if leaks else 'fixed'}", program.workload(leaks, seconds), leaks=leaks
            )


def of_scenarios(paths: list[Path], seconds: int):
    for path in paths:
        soak = ["--set", f"soak={seconds}s"] * ("soak" in path.read_text())
        for workload in load_plan(path, {}, (), None).workloads:
            name, leaks = f"{path.parent.name}-{workload.name}", "leak" in workload.name
            yield Case(name, [path.absolute(), "--only", workload.name, *soak], leaks, is_stock=not leaks)


def run(case: Case, env: dict) -> None:
    (folder := BUILD / "live" / case.name).mkdir(parents=True, exist_ok=True)
    shutil.rmtree(folder / "run", ignore_errors=True)
    command = [sys.executable, "-m", "harness", "run", *case.arguments, "--out", folder / "run"]
    (folder / "output.txt").write_bytes(subprocess.run(command, env=env, capture_output=True).stdout)


def cell(check) -> str:
    if check is None:
        return "not seen"
    if check.status is Status.FAIL and check.value:
        return f"FAIL {check.signal.rate(check.value, check.per)}"
    return f"pass <{check.signal.rate(check.at_most, check.per)}" if check.at_most else str(check.status)


def report(case: Case, totals: Counter) -> None:
    folder = BUILD / "live" / case.name / "run"
    workload = judge_workload(load_result(folder).workloads[0], folder)
    process = workload.processes[0]
    if workload.ending != "completed" or not (recording := load_recording(folder, process)):
        print(f"{case.name:32}error: {workload.ending_reason}")
        return
    series = {key: values for key, values in recording.series.items() if key in ("memory", "work", "phase")}
    resident = judge(replace(recording, series=series, heaps=()), process.applied).checks[0]
    checks = {check.key: check for check in process.checks}
    heap, memory = checks.get("heap.growth"), checks["memory.growth"]
    verdict, remark = worst(check.status for check in process.checks), ""
    if case.rate and case.leaks:
        size, per = case.rate
        if heap and heap.status is Status.FAIL:
            ratio = getattr(heap, f"rate_per_{per}") / size
            totals["rates"], totals["rates within 20%"] = (
                totals["rates"] + 1,
                totals["rates within 20%"] + (0.8 < ratio < 1.2),
            )
            remark = f"{ratio:.2f} of the true rate"
        elif verdict is Status.PASS and memory.at_most and memory.at_most < size:
            totals["false bounds"], remark = totals["false bounds"] + 1, "a false bound"
    group = "leaks" if case.leaks else "stock servers" if case.is_stock else "other healthy programs"
    totals.update([f"{group}", f"{group}, {verdict}", f"{group}, {resident.status} by resident memory"])
    print(f"{case.name:32}{cell(resident):30}{cell(heap):30}{verdict:14}{remark}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--at-once", type=int, default=3)
    parser.add_argument("--scenario", type=Path, action="append", default=[])
    parser.add_argument("--build", action="store_true")
    parser.add_argument("--judge-again", action="store_true")
    options = parser.parse_args()
    seconds, env = options.seconds, environment()
    every = [*twins(seconds), *stock(seconds), *released(seconds), *of_scenarios(options.scenario, seconds)]
    cases = [case for case in every if case.name.startswith(tuple(options.names or [""]))]
    if options.build:
        return
    if not options.judge_again:
        with ThreadPoolExecutor(options.at_once) as pool:
            list(pool.map(lambda case: run(case, env), cases))
    print(f"{'':32}{'resident memory':30}{'live heap':30}verdict")
    totals = Counter({"false bounds": 0})
    for case in (case for case in cases if (BUILD / "live" / case.name / "run/result.json").exists()):
        report(case, totals)
    print("", *(f"{count:4} {what}" for what, count in sorted(totals.items())), sep="\n")


if __name__ == "__main__":
    main()
