from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from harness.cli.options import check_options, out_option
from harness.importers.source import FILE_FORMATS, Hints
from harness.model.units import SIZE_UNITS

if TYPE_CHECKING:
    from harness.model.checks import Checks


def _unit(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if (size := SIZE_UNITS.get({"bytes": "b"}.get(text.lower(), text.lower()))) is None:
        raise click.BadParameter(f'"{text}" is not a unit; write B, KB, MB, GB, KiB, MiB or GiB')
    return size


@click.command(short_help="Judge recordings that you already have.")
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path))
@out_option
@click.option("--json", "as_json", is_flag=True, help="Print result.json, and nothing else.")
@click.option(
    "--format",
    "file_format",
    metavar="NAME",
    type=click.Choice(FILE_FORMATS, case_sensitive=False),
    help=f"One of {', '.join(FILE_FORMATS)}. Default: found from the content.",
)
@click.option("--column", metavar="NAME", help="The table's memory column, where several fit.")
@click.option("--unit", metavar="UNIT", callback=_unit, help="The unit of a table's bare numbers, such as MiB.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1,234 could be either.")
@check_options
def command(
    files: tuple[Path, ...],
    out: Path | None,
    as_json: bool,
    file_format: str | None,
    column: str | None,
    unit: float | None,
    decimal: Literal[".", ","] | None,
    checks: "Checks",
) -> int:
    """Judge the files of other tools, or our own, and write the same report as a run does.

    \b
    Examples:
      harness analyze mprofile_*.dat
      harness analyze massif.out --mean-max 100MB --warmup 50% --trim 5%
      harness analyze grafana.csv --column api-server
    """
    from harness.cli.output import present
    from harness.pipeline.analyze import analyze

    return present(analyze(files, checks, file_format, Hints(column, unit, decimal), out), as_json=as_json)
