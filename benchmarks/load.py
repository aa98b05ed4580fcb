"""The built-in clients, and growth by the request: python benchmarks/load.py [SECTION]...

Sections: speed, grpc, accuracy, smallest. They take about 25 minutes, and need nginx, wrk, Node with npm, and a JDK.
"""

import json
import shutil
import sys

from growth import run_sections, table
from programs import BUILD, HERE, PORT, SERVERS, built, node_project, python_with, run

from harness.store.samples import read_samples

URL = f"http://127.0.0.1:{PORT}/item/"
POLITE = {"hang_up": "0%", "keep_alive": True}
NGINX = """daemon off; pid nginx.pid; error_log stderr; events {}
http { access_log off; keepalive_requests 100000000; server { listen 127.0.0.1:${{ ports.web }}; return 200 ok; } }"""
LOCUSTFILE = """from locust import FastHttpUser, task
class Visitor(FastHttpUser):
    @task
    def visit(self): self.client.get("/item/1")"""


def commands():
    gunicorn = python_with("gunicorn", ["gunicorn"])
    express = node_project("planted-express", SERVERS / "planted_express.js", ["express"])
    classes = built("planted-jvm", ["javac", "-d", ".", SERVERS / "Planted.java"])
    options = ["--bind", f"127.0.0.1:{PORT}", "--threads", "2", "--pythonpath", SERVERS, "planted_wsgi"]
    return {
        "gunicorn": [gunicorn, "-m", "gunicorn", *options],
        "Express": ["node", express / "main.js", PORT],
        "JVM": ["java", "-cp", classes, "Planted", PORT],
    }


def leak_found(command, kept, rate, seconds):
    """The growth check of memory or of the live heap, whichever says more."""
    server = {"name": "program", "command": list(map(str, command)), "ready": {"tcp": PORT}}
    load = {"name": "load", "http": {"url": URL + "${{ key }}", "rate": f"{rate}/s"}}
    workload = {"duration": f"{seconds}s", "servers": [server | {"env": {"KEPT": kept, "HOME": "${{ workdir }}"}}]}
    checks = run(workload | {"clients": [load]}, BUILD / "load/leak")["checks"]
    by_resource = {check["resource"]: check for check in checks}
    heap, memory = by_resource.get("heap"), by_resource["memory"]
    return heap if heap and (heap["status"] == "fail" or memory["status"] != "fail") else memory


def speed():
    """Each tool against nginx, in turn. CPU time is the measure, so that a second busy core changes little."""
    folder = BUILD / "load/speed"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "nginx.conf").write_text(NGINX)
    (folder / "locustfile.py").write_text(LOCUSTFILE)
    locust = [python_with("locust", ["locust"]), "-m", "locust", "--headless", "-u", "8", "-r", "8", "-H", URL[:-6]]
    clients = {
        "http:": {"http": URL + "${{ key }}"},
        "http:, polite": {"http": {"url": URL + "${{ key }}", **POLITE}},
        "wrk": {
            "command": f"wrk -t1 -c8 -d1h {URL}1",
            "stop": {"signal": "INT"},
            "work": {"marker": r"(\d+) requests in"},
        },
        "locust": {"command": list(map(str, locust)), "work": {"marker": r"Aggregated +(\d+) +\d+\("}},
    }
    command = [shutil.which("nginx"), "-e", "stderr", "-p", "${{ workdir }}", "-c", "nginx.conf"]
    server = {"name": "nginx", "command": command, "files": {"nginx.conf": "nginx.conf"}, "ready": {"tcp": PORT}}
    compare(clients, server, folder)


def grpc():
    """Unary calls to the example's server."""
    example = str(HERE.parent / "scenarios/examples/grpc")
    load = {"target": f"127.0.0.1:{PORT}", "method": "shop.Prices/GetPrice", "json": {"id": "${{ key }}"}}
    loop = [sys.executable, str(SERVERS / "grpc_loop.py"), PORT]
    clients = {
        "grpc:": {"grpc": load},
        "grpc:, polite": {"grpc": load | POLITE},
        "a plain grpcio loop": {"command": loop, "cwd": example, "work": {"marker": r"sent (\d+)"}},
    }
    server = {"name": "server", "command": [sys.executable, "server.py", PORT], "cwd": example, "ready": {"tcp": PORT}}
    compare(clients, server, BUILD / "load/grpc")


def compare(clients, server, folder):
    rows = []
    for name, client in clients.items():
        run({"duration": "30s", "servers": [server], "clients": [{"name": "load", "checks": "off", **client}]}, folder)
        done = json.loads((folder / "run/result.json").read_text())["workloads"][0]["work"]["done"]
        samples = read_samples(folder / "run" / folder.name / "load.csv", name).series
        cpu_s, memory = samples["cpu"][samples["cpu"] > 0][-1] / 1e6, samples["memory"]
        rows.append(
            (name, f"{done / cpu_s:,.0f}", f"{done:,}", f"{(memory[-1] - memory[len(memory) // 4]) / 1e3:,.0f}")
        )
    table(("client", "requests for a second of CPU", "requests in 30 s", "KB gained after a quarter"), rows)


def accuracy():
    rows = []
    for name, command in commands().items():
        found = [leak_found(command, 1000, rate, 60) for rate in (100, 500)]
        rows.append((name, *(f"{check['rate_per_request']:,.0f} B, {check['status']}" for check in found)))
    table(("1,000 B a request, for 60 s", "at 100 a second", "at 500 a second"), rows)


def smallest():
    rows = []
    for name, command in commands().items():
        found = [leak_found(command, kept, 1000, 60) for kept in (0, 64, 100)]
        cells = [
            f"{check['status']}, "
            + (f"at most {check['at_most']:,.0f} B" if check["at_most"] else f"{check['value']:,.0f} B")
            for check in found
        ]
        rows.append((name, *cells))
    table(("1,000 requests a second, for 60 s", "no leak", "64 B a request", "100 B a request"), rows)


if __name__ == "__main__":
    run_sections(speed, grpc, accuracy, smallest)
