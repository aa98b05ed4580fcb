"""The wheel, far from the checkout. Its dependencies are borrowed from this environment, so nothing is downloaded."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.tools import require

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_a_wheel_runs_the_scenario_that_init_writes(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    install = ["-m", "pip", "--python", tmp_path / "env/bin/python", "install", "-q", "--no-deps", "--no-index", wheel]
    subprocess.run([sys.executable, *install], check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (project := tmp_path / "project").mkdir()
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for arguments in (["init"], ["run", "scenarios/weekly.yaml", "--out", "run", "--set", "soak=8s"]):
        done = subprocess.run([tmp_path / "env/bin/harness", *arguments], cwd=project, env=env, capture_output=True)
        assert done.returncode == 0, done
    result = json.loads((project / "run/result.json").read_text())
    assert [workload["status"] for workload in result["workloads"]] == ["pass", "pass"]
    assert "<svg" in (project / "run/index.html").read_text()


def test_the_workflow_that_init_writes_passes_actionlint():
    subprocess.run([require("actionlint"), ROOT / "harness/scenario/starter/workflow.yml"], check=True)
