from harness.analyzer.status import settle
from harness.model.checks import Checks, Rule
from harness.model.record import Ending
from harness.model.result import ProcessResult, WorkloadResult
from harness.model.status import Status
from harness.model.verdict import CheckResult

PASSED = CheckResult(resource="memory", rule="peak", status=Status.PASS, message="")


def workload(*origins, answered=False):
    """Each process passes a check of memory, and has a check of the GPU that was written at this origin."""
    status = Status.PASS if answered else Status.INCONCLUSIVE
    checks = (
        CheckResult(
            resource="gpu", rule="peak", status=status, message="", origin=origin, nothing_to_judge=not answered
        )
        for origin in origins
    )
    applied = Checks(rules=(Rule(resource="gpu", name="peak"),))
    processes = [ProcessResult(name="p", role="client", applied=applied, checks=[PASSED, check]) for check in checks]
    return WorkloadResult(name="w", ending=Ending.COMPLETED, processes=processes)


def settled(subject, scenario):
    return settle(subject, scenario).status


def test_a_written_check_with_nothing_to_judge_is_an_error_unless_another_process_in_its_scope_answers():
    elsewhere = [workload("scenario", answered=True)]
    assert settled(workload("process"), elsewhere) is Status.ERROR
    assert settled(workload("workload"), elsewhere) is Status.ERROR
    assert settled(workload("scenario"), elsewhere) is Status.PASS
    assert settled(workload("scenario"), []) is Status.ERROR


def test_a_shard_leaves_the_scenarios_checks_open_until_the_merge():
    subject = workload("scenario")
    assert settled(subject, None) is Status.PASS
    assert settled(subject, [subject]) is Status.ERROR
