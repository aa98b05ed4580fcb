import json

import click


@click.command(short_help="Print the JSON Schema of scenarios, for editors.")
def command() -> None:
    """Print the JSON Schema of scenario files, so that an editor can complete and check them.

    \b
    Example, for editors that use the YAML language server:
      harness schema > scenarios/schema.json
    and, as the first line of a scenario:
      # yaml-language-server: $schema=schema.json
    """
    from harness.scenario.spec import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
