"""`harness analyze --prometheus`, against a real server that wants a login and refuses large answers."""

import json
import socket
import time

import pytest

from tests.support.invoke import invoke
from tests.support.mail import mail_server
from tests.support.prometheus import PASSWORD, USER, prometheus

HOUR, DAY = 3600, 86400
NOW = int(time.time())
TIMES = range(NOW - 3 * DAY, NOW, 120)
RSS = "process_resident_memory_bytes"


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
    assert "page cache" in cart["processes"][0]["notes"][0] and "container_start_time_seconds" in result["notes"][0]
    news = [(each["Subject"].split()[0], each["Subject"].partition(" - ")[2]) for each in inbox.messages]
    assert news == [("[FAIL]", "1 new"), ("[FAIL]", "1 still failing"), ("[ERROR]", "")]


def test_without_start_times_a_daily_fall_is_a_restart_and_a_frequent_one_is_not(analyze):
    _, result = analyze("container_memory_rss")
    found = {each["name"]: (each["status"], len(each["processes"])) for each in result["workloads"]}
    assert found == {"restarted": ("fail", 3), "collected": ("pass", 1)}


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


def test_credentials_in_the_address_are_refused_and_not_repeated(analyze, url):
    code, message = analyze(RSS, at=url.replace("//", f"//{USER}:{PASSWORD}@"))
    assert (code, "HARNESS_PROMETHEUS_PASSWORD" in message, PASSWORD in message) == (2, True, False)
