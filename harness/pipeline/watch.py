"""`harness watch`: one process, without a scenario."""

import os
import re
import shlex
import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from harness.meter.programs import program_name
from harness.model.checks import Checks
from harness.model.errors import InputError
from harness.model.places import ENGINES, RunningContainer, RunningProcess
from harness.model.plan import DEFAULT_READY_TIMEOUT_S, Duration, HeapMode, ProcessPlan, Ready, WorkloadPlan
from harness.model.record import Ending
from harness.model.template import Command, Template
from harness.pipeline.begin import new_run, open_folder
from harness.pipeline.finish import Outcome, finish
from harness.pipeline.judging import judge_run
from harness.pipeline.live import LiveRun, without_our_secrets
from harness.pipeline.run import with_diagnoses
from harness.reporter.render.progress import Progress
from harness.runner.workload import planned_record
from harness.runtimes.launchers import launcher_in, wrapped_command
from harness.sampler.meters import open_meter
from harness.sampler.psutil_meter import is_alive, program_of
from harness.scenario.one_line import LoadOptions, clients_of, plan_clients
from harness.targets.containers.engine import EngineError, inspect
from harness.targets.waiting import Waiter, signal_name
from harness.text.printing import printable
from harness.text.secrets import masked

_UNDER_LOAD = Duration(60.0, 180.0, until_sure_s=900.0)  # where no --duration is given
_NO_STEADY_WORK = (
    "A test suite is no steady workload: this verdict can miss a test that leaks, and counts pytest's own records. "
    "Run `pytest --memory-growth` instead, which names the tests."
)
_BEFORE_A_DIAGNOSIS = Duration(60.0, 180.0)  # likewise


@dataclass(frozen=True)
class WatchOptions:
    checks: Checks
    interval_s: float
    duration_s: float | None
    out: Path | None
    heap: HeapMode = "auto"
    load: LoadOptions | None = None
    diagnose: bool = False
    strict: bool = True
    ready_timeout_s: float | None = None
    longest_pause_s: float | None = None  # with --inject
    pprof: str | None = None


def plan_for_command(argv: Sequence[str], options: WatchOptions) -> WorkloadPlan:
    command = Command(tuple(Template((word,)) for word in argv))
    if not shutil.which(argv[0]):
        raise InputError(
            f"There is no program {shlex.quote(argv[0])} to run. Check its path, and that it is executable."
        )
    if tool := launcher_in(command):
        raise InputError(
            f"This would measure the {tool} launcher, not the container. Start the container, then run "
            "harness watch --container NAME"
        )
    words = wrapped_command(list(argv))
    name = program_name(os.path.basename(words[0]), [masked(word) for word in words])
    return _plan(ProcessPlan(name, "process", command, options.checks, foreground=True), options)


def plan_for_pid(pid: int, options: WatchOptions) -> WorkloadPlan:
    try:
        process = psutil.Process(pid)
        if not is_alive(process):
            raise ProcessLookupError
        open_meter(pid, None).close()
    except (psutil.Error, OSError, OverflowError):
        raise InputError(f"No process {pid} is running, or it is hidden from this user. Check --pid.") from None
    name = program_of(process)
    place = RunningProcess(pid, options.longest_pause_s)
    plan = _plan(ProcessPlan(name, "process", Command(()), options.checks, foreground=True, place=place), options)
    return replace(plan, duration=plan.duration or _BEFORE_A_DIAGNOSIS) if options.diagnose else plan


def plan_for_container(name: str, options: WatchOptions) -> WorkloadPlan:
    answers = []
    for engine in filter(shutil.which, ENGINES):
        try:
            state = inspect(engine, name)[0]
        except EngineError as error:
            answers.append(f"{engine}: {error}.")
            continue
        if not state.is_running:
            raise InputError(f"The container {state.name} is not running. Start it, then watch it.")
        container = RunningContainer(state.id, engine)
        process = ProcessPlan(state.name, "process", Command(()), options.checks, foreground=True, place=container)
        return _plan(process, options)
    said = " ".join(answers) or f"Neither {' nor '.join(ENGINES)} is on the PATH."
    raise InputError(f"No container {printable(shlex.quote(name))} was found. {said} Check --container.")


def _plan(process: ProcessPlan, options: WatchOptions) -> WorkloadPlan:
    if options.checks.warmup.outlasts(options.duration_s, None):
        raise InputError("--warmup is as long as --duration, so nothing would be judged. Shorten it.")
    duration = None if options.duration_s is None else Duration(options.duration_s, options.duration_s)
    if options.pprof and not re.fullmatch(r"https?://[^\s/?#]+(/[^\s?#]*)?", options.pprof):
        raise InputError("--pprof is not a URL. Write for example http://127.0.0.1:6060/debug/pprof")
    process = replace(process, heap=options.heap, pprof=Template((options.pprof,)) if options.pprof else None)
    plan = WorkloadPlan(
        process.name, clients=(process,), interval_s=options.interval_s, duration=duration, folder=Path.cwd()
    )
    return without_our_secrets(
        plan if options.load is None else _under_load(plan, options.load, options.ready_timeout_s)
    )


def _under_load(plan: WorkloadPlan, load: LoadOptions, ready_timeout_s: float | None) -> WorkloadPlan:
    """The process becomes a server, which is ready when the first address answers."""
    clients, secrets = plan_clients(clients_of(load, plan.name))
    assert clients[0].http is not None
    url = clients[0].http.requests[0].url.fill(defaultdict(lambda: "0"))
    parts = urlsplit(url)
    ready = Ready(
        "tcp",
        Template((f"{parts.hostname}:{parts.port or (443 if parts.scheme.endswith(('ps', 'ss')) else 80)}",)),
        ready_timeout_s or DEFAULT_READY_TIMEOUT_S,
        waits_on=ready_timeout_s is None,
        answers_at=url if parts.scheme.startswith("http") and not {"502", "503", "504"} & {*load.status} else None,
    )
    server = replace(plan.clients[0], role="server", ready=ready)
    return replace(plan, servers=(server,), clients=clients, duration=plan.duration or _UNDER_LOAD, secrets=secrets)


def watch(
    plan: WorkloadPlan, options: WatchOptions, waiter: Waiter, progress: Progress, on_begin: Callable[[Path], None]
) -> Outcome:
    """`on_begin` is given the run's folder."""
    record = new_run(printable(plan.name), measured_in=Path())
    record = record.replace(
        strict=options.strict, workloads=[planned_record(plan, Ending.INTERRUPTED, "Cut short before it ran.")]
    )
    folder = open_folder(record, options.out)
    live = LiveRun(record, folder, waiter)
    on_begin(folder)
    if any(os.path.basename(word.fill({})) in ("pytest", "py.test") for word in plan.processes[0].command.words[:4]):
        progress.say(_NO_STEADY_WORK)
        live.update(notes=[_NO_STEADY_WORK])
    live.run(plan, progress.showing if plan.servers and not plan.servers[0].keeps_our_output else nullcontext)
    if live.record.signal is not None:
        live.update(notes=[*live.record.notes, f"The recording was ended by {signal_name(live.record.signal)}."])
    run = judge_run(live.record, folder)
    if options.diagnose and waiter.signal is None:
        run = with_diagnoses(run, [plan], folder, waiter, progress)
    elif options.diagnose:
        note = "There is no diagnosis after a signal. Give --duration, and let the recording end by itself."
        run = run.replace(notes=[*run.notes, note])
    return finish(run, folder, waiter=waiter)
