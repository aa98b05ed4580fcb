import pytest

from tests.support.systems import assert_sound, run_system

pytestmark = pytest.mark.systems


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_system("torch", tmp_path_factory.mktemp("torch"))


def test_the_healthy_workloads_pass_and_the_control_is_caught(run):
    assert_sound(run)


def test_the_control_is_caught_where_its_tensors_live(run):
    resource = "gpu" if run.result["machine"]["gpus"] else "memory"
    assert run.judged("keeps-losses", "trainer", resource, "growth")["status"] == "fail"


def test_the_report_links_the_observers_files(run):
    files = run.named("out-of-memory")["artifacts"]
    assert len(files) == (5 if run.result["machine"]["gpus"] else 1)
    for name in files:
        assert "rank0_oom_" in name and (run.folder / name).stat().st_size > 0
        assert f'href="{name}"' in run.page
