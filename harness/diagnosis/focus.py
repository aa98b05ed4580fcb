"""Once the guilty requests are known, the profilers get only those.

A profiler may slow a server twentyfold, and one request among hundreds would then hardly be sent.
"""

from dataclasses import replace

from harness.model.finding import Finding
from harness.model.plan import ProcessPlan, WorkloadPlan
from harness.model.result import ProcessResult, WorkloadResult
from harness.model.status import Status
from harness.model.verdict import CheckResult
from harness.model.work import Focus

_MOST_OF_IT = 0.5  # of the growth


def growth_of(process: ProcessResult, check: CheckResult) -> float:
    """Over all of its requests."""
    return (check.rate_per_request or 0) * (process.work.done if process.work else 1)


def request_findings(process: ProcessResult) -> list[Finding]:
    return [each for each in process.findings if each.kind == "request"]


def with_request_findings(process: ProcessResult, requests: list[Finding]) -> ProcessResult:
    """In place of those that it has. What holds the memory stays first."""
    others = [each for each in process.findings if each.kind != "request"]
    return process.replace(findings=[*others[:1], *requests, *others[1:]])


def focused(plan: WorkloadPlan, workload: WorkloadResult, process: ProcessResult) -> tuple[WorkloadPlan, float]:
    """With those requests at the pace that they had. And what share of the process's work they were."""
    sent = {each.name for each in workload.requests}
    findings = [each for each in request_findings(process) if each.where in sent]
    if not (findings and process.work and workload.under_way_s) or plan.rounds:
        return plan, 1
    for check in process.told_checks:
        explained = sum(each.amount for each in findings if each.resource == check.resource)
        if check.status is Status.FAIL and not explained >= _MOST_OF_IT * growth_of(process, check) > 0:
            return plan, 1
    guilty, work = {each.where for each in findings}, process.work.done

    def derive(client: ProcessPlan) -> ProcessPlan:
        nonlocal work
        own = [each for each in workload.requests if each.client == client.name]
        kept = [each for each in own if each.name in guilty]
        if not (client.http and client.is_endless_load and 0 < len(kept) < len(own)):
            return client
        work -= sum(each.done for each in own if each.name not in guilty)
        rate = sum(each.done + each.failed for each in kept) / (workload.under_way_s or 1)
        return replace(client, http=replace(client.http, focus=Focus(tuple(each.name for each in kept), rate)))

    clients = tuple(map(derive, plan.clients))
    return (replace(plan, clients=clients), work / process.work.done) if work > 0 else (plan, 1)
