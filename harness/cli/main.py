"""The `harness` command. Only this module turns errors into exit codes."""

import io
import os
import signal
import sys
from importlib import import_module

import click

from harness.cli.exit_codes import Exit
from harness.model.errors import HarnessError, InputError
from harness.model.version import VERSION
from harness.text.secrets import learn_from_named, learn_from_words, masked

# Each is `command` in the module of that name. They import the pipeline only when they run, so --help is quick.
COMMANDS = ("init", "validate", "run", "watch", "analyze", "report", "email", "history", "compare", "bisect", "schema")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"harness.cli.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="harness")
def cli() -> None:
    """Test long-running programs for memory growth: does it grow, why, and since when.

    Try one server with `harness watch --load URL -- COMMAND`. Then `harness init` writes a scenario for CI.

    \b
    Exit codes:
      0      it passed
      1      a check failed, abort_above was reached, or a control was missed
      2      bad usage, scenario or input file; nothing was started
      3      a workload broke, a verdict is inconclusive, or delivery failed
      128+N  stopped by signal N
    """


def main() -> None:
    """A command returns its exit code, or None for 0."""
    learn_from_named(os.environ, "env")
    learn_from_words(sys.argv[1:])
    try:
        code = cli.main(prog_name="harness", standalone_mode=False)
    except click.ClickException as error:
        error.show(usage := io.StringIO())
        click.echo(masked(usage.getvalue()), err=True, nl=False)
        code = Exit.BAD_INPUT
    except click.Abort:
        code = Exit.SIGNAL_BASE + signal.SIGINT
    except HarnessError as error:
        click.echo(masked(str(error)), err=True)
        code = Exit.BAD_INPUT if isinstance(error, InputError) else Exit.ERROR
    except OSError as error:
        click.echo(f"{error.filename or 'harness'}: {error.strerror or error}", err=True)
        code = Exit.ERROR
    except Exception:
        # Python's own exit code for a traceback is 1, which would read as "a check failed".
        sys.excepthook(*sys.exc_info())
        click.echo("This is a fault in the harness, not in your program. Please report it.", err=True)
        code = Exit.ERROR
    sys.exit(int(code or 0))
