import pytest

from tests.support.containers import ENGINES, inventory, require_engine
from tests.support.hosts import on_loopback


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    with on_loopback(tmp_path_factory.mktemp("ssh")) as running:
        yield running


@pytest.fixture
def ssh(hosts, monkeypatch):
    monkeypatch.setenv("PATH", hosts.env["PATH"])
    monkeypatch.delenv("HARNESS_SSH", raising=False)
    return hosts


@pytest.fixture(params=ENGINES)
def engine(request):
    """A test must leave it as it was."""
    before = inventory(require_engine(request.param))
    yield request.param
    assert inventory(request.param) == before
