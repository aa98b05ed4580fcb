"""The examples in the docs work, and the reference agrees with the schema."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

from harness.cli.main import cli
from harness.scenario.load import load_plan
from harness.scenario.spec import json_schema

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def examples(language):
    blocks = ((page, re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)) for page in PAGES)
    return [
        pytest.param(text, id=f"{page.stem}-{number}") for page, texts in blocks for number, text in enumerate(texts)
    ]


@pytest.mark.parametrize("text", examples("yaml"))
def test_a_yaml_example_parses_and_a_scenario_is_valid(text, tmp_path):
    document = yaml.safe_load(text)
    assert document
    if "workloads" in document:
        (tmp_path / "example.yaml").write_text(text)
        assert load_plan(tmp_path / "example.yaml").workloads


@pytest.mark.parametrize("text", examples("python"))
def test_a_python_example_runs(text, tmp_path):
    """Those marked no-run need a cluster or PyTorch, and have tests of their own."""
    (tmp_path / "test_example.py").write_text(text)
    runner = ["-m", "pytest"] if "def test_" in text else []
    done = subprocess.run([sys.executable, *runner, "test_example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_command_line_in_the_docs_is_accepted():
    text = "\n".join(example.values[0] for example in examples("sh")).replace("\\\n", " ")
    lines = re.findall(r"^(?:\S*/)?harness (.*)", text, re.M)
    assert len(lines) > 15
    for line in lines:
        name, *arguments = shlex.split(re.split(r" (?:[|>]|&&)", line)[0], comments=True)
        cli.get_command(click.Context(cli), name).make_context(name, arguments)


def test_the_scenario_reference_names_every_key():
    schema, reference = json_schema(), (ROOT / "docs/scenarios.md").read_text()
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model["properties"]}
    assert [key for key in sorted(keys) if not re.search(rf"[`{{ ]{key}[`:]", reference)] == []
    first_cells = re.findall(r"^\| (`[a-z_]+`(?:, `[a-z_]+`)*) \|", reference, re.M)
    assert {key for cell in first_cells for key in re.findall(r"\w+", cell)} <= keys


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}
