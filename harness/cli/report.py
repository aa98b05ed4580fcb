from pathlib import Path

import click


@click.command(short_help="Write a run's reports again, or merge shards into one run.")
@click.argument("run_dirs", nargs=-1, required=True, metavar="RUN_DIR...", type=click.Path(path_type=Path))
@click.option("--out", metavar="DIR", type=click.Path(path_type=Path), help="Write the run to this new folder.")
@click.option("--history", metavar="FILE", type=click.Path(path_type=Path), help="Add the run to this history.")
@click.option("--email", is_flag=True, help="Mail the summary; see `harness email --help`.")
@click.option("--upload", metavar="URL", help="Copy the run's folder into this store, such as s3://bucket/runs.")
def command(run_dirs: tuple[Path, ...], out: Path | None, history: Path | None, email: bool, upload: str | None) -> int:
    """Write the reports of the run in RUN_DIR again, in place, and exit as the run did.

    A run that was killed is rebuilt from its samples, and marked as cut short.

    The folders of shards become one run, in --out or in a new folder under reports/. A shard that is missing,
    repeated, or from another scenario or commit makes that run an error.
    """
    from harness.cli.output import present
    from harness.delivery.outlet import Destinations
    from harness.pipeline.report import report

    return max(map(present, report(run_dirs, out=out, history=history, destinations=Destinations(email, upload))))
