import os
import re
import signal
import subprocess
import sys
import textwrap
import time

import pytest
import yaml

from harness.history.database import transaction
from harness.pipeline.history import add_to_history
from harness.scenario.load import load_plan
from harness.store.run_folder import load_result
from tests.support.actions import ACTION, ROOT, Job, github_api, pull_request_event
from tests.support.mail import mail_server
from tests.support.project import HEALTHY, LEAKING, Project, environment
from tests.support.results import run, workload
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


def test_the_workflow_that_init_writes_passes_actionlint_and_gives_inputs_that_exist():
    path = ROOT / "harness/scenario/starter/workflow.yml"
    done = subprocess.run([require("actionlint"), path], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
    assert set(yaml.safe_load(path.read_text())["jobs"]["soak"]["steps"][-1]["with"]) <= set(ACTION["inputs"])


def test_the_documented_workflows_pass_actionlint():
    examples = re.findall(r"```yaml\n(on:.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    assert len(examples) >= 2
    for example in examples:
        done = subprocess.run([require("actionlint"), "-"], input=example, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "")


def test_no_expression_is_pasted_into_a_shell():
    assert [step["run"] for step in steps() if "${{" in step.get("run", "")] == []


def test_no_workflow_of_ours_puts_a_time_limit_on_the_actions_step():
    """It would cancel the action's uploads too."""
    texts = re.findall(r"```yaml\n(on:.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    texts += [path.read_text() for path in (*WORKFLOWS, ROOT / "harness/scenario/starter/workflow.yml")]
    every = [step for text in texts for job in yaml.safe_load(text)["jobs"].values() for step in job.get("steps", [])]
    callers = [step for step in every if "scenario" in step.get("with", {})]
    assert callers and [step for step in callers if "timeout-minutes" in step] == []


def test_no_workflow_counts_on_the_runner_having_conda():
    """The image of Ubuntu 26.04 has none."""
    assert [step["run"] for step in steps() if re.search(r"\bconda ", step.get("run", ""))] == []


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


@pytest.mark.parametrize(
    "trouble", ["the API refuses", "the download brings nothing", "the download fails late", "it is cut", "it is empty"]
)
def test_a_history_that_cannot_be_fetched_whole_is_not_replaced(github, project, tmp_path, trouble):
    project.commit(HEALTHY)
    add_to_history(run(workload()), file := tmp_path / "kept/history.sqlite")
    if trouble == "the download brings nothing":
        file.unlink()
    elif trouble.startswith("it is"):
        file.write_bytes(file.read_bytes()[: 9000 if trouble == "it is cut" else 0])
    github.keep(f"{NAME}-history", file.parent, id=7)
    github.api_status = 403 if trouble == "the API refuses" else 200
    github.failing_downloads = 2 if trouble == "the download fails late" else 0
    job = Job(github, project.folder, scenario=SCENARIO, only="serve[http]", set="limit=unreadable")
    assert job.code == 2 and "::warning title=No history" in job.log
    assert github.kept(f"{NAME}-history") == []


def test_one_502_and_one_failed_download_do_not_break_the_history(github, project, tmp_path):
    project.commit(HEALTHY)
    add_to_history(run(workload()), file := tmp_path / "kept/history.sqlite")
    github.keep(f"{NAME}-history", file.parent, id=7)
    github.troubles, github.failing_downloads = [(502, "Server Error", {})], 1
    job = Job(github, project.folder, scenario=SCENARIO, only="serve[http]")
    assert job.code == 0 and "No history" not in job.log, job.log
    with transaction(github.kept(f"{NAME}-history")[0] / file.name, keep=False) as database:
        assert database.execute("SELECT count(*) FROM runs").fetchone()[0] == 2


def test_a_forks_pull_request_says_that_it_could_not_comment(github, project, tmp_path):
    project.commit(LEAKING)
    (tmp_path / "decoy").mkdir()
    github.keep(f"{NAME}-history", tmp_path / "decoy", id=7, head_repository_id=2)
    github.keep(f"{NAME}-history", tmp_path / "decoy", id=8, head_branch="feature")
    github.may_comment = False
    job = Job(github, project.folder, pull_request_event(tmp_path, "other/app"), scenario=SCENARIO, only="serve[http]")
    assert (job.code, job.outputs["status"], github.comments) == (1, "fail", []), job.log
    assert "The branch main has no artifact" in job.log and "\n::error title=serve[http] / app" in job.log
    assert "A fork's token may only read" in job.summary.read_text()
    assert github.kept(f"{NAME}-history") == []


def test_a_push_without_a_result_replaces_our_comment_and_nobody_elses(github, project, tmp_path):
    mark = f"<!-- memory-growth-harness: {NAME} -->\n"
    github.comments += [
        {"id": n, "user": {"type": kind}, "body": f"{mark}Passed"} for n, kind in enumerate(["User", "Bot"])
    ]
    assert Job(github, project.folder, pull_request_event(tmp_path), scenario=SCENARIO, only="nothing").code == 2
    assert ["no result" in each["body"] for each in github.comments] == [False, True]


def test_a_workloads_file_names_and_links_do_not_lose_the_artifact(github, project):
    scenario = project.folder / SCENARIO
    scenario.write_text(scenario.read_text().replace("../app.py", "../app.py ${{ artifacts }}"))
    leave = (
        "import os, sys\nos.chdir(sys.argv[1])\nopen('dump 12:00.txt', 'w').write('x')\nos.symlink(__file__, 'link')\n"
    )
    project.commit(leave + HEALTHY)
    job = Job(github, project.folder, scenario=SCENARIO, only="serve[http]")
    (kept,) = github.kept(NAME)
    names = load_result(kept).workloads[0].artifacts
    assert (job.code, [(kept / name).read_text() for name in names if "dump" in name]) == (0, ["x"]), job.log
    assert not list(kept.rglob("link"))


def test_what_a_container_left_as_root_does_not_lose_the_artifact_or_the_upload(github, project, tmp_path):
    """Modes stand for another owner: root gives up its right to pass them by."""
    scenario = project.folder / SCENARIO
    scenario.write_text(scenario.read_text().replace("../app.py", "../app.py ${{ artifacts }}"))
    leave = """
        import os, pathlib, sys
        os.chdir(sys.argv[1])
        for name in ("core", "closed/a", "theirs/deep/core", "theirs/deep/12:00.log", "plain", ":" * 100):
            os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
            pathlib.Path(name).write_text("x")
        os.symlink(__file__, "theirs/link")
        for name in ("core", "closed", "theirs/deep/core", "theirs/deep", "theirs"):
            os.chmod(name, 0o555 if name.endswith(("deep", "theirs")) else 0)
    """
    project.commit(textwrap.dedent(leave) + HEALTHY)
    wrapper = [require("setpriv"), "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    store = tmp_path / "store"
    job = Job(github, project.folder, wrapper=wrapper, scenario=SCENARIO, only="serve[http]", upload=str(store))
    assert job.code == 0 and "::warning title=Files left out" in job.log and "which may not be read" in job.log, job.log
    (kept,) = github.kept(NAME)
    names = load_result(kept).workloads[0].artifacts
    assert sorted(name.rpartition("/")[2] for name in names) == ["12%3A00.log", "plain"]
    assert [(kept / name).read_text() for name in names] == ["x", "x"] and not list(kept.rglob("link"))
    assert len([*store.rglob("plain"), *store.glob("*/result.json")]) == 2


def test_on_enterprise_server_the_verdict_stands_without_the_actions_that_refuse_to_run_there(github, project):
    project.commit(HEALTHY)
    server = {"GITHUB_SERVER_URL": "https://git.example"}
    job = Job(github, project.folder, server, scenario=SCENARIO, only="serve[http]")
    assert (job.code, job.outputs["status"], github.artifacts) == (0, "pass", []), job.log
    assert "Enterprise Server" in job.summary.read_text()
    shard = Job(github, project.folder, server, scenario=SCENARIO, shard="1/2")
    assert (shard.code, "Run the scenario in one job" in shard.log, github.artifacts) == (2, True, [])


def test_inputs_stay_text(github, project):
    text = "$(touch made) `touch made`\"'; touch made"
    job = Job(github, project.folder, scenario=SCENARIO, set=f"limit={text}", name=text)
    assert job.code == 2 and text in job.log
    assert not (project.folder / "made").exists()


@pytest.mark.slow
def test_shards_merge_and_mail_once_also_when_one_or_all_are_lost(github, project, tmp_path):
    scenario = project.folder / SCENARIO
    scenario.write_text(scenario.read_text() + "email: {to: [team@example.org]}\n")
    project.commit(HEALTHY)
    with mail_server(tmp_path) as inbox:
        del inbox.environment["HARNESS_EMAIL_TO"]
        for shard in (None, "1/2", "2/2"):
            if shard:
                assert Job(github, project.folder, inbox.environment, scenario=SCENARIO, shard=shard).code == 0
            merge = Job(github, project.folder, inbox.environment, scenario=SCENARIO, merge="true", history="false")
            assert merge.code == (0 if shard == "2/2" else 3), merge.log
    assert [message["Subject"].partition(" Memory")[0] for message in inbox.messages] == [
        "[ERROR] App",
        "[ERROR] App",
        "[PASS] App",
    ]
    assert "Both workloads passed" in merge.summary.read_text()


def test_lost_shards_are_summarized_even_when_nobody_can_be_mailed(github, tmp_path):
    job = Job(github, tmp_path, scenario=SCENARIO, merge="true", history="false", email="true")
    assert (job.code, "No shard left a result" in job.summary.read_text(), "Nobody was told" in job.log) == (
        3,
        True,
        True,
    )


def test_a_cancellation_reaches_the_harness_and_the_partial_run_is_kept(github, project):
    project.commit("import time\nopen('started', 'w').close()\ntime.sleep(120)\n")

    def cancel(step):
        while not (project.folder / "scenarios/started").exists() and step.poll() is None:
            time.sleep(0.02)
        step.send_signal(signal.SIGINT)

    job = Job(github, project.folder, while_running=cancel, scenario=SCENARIO)
    assert job.code == 128 + signal.SIGINT, job.log
    assert load_result(github.kept(NAME)[0]).cut_short and "cut short" in job.summary.read_text()


def test_a_cancellation_that_misses_the_harness_as_in_a_container_is_passed_on(github, project):
    project.commit("import time\nopen('started', 'w').close()\ntime.sleep(120)\n")

    def go_on_to_the_next_step(step):
        while not (project.folder / "scenarios/started").exists() and step.poll() is None:
            time.sleep(0.02)
        (claim,) = github.folder.glob("*/harness-*/*/progress.json")
        command = [sys.executable, "-m", "harness.cli.action", "finish"]
        subprocess.run(command, env=environment(INPUT_FOLDER=str(claim.parent)), check=True)

    job = Job(github, project.folder, while_running=go_on_to_the_next_step, scenario=SCENARIO)
    assert (job.code, load_result(github.kept(NAME)[0]).cut_short) == (128 + signal.SIGINT, True), job.log


def test_a_workload_runs_on_the_jobs_python_and_can_still_import_the_harness(github, project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "theirs"], check=True)
    checks = "import importlib.util, sys\nassert 'theirs' in sys.prefix and not importlib.util.find_spec('pydantic')\n"
    project.commit(f"{checks}from harness import track\n{HEALTHY}")
    job = Job(
        github,
        project.folder,
        {"HARNESS_PYTHON": f"{tmp_path}/theirs/bin/python"},
        scenario=SCENARIO,
        only="serve[http]",
    )
    assert job.code == 0, job.log
