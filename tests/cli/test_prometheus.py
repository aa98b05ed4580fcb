"""`harness analyze --prometheus`, against a real server that wants a login and refuses large answers."""

import gzip
import json
import socket
import ssl
import threading
import time
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.request import Request, urlopen

import pytest
import trustme

from harness.importers import prometheus_server
from tests.support.invoke import invoke
from tests.support.mail import mail_server
from tests.support.prometheus import PASSWORD, USER, prometheus

HOUR, DAY = 3600, 86400
NOW = int(time.time())
TIMES = range(NOW - 3 * DAY, NOW, 120)
LATELY = TIMES[-900:]
RSS = "process_resident_memory_bytes"
IN_DOCKER, IN_A_POD = '{id="/docker/4f2a",name="till",instance="host:8080"}', '{pod="db.eu-0",container="db"}'


def started(moment):
    """Each process is restarted daily."""
    return moment - (moment - TIMES[0]) % DAY


def samples():
    for job, leak in (("api", 5e6 / HOUR), ("web", 0)):
        for replica in (1, 2):
            labels = f'{{job="{job}",instance="{job}-{replica}:80"}}'
            yield from ((RSS + labels, each, 2e8 + leak * (each - started(each)) + each % 7 * 4096) for each in TIMES)
    for job in ("api", "web"):
        for replica in (1, 2):
            labels = f'{{job="{job}",instance="{job}-{replica}:80"}}'
            yield from ((f"process_start_time_seconds{labels}", each, started(each) - 20) for each in TIMES)
    for pod, period in (("restarted-0", DAY), ("collected-0", 1200)):
        series = f'container_memory_rss{{pod="{pod}"}}'
        yield from ((series, each, 2e8 + 1.2e8 * ((each - TIMES[0]) % period) / period) for each in TIMES)
    for day, suffix in enumerate(["7c9d5b6f4-x2x9k", "55f8bd7c6-bq4zt", "6d4b9c8f7-m2wvp"]):
        series = f'container_memory_working_set_bytes{{namespace="shop",pod="cart-{suffix}",container="app"}}'
        times = [each for each in TIMES if (each - TIMES[0]) // DAY == day]
        yield from ((series, each, 3e8 + 5e6 / HOUR * (each - times[0])) for each in times)
    yield from restarted_daily('app_memory_bytes{instance="tells-no-start:80"}')
    yield from restarted_daily(f"container_memory_usage_bytes{IN_DOCKER}")
    yield from restarted_daily(f"container_memory_usage_bytes{IN_A_POD}", leak=1e6)
    yield from ((f"container_start_time_seconds{IN_DOCKER}", each, TIMES[0] - 20) for each in TIMES)  # its creation
    yield from ((f"container_start_time_seconds{IN_A_POD}", each, started(each) - 20) for each in TIMES)
    yield from counted_restarts()
    for name, until in (("stale", NOW - DAY), ("fresh", NOW)):
        yield from ((f'up_bytes{{job="a",instance="{name}"}}', each, 3e8) for each in LATELY if each < until)
    yield from (('jvm_gc_live_data_size_bytes{job="a"}', each, 0) for each in LATELY)
    yield from (('jvm_memory_used_bytes{job="a"}', each, crash_loop(each)) for each in LATELY)
    for number in range(1100):  # the rest of the cluster
        yield f'container_start_time_seconds{{pod="job-{number}"}}', TIMES[5], TIMES[4]


def crash_loop(moment, period=3000):
    return 2e8 + 1.8e9 * (moment % period) / period


def counted_restarts():
    """The memory of each is a sawtooth. Those named `loop` are restarted at each fall, and the others never."""
    for metric, labels, counter in (
        ("container_memory_in_docker_bytes", 'id="/docker/{0}",name="{0}"', "container_cpu_usage_seconds_total"),
        ("in_a_pod_bytes", 'pod="{0}-0",instance="{1}"', "kube_pod_container_status_restarts_total"),
        ("on_a_host_bytes", 'job="{0}",instance="{0}:80"', "process_cpu_seconds_total"),
    ):
        for name in ("loop", "calm"):
            series = f"{metric}{{{labels.format(name, 'app')}}}"
            yield from ((series, each, crash_loop(each)) for each in LATELY[-300:])
        for name in ("loop", "calm"):
            series, period = f"{counter}{{{labels.format(name, 'state')}}}", 3000 if name == "loop" else 2 * NOW
            for each in LATELY[-300:]:
                yield series, each + 7, each // period if "restarts" in counter else each % period


def restarted_daily(series, leak=5e6):
    return ((series, each, 2e8 + leak * (each - started(each)) / HOUR) for each in TIMES)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with prometheus(tmp_path_factory.mktemp("prometheus"), samples(), "--query.max-samples=600", login=True) as url:
        yield url


@pytest.fixture
def analyze(url, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_PROMETHEUS_USER", USER)
    monkeypatch.setenv("HARNESS_PROMETHEUS_PASSWORD", PASSWORD)
    folders = (tmp_path / f"run-{number}" for number in range(9))

    def run(query, *options, at=url):
        done = invoke(
            "analyze", "--prometheus", at, "--query", query, "--since", "4d", *options, "--json", "--out", next(folders)
        )
        return done.code, json.loads(done.out) if done.out else done.err

    return run


def test_each_restart_is_a_life_and_replicas_are_one_workload(analyze, tmp_path):
    code, result = analyze(RSS)
    api, web = result["workloads"]
    assert (code, api["name"], api["status"], web["name"], web["status"]) == (1, "api", "fail", "web", "pass")
    assert [each["name"] for each in api["processes"]] == [
        f"api/api-{r}:80 (life {n})" for r in (1, 2) for n in (1, 2, 3)
    ]
    assert [each["stats"]["memory"]["count"] for each in api["processes"]] == [DAY // 120] * 6, "each raw sample, once"
    assert api["processes"][0]["checks"][0]["value"] == pytest.approx(5e6 / HOUR, rel=0.02)
    assert not any(PASSWORD.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_the_history_follows_a_deployment_through_its_pods_and_the_mail_goes_out(analyze, tmp_path, monkeypatch):
    query, options = (
        'container_memory_working_set_bytes{namespace="shop"}',
        ["--history", tmp_path / "history", "--email"],
    )
    with mail_server(tmp_path) as inbox:
        for name, value in inbox.environment.items():
            monkeypatch.setenv(name, value)
        analyze(query, *options, "--since", "20h")
        code, result = analyze(query, *options)
        assert analyze("no_such_metric", *options)[0] == 3
    (cart,) = result["workloads"]
    assert (code, cart["name"], len(cart["processes"])) == (1, "shop/cart/app", 3)
    assert "page cache" in cart["processes"][0]["notes"][0]
    news = [(each["Subject"].split()[0], each["Subject"].partition(" - ")[2]) for each in inbox.messages]
    assert [(verdict, told.partition(", ")[2][:5]) for verdict, told in news] == [
        ("[FAIL]", "new i"),
        ("[FAIL]", "since"),
        ("[ERROR]", ""),
    ]


def test_where_nothing_tells_of_restarts_a_sawtooth_is_taken_for_them_unless_it_is_a_heaps(analyze):
    _, result = analyze("container_memory_rss", "--since", "30h", "--column", "collected-0")
    ((status, names),) = [(each["status"], [one["name"] for one in each["processes"]]) for each in result["workloads"]]
    assert (status, len(names), "(lives 1 to 4" in names[0]) == ("fail", 50, True)
    assert analyze("container_memory_rss", "--since", "5h", "--column", "collected-0", "--series", "none")[0] == 0
    assert analyze("jvm_memory_used_bytes", "--since", "10h")[0] == 0


@pytest.mark.parametrize("query", ["container_memory_in_docker_bytes", "in_a_pod_bytes", "on_a_host_bytes"])
def test_a_counter_tells_a_crash_loop_from_a_sawtooth(analyze, query):
    _, result = analyze(query, "--since", "5h")
    calm, loop = result["workloads"]
    assert (calm["status"], len(calm["processes"]), loop["status"]) == ("pass", 1, "fail")
    assert {each["stats"]["memory"]["count"] for each in loop["processes"][1:-1]} == {3000 // 120}
    assert "is taken for one" not in result["description"]


def test_a_series_that_ended_with_no_successor_or_has_only_zeros_is_no_pass(analyze):
    code, result = analyze("up_bytes", "--since", "30h")
    (workload,) = result["workloads"]
    assert (code, [each["status"] for each in workload["processes"]]) == (3, ["pass", "error"])
    assert "no sample of the memory for the last 1 d" in workload["reason"]
    assert "over the first 5 h 5" in analyze('up_bytes{instance="stale"}', "--since", "30h")[1]["description"]
    code, result = analyze("jvm_gc_live_data_size_bytes", "--since", "5h")
    assert code == 3 and "Every sample is 0" in result["workloads"][0]["processes"][0]["checks"][0]["message"]


@pytest.mark.parametrize(
    ("query", "is_guessed"),
    [
        ("app_memory_bytes", True),  # though the server has the start times of other processes
        (f"container_memory_usage_bytes{IN_DOCKER}", True),
        (f"container_memory_usage_bytes{IN_A_POD}", False),  # among more starts than a query may give
    ],
)
def test_restarts_are_found_for_each_series_by_what_is_known_of_it(analyze, query, is_guessed):
    code, result = analyze(query)
    assert (code, len(result["workloads"][0]["processes"])) == (1, 3)
    assert ("is taken for one" in result["description"]) == is_guessed


def test_an_expression_is_read_step_by_step(analyze):
    code, result = analyze(f'max by (instance) ({RSS}{{job="api"}})', "--since", "30h")
    assert (code, len(result["workloads"][0]["processes"])) == (1, 4)
    assert "a value every 1 min" in result["description"]


@pytest.mark.parametrize(
    ("query", "words"),
    [("nothing", "nothing was tested"), (f'{RSS}{{job="x"}}', "nothing was tested"), ("sum(", "parse error")],
)
def test_an_answer_without_samples_is_an_error(analyze, query, words):
    code, result = analyze(query)
    assert (code, result["status"], words in result["reason"]) == (3, "error", True)


def test_a_refused_login_and_a_server_that_is_down_are_errors(analyze, monkeypatch):
    monkeypatch.setenv("HARNESS_PROMETHEUS_PASSWORD", "wrong")
    assert "answered 401. Check HARNESS_PROMETHEUS" in analyze(RSS)[1]["reason"]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        code, result = analyze(RSS, at=f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert (code, "Connection refused" in result["reason"]) == (3, True)


@contextmanager
def gateway(url, needs=None, change=lambda body: body, context=None):
    """The address of a server in front of the real one, which needs those headers and changes each answer."""

    class Gateway(BaseHTTPRequestHandler):
        def do_GET(self):
            if any(self.headers[name] != value for name, value in (needs or {}).items()):
                return self.send_error(401 if "X-Scope-OrgID" in needs else 403)
            login = {"Authorization": "Basic " + b64encode(f"{USER}:{PASSWORD}".encode()).decode()}
            with urlopen(Request(url + self.path.removeprefix("/tenant"), headers=login)) as answer:
                body = gzip.compress(change(answer.read()), 1)
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + body)

    with HTTPServer(("127.0.0.1", 0), Gateway) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}/tenant/"
        finally:
            server.shutdown()


def ask(analyze, at):
    return analyze("app_memory_bytes", "--since", "5h", at=at)[1]


def test_a_gateway_with_a_private_certificate_and_a_bearer_token(analyze, url, tmp_path, monkeypatch):
    """Prometheus itself knows no tokens."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with gateway(url, {"Authorization": "Bearer a.b-c"}, context=context) as at:
        assert "set SSL_CERT_FILE" in ask(analyze, at)["reason"]
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        assert "answered 403" in ask(analyze, at)["reason"]
        monkeypatch.setenv("HARNESS_PROMETHEUS_TOKEN", "a.b-c\n")
        assert ask(analyze, at)["status"] == "fail"


def test_a_server_that_wants_a_tenant_as_mimir_does(analyze, url, monkeypatch):
    with gateway(url, {"X-Scope-OrgID": "shop|till"}) as at:
        assert "set HARNESS_PROMETHEUS_TENANT" in ask(analyze, at)["reason"]
        monkeypatch.setenv("HARNESS_PROMETHEUS_TENANT", "shop\r\nX-Other: 1")
        assert "Set it to the tenant alone" in ask(analyze, at)
        monkeypatch.setenv("HARNESS_PROMETHEUS_TENANT", "shop|till")
        assert ask(analyze, at)["status"] == "fail"


@pytest.mark.parametrize(("is_partial", "status"), [(False, "fail"), (True, "error")])
def test_a_partial_answer_as_victoriametrics_marks_it_is_not_judged(analyze, url, is_partial, status):
    with gateway(url, change=lambda body: json.dumps(json.loads(body) | {"isPartial": is_partial}).encode()) as at:
        result = ask(analyze, at)
    assert (result["status"], "partial answer" in (result["reason"] or "")) == (status, is_partial)


@pytest.mark.parametrize(
    ("warning", "status"), [("No StoreAPIs matched", "inconclusive"), ("PromQL warning: odd quantile", "pass")]
)
def test_a_partial_answer_as_thanos_marks_it_is_no_pass(analyze, url, warning, status):
    with gateway(url, change=lambda body: json.dumps(json.loads(body) | {"warnings": [warning]}).encode()) as at:
        result = analyze("up_bytes", "--since", "5h", at=at)[1]
    (check,) = result["workloads"][0]["processes"][0]["checks"]
    assert (result["status"], warning in check["message"]) == (status, status != "pass")


def test_an_answer_that_unpacks_to_too_much_is_asked_for_in_pieces_or_refused(analyze, url, monkeypatch):
    monkeypatch.setattr(prometheus_server, "_MOST_ANSWER_BYTES", 600)
    with gateway(url) as at:
        assert ask(analyze, at)["status"] == "fail"
    with gateway(url, change=lambda body: body + b" " * 600) as at:
        assert "over the limit" in ask(analyze, at)["reason"]


def test_credentials_in_the_address_are_refused_and_not_repeated(analyze, url):
    code, message = analyze(RSS, at=url.replace("//", f"//{USER}:{PASSWORD}@"))
    assert (code, "HARNESS_PROMETHEUS_PASSWORD" in message, PASSWORD in message) == (2, True, False)
