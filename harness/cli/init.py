from pathlib import Path

import click


@click.command(short_help="Write a working scenario and workflow to start from.")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path, file_okay=False))
def command(folder: Path) -> None:
    """Write a scenario, the small server that it runs, and a GitHub workflow into DIR (default: here).

    No file is overwritten.
    """
    import shlex

    from harness.scenario.starter_files import SCENARIO, WORKFLOW, write_starter

    for path in write_starter(folder):
        click.echo(f"Wrote {path}")
    click.echo(f"\nNext: harness run {shlex.quote(str(folder / SCENARIO))}")
    click.echo("Then put your own server and its requests in that file.")
    click.echo(f"Before you commit {folder / WORKFLOW}, replace OWNER in it with the account that holds the harness.")
