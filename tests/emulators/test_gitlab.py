"""The job in docs/ci.md under gitlab-ci-local's shell executor, which has no image."""

import re
import sys

import pytest
import yaml

from tests.support.actions import ROOT
from tests.support.mail import mail_server
from tests.support.project import HEALTHY, LEAKING, Project
from tests.support.tools import require

pytestmark = pytest.mark.emulators


def test_it_installs_mails_and_keeps_its_history_through_a_failure(tmp_path):
    (text,) = re.findall(r"```yaml\n(memory:\n.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    text = text.replace("git+https://github.com/OWNER/REPO@REF", str(ROOT)).replace(
        "/tmp/harness", f"{tmp_path}/harness"
    )
    job = yaml.safe_load(text.replace("weekly", "nightly"))["memory"]
    del job["image"]
    job["before_script"] = [f"source {sys.prefix}/bin/activate"]  # the job's own Python
    project = Project(tmp_path / "app")
    with mail_server(tmp_path) as inbox:
        # Only after pip has run, since this replaces the authorities that it trusts.
        job["script"].insert(-1, f"export SSL_CERT_FILE={inbox.environment.pop('SSL_CERT_FILE')}")
        (project.folder / ".gitlab-ci.yml").write_text(yaml.safe_dump({"memory": job}))
        project.git("add", ".gitlab-ci.yml")
        variables = inbox.environment | {"CI_PIPELINE_SOURCE": "schedule"}
        command = [
            require("gitlab-ci-local"),
            "--shell-isolation",
            *(f"--variable={k}={v}" for k, v in variables.items()),
        ]
        codes = []
        for program in (HEALTHY, LEAKING, LEAKING):
            project.commit(f"import sys\nassert sys.prefix == {sys.prefix!r}\n{program}")
            codes.append((done := project.run(*command)).returncode)
    assert codes == [0, 1, 1], done.stdout + done.stderr
    news = [re.sub(r" \(.*", "", message["Subject"].partition(" - ")[2]) for message in inbox.messages]
    assert news == ["", "2 new", "2 still failing"]
    assert (project.folder / ".gitlab-ci-local/artifacts/memory/run/index.html").is_file()
