import pytest

from tests.support.systems import assert_sound, run_system

pytestmark = pytest.mark.systems


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_system("dask", tmp_path_factory.mktemp("dask"))


def test_the_healthy_workloads_pass_and_the_control_is_caught(run):
    assert_sound(run)


def test_the_report_has_a_table_of_every_task_with_the_hungriest_first(run):
    rounds, tasks = run.named("cluster")["rounds"], run.named("cluster")["tasks"]
    assert {kind["name"]: kind["count"] / rounds for kind in tasks} == {
        "load": 4,
        "smooth": 4,
        "summarize": 4,
        "sum": 1,
    }
    assert tasks[0]["name"] == "smooth"
    assert tasks[0]["mean_rise_bytes"] == pytest.approx(40e6, rel=0.2)
    assert "hungriest" in run.page.lower() and "summarize_and_keep" in run.page


def test_only_the_workers_of_the_control_grow(run):
    failed = {process["name"] for process in run.named("leaky-task")["processes"] if process["status"] == "fail"}
    assert failed == {"worker-1", "worker-2"}
