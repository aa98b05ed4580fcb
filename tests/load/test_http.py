"""Connections, hang-ups and aiohttp's own limits and errors, as a real server sees them."""

import asyncio
import ssl
from base64 import b64encode
from collections import Counter
from contextlib import suppress

import pytest
import trustme
from aiohttp import web

from harness.load import http
from tests.support.loading import answering, send

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n"
HOST = "127.0.0.1:${{ ports.web }}"


class Plain:
    """It keeps each connection open, and drops every so-manieth request."""

    def __init__(self, headers=b"", drops=0):
        self.headers, self.drops, self.requests, self.uses = headers, drops, [], Counter()

    async def __call__(self, reader, writer):
        with suppress(OSError):
            while request := await reader.read(1 << 16):
                self.requests.append(request)
                self.uses[writer] += 1
                if self.drops and len(self.requests) % self.drops == 0:
                    break
                writer.write(OK + self.headers + b"\r\n")
        writer.close()


def test_a_login_in_the_url_is_sent_and_a_long_header_in_the_answer_is_no_failure():
    server = Plain(b"Content-Security-Policy: " + b"x" * 20_000 + b"\r\n")
    assert send(server, raw=True, url=f"http://ci:p%40ss@{HOST}/").whole.done == 1
    assert b64encode(b"ci:p@ss") in server.requests[0]


def test_a_certificate_is_checked_for_another_machine_only(monkeypatch):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    assert send(Plain(), raw=True, tls=tls, url=f"https://{HOST}/").whole.done == 1

    monkeypatch.setattr(http, "is_loopback", lambda _: False)
    monkeypatch.setenv("no_proxy", "*")
    sent = send(server := Plain(), raw=True, tls=tls, url=f"https://{HOST}/")
    assert server.requests == [] and "SSL_CERT_FILE" in sent.whole.remedies[sent.failure]


def test_https_to_a_plain_server_is_named():
    assert "could not speak TLS" in send(Plain(), raw=True, url=f"https://{HOST}/").failure


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
def test_a_request_that_the_server_drops_is_a_failure_and_is_not_sent_again(method):
    sent = send(server := Plain(drops=5), raw=True, method=method, count=20, concurrency=1, hang_up="0%")
    assert (sent.whole.done, sent.whole.failed, len(server.requests)) == (16, 4, 20)
    assert sent.failure == f"{method} / lost its connection before the answer"


def test_an_error_whose_body_follows_its_headers_is_read_whole_and_ends_its_connection():
    sent = send(answering("it ", "broke", status=500), count=5, concurrency=1, status=500, expect={"contains": "broke"})
    assert (sent.whole.done, sent.whole.failed, sent.connections) == (5, 0, 5)


@pytest.mark.parametrize(
    ("settings", "uses"),
    [
        ({}, [20] * 3),
        ({"keep_alive": 25}, [25, 25, 10]),
        ({"keep_alive": True}, [60]),
        ({"keep_alive": False}, [1] * 60),
    ],
)
def test_connections_are_renewed_and_counted(settings, uses):
    sent = send(server := Plain(), raw=True, count=60, concurrency=1, hang_up="0%", **settings)
    assert (list(server.uses.values()), sent.connections) == (uses, len(uses))


@pytest.mark.parametrize(
    ("settings", "share"), [({}, 0.05), ({"method": "POST"}, 0), ({"json": {}, "hang_up": "30%"}, 0.3)]
)
def test_a_small_share_of_safe_requests_hang_up_and_others_only_when_asked(settings, share):
    server = Plain()
    sent = send(server, raw=True, count=400, concurrency=1, **settings, until=lambda: len(server.requests) >= 400)
    assert (sent.whole.done, sent.whole.failed) == (400, 0)
    assert sent.whole.hung_up == pytest.approx(400 * share, abs=2 * bool(share))
    assert (
        sent.whole.statuses == {"200": 400 - sent.whole.hung_up} and sent.whole.latencies.total() == sent.whole.checked
    )


def test_they_hang_up_before_the_answer_in_the_middle_of_it_and_with_a_reset():
    endings = []

    async def stream(reader, writer):
        if not await reader.read(1 << 16):
            return writer.close()
        left, ending = asyncio.ensure_future(reader.read(1)), "whole"
        for number, piece in enumerate([b"HTTP/1.0 200 OK\r\n\r\nx", *[b"x"] * 5]):
            if (await asyncio.wait([left], timeout=0.01 if number else 0.05))[0]:
                ending = ("middle" if number else "before", "reset" if left.exception() else "closed")
                break
            writer.write(piece)
        left.cancel()
        writer.close()
        endings.append(ending)

    sent = send(stream, raw=True, count=200, concurrency=16, hang_up="60%", until=lambda: len(endings) == 200)
    assert set(endings) == {"whole", *((when, how) for when in ("before", "middle") for how in ("closed", "reset"))}
    assert sent.whole.failed == 0 and sent.whole.hung_up == pytest.approx(200 - endings.count("whole"), rel=0.2)


def test_more_streams_than_other_answers_are_hung_up_on():
    events = answering("data: a\n\n", "data: b\n\n", **{"Content-Type": "text/event-stream"})
    assert 30 <= send(events, count=200).whole.hung_up <= 41


@pytest.mark.parametrize("settings", [{"hang_up": "100%"}, {"timeout": "50ms", "max_failed": "100%"}])
def test_hang_ups_are_no_work_once_the_server_has_ceased_to_answer_well(settings):
    served = []

    async def breaks(request):
        served.append(request)
        is_broken = len(served) > 5
        await asyncio.sleep(0.06 * (len(served) < 30))
        return web.Response(status=500 if is_broken else 200)

    whole = send(breaks, count=60, concurrency=1, **settings).whole
    assert whole.hung_up >= 4 and whole.done <= 21 and whole.failed >= 39


def test_a_stream_without_an_end_needs_all_to_hang_up():
    endless = answering(*["data: x\n\n"] * 100_000)
    sent = send(endless, timeout="0.5s")
    assert "did not end within" in sent.failure and "hang_up: 100%" in sent.whole.remedies[sent.failure]
    whole = send(endless, hang_up="100%", count=30).whole
    assert (whole.done, whole.hung_up, whole.failed) == (30, 30, 0) and whole.checked


def test_a_body_that_outgrew_the_limit_after_planning_is_refused(tmp_path):
    async def handler(request):
        raise AssertionError

    (tmp_path / "body").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("harness.scenario.traffic.refusal_of_body", lambda _: None)
        with (tmp_path / "body").open("wb") as file:
            file.truncate(100_000_001)
        assert "limit of 100 MB" in send(handler, file=str(tmp_path / "body")).gave_up
