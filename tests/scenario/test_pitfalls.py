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


SERVER = "duration: 1m, servers: [{name: s, command: s, %s}]"


@pytest.mark.parametrize(
    ("workload", "words"),
    [
        ("clients: [{name: c, http: 'http://h/'}]", "would never end"),
        ("rounds: 9, clients: [{name: c, http: 'h:80/'}]", "is not a URL"),
        ("rounds: 9, clients: [{name: c, command: x, http: 'http://h/'}]", "remove its command"),
        ("rounds: 9, clients: [{name: c, http: {url: 'http://h/', rate: 200}}]", "200/s"),
        ("rounds: 9, clients: [{name: c, http: {url: 'http://h/', body: a, file: b}}]", "one body"),
        ("rounds: 9, clients: [{name: c, http: {url: 'http://h/', requests: [{path: a}]}}]", "begins with /"),
        ("rounds: 9, clients: [{name: c, http: {url: 'http://h/', requests: [{}, {}]}}]", "a name of its own"),
        ('clients: [{name: c, command: "c ${{ n }}"}]', "only in the requests"),
        ("clients: [{name: c}]", '"command" is missing'),
        (SERVER % "checks: {memory: {growth: 9B/request}}", "nothing counts requests"),
        (SERVER % "work: {marker: '(a)(b)'}", "one group"),
        (SERVER % "work: {url: 'http://h/'}", "counted one way"),
        (SERVER % "gauges: {memory: {command: x}}", 'write "app_memory"'),
        (SERVER % "gauges: {a: {url: 'http://h/', metric: 'sum(a)'}}", "is not a metric"),
        (SERVER % "gauges: {size: {command: x}}, checks: {gauges: {sizes: off}}", 'did you mean "size"'),
        (SERVER % "gauges: {a: {command: x, unit: B}}, checks: {gauges: {a: {peak: 5}}}", "has no unit"),
        (SERVER % "files: {../a: s.yaml}", "scratch folder"),
        (SERVER % "files: {a: missing.in}", "cannot read"),
    ],
)
def test_a_mistake_in_a_load_or_a_gauge_has_its_line_and_remedy(load, workload, words):
    with pytest.raises(InputError, match=r"s\.yaml:2: ") as raised:
        load(workload)
    assert words in str(raised.value)


def test_a_mistake_in_a_file_to_fill_in_has_that_files_line(load, tmp_path):
    (tmp_path / "a.in").write_text("fine\n${{ prots.a }}\n")
    with pytest.raises(InputError, match=r"a\.in:2: unknown variable"):
        load(SERVER % "files: {a: a.in}")
