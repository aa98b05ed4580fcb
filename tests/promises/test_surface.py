"""What a release offered keeps working. `surface.json` may only grow."""

import inspect
import json
from pathlib import Path

import click
import yaml

import harness
from harness.cli.main import COMMANDS, cli
from harness.integrations import dask, torch
from harness.model.result import RunResult
from harness.scenario.spec import json_schema

PINNED = Path(__file__).with_name("surface.json")


def keys(schema, node, path="", seen=()):
    """Every path of keys, such as workloads.servers.ready.http."""
    if "$ref" in node:
        if node["$ref"] not in seen:
            yield from keys(schema, schema["$defs"][node["$ref"].rpartition("/")[2]], path, (*seen, node["$ref"]))
        return
    for inner in (*node.get("anyOf", ()), *node.get("allOf", ()), node.get("items"), node.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from keys(schema, inner, path, seen)
    for name, inner in node.get("properties", {}).items():
        yield path + name
        yield from keys(schema, inner, f"{path}{name}.", seen)


def surface():
    commands = {name: cli.get_command(click.Context(cli), name) for name in COMMANDS}
    public = [(module, name) for module in (harness, dask, torch) for name in module.__all__]
    action = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())
    scenario, result = json_schema(), RunResult.model_json_schema()
    return {
        "commands": sorted(f"{name} {word}" for name, each in commands.items() for p in each.params for word in p.opts)
        + sorted(commands),
        "python": sorted(
            f"{module.__name__}.{name}({parameter.name}: {parameter.kind.description})"
            for module, name in public
            for parameter in inspect.signature(getattr(module, name)).parameters.values()
        ),
        "action": sorted(f"{side}.{name}" for side in ("inputs", "outputs") for name in action[side]),
        # `checks` is the same at each level.
        "scenario": sorted({key for key in keys(scenario, scenario) if ".checks." not in key}),
        "result": sorted(set(keys(result, result))),
    }


def test_the_public_surface_is_the_pinned_one():
    assert surface() == json.loads(PINNED.read_text())
