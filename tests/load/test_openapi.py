import fcntl
import json
import socket
import subprocess
import sys
import termios
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml

from harness.load.order import RELEASE, Order, OrderedRequest, OrderedStep
from tests.support import cli
from tests.support.cli import LOOSE, wait_for, write_scenario
from tests.support.invoke import invoke

API = str(Path(__file__).parents[1] / "support/api.py")
ID = {"name": "id", "in": "path", "required": True}
OK = {"responses": {"200": {"description": ""}}}


def shop(*switches, openapi="/openapi.json", **load):
    command = ["${{ python }}", API, "${{ ports.web }}", "6", *switches]
    http = {"url": "http://127.0.0.1:${{ ports.web }}", "openapi": openapi, "count": 100, "rate": "200/s", **load}
    server = {"name": "shop", "command": command, "ready": {"tcp": "${{ ports.web }}"}, "checks": LOOSE}
    return {"servers": [server], "clients": [{"name": "load", "http": http}]}


def run(folder, workload):
    return cli.run(folder, workload, options=["--no-strict"])  # too short for a verdict on memory


def kinds(done):
    return {each["name"]: each for each in done.workload["requests"]}


def test_it_sends_each_get_with_good_and_bad_input_and_says_what_it_reached(tmp_path):
    done = run(tmp_path, shop())
    sent, said = done.log("shop").splitlines(), " ".join(done.process("load")["notes"])
    assert done.code == 0, done.output
    assert {line.split()[0] for line in sent} == {"GET"}
    assert {"GET /pets?limit=42", "GET /pets/a7"} <= set(sent)
    assert len({line for line in sent if line.startswith("GET /pets/1")}) > 5
    assert kinds(done)["GET /pets/{id}"]["statuses"].keys() == {"200", "404"}
    assert kinds(done)["GET /pets"]["statuses"].keys() == {"200", "422"}
    assert "It reached 4 of 6 operations. 1 never succeeded: GET /broken. 2 left out (needs `writes`)" in said
    assert "GET /broken gave 500" in said
    assert kinds(done)["GET /broken"]["server_error"].startswith("curl http://127.0.0.1:")
    assert done.workload["work"]["failed"] == 0


@pytest.mark.slow
def test_with_writes_and_a_login_it_deletes_only_what_it_made(tmp_path):
    api = {"path": "/openapi.json", "writes": True, "exclude": "/broken"}
    done = run(tmp_path, shop("locked", openapi=api, login=[{"path": "/login"}]))
    assert done.code == 0, done.output
    assert "200" in kinds(done)["DELETE /pets/{id}"]["statuses"]
    assert kinds(done)["POST /pets"]["hung_up"] == kinds(done)["DELETE /pets/{id}"]["hung_up"] == 0
    assert kinds(done)["GET /broken"]["left_out"] == "excluded"
    assert f"{kinds(done)['POST /pets']['statuses']['201']:,} requests created something" in " ".join(
        done.output.split()
    )
    assert "DELETE /pets/a7" not in done.log("shop")
    assert "/broken" not in done.log("shop")


@pytest.mark.slow
def test_a_run_in_which_nearly_all_is_refused_is_an_error(tmp_path):
    done = run(tmp_path, shop("locked"))
    assert done.code == 3
    assert "were refused, most often with 401. Add a `login:`" in done.workload["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2.0", "3.0.3"])
def test_a_file_may_refer_to_its_neighbours_but_to_no_other_host(tmp_path, version):
    with socket.create_server(("127.0.0.1", 0)) as other:
        other.setblocking(False)
        host = f"127.0.0.1:{other.getsockname()[1]}"
        old = version == "2.0"
        head = (
            {"swagger": version, "host": host} if old else {"openapi": version, "servers": [{"url": f"http://{host}"}]}
        )
        paths = {
            "/pets": {"get": OK},
            "/pets/{id}": {"get": OK | {"parameters": [{"$ref": "parts.json#/id"}]}},
            "/report": {"get": OK | {"parameters": [{"$ref": f"http://{host}/parts.json#/id"}]}},
        }
        kind = {"type": "string"} if old else {"schema": {"type": "string"}}
        (tmp_path / "parts.json").write_text(json.dumps({"id": ID | kind}))
        (tmp_path / "api.yaml").write_text(
            yaml.safe_dump(head | {"info": {"title": "", "version": ""}, "paths": paths})
        )
        done = run(tmp_path, shop(openapi={"file": "api.yaml"}))
        with pytest.raises(BlockingIOError):
            other.accept()
    assert done.code == 0, done.output
    assert "200" in kinds(done)["GET /pets/{id}"]["statuses"]
    assert kinds(done)["GET /report"]["left_out"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("openapi", "said"),
    [
        ("/pets", "found no OpenAPI spec with paths at http://127.0.0.1:"),
        ("/broken", "could not get the spec"),
        ({"file": "missing.yaml"}, "cannot read the spec"),
        ({"path": "/openapi.json", "exclude": "/admin/*"}, 'no operation matches "/admin/*"'),
    ],
)
def test_a_spec_that_cannot_be_used_is_an_error_that_says_why(tmp_path, openapi, said):
    done = run(tmp_path, shop(openapi=openapi))
    assert (done.code, said in done.workload["reason"]) == (3, True), done.output


def test_a_signal_does_not_cut_a_long_tally_short(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        step = OrderedStep("", "GET", [f"http://127.0.0.1:{server.getsockname()[1]}"])
        order = Order([OrderedRequest([step])], None, 1, 1, 1, 0, 1, 1, openapi={"file": "/" + "x" * 300_000})
        (tmp_path / "order").write_text(json.dumps(asdict(order)))
        command = [sys.executable, "-u", "-m", "harness.load", tmp_path / "order"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as load:
            wait_for(
                lambda: int.from_bytes(fcntl.ioctl(load.stdout, termios.FIONREAD, bytes(4)), sys.byteorder) > 30_000
            )
            load.send_signal(RELEASE)
            wait_for(lambda: "ShdPnd:\t0000000000000000" in Path(f"/proc/{load.pid}/status").read_text())
            assert b"x" * 300_000 in load.communicate()[0]


def test_keys_and_options_that_do_not_fit_are_refused(tmp_path):
    outcome = invoke("validate", write_scenario(tmp_path, shop(openapi="openapi.json", method="POST")))
    assert outcome.code == 2
    assert "give a path on the server" in outcome.err
    assert "the spec says what is sent" in outcome.err
    assert "belongs to --openapi" in invoke("watch", "--load", "http://127.0.0.1:1", "--writes", "--", "true").err
