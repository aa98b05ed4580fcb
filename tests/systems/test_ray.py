import tempfile
from statistics import median

import pytest
import yaml

from tests.support.cli import wait_for
from tests.support.systems import SYSTEMS, assert_sound, run_system, running

RAY = SYSTEMS / "ray"

pytestmark = pytest.mark.systems


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_system("ray", tmp_path_factory.mktemp("ray"))


def test_the_healthy_workloads_pass_and_the_control_is_caught(run):
    assert_sound(run)


def test_the_stock_logger_holds_one_event_file_for_each_trial(run):
    assert median(run.column("open_files:*events.out.tfevents*")) == 4


def test_the_first_finding_of_the_control_names_the_event_files(run):
    first = run.member("forgets-writers", "tune")["findings"][0]
    assert "events.out.tfevents" in first["where"]
    assert first["where"] in run.output and first["where"] in run.page


def is_training(run):
    log = run.folder / "population/tune.log"
    return log.exists() and b"scored" in log.read_bytes()


def test_no_process_is_left_after_a_time_limit(tmp_path):
    scenario = yaml.safe_load((RAY / "scenario.yaml").read_text())
    population = scenario["workloads"][0]
    del population["setup"]
    population |= {"duration": "1h", "timeout": "45s"}
    population["servers"][0]["cwd"] = str(RAY)
    (tmp_path / "scenario.yaml").write_text(yaml.safe_dump(scenario | {"workloads": [population]}))

    with running(tmp_path / "scenario.yaml", tmp_path) as run:
        run.watch()
        assert is_training(run), run.output
        assert (run.code, run.left) == (3, [])
        assert "Timed out" in run.workload["reason"]


def test_no_process_is_left_after_the_harness_is_killed(tmp_path, monkeypatch):
    # A harness that is killed leaves its scratch folder, and Ray's socket paths are too long for tmp_path.
    with tempfile.TemporaryDirectory() as scratch:
        monkeypatch.setenv("TMPDIR", scratch)
        with running(RAY / "scenario.yaml", tmp_path, "--only", "population", "--set", "soak=1h") as run:
            run.watch(until=lambda: is_training(run))
            assert run.code is None and len(run.left) >= 6, run.output
            run.harness.kill()
            wait_for(lambda: not run.left)
