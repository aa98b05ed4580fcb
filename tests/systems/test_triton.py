import pytest

from tests.support.systems import assert_sound, run_system
from tests.support.tools import require

pytestmark = pytest.mark.systems


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_system("triton", tmp_path_factory.mktemp("triton"))


def test_the_healthy_workloads_pass_and_the_control_is_caught(run):
    assert_sound(run)


@pytest.mark.parametrize(
    ("workload", "process", "limit"),
    [
        *((f"serve[{model}]", "server", 150e6) for model in ("linear", "mlp", "attention", "embedding")),
        *(("clients[linear]", f"python-{protocol}", 1e6) for protocol in ("http", "grpc")),
        *(("clients[linear]", f"native-{protocol}", 10e6) for protocol in ("http", "grpc")),
    ],
)
def test_each_is_held_to_tritons_own_limit(run, workload, process, limit):
    check = run.judged(workload, process, "memory", "mean_max")
    assert (check["status"], check["limit"]) == ("pass", limit)


def test_the_report_names_the_stub_of_the_leaking_model(run):
    first = run.member("keeps-requests[leaky]", "server")["findings"][0]
    assert "triton_python_backend_stub" in first["where"]
    assert first["where"] in run.output and first["where"] in run.page


def test_massif_measures_the_native_clients(tmp_path):
    require("valgrind")
    run = run_system("triton", tmp_path, "--only", "clients*", "--set", "sampler=massif", "--set", "soak=45s")
    assert run.code == 0, run.output
    for name in ("native-http", "native-grpc"):
        assert run.judged("clients[linear]", name, "memory", "mean_max")["status"] == "pass"
        assert any(name in artifact and "massif" in artifact for artifact in run.named("clients[linear]")["artifacts"])
