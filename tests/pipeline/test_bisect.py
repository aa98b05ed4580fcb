import re
import shlex
import signal
import subprocess
import venv

import pytest

from tests.support.cli import HARNESS, harness, wait_for
from tests.support.invoke import invoke

APP = """
import os, time
kept = []
while True:
    kept.append(os.urandom({size}) if {size} else kept and kept.pop())
    print("served", flush=True)
    time.sleep(0.002)
"""
SCENARIO = """
sampling: {interval: 0.05s}
workloads:
  - name: api
    duration: 10s
    setup: cp src/app.py built.py
    clients: [{name: app, command: "${{ python }} -S built.py", work: {marker: served}}]
  - {name: other, duration: 10s, clients: [{name: never, command: "false"}]}
"""


def git(folder, *words):
    command = ["git", "-C", folder, "-c", "user.name=A", "-c", "user.email=a@example.invalid", *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def project(folder, sizes, scenario=SCENARIO):
    """A commit for each size of leak; None is a broken one. The scenario and a change are not committed."""
    (folder / "src").mkdir(parents=True)
    git(folder, "init", "-q")
    for number, size in enumerate(sizes):
        (folder / "src/app.py").write_text("import nothing_such" if size is None else APP.format(size=size))
        git(folder, "add", "src")
        git(folder, "commit", "-q", "--allow-empty", "-m", f"Change {number}")
    (folder / "memory.yaml").write_text(scenario)
    with (folder / "src/app.py").open("a") as file:
        file.write("# unsaved work\n")
    return git(folder, "rev-list", "--reverse", "HEAD").split()


def state_of(folder):
    questions = (["status", "--short", "--branch"], ["diff"], ["worktree", "list"], ["for-each-ref"], ["reflog"])
    return [git(folder, *each) for each in questions], sorted(each.name for each in folder.glob(".git/BISECT*"))


def bisect(folder, *options):
    before = state_of(folder)
    command = [*HARNESS, "bisect", "memory.yaml", "--out", folder.parent / "out", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=280)
    assert state_of(folder) == before
    return done


@pytest.mark.slow
def test_it_names_the_first_of_sixteen_commits_that_leaks_and_skips_a_broken_one(tmp_path):
    commits = project(tmp_path / "shop", [0] * 7 + [None] + [0] * 3 + [8000] * 5)
    done = bisect(tmp_path / "shop", "--only", "api", "--good", commits[0])
    assert done.returncode == 0, done.stderr
    assert f"The first bad commit is {commits[11][:7]} Change 11\n" in done.stdout
    assert re.search(r"At it, app gains [78]\.?\d* KB a request", done.stdout)
    assert "Change 7: skipped" in done.stderr
    assert len(list(tmp_path.glob("out/*/result.json"))) < 12


@pytest.mark.slow
def test_the_report_and_the_history_lead_to_the_commit_that_made_it_worse(tmp_path):
    commits = project(shop := tmp_path / "shop", [4000, 4000, 16000, 16000])
    git(shop, "checkout", "-q", "--", "src")
    for commit in (commits[0], commits[3]):
        git(shop, "checkout", "-q", commit)
        said = harness("run", "memory.yaml", "--only", "a*", "--history", tmp_path / "past.sqlite", cwd=shop).stdout
    command = f"harness bisect memory.yaml --only api --good {commits[0][:12]} --bad {commits[3][:12]}"
    assert f"Next: {command}" in " ".join(said.split())
    done = bisect(shop, "--history", tmp_path / "past.sqlite")
    assert f"The first bad commit is {commits[2][:7]} " in done.stdout, done.stderr
    assert "To find where it began" in done.stdout


@pytest.mark.slow
def test_a_broken_commit_just_before_the_leak_leaves_two_suspects(tmp_path):
    commits = project(tmp_path / "shop", [0, None, 8000])
    done = bisect(tmp_path / "shop", "--only", "api", "--good", commits[0])
    assert (done.returncode, done.stdout) == (3, "")
    assert done.stderr.endswith(f"cannot tell:\n  {commits[2][:7]} Change 2\n  {commits[1][:7]} Change 1\n")


@pytest.mark.slow
def test_it_refuses_a_program_that_is_installed_from_the_checkout(tmp_path):
    venv.create(tmp_path / "env")
    ((packages := next(tmp_path.glob("env/lib/*/site-packages"))) / "shop.pth").write_text(f"{tmp_path}/shop/src\n")
    scenario = SCENARIO.replace("${{ python }} -S built.py", f"{shlex.quote(str(tmp_path))}/env/bin/python -m app")
    scenario = scenario.replace("cp src/app.py built.py", f"sh -c 'pwd > {packages}/moved.pth'")
    commits = project(tmp_path / "shop", [0, 0, 8000], scenario)
    done = bisect(tmp_path / "shop", "--only", "api", "--good", commits[0])
    assert done.returncode == 2, done.stderr
    assert f"may run the same code: shop.pth is installed in {tmp_path}/env from {tmp_path}/shop" in done.stderr
    assert "Its setup has changed your environment: moved.pth" in done.stderr


def test_a_signal_leaves_the_checkout_as_it_was(tmp_path):
    commits = project(shop := tmp_path / "shop", [0, 8000])
    before = state_of(shop)
    command = [*HARNESS, "bisect", "memory.yaml", "--only", "api", "--good", commits[0], "--out", tmp_path / "out"]
    with subprocess.Popen(command, cwd=shop, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: list(tmp_path.glob("out/*/api/app.log")))
        assert len(git(shop, "worktree", "list").splitlines()) == 2
        process.send_signal(signal.SIGTERM)
        assert "cut short by SIGTERM" in process.communicate()[1]
    assert (process.returncode, state_of(shop)) == (143, before)


def test_bad_usage_is_refused_before_anything_runs(tmp_path):
    project(tmp_path, [0, 0])
    for options, said in {
        (): "Give --good REV",
        ("--good", "HEAD~"): "Name one workload with --only: api and other.",
        ("--only", "api", "--good", "v9"): 'There is no commit "v9"',
        ("--only", "api", "--good", "HEAD", "--bad", "HEAD~"): "is no ancestor",
        ("--only", "api", "--good", "HEAD~", "--out", tmp_path): "is not empty",
    }.items():
        outcome = invoke("bisect", tmp_path / "memory.yaml", *options)
        assert (outcome.code, said in outcome.err) == (2, True), outcome.err
