"""The `http:` client, `work:` and `gauges:`, against a real server."""

import json
import os
import pwd
import re
import socket
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support import cli

SHOP = str(Path(cli.__file__).with_name("shop.py"))
URL = "http://127.0.0.1:${{ ports.web }}"
METRICS = f"{URL}/metrics"


def shop(**settings):
    command = ["${{ python }}", "-S", SHOP, "${{ ports.web }}"]
    return {"name": "shop", "command": command, "ready": {"tcp": "${{ ports.web }}"}, **settings}


def under_load(folder, http, server=None, options=(), env=None, **settings):
    workload = {"servers": [server or shop(checks=cli.LOOSE)], "clients": [{"name": "load", "http": http}], **settings}
    return cli.run(folder, workload, options=options, env=env)


def received(run):
    return list(map(json.loads, (run.folder / "work/artifacts/requests.jsonl").read_text().splitlines()))


def test_a_leak_is_given_by_the_request_and_diagnosed_by_its_request(tmp_path):
    requests = [
        {"name": "item", "path": "/item/${{ key }}", "weight": 3},
        {"name": "order", "path": "/orders", "json": {}},
    ]
    http = {"url": URL, "rate": "200/s", "concurrency": 2, "requests": requests}
    run = under_load(tmp_path, http, shop(), ["--diagnose"], duration="4s")
    check = run.check("memory", "growth")
    assert run.code == 1 and check["per"] == "request" and run.workload["work"]["failed"] == 0
    assert check["value"] == check["rate_per_request"] == pytest.approx(5000, rel=0.15)
    (blamed,) = [finding for finding in run.process()["findings"] if finding["kind"] == "request"]
    assert blamed["where"] == "order" and blamed["message"] in run.output
    assert re.fullmatch(
        r"order \(POST /orders\) keeps (1[89]|2[012])(\.\d)? KB a request, give or take .*", blamed["message"]
    )
    assert "requests a second" in (run.folder / "index.html").read_text()
    assert [each["is_http_client"] for each in run.workload["processes"]] == [False, True]


@pytest.mark.parametrize(
    ("path", "limit", "status"),
    [("/", "on", "pass"), ("/orders", "40KB/request", "pass"), ("/orders", "10KB/request", "fail")],
)
def test_a_pass_has_a_bound_by_the_request_and_a_limit_can_be_one(tmp_path, path, limit, status):
    server = shop(checks={"memory": {"growth": limit}})
    check = under_load(tmp_path, {"url": URL + path, "rate": "150/s"}, server, duration="3s").check("memory", "growth")
    assert (check["status"], check["per"]) == (status, "request")
    assert status == "fail" or (
        check["at_most"] > 0 and "at most" in check["message"] and "a request" in check["message"]
    )


def test_requests_are_sent_as_written_in_rounds_and_past_a_proxy(tmp_path):
    (tmp_path / "body.txt").write_text("from a file")
    (tmp_path / "scenario.yaml").write_text(f"""
workloads:
  - name: work
    rounds: 2
    servers: [{json.dumps(shop(checks=cli.LOOSE))}]
    clients:
      - name: load
        replicas: 2
        http:
          url: {URL}/
          count: 12
          keys: 4
          concurrency: 1
          keep_alive: false
          hang_up: 0%
          headers: {{x-token: "${{{{ env.TOKEN }}}}"}}
          requests:
            - {{path: "/item/${{{{ key }}}}?q=a b&é", weight: 3}}
            - {{path: /text, method: put, body: "n=${{{{ n }}}}"}}
            - {{path: /file, file: body.txt}}
            - path: /json
              json:
                id: ${{{{ n }}}}
                tags: ["7", 7, true, null, 'say "hi"']
""")
    env = {"TOKEN": "open-sesame", "http_proxy": "http://127.0.0.1:9", "no_proxy": ""}
    run = cli.Run(
        tmp_path / "out", cli.harness("run", tmp_path / "scenario.yaml", "--out", tmp_path / "out", env=env).returncode
    )
    assert (run.code, run.workload["work"]) == (0, {"done": 48, "failed": 0})
    sent = received(run)
    by_path = {path: [each for each in sent if each["path"] == path] for path in ("/text", "/file", "/json")}
    items = Counter(each["path"] for each in sent if each["method"] == "GET")
    assert set(items) == {f"/item/{key}?q=a%20b&%C3%A9" for key in range(4)} and items.total() == 24
    assert {(each["method"], each["body"]) for each in by_path["/file"]} == {("POST", "from a file")}
    documents = [json.loads(each["body"]) for each in by_path["/json"]]
    assert documents[0]["tags"] == ["7", 7, True, None, 'say "hi"']
    numbers = [each["id"] for each in documents] + [int(each["body"][2:]) for each in by_path["/text"]]
    assert len(set(numbers)) == 16 and by_path["/json"][0]["headers"]["Content-Type"] == "application/json"
    assert {each["headers"]["X-Token"] for each in sent} == {"open-sesame"} and len(
        {each["port"] for each in sent}
    ) > 24
    assert "open-sesame" not in (run.folder / "result.json").read_text()


@pytest.mark.parametrize(
    ("url", "words"),
    [(f"{URL}/missing", "GET /missing got HTTP 404"), ("http://127.0.0.1:${{ ports.no }}", "could not connect")],
)
def test_a_load_that_cannot_work_ends_the_workload_at_once(tmp_path, url, words):
    run = under_load(tmp_path, url, duration="1h")
    assert run.code == 3 and words in run.workload["reason"] and "none succeeded" in run.workload["reason"]


@pytest.mark.parametrize(("settings", "code"), [({}, 3), ({"max_failed": "25%"}, 0), ({"status": [200, 404]}, 0)])
def test_more_than_max_failed_is_an_error_with_the_commonest_failure(tmp_path, settings, code):
    run = under_load(tmp_path, {"url": f"{URL}/flaky", "count": 100, "concurrency": 1, "hang_up": "0%", **settings})
    assert run.code == code and ("status" in settings or "GET /flaky got HTTP 404" in run.output)
    assert run.workload["work"]["failed"] == (0 if "status" in settings else 20)


def test_a_rate_that_was_not_reached_is_reported(tmp_path):
    run = under_load(tmp_path, {"url": f"{URL}/slow", "rate": "100/s", "concurrency": 1, "count": 8})
    assert run.code == 0 and "of the 100 requests a second that were asked for" in run.output


def test_an_endless_load_ends_with_the_other_clients(tmp_path):
    waits = cli.client(
        'while not os.path.getsize(os.environ["HARNESS_ARTIFACTS"] + "/requests.jsonl"): time.sleep(0.05)'
    )
    run = cli.run(tmp_path, {"servers": [shop(checks="off")], "clients": [{"name": "load", "http": URL}, waits]})
    assert run.code == 0 and run.workload["work"]["done"] > 0


def test_watch_with_load_is_a_whole_test(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = ["--load", f"http://127.0.0.1:{port}/item/${{{{ n }}}}", "--duration", "3s", "--interval", "0.05s"]
    done = cli.harness("watch", *options, "--out", tmp_path / "out", "--", sys.executable, SHOP, port)
    assert done.returncode == 0 and "a request" in done.stderr and len(cli.Run(tmp_path / "out").column("work")) > 15


@pytest.mark.parametrize(
    ("code", "work", "done"),
    [
        ("for total in ('5', '1,200', '3'): print('sent', total)", {"marker": r"sent ([\d,]+)"}, 1203),
        ("print('ok\\nok\\nbad\\nok', end='')", {"marker": "ok"}, 3),
        ("print('500 requests, 2 bad')", {"marker": r"(\d+) requests", "failed": r"(\d+) bad"}, 498),
        ("print('500 requests, 20 bad')", {"marker": r"(\d+) requests", "failed": r"(\d+) bad"}, "20 of 500"),
        ("print('sent 0')", {"marker": r"sent (\d+)"}, "did no work"),
    ],
)
def test_work_is_counted_from_a_clients_output(tmp_path, code, work, done):
    run = cli.run(tmp_path, {"clients": [cli.client(code, work=work)]})
    if isinstance(done, str):
        assert run.code == 3 and done in run.workload["reason"]
    else:
        assert (run.code, run.workload["work"]["done"]) == (0, done)


FETCH = """
from urllib.request import ProxyHandler, build_opener
for turn in range(400):
    build_opener(ProxyHandler({})).open(sys.argv[1]).read()
    time.sleep(0.01)
"""


def test_work_is_counted_from_a_counter_that_resets(tmp_path):
    work = {"url": METRICS, "metric": "served_total"}
    own = {"name": "own", "command": cli.python(FETCH, f"{URL}/orders"), "work": work, "checks": "off"}
    run = cli.run(tmp_path, {"servers": [shop()], "clients": [own]})
    # What came between the last reading and a reset is lost.
    assert 280 < run.workload["work"]["done"] <= 400 and run.check("memory", "growth")["rate_per_request"] > 15_000


def test_gauges_are_judged_drawn_and_kept_like_any_resource(tmp_path):
    gauges = {
        "sessions": {"url": METRICS, "metric": 'sessions{kind="user"}'},
        "cache": {"url": METRICS, "metric": "level_bytes", "unit": "KB"},
        "queue": {"command": "echo used:12", "unit": "B"},
    }
    server = shop(gauges=gauges, checks={"memory": "off", "gauges": {"queue": {"peak": "10B"}}})
    history = ["--history", tmp_path / "history.sqlite"]
    run = under_load(tmp_path, {"url": f"{URL}/orders", "rate": "50/s"}, server, history, duration="5s")
    assert run.check("sessions", "growth")["rate_per_request"] == pytest.approx(1, rel=0.15)
    assert [run.check(*key)["status"] for key in (("sessions", "growth"), ("cache", "growth"), ("queue", "peak"))] == [
        "fail",
        "pass",
        "fail",
    ]
    assert run.process()["stats"]["cache"]["max"] == 1e9 and "12 B" in run.check("queue", "peak")["message"]
    assert all(f"<figcaption>{name}" in (run.folder / "index.html").read_text() for name in ("Sessions", "Cache"))
    assert "1 GB" in cli.harness("history", history[1]).stdout
    again = cli.harness("analyze", run.folder / run.process()["samples"], "--out", tmp_path / "again")
    assert "growth of sessions" in again.stdout


def test_a_gauge_that_is_never_there_is_an_error_with_the_near_names(tmp_path):
    server = shop(gauges={"session": {"url": METRICS}}, checks=cli.LOOSE)
    run = under_load(tmp_path, {"url": URL, "rate": "50/s"}, server, duration="2s")
    assert run.code == 3 and "has no session; it has sessions" in run.workload["reason"]


def test_a_gauge_that_hangs_delays_no_sample(tmp_path):
    """The client ends only once it has been sampled several times, and the gauge answers never."""
    run = cli.run(tmp_path, {"clients": [cli.client("measured(10)", gauges={"stuck": {"command": "sleep 60"}})]})
    assert len(run.column("memory_bytes")) > 10 and run.column("gauge:stuck") == []
    assert run.code == 3 and "did not answer in time" in run.workload["reason"]


def test_files_prepare_and_own_ports(tmp_path):
    (tmp_path / "conf.in").write_bytes(b"\xef\xbb\xbfport=${{ own_ports.api }}\r\n$host\r\n")
    serve = f'exec ${{{{ python }}}} {SHOP} "$(sed -n s/port=//p ${{{{ workdir }}}}/conf/${{{{ replica }}}})"'
    server = shop(command=serve, shell=True, replicas=2, checks=cli.LOOSE, ready={"tcp": "${{ own_ports.api }}"})
    server |= {
        "files": {"conf/${{ replica }}": "conf.in"},
        "prepare": ["cat ${{ workdir }}/conf/${{ replica }} >> prepared"],
    }
    run = cli.run(tmp_path, {"servers": [server], "clients": [cli.client("assert os.path.exists('prepared')")]})
    first, rest, second, _ = (tmp_path / "prepared").read_bytes().split(b"\n")[:4]
    assert run.code == 0 and first != second and first.startswith(b"port=") and rest == b"$host"


def test_a_readiness_error_shows_the_address_that_was_tried(tmp_path):
    server = cli.server(
        "print(sys.argv[1])", ready={"http": "http://me:hush@127.0.0.1:${{ ports.web }}/up", "timeout": "1s"}
    )
    server["command"].append("${{ ports.web }}")
    run = cli.run(tmp_path, {"duration": "1m", "servers": [server]})
    assert f"http://127.0.0.1:{run.log().strip()}/up" in run.workload["reason"]


def test_another_user_can_use_the_scratch_folder_and_only_root_may_ask_for_one(tmp_path):
    script = "cd ${{ workdir }} && id -un > who && cp who again && cat again && sleep 1"
    client = {"name": "c", "command": script, "shell": True, "user": "nobody", "cwd": "/", "checks": cli.LOOSE}
    run = cli.run(tmp_path, {"setup": [{"command": "touch ${{ workdir }}/who", "user": "nobody"}], "clients": [client]})
    if os.geteuid():
        assert run.code == 2 and "only root" in run.output
    else:
        assert (run.code, run.log().strip()) == (0, pwd.getpwnam("nobody").pw_name)


def test_the_load_waits_for_its_last_answers_and_does_not_hang_up(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import select, socket, sys\n"
        "listener = socket.create_server(('127.0.0.1', int(sys.argv[1])))\n"
        "for _ in range(1000):\n"
        "    with listener.accept()[0] as client:\n"
        "        if client.recv(9999):\n"
        "            has_left = select.select([client], [], [], 0.05)[0]\n"
        "            print('hung up' if has_left else 'waited', flush=True)\n"
        "            client.sendall(b'HTTP/1.0 200 OK\\r\\n\\r\\n')\n"
    )
    server = {"name": "s", "command": "${{ python }} -S slow.py ${{ ports.web }}", "checks": cli.LOOSE}
    load = {"name": "load", "http": {"url": "http://127.0.0.1:${{ ports.web }}/", "concurrency": 1, "hang_up": "0%"}}
    run = cli.run(tmp_path, {"duration": "4s", "servers": [server], "clients": [load]})
    (log,) = run.folder.glob("*/s.log")
    assert set(log.read_text().splitlines()) == {"waited"}
