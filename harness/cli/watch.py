import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.cli.help import GroupedCommand
from harness.cli.options import check_options, out_option, parsed, strict_option
from harness.text.units import parse_positive_duration

if TYPE_CHECKING:
    from harness.model.checks import Checks
    from harness.model.plan import HeapMode


@click.command(
    cls=GroupedCommand,
    short_help="Judge one command or running process.",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("argv", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--pid", type=click.IntRange(min=1), metavar="PID", help="Attach to this process; it is left running.")
@click.option("--container", metavar="NAME", help="Attach to this Docker or Podman container; it is left running.")
@click.option(
    "--load",
    metavar="URL",
    multiple=True,
    help="Send it requests meanwhile, and give its growth by the request: http://, ws:// or "
    "grpc://HOST:PORT/package.Service/Method. May be repeated.",
)
@click.option("--header", metavar="'K: V'", multiple=True, help="Add this to each request. May be repeated.")
@click.option("--method", metavar="M", help="Default: GET, or POST with a body.")
@click.option("--json", metavar="TEXT", help="The body or message of each request, as JSON.")
@click.option("--body", metavar="TEXT", help="The same, as any text.")
@click.option("--status", metavar="N", multiple=True, help="A status that is no failure. Default: any 2xx.")
@click.option("--expect", metavar="TEXT", help="What a good answer contains.")
@click.option("--rate", metavar="R", help="Of all requests, such as 200/s. Default: as fast as it answers.")
@click.option("--hang-up", metavar="PERCENT", help="The share that hang up. Default: 5% of those that change nothing.")
@click.option("--keep-alive", metavar="N|true|false", help="The most requests on one connection. Default: 20.")
@click.option("--proto", metavar="FILE", help="For a gRPC server without reflection.")
@click.option("--openapi", metavar="PATH", help="Send each GET and HEAD of this spec: a path on the server, or a file.")
@click.option("--writes", is_flag=True, help="With --openapi, send the other methods too. They change its data.")
@click.option("--ready-timeout", metavar="T", help="For it to answer. Default: 60s, and longer while it is starting.")
@click.option("--save", metavar="FILE", type=click.Path(path_type=Path), help="Also write this test as a scenario.")
@out_option
@click.option("--interval", metavar="T", help="The time between samples. Default: 0.5s.")
@click.option(
    "--duration",
    metavar="T",
    help="Stop after this long. Default: when the process ends; with --load, when it can tell.",
)
@click.option(
    "--heap",
    type=click.Choice(["auto", "on", "off"]),
    default="auto",
    help="Whether to measure the live heap. on also forces collections in a JVM that is running already.",
)
@click.option("--diagnose", is_flag=True, help="If it fails, find out why: run the command again, or read the --pid.")
@click.option("--inject", is_flag=True, help="Let --diagnose run code in the --pid and pause it, to find the holder.")
@click.option("--max-pause", metavar="T", help="The longest that --inject may pause it. Default: 10s.")
@click.option("--pprof", metavar="URL", help="A Go program's /debug/pprof, for --diagnose.")
@strict_option
@check_options
def command(
    argv: tuple[str, ...],
    pid: int | None,
    container: str | None,
    ready_timeout: str | None,
    save: Path | None,
    out: Path | None,
    interval: str | None,
    duration: str | None,
    heap: "HeapMode",
    diagnose: bool,
    inject: bool,
    max_pause: str | None,
    pprof: str | None,
    strict: bool,
    checks: "Checks",
    **of_the_load: Any,
) -> int:
    """Measure a command, or a process that is already running, with all of its children.

    The command keeps its input and output, or with --load writes to its log; the verdict goes to stderr.

    \b
    Examples:
      harness watch --load http://127.0.0.1:8000/ -- gunicorn app:app
      harness watch --duration 10m -- python server.py
      harness watch --pid 4711 --duration 1h --peak 2GiB
      harness watch --pid 4711 --diagnose --inject
      harness watch --container redis --duration 1h
    """
    from harness.cli.output import present, say
    from harness.model.plan import DEFAULT_INTERVAL_S
    from harness.pipeline.watch import WatchOptions, plan_for_command, plan_for_container, plan_for_pid, watch
    from harness.reporter.render.progress import Progress
    from harness.scenario.one_line import LoadOptions, clients_of
    from harness.scenario.saved import save_scenario
    from harness.scenario.settings import parse_interval
    from harness.targets.waiting import Waiter
    from harness.text.printing import listing

    if sum([bool(argv), pid is not None, container is not None]) != 1:
        raise click.UsageError(
            "Give either --pid PID or -- COMMAND or --container NAME, as in: harness watch -- ./server"
        )
    if diagnose and container is not None:
        raise click.UsageError("--diagnose needs -- COMMAND, or --pid with the id that `docker top` shows.")
    if inject and not (diagnose and pid):
        raise click.UsageError("--inject belongs to --pid PID --diagnose. Add those, or leave it out.")
    if max_pause and not inject:
        raise click.UsageError("--max-pause belongs to --inject. Add that, or leave it out.")
    if save and not argv:
        raise click.UsageError("A scenario starts its program, so --save needs -- COMMAND.")
    if not of_the_load["load"]:
        for name in (name for name, value in (of_the_load | {"ready_timeout": ready_timeout}).items() if value):
            raise click.UsageError(f"--{name.replace('_', '-')} belongs to --load. Add --load URL, or leave it out.")
    load = LoadOptions(**of_the_load) if of_the_load["load"] else None
    interval_s = parsed("--interval", parse_interval, interval) or DEFAULT_INTERVAL_S
    duration_s = parsed("--duration", parse_positive_duration, duration)
    ready_timeout_s = parsed("--ready-timeout", parse_positive_duration, ready_timeout)
    pause_s = parsed("--max-pause", parse_positive_duration, max_pause or "10s") if inject else None
    options = WatchOptions(
        checks, interval_s, duration_s, out, heap, load, diagnose, strict, ready_timeout_s, pause_s, pprof
    )
    if container is not None:
        plan = plan_for_container(container, options)
    else:
        plan = plan_for_command(argv, options) if pid is None else plan_for_pid(pid, options)
    if save:
        clients = clients_of(load, plan.name) if load else []
        unset = listing(save_scenario(save, plan, argv, clients, click.get_current_context().params))
        secrets = f" It takes its secrets from the environment, as {unset}." if unset else ""
        say([f"Saved. `harness run {save}` repeats this test.{secrets}"])

    def announce(folder: Path) -> None:
        if not argv:
            say([f"Watching {plan.name} ({pid or 'container'}). Ctrl-C ends the recording, and leaves it running."])
            say(
                [f"After the verdict, --inject may run code in it, and pause it for up to {pause_s or 0:g} s."] * inject
            )
        elif sys.stderr.isatty():
            say([f"Recording into {folder}. Ctrl-C ends the command, and judges it."])

    with (waiter := Waiter()).catching_signals():
        return present(watch(plan, options, waiter, Progress(1), announce), keep_stdout=bool(argv))
