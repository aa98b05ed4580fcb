import re
import signal
import subprocess
import time

import pytest
import yaml

from harness.scenario.load import load_plan
from harness.store.run_folder import load_result
from tests.support.actions import ACTION, ROOT, Job, github_api
from tests.support.mail import mail_server
from tests.support.project import HEALTHY, LEAKING, Project
from tests.support.tools import require

WORKFLOWS = sorted((ROOT / ".github/workflows").glob("*.yml"))
SCENARIO = "scenarios/nightly.yaml"
NAME = "memory-growth-scenarios-nightly"


@pytest.fixture
def github(tmp_path):
    with github_api(tmp_path) as github:
        yield github


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "app")


def jobs():
    return [job for path in WORKFLOWS for job in yaml.safe_load(path.read_text())["jobs"].values()]


def steps():
    return [*ACTION["runs"]["steps"], *(step for job in jobs() for step in job.get("steps", []))]


def test_the_workflows_pass_actionlint():
    done = subprocess.run([require("actionlint"), *WORKFLOWS], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_documented_workflows_pass_actionlint():
    examples = re.findall(r"```yaml\n(on:.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    assert len(examples) == 2
    for example in examples:
        done = subprocess.run([require("actionlint"), "-"], input=example, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "")


def test_no_expression_is_pasted_into_a_shell():
    assert [step["run"] for step in steps() if "${{" in step.get("run", "")] == []


def test_the_action_is_given_only_inputs_that_it_has():
    given = {name for step in steps() if step.get("uses", "").startswith("./") for name in step["with"]}
    assert "merge" in given and given <= set(ACTION["inputs"])


def test_our_own_jobs_set_vars_that_their_scenarios_have():
    callers = [
        each["with"] for each in (*jobs(), *steps()) if each.get("with", {}).get("scenario", "").endswith(".yaml")
    ]
    assert len(callers) == 2
    for given in callers:
        overrides = dict(line.split("=") for line in given["set"].split())
        assert overrides.items() <= dict(load_plan(ROOT / given["scenario"], overrides, ()).vars).items()


def test_a_failing_run_is_summarized_annotated_kept_and_set_against_the_one_before(github, project, tmp_path):
    good = project.commit(HEALTHY)
    first = Job(github, project.folder, scenario=SCENARIO, only="serve[http]\n")
    assert (first.code, first.outputs["status"]) == (0, "pass"), first.log
    (tmp_path / "decoy").mkdir()
    github.keep(f"{NAME}-history", tmp_path / "decoy", id=7, head_repository_id=2)
    github.keep(f"{NAME}-history", tmp_path / "decoy", id=8, head_branch="feature")

    github.run_id += 1
    project.commit(LEAKING)
    second = Job(github, project.folder, scenario=SCENARIO, only="serve[http]")
    assert (second.code, second.outputs["status"]) == (1, "fail"), second.log
    assert f"Last good: {good[:12]}" in second.summary.read_text()
    assert "\n::error title=serve[http] / app" in second.log
    assert (github.kept(NAME)[0] / "index.html").is_file()
    assert (github.kept(f"{NAME}-history")[0] / "history.sqlite").is_file()


@pytest.mark.parametrize("trouble", ["the API refuses", "the download brings nothing"])
def test_a_history_that_cannot_be_fetched_is_not_replaced(github, project, tmp_path, trouble):
    project.commit(HEALTHY)
    (tmp_path / "empty").mkdir()
    github.keep(f"{NAME}-history", tmp_path / "empty", id=7)
    github.api_status = 403 if trouble == "the API refuses" else 200
    job = Job(github, project.folder, scenario=SCENARIO, only="serve[http]")
    assert job.code == 0 and "::warning title=No history" in job.log
    assert github.kept(f"{NAME}-history") == []


def test_inputs_stay_text(github, project):
    text = "$(touch made) `touch made`\"'; touch made"
    job = Job(github, project.folder, scenario=SCENARIO, set=f"limit={text}", name=text)
    assert job.code == 2 and text in job.log
    assert not (project.folder / "made").exists()


def test_shards_merge_and_mail_once_also_when_one_or_all_are_lost(github, project, tmp_path):
    project.commit(HEALTHY)
    with mail_server(tmp_path) as inbox:
        for shard in (None, "1/2", "2/2"):
            if shard:
                assert Job(github, project.folder, inbox.environment, scenario=SCENARIO, shard=shard).code == 0
            merge = Job(github, tmp_path, inbox.environment, scenario=SCENARIO, merge="true", history="false")
            assert merge.code == (0 if shard == "2/2" else 3), merge.log
    assert [message["Subject"].split()[0] for message in inbox.messages] == ["[ERROR]", "[ERROR]", "[PASS]"]
    assert "Both workloads passed" in merge.summary.read_text()


def test_a_cancellation_reaches_the_harness_and_the_partial_run_is_kept(github, project):
    project.commit("import time\nopen('started', 'w').close()\ntime.sleep(120)\n")

    def cancel(step):
        while not (project.folder / "scenarios/started").exists() and step.poll() is None:
            time.sleep(0.02)
        step.send_signal(signal.SIGINT)

    job = Job(github, project.folder, while_running=cancel, scenario=SCENARIO)
    assert job.code == 128 + signal.SIGINT, job.log
    assert load_result(github.kept(NAME)[0]).cut_short and "cut short" in job.summary.read_text()
