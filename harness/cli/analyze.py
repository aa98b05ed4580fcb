from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from harness.cli.help import GroupedCommand
from harness.cli.options import check_options, delivery_options, history_option, out_option, parsed, strict_option
from harness.importers.source import NONE, Hints
from harness.text.units import SIZE_UNITS, parse_positive_duration

if TYPE_CHECKING:
    from harness.delivery.outlet import Destinations
    from harness.model.checks import Checks


def _unit(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if (size := SIZE_UNITS.get({"bytes": "b"}.get(text.lower(), text.lower()))) is None:
        raise click.BadParameter(f'"{text}" is not a unit; write B, KB, MB, GB, KiB, MiB or GiB')
    return size


@click.command(cls=GroupedCommand, short_help="Judge recordings that you already have.")
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(path_type=Path))
@out_option
@click.option("--json", "as_json", is_flag=True, help="Print result.json, and nothing else.")
@click.option(
    "--format",
    "file_format",
    metavar="NAME",
    help="Such as docker-stats, pidstat, jvm-gc, massif or table. Default: found from the content.",
)
@click.option("--pattern", metavar="REGEX", help="Read any log. It has a group memory, and may have time and series.")
@click.option("--column", "columns", metavar="NAME", multiple=True, help="A column or series to judge. Repeatable.")
@click.option("--series", metavar="NAME|none", multiple=True, help="A column that tells the processes apart.")
@click.option("--time", metavar="NAME|none", help="The column of times; with none, judge by the sample.")
@click.option("--clock", type=click.Choice(["hh:mm", "mm:ss"]), help="What a time such as 00:10 is.")
@click.option("--unit", metavar="UNIT", callback=_unit, help="The unit of a table's bare numbers, such as MiB.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1,234 could be either.")
@click.option("--prometheus", metavar="URL", help="Judge what this server has recorded, in place of files.")
@click.option("--query", metavar="Q", help="With --prometheus: the series to judge, such as container_memory_rss.")
@click.option("--since", metavar="TIME", help="With --prometheus: how far back to look. Default: 7d.")
@strict_option
@history_option
@delivery_options
@check_options
def command(
    files: tuple[Path, ...],
    out: Path | None,
    as_json: bool,
    file_format: str | None,
    pattern: str | None,
    columns: tuple[str, ...],
    series: tuple[str, ...],
    time: str | None,
    clock: Literal["hh:mm", "mm:ss"] | None,
    unit: float | None,
    decimal: Literal[".", ","] | None,
    prometheus: str | None,
    query: str | None,
    since: str | None,
    strict: bool,
    history: Path | None,
    destinations: "Destinations",
    checks: "Checks",
) -> int:
    """Judge the files of other tools, or our own, and write the same report as a run does.

    \b
    Examples:
      harness analyze docker-stats.log
      harness analyze app.log --pattern 'RSS: (?P<memory>\\d+MB)'
      harness analyze massif.out --mean-max 100MB --warmup 50% --trim 5%
      harness analyze --prometheus http://prometheus:9090 --query container_memory_rss --since 7d
    """
    from harness.cli.output import present
    from harness.pipeline.analyze import analyze
    from harness.pipeline.prometheus import analyze_prometheus

    hints = Hints(columns, unit, decimal, time, series, clock, pattern)
    if prometheus is None:
        if not files or query or since:
            raise click.UsageError("Give one or more files, or --prometheus URL with --query.")
        outcome = analyze(
            files, checks, file_format and file_format.lower(), hints, out, history, destinations, strict=strict
        )
    elif (
        files
        or not (query and query.strip())
        or any((file_format, pattern, set(series) - {NONE}, time, clock, decimal))
    ):
        raise click.UsageError("--prometheus needs --query, and takes no file and no option for reading one.")
    else:
        since_s = parsed("--since", parse_positive_duration, since or "7d")
        outcome = analyze_prometheus(
            prometheus, query, since_s, checks, hints, out, history, destinations, strict=strict
        )
    return present(outcome, as_json=as_json, opening=outcome.run.description)
