from pathlib import Path

import click


@click.command(short_help="Write a working scenario and workflow to start from.")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path, file_okay=False))
def command(folder: Path) -> None:
    """Write a scenario, the small server that it runs, and a GitHub workflow into DIR (default: here).

    No file is overwritten.
    """
    import shlex

    from harness.provenance import own_action
    from harness.scenario.starter_files import SCENARIO, WORKFLOW, write_starter

    action = own_action()
    for path in write_starter(folder, action):
        click.echo(f"Wrote {path}")
    click.echo(f"\nNext: harness run {shlex.quote(str(folder / SCENARIO))}")
    click.echo("Then put your own server and its requests in that file.")
    if action.startswith("OWNER/"):
        click.echo(f"In {folder / WORKFLOW}, replace OWNER with the GitHub account that holds the harness.")
