import random
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness.diagnosis.narrowing import CONNECTION, SECOND, Left, Narrowing, Variant
from harness.diagnosis.requests import _clearest
from harness.load.curl import curl_line
from harness.load.order import OrderedRequest, OrderedStep
from harness.model.result import ProcessResult
from harness.model.verdict import CheckResult
from tests.support.cli import HARNESS, Run, write_scenario

API = str(Path(__file__).parents[1] / "support/api.py")
SIZE, TOTALS = 50_000, {SECOND: 60, CONNECTION: 2000}


def causes_in_a_model(each_time, per_second=0, per_connection=0, seed=0, passing=0, swing=6000, sent=None):
    """Of 200 operations, by arithmetic and noise in place of a server."""
    ways = (("plain", "200", 80), ("plain", "404", 80), ("hang_up", "", 20))
    variants = [
        Variant(("load", f"op{number}"), 3 * number + index, manner, times, status)
        for number in range(200)
        for index, (manner, status, times) in enumerate(ways)
    ]
    noise, bursts, errors = random.Random(seed), [], [0]

    def send(burst, connects):
        bursts.append(burst)
        counts = Counter(
            {SECOND: 0.3 + sum(burst.values()) / 600, CONNECTION: sum(burst.values()) if connects else bool(burst)}
        )
        for variant, count in burst.items():
            counts.update({variant.unit: count, variant.status: count})
            if sent is not None:
                sent[variant.kind[1], variant.status] += count
        errors.append(noise.gauss(0, swing) + 10 * swing * (noise.random() < 0.02))  # a job in the background
        gain = sum(count * each_time(each) for each, count in burst.items()) + errors[-1] - errors[-2]
        gain += passing * counts["hang-up"]  # in the search alone
        return Left(gain + per_second * counts[SECOND] + per_connection * counts[CONNECTION], counts)

    growth = sum(each.times * each_time(each) for each in variants) + per_second * 60 + per_connection * 2000
    (narrowing := Narrowing(send, variants, growth or 4e6, TOTALS, 64_000)).run()
    assert sum(amount for cause, amount in narrowing.amounts() if not cause.guilty) <= growth
    assert len(bursts) < (400 if per_second else 260)
    return {
        (cause.unit, *((each.kind[1], each.status) for each in cause.guilty)): pytest.approx(cause.each, rel=0.2)
        for cause, _ in narrowing.amounts()
    }


@pytest.mark.parametrize("seed", range(5))
def test_it_finds_two_leaks_among_two_hundred_operations(seed):
    guilty = {("op13", "404"), ("op150", "")}
    found = causes_in_a_model(lambda each: SIZE * ((each.kind[1], each.status) in guilty), seed=seed)
    assert found == {("request", ("op13", "404")): SIZE, ("hang-up", ("op150", "")): SIZE}


def test_no_operation_is_blamed_for_what_all_keep_or_for_noise():
    assert causes_in_a_model(lambda each: SIZE * (each.status == "404")) == {("404",): SIZE}
    assert causes_in_a_model(lambda each: SIZE * (each.manner == "hang_up")) == {("hang-up",): SIZE}
    assert causes_in_a_model(lambda _: 0, per_connection=SIZE) == {(CONNECTION,): SIZE}
    assert causes_in_a_model(lambda _: 0, per_second=10 * SIZE) == {(SECOND,): 10 * SIZE}
    assert causes_in_a_model(lambda _: 0) == {}


@pytest.mark.parametrize("seed", range(10))
def test_readings_that_swing_by_more_than_a_small_burst_leaves_hide_no_cause(seed):
    def found(*arguments, **more):
        return causes_in_a_model(*arguments, **more, seed=seed, swing=200_000)

    assert found(lambda each: SIZE * ((each.kind[1], each.status) == ("op13", "404"))) == {
        ("request", ("op13", "404")): SIZE
    }
    assert found(lambda _: 0, per_second=10 * SIZE) == {(SECOND,): 10 * SIZE}
    assert found(lambda _: 0) == {}


@pytest.mark.parametrize("seed", range(5))
def test_a_suspect_is_sent_no_more_than_it_takes_since_the_server_keeps_what_it_leaks(seed):
    sent = Counter()
    guilty = ("op150", "")
    found = causes_in_a_model(
        lambda each: 10 * SIZE * ((each.kind[1], each.status) == guilty), seed=seed, swing=200_000, sent=sent
    )
    assert found == {("hang-up", guilty): 10 * SIZE}
    assert sent[guilty] < 130


def test_no_general_cause_is_named_where_one_request_explains_all_of_the_growth():
    found = causes_in_a_model(lambda each: SIZE * ((each.kind[1], each.status) == ("op13", "404")), passing=15_000)
    assert found == {("request", ("op13", "404")): SIZE}


@pytest.mark.parametrize(
    ("status", "rate", "read"),
    [("inconclusive", 587, "heap"), ("inconclusive", 90, "memory"), ("pass", 587, "memory"), ("fail", 587, "memory")],
)
def test_the_search_reads_the_live_heap_where_that_rose_as_resident_memory_did(status, rate, read):
    memory = CheckResult(resource="memory", rule="growth", status="fail", message="", rate_per_request=709)
    heap = CheckResult(resource="heap", rule="growth", status=status, message="", rate_per_request=rate)
    assert _clearest(ProcessResult(name="s", role="server", checks=[memory, heap]), memory).resource == read


def test_a_curl_line_keeps_any_text_as_text():
    body = "it's $(touch x) `id`\n100%\\"
    line = curl_line(OrderedRequest([OrderedStep("", "POST", ["http://h/a?b=1&c=;"], messages=[[body]])]))
    shown = subprocess.run(["sh", "-c", f'curl() {{ echo "$@"; cat; }}; {line}'], capture_output=True, text=True)
    assert shown.stdout == f"-X POST http://h/a?b=1&c=; --data-binary @-\n{body}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("leaks", "expected"),
    [
        (
            ["404", "hang-up"],
            [r"GET /pets/\{id\} keeps (49|5\d)\S* KB each time it answers 404", "GET /report keeps .* client hangs up"],
        ),
        (["connection"], [r"Each new connection keeps (49|5\d)\S* KB"]),
        (["clock"], ["It keeps .* a second, also while no request is sent"]),
    ],
)
def test_diagnose_says_what_a_real_leak_follows(tmp_path, leaks, expected):
    command = ["${{ python }}", API, "${{ ports.web }}", "20", "quiet", *leaks]
    load = {"url": "http://127.0.0.1:${{ ports.web }}", "openapi": "/openapi.json", "rate": "200/s"}
    servers = [{"name": "shop", "command": command, "ready": {"tcp": "${{ ports.web }}"}}]
    scenario = write_scenario(
        tmp_path, {"duration": "12s", "servers": servers, "clients": [{"name": "c", "http": load}]}
    )
    words = [*HARNESS, "run", scenario, "--diagnose", "--out", tmp_path / "out"]
    said = " ".join(subprocess.run(words, capture_output=True, text=True, timeout=280).stdout.split())
    blamed = [each for each in Run(tmp_path / "out").process("shop")["findings"] if each["kind"] == "request"]
    assert len(blamed) == len(expected), blamed
    assert "Why: api.KEPT, a list of your code" in said
    for pattern, finding in zip(expected, blamed, strict=True):
        assert re.search(f"Request: {pattern}", said), said
        assert finding["interval"][0] <= finding["each"] <= finding["interval"][1]
        assert not finding["where"].startswith("GET") or finding["command"] in said
