"""A scenario that uses nothing new keeps the digests that the first release gave it, and so its history."""

from dataclasses import dataclass, replace
from pathlib import Path

from harness.model import plan
from harness.model.digest import digest_of
from harness.scenario.load import load_plan

SCENARIO = Path(__file__).with_name("digests.yaml")


def test_the_digests_are_those_of_the_first_release():
    loaded = load_plan(SCENARIO)
    assert loaded.digest == "f09bdcd6326b90ba"
    assert {workload.name: workload.digest for workload in loaded.workloads} == {
        "plain": "01270dabe6c47d59",
        "served[http]": "408208a2452cf2c3",
        "served[grpc]": "29bb189e1fe47db0",
        "federation": "81062a99157c4e3a",
        "later": "613890587109d99c",
    }


def test_a_new_field_changes_a_digest_only_where_it_is_used():
    @dataclass(frozen=True)
    class Stop(plan.Stop):
        attempts: int = 1

    assert digest_of(Stop()) == digest_of(plan.Stop()) != digest_of(Stop(attempts=2))


def test_a_setting_changes_the_digest_and_a_description_does_not():
    workload = load_plan(SCENARIO).workloads[0]
    assert replace(workload, description="Other words.").digest == workload.digest
    assert replace(workload, interval_s=1.0).digest != workload.digest
