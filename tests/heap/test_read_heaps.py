"""The live heaps of real Python, native and Go programs, with no options."""

import csv
from pathlib import Path

import pytest

from tests.support import cli
from tests.support.hosts import on_loopback
from tests.support.tools import require_library

PROGS = Path(__file__).parents[1] / "earned/programs/progs.py"
# Each request holds 5 MB for a moment.
BUSY = """
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
kept = []
class Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize, log_message = "HTTP/1.1", -1, lambda *_: None
    def do_GET(self):
        scratch = bytearray(5_000_000); time.sleep(0.01); del scratch
        self.send_response(200); self.send_header("Content-Length", 0); self.end_headers()
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def read(count, name="s", below=1e12):
    code = f"""
        import csv
        path = os.path.join(os.environ["HARNESS_ARTIFACTS"], "..", "{name}.csv")
        heaps = lambda: [float(row["heap_bytes"]) for row in csv.DictReader(open(path)) if row["heap_bytes"]]
        while not os.path.exists(path) or sum(heap < {below} for heap in heaps()) < {count}:
            time.sleep(0.1)
        """
    return {"name": "waiter", "command": cli.python(code), "checks": "off"}


def holes(per_second, **settings):
    return {"name": "s", "command": ["${{ python }}", str(PROGS), "holes", str(per_second)], **settings}


def test_a_leak_in_free_space_fails_and_the_program_is_left_as_it_is(tmp_path):
    tell = 'echo "$PYTHONPATH"; exec "$@"'
    server = holes(500_000)
    server["command"][:0] = ["sh", "-c", tell, "sh"]
    run = cli.run(tmp_path, {"servers": [server], "clients": [read(16)]}, env={"PYTHONPATH": ""})
    assert (run.code, run.check("heap", "growth")["status"]) == (1, "fail"), run.output
    assert run.process()["stats"]["threads"]["max"] == 1 and run.log() == "\n"


def test_a_leak_in_free_space_fails_on_a_host(tmp_path):
    with on_loopback(tmp_path) as hosts:
        run = cli.run(tmp_path, {"servers": [holes(500_000, host="node1")], "clients": [read(16)]}, env=hosts.env)
    assert (run.code, run.check("heap", "growth")["status"]) == (1, "fail"), run.output


@pytest.mark.slow
def test_a_leak_in_free_space_is_diagnosed(tmp_path):
    run = cli.run(tmp_path, {"duration": "10s", "servers": [holes(500_000)]}, options=["--diagnose"])
    assert "Why: progs.KEPT" in run.output, run.output


def test_the_load_is_held_for_each_reading(tmp_path):
    server = {"name": "s", "command": cli.python(BUSY, "${{ ports.web }}"), "ready": {"tcp": "${{ ports.web }}"}}
    load = {"name": "load", "http": {"url": "http://127.0.0.1:${{ ports.web }}/", "hang_up": "0%"}}
    run = cli.run(tmp_path, {"timeout": "80s", "servers": [server], "clients": [load, read(7, below=10e6)]})
    assert sum(heap < 10e6 for heap in run.column("heap_bytes")) >= 7 and run.process("load")["error"] is None


def test_an_allocator_that_cannot_be_read_gives_a_pass_for_resident_memory_alone(tmp_path):
    server = holes(0, env={"LD_PRELOAD": require_library("jemalloc")}, checks={"threads": "off"})
    run = cli.run(tmp_path, {"duration": "5s", "servers": [server]})
    assert "heap" not in run.process()["stats"] and "it allocates with jemalloc" in run.output
    assert "resident memory grew by at most" in run.check("memory", "growth")["message"]


@pytest.mark.runtimes
@pytest.mark.parametrize("mode", ["healthy", "leak"])
@pytest.mark.parametrize("has_pprof", [False, True])
def test_gos_live_heap_is_read_or_asked_for(tmp_path, go_twin, mode, has_pprof):
    server = {"name": "s", "command": [go_twin, mode, "80", "heap"], "env": {"PPROF_PORT": "${{ ports.a }}"}}
    server |= {"pprof": "http://127.0.0.1:${{ ports.a }}/debug/pprof"} if has_pprof else {}
    run = cli.run(tmp_path, {"duration": "60s", "servers": [server]}, interval="0.2s")
    assert run.code == (mode == "leak"), run.output
    assert bool(run.process()["collections"]) == has_pprof and run.column("heap_bytes")


SMALL = """
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
kept = []
class Handler(BaseHTTPRequestHandler):
    protocol_version, wbufsize, log_message = "HTTP/1.1", -1, lambda *_: None
    def setup(self):
        super().setup(); kept.extend([bytes(1500)] * (sys.argv[2] == "connection"))
    def do_GET(self):
        kept.extend([bytes(80)] * (sys.argv[2] == "request"))
        self.send_response(200); self.send_header("Content-Length", 0); self.end_headers()
ThreadingHTTPServer.handle_error = lambda *_: None
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("each", "code"), [("request", 1), ("connection", 0)])
def test_a_small_rise_is_confirmed_while_the_load_keeps_its_connections(tmp_path, each, code):
    server = {"name": "s", "command": cli.python(SMALL, "${{ ports.web }}", each), "ready": {"tcp": "${{ ports.web }}"}}
    server["gauges"] = {"one": {"command": "echo 1"}}
    load = {"name": "load", "http": {"url": "http://127.0.0.1:${{ ports.web }}/", "rate": "150/s"}}
    run = cli.run(tmp_path, {"duration": "30s", "servers": [server], "clients": [load]}, interval="0.2s")
    assert (run.code, run.check("heap", "growth")["decided_by"]) == (code, "small_rise"), run.output
    with open(run.folder / run.process()["samples"]) as samples:  # a gauge's reads would disturb overtime
        read_at = [float(row["time_s"]) for row in csv.DictReader(samples) if row["gauge:one"]]
    assert read_at[-1] - 2 < run.process()["overtime_s"] < read_at[-1] + 6
