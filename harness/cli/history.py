import json
from pathlib import Path

import click


@click.command(short_help="Print the series of runs in a history file.")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print every run as JSON, in bytes and seconds.")
def command(file: Path, as_json: bool) -> None:
    """Print the runs that `--history FILE` has collected, oldest first, and each process's figures across them."""
    from harness.history.database import transaction
    from harness.history.series import all_runs
    from harness.reporter.series import print_series

    with transaction(file, keep=False) as database:
        runs = all_runs(database)
    if as_json:
        click.echo(json.dumps({"runs": runs}))
    else:
        print_series(runs)
