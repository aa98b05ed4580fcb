"""What holds for the real systems' scenarios before `make systems`. These tests are part of `make test`."""

import re
import shutil

import pytest

from tests.support.cli import harness
from tests.support.systems import SYSTEMS

NAMES = ["triton", "openfl", "ray", "dask", "torch"]


@pytest.fixture(params=NAMES)
def unbuilt(request, tmp_path):
    return shutil.copy(SYSTEMS / request.param / "scenario.yaml", tmp_path)


def test_it_is_valid_without_its_environment(unbuilt):
    done = harness("validate", unbuilt)
    assert done.returncode == 0, done.stderr


def test_running_it_without_its_environment_points_to_make_systems(unbuilt, tmp_path):
    done = harness("run", unbuilt, "--out", tmp_path / "out")
    assert done.returncode == 3
    assert "make systems" in " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize("name", NAMES)
def test_every_requirement_is_pinned(name):
    lines = (SYSTEMS / name / "requirements.txt").read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"(#.*)?|\S+==[\w.]+", line)] == []


def test_the_scenario_in_the_guide_for_triton_users_is_valid(tmp_path):
    guide = (SYSTEMS.parents[1] / "docs/from-triton.md").read_text()
    (tmp_path / "triton.yaml").write_text(re.findall(r"```yaml\n(.*?)```", guide, re.DOTALL)[0])
    done = harness("validate", tmp_path / "triton.yaml")
    assert done.returncode == 0, done.stderr
