import pytest

from harness.model.errors import InputError
from harness.scenario.load import load_plan


@pytest.fixture
def load(tmp_path):
    def load_workload(workload):
        (tmp_path / "s.yaml").write_text(f"workloads:\n  - {{name: w, {workload}}}\n")
        return load_plan(tmp_path / "s.yaml")

    return load_workload


CLIENT = "clients: [{name: c, command: c}]"
REPLICAS = '{name: r, command: "r ${{ ports.p }}", replicas: 2}'


@pytest.mark.parametrize("length", ["duration: 1m, checks: {warmup: 60s}", "rounds: 9, checks: {warmup: 9 rounds}"])
def test_a_warmup_as_long_as_the_run_is_refused(load, length):
    with pytest.raises(InputError, match=r"s\.yaml:2: .*as long as the run"):
        load(f"{length}, {CLIENT}")


@pytest.mark.parametrize(
    ("workload", "words"),
    [
        (f"duration: 5s, {CLIENT}", "10 samples would be judged"),
        (f"duration: 1m, checks: {{warmup: 55s}}, {CLIENT}", "10 samples would be judged"),
        (f"rounds: 5, {CLIENT}", "5 rounds would be judged"),
        (f"checks: off, {CLIENT}", "every check is off"),
        (f"expect: fail, {CLIENT}", "only controls"),
        ('clients: [{name: c, command: "c ${{ ports.p }}"}]', "${{ ports.p }} is used only once"),
        (f"duration: 1m, servers: [{REPLICAS}]", "write ${{ own_ports.p }}"),
    ],
)
def test_a_scenario_that_cannot_decide_or_connect_is_warned_of(load, workload, words):
    (warning,) = load(workload).warnings
    assert words in warning


def test_replicas_may_connect_to_one_server(load):
    assert load(f'servers: [{{name: s, command: "s ${{{{ ports.p }}}}"}}, {REPLICAS}], {CLIENT}').warnings == []
