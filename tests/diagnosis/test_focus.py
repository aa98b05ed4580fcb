from collections import Counter
from dataclasses import replace

import pytest
from aiohttp import web

from harness.diagnosis.focus import focused
from harness.model.finding import Finding
from harness.model.record import RequestKind, Work
from harness.model.result import ProcessResult, WorkloadResult
from harness.model.verdict import CheckResult
from harness.model.work import Focus
from tests.support.loading import planned, send

REQUESTS = [{"name": name, "path": f"/{name}"} for name in ("make", "read", "leak")]
PLAN = planned({"url": "http://127.0.0.1:1", "requests": REQUESTS})


def focus_after(share, where="leak", resources=("memory",)):
    """Of a run of 100 s in which 1,000 requests kept 1 MB."""
    about = {"rule": "growth", "status": "fail", "message": "", "rate_per_request": 1000}
    checks = [CheckResult(resource=each, **about) for each in resources]
    finding = Finding(resource="memory", kind="request", where=where, amount=share * 1e6)
    process = ProcessResult(name="s", role="server", checks=checks, findings=[finding], work=Work(done=1000))
    sent = {"make": 900, "read": 50, "leak": 50}
    kinds = [RequestKind(name=name, client="c", done=done) for name, done in sent.items()]
    workload = WorkloadResult(name="w", ending="completed", processes=[process], requests=kinds, under_way_s=100)
    plan, share_of_work = focused(PLAN, workload, process)
    return plan.clients[0].http.focus, share_of_work


def test_the_profilers_get_the_guilty_request_at_its_own_pace():
    assert focus_after(0.9) == (Focus(("leak",), 0.5), 0.05)


@pytest.mark.parametrize("arguments", [(0.3,), (0.9, "the clock"), (0.9, "leak", ("memory", "fds"))])
def test_they_get_all_requests_where_one_leaves_a_failure_unexplained(arguments):
    assert focus_after(*arguments) == (None, 1)


def test_a_load_with_a_focus_sends_each_request_once_before_it():
    paths = []

    async def answer(request):
        paths.append(request.path)
        return web.Response()

    def focus(load):
        return replace(load, focus=Focus(("leak",), 1000))

    send(answer, requests=REQUESTS, count=10, hang_up="0%", derive=focus)
    assert (paths[:3], Counter(paths[3:])) == (["/make", "/read", "/leak"], {"/leak": 10})
