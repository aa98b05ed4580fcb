import re
from pathlib import Path
from typing import Any

import click

from harness.cli.help import GroupedCommand
from harness.cli.options import (
    baseline_option,
    delivery_options,
    history_option,
    known_option,
    only_option,
    out_option,
    set_option,
    strict_option,
)


def _shard(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f'"{text}" is not a shard; write I/N with I from 1 to N, such as 2/8')
    return int(match[1]), int(match[2])


@click.command(cls=GroupedCommand, short_help="Run a scenario, judge it and write its reports.")
@click.argument("scenario", type=click.Path(path_type=Path))
@out_option
@only_option
@set_option
@strict_option
@click.option("--diagnose", is_flag=True, help="Run each failed workload again, to find what keeps the memory.")
@known_option
@history_option
@baseline_option
@click.option("--shard", metavar="I/N", callback=_shard, help="Run part I of N; `harness report` merges the parts.")
@delivery_options
def command(scenario: Path, **options: Any) -> int:
    """Run the workloads of SCENARIO one after another, judge each process, and write the reports.

    \b
    Example:
      harness run scenarios/weekly.yaml --set soak=2h --history history.sqlite --email
    """
    from harness.cli.output import present
    from harness.pipeline.run import RunOptions, prepare_run, run_scenario
    from harness.reporter.render.progress import Progress
    from harness.targets.waiting import Waiter

    prepared = prepare_run(scenario, RunOptions(**options))
    with (waiter := Waiter()).catching_signals():
        return present(run_scenario(prepared, waiter, Progress(len(prepared.plans))))
