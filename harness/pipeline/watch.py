"""`harness watch`: one process, without a scenario."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from harness.model.checks import Checks
from harness.model.errors import InputError
from harness.model.names import file_name
from harness.model.plan import Duration, ProcessPlan, WorkloadPlan
from harness.model.result import WorkloadResult
from harness.model.template import Command, Template
from harness.model.text import printable
from harness.pipeline.begin import new_run, open_folder
from harness.pipeline.finish import finish
from harness.pipeline.gather import gather
from harness.pipeline.judging import judge_run
from harness.pipeline.live import LiveRun
from harness.reporter.terminal import Printer
from harness.runner.attach import Attachment
from harness.runner.waiting import Waiter, signal_name
from harness.runner.workload import Hooks, WorkloadRun
from harness.sampler.psutil_tree import describe, is_alive
from harness.sampler.tree import open_tree, program_name
from harness.scenario.commands import container_tool


@dataclass(frozen=True)
class WatchOptions:
    checks: Checks
    interval_s: float
    duration_s: float | None
    out: Path | None


def watch_command(argv: Sequence[str], options: WatchOptions) -> int:
    """The exit code."""
    command = Command(tuple(Template((word,)) for word in argv))
    if not shutil.which(argv[0]):
        raise InputError(
            f"There is no program {shlex.quote(argv[0])} to run. Check its path, and that it is executable."
        )
    if tool := container_tool(command):
        raise InputError(
            f"This would measure the {tool} launcher, not the container. Start the container, then run "
            f"harness watch --pid \"$({tool} inspect -f '{{{{.State.Pid}}}}' NAME)\""
        )
    name = program_name(os.path.basename(argv[0]), list(argv))
    plan = WorkloadPlan(
        name=name,
        clients=(ProcessPlan(name, "process", command, options.checks, foreground=True),),
        interval_s=options.interval_s,
        duration=None if options.duration_s is None else Duration(options.duration_s, options.duration_s),
        folder=Path.cwd(),
    )

    def measure(result: WorkloadResult, folder: Path, waiter: Waiter, live: LiveRun) -> None:
        if sys.stderr.isatty():
            Printer(stderr=True).line(f"Recording into {folder.parent}. Ctrl-C ends the command, and judges it.")
        WorkloadRun(plan, result, folder, waiter, Hooks(on_begin=live.save)).run()
        gather(plan, result, folder.parent)

    return _watch(WorkloadResult(name=name, settings=plan.digest), options, measure, keep_stdout=True)


def watch_pid(pid: int, options: WatchOptions) -> int:
    """The exit code."""
    try:
        process = psutil.Process(pid)
        if not is_alive(process):
            raise ProcessLookupError
        tree = open_tree(pid)
    except (psutil.Error, OSError, OverflowError):
        raise InputError(f"No process {pid} is running, or it is hidden from this user. Check --pid.") from None
    label = describe(process)

    def measure(result: WorkloadResult, folder: Path, waiter: Waiter, live: LiveRun) -> None:
        attachment = Attachment(result, options.checks, folder)
        live.save()
        Printer(stderr=True).line(f"Watching {label}. Ctrl-C ends the recording, and leaves the process running.")
        attachment.run(tree, options.interval_s, options.duration_s, waiter)

    return _watch(WorkloadResult(name=label.rpartition(" (")[0]), options, measure, keep_stdout=False)


def _watch(
    result: WorkloadResult,
    options: WatchOptions,
    measure: Callable[[WorkloadResult, Path, Waiter, LiveRun], None],
    *,
    keep_stdout: bool,
) -> int:
    run = new_run(printable(result.name), measured_in=Path())
    run.workloads = [result]
    waiter = Waiter()
    with waiter.catching_signals():
        folder = open_folder(run, options.out)
        live = LiveRun(run, folder, waiter)
        with live.measuring(result):
            measure(result, folder / file_name(result.name), waiter, live)
        if run.signal is not None:
            run.notes.append(f"The recording was ended by {signal_name(run.signal)}.")
        judge_run(run, folder)
        return finish(run, folder, deadline=live.report_deadline, keep_stdout=keep_stdout)
