"""What holds for every outlet."""

import pytest

from harness.delivery import smtp
from harness.delivery.kinds import OUTLETS, deliver
from harness.delivery.outlet import Destinations
from harness.model.errors import InputError
from tests.support import cli
from tests.support.chat import webhook
from tests.support.mail import mail_server
from tests.support.results import run, save, workload

EVERYWHERE = Destinations(email=True, notify=True, upload="store")


@pytest.fixture
def servers(tmp_path, monkeypatch):
    """Every outlet has somewhere to send to."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(smtp, "RETRY_PAUSES_S", ())
    with mail_server(tmp_path) as inbox, webhook() as (address, _):
        for name, value in (inbox.environment | {"HARNESS_NOTIFY_URLS": f"json://{address}/hook"}).items():
            monkeypatch.setenv(name, value)
        yield


@pytest.mark.parametrize("kind", OUTLETS)
def test_it_is_used_only_when_asked_for_and_says_what_it_did(servers, tmp_path, kind):
    assert kind.asked_for(Destinations()) is None
    result, outlet = run(workload(status="fail")), kind.asked_for(EVERYWHERE)
    outlet.check(result)
    receipt = outlet.send(result, save(result, tmp_path / "run"))
    assert receipt.remark and not receipt.problems


@pytest.mark.parametrize("kind", OUTLETS)
def test_a_bad_setting_is_found_before_the_run_and_costs_no_other_outlet(servers, tmp_path, monkeypatch, kind):
    for name in kind.secret_variables:
        monkeypatch.setenv(name, "nonsense")
    if not kind.secret_variables:
        (tmp_path / "store").write_text("a file where its folder should be")
    result = run(workload(status="fail"))
    with pytest.raises(InputError):
        kind.asked_for(EVERYWHERE).check(result)
    receipts = deliver(result, save(result, tmp_path / "run"), EVERYWHERE)
    assert [bool(receipt.problems) for receipt in receipts] == [each is kind for each in OUTLETS]


def test_no_workload_inherits_an_outlets_secrets(tmp_path):
    secrets = {name: "hush" for kind in OUTLETS for name in kind.secret_variables}
    done = cli.run(tmp_path, {"clients": [cli.client("print(*os.environ)")]}, env=secrets)
    assert "PATH" in done.log() and secrets.keys().isdisjoint(done.log().split())
