from pathlib import Path
from typing import Any

import click

from harness.cli.exit_codes import Exit
from harness.cli.options import only_option, set_option


@click.command(short_help="Find the first commit that leaks, or leaks worse.")
@click.argument("scenario", type=click.Path(path_type=Path))
@click.option("--good", metavar="REV", help="A commit from before the leak.")
@click.option("--bad", metavar="REV", help="A commit that has it. Default: HEAD.")
@click.option("--history", metavar="FILE", type=click.Path(path_type=Path), help="Take both from this history.")
@only_option
@set_option
@click.option("--out", metavar="DIR", type=click.Path(path_type=Path), help="For its runs. Default: under reports/.")
def command(scenario: Path, **options: Any) -> int:
    """Run one workload of SCENARIO at commit after commit, in a worktree of its own. Exits 0 when it has named one.

    \b
    Example:
      harness bisect memory.yaml --only api --good v1.4.0
    """
    from harness.model.errors import HarnessError
    from harness.pipeline.bisect import BisectOptions, bisect
    from harness.reporter.render.progress import Progress
    from harness.targets.waiting import Waiter
    from harness.text.secrets import masked

    if bool(options["good"]) == bool(options["history"]) or (options["bad"] and options["history"]):
        raise click.UsageError("Give --good REV, with or without --bad REV; or else --history FILE.")
    with (waiter := Waiter()).catching_signals():
        try:
            click.echo(masked(bisect(scenario, BisectOptions(**options), waiter, Progress(1))))
        except HarnessError as error:
            if waiter.signal is None:
                raise
            click.echo(masked(str(error)), err=True)
    return Exit.OK if waiter.signal is None else Exit.SIGNAL_BASE + waiter.signal
