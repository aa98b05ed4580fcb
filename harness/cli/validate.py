from pathlib import Path

import click

from harness.cli.options import only_option, set_option


@click.command(short_help="Check scenarios, and print what they would run.")
@click.argument("scenarios", nargs=-1, required=True, metavar="SCENARIO...", type=click.Path(path_type=Path))
@only_option
@set_option
def command(scenarios: tuple[Path, ...], only: tuple[str, ...], overrides: dict[str, str]) -> None:
    """Check each SCENARIO without starting anything, and print its workloads and its length."""
    from harness.pipeline.validate import validate

    validate(scenarios, overrides, only)
