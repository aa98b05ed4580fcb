import csv
import json
import os
import subprocess
from statistics import mean

import pytest

from tests.support.cli import HARNESS, harness
from tests.support.hosts import in_namespaces
from tests.support.systems import LONGEST_S, SYSTEMS, assert_sound, run_system

pytestmark = pytest.mark.systems


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_system("openfl", tmp_path_factory.mktemp("openfl"), "--diagnose")


def test_the_healthy_workloads_pass_and_the_control_is_caught(run):
    assert_sound(run)


def test_each_member_is_judged_over_the_rounds_of_the_log(run):
    assert run.named("federation")["rounds"] == int(run.result["vars"]["rounds"]) >= 20
    for name in ("aggregator", "collaborator-1", "collaborator-2"):
        assert " a round" in run.judged("federation", name, "memory", "growth")["message"]


def test_only_the_collaborators_of_the_control_grow(run):
    statuses = {process["name"]: process["status"] for process in run.named("keeps-weights")["processes"]}
    assert statuses.pop("aggregator") != "fail"
    assert statuses == {"collaborator-1": "fail", "collaborator-2": "fail"}


def test_the_first_finding_is_the_list_that_keeps_the_weights_and_its_line(run):
    for name in ("collaborator-1", "collaborator-2"):
        first = run.member("keeps-weights", name)["findings"][0]
        assert first["where"].endswith(".history") and "self.history.append" in first["source_line"]


@pytest.mark.parametrize("workload", ["federation", "keeps-weights"])
@pytest.mark.parametrize("name", ["aggregator", "collaborator-1", "collaborator-2"])
def test_its_own_memory_logs_agree_with_our_rss(run, tmp_path, workload, name):
    log = run.folder / workload / "artifacts" / f"{name}_memory_usage.txt"
    analysis = json.loads(harness("analyze", log, "--json", "--out", tmp_path / "out").stdout)
    theirs = analysis["workloads"][0]["processes"][0]["stats"]["memory"]

    rounds = run.named(workload)["rounds"]
    with (run.folder / run.member(workload, name)["samples"]).open() as file:
        last_of_round = {int(row["round"]): float(row["rss_bytes"]) for row in csv.DictReader(file) if row["round"]}
    # The last round's last sample is of a process that is shutting down.
    ours = [rss for number, rss in last_of_round.items() if number < rounds]

    assert theirs["count"] == rounds
    assert theirs["mean"] == pytest.approx(mean(ours), rel=0.02)
    assert theirs["max"] == pytest.approx(max(ours), rel=0.03)


def test_vars_spread_the_federation_over_three_machines(tmp_path):
    settings = ["rounds=40", "aggregator_host=node1", "aggregator_address=10.99.0.1", "collaborator_2_host=node2"]
    argv = [*HARNESS, "run", SYSTEMS / "openfl/scenario.yaml", *(f"--set={each}" for each in settings)]
    (tmp_path / "ssh").mkdir()
    with in_namespaces(tmp_path / "ssh") as network:
        env = os.environ | network.hosts.env
        subprocess.run([*network.home, *argv, "--out", tmp_path / "out"], env=env, timeout=LONGEST_S, check=True)

    healthy, control = json.loads((tmp_path / "out/result.json").read_text())["workloads"]
    assert (healthy["rounds"], control["status"]) == (40, "pass")
    assert [each["machine"] and each["machine"]["host"] for each in control["processes"]] == [
        "machine1",
        None,
        "machine2",
    ]
    assert [each["status"] == "fail" for each in control["processes"]] == [False, True, True]
    assert "federation/artifacts/node2/collaborator-2_memory_usage.txt" in healthy["artifacts"]
