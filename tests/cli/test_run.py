import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.support import cli
from tests.support.cli import client, harness, run, server

ROOT = Path(__file__).parents[2]
SHIPPED = [*ROOT.glob("scenarios/*.yaml"), *ROOT.glob("scenarios/systems/*/scenario.yaml")]

# It fills for as many turns as its argument says.
CACHE = """
kept = []
for turn in range(1500):
    if turn < int(sys.argv[1]):
        kept.append(os.urandom(100_000))
    time.sleep(0.02)
"""


def test_a_mistake_exits_2_before_anything_starts(tmp_path):
    scenario = cli.write_scenario(tmp_path, {"setup": ["touch started"], "clients": [client()], "rouds": 3})
    done = harness("run", scenario, cwd=tmp_path)
    assert (done.returncode, [path.name for path in tmp_path.iterdir()]) == (2, ["scenario.yaml"])
    assert done.stderr.startswith(f"{scenario}:")


def test_email_without_its_settings_fails_before_the_run(tmp_path):
    done = run(tmp_path, {"setup": ["touch started"], "clients": [client()]}, options=["--email"])
    assert (done.code, (tmp_path / "started").exists()) == (2, False)
    assert "HARNESS_SMTP_URL" in done.output


def test_a_skipped_workload_shows_its_reason_and_all_skipped_is_an_error(tmp_path):
    done = run(tmp_path, {"skip": "Waiting for the driver fix.", "clients": [client()]})
    assert (done.code, done.workload["status"]) == (3, "skipped")
    assert "Waiting for the driver fix." in done.output


def test_a_control_passes_only_when_the_named_check_catches_it(tmp_path):
    over = client(checks={"memory": {"peak": "1MB"}})
    done = run(
        tmp_path,
        {"name": "caught", "expect": {"fail": "client.memory.peak"}, "clients": [over]},
        {"name": "by another", "expect": {"fail": "client.fds.growth"}, "clients": [over]},
        {"name": "missed", "expect": "fail", "clients": [client()]},
    )
    assert (done.code, [workload["status"] for workload in done.result["workloads"]]) == (1, ["pass", "fail", "fail"])
    assert done.check("memory", "peak")["status"] == "fail"


@pytest.mark.parametrize(("options", "code"), [([], 3), (["--strict"], 3), (["--no-strict"], 0)])
def test_a_run_that_is_too_short_is_inconclusive(tmp_path, options, code):
    done = run(tmp_path, {"clients": [client(checks={})]}, interval="0.3s", options=options)
    assert (done.code, done.result["status"]) == (code, "inconclusive")


@pytest.mark.slow
def test_run_until_sure_passes_a_cache_that_fills_after_min_and_fails_its_unbounded_twin(tmp_path):
    def twin(name, turns):
        return {
            "name": name,
            "duration": {"min": "2s", "max": "12s"},
            "servers": [{"name": name, "command": cli.python(CACHE, turns)}],
        }

    done = run(tmp_path, twin("flat", "0"), twin("cache", "130"), twin("leak", "1500"))
    flat, cache, leak = done.result["workloads"]
    assert [each["status"] for each in (flat, cache, leak)] == ["pass", "pass", "fail"]
    assert done.column("time_s", "flat")[-1] < done.column("time_s", "cache")[-1]


def test_a_terminal_shows_the_round_the_memory_and_the_time_left(tmp_path):
    rounds = {"count": 1000, "marker": "done"}
    talking = server("while not time.sleep(0.2): print('done')")
    scenario = cli.write_scenario(tmp_path, {"duration": "2s", "rounds": rounds, "servers": [talking]})
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "150"}
    with subprocess.Popen([*cli.HARNESS, "run", scenario], cwd=tmp_path, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"), open(ours, "rb", buffering=0) as screen:
            while True:
                shown += screen.read(4096)
    assert any(b"of 1,000" in line and b" MB" in line and b"s left" in line for line in shown.split(b"\r"))
    assert b"Report: reports/" in shown


def test_the_shipped_scenarios_and_the_starter_agree_with_the_schema_and_are_valid(tmp_path):
    assert harness("init", tmp_path).returncode == 0
    scenarios = [*SHIPPED, tmp_path / "scenarios/weekly.yaml"]
    schema = json.loads(harness("schema").stdout)
    for scenario in scenarios:
        jsonschema.validate(yaml.safe_load(scenario.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"workloads": [{"name": "w", "rouds": 3}]}, schema)
    done = harness("validate", *scenarios)
    assert (done.returncode, done.stdout.count("is valid")) == (0, len(scenarios))


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "scenarios").mkdir()
    (tmp_path / "scenarios/weekly.yaml").write_text("mine")
    assert harness("init", tmp_path).returncode == 2
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["mine"]


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "harness", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not {"numpy", "PIL", "pydantic"} & imported


def test_help_has_the_options_of_a_first_try_before_the_groups():
    first, *groups = cli.harness("watch", "--help").stdout.partition("\nOptions:")[2].split("\n\n")
    assert "--load" in first and "--diagnose" in first and first.count("\n  -") <= 6
    assert "--peak" in next(group for group in groups if group.startswith("Judging:"))
