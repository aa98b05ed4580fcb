"""One server or client while its workload runs: its target, its log and its recorder."""

import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import psutil

from harness.load.order import HOLD, RELEASE
from harness.meter.live.reader import count_blocks
from harness.meter.tree_meter import Metering
from harness.model.places import ComposeService, Container, Host, Launched
from harness.model.plan import ProcessPlan
from harness.model.record import ProcessRecord
from harness.model.signals import SIGNALS
from harness.model.template import Template
from harness.model.work import WorkFromMetric
from harness.runner import massif_sampler
from harness.runner.lines import LineWatcher
from harness.runner.load import LoadCounter
from harness.runner.lull import Lull
from harness.runner.operations import OperationCounter
from harness.runner.strays import handles_of
from harness.runner.work import MetricCounter, OutputCounter, WorkCounter
from harness.runtimes.hook import Hook, refuses_hooks
from harness.runtimes.launchers import LAUNCHERS, launcher_in
from harness.sampler.loop import Sampler
from harness.sampler.recorder import Recorder
from harness.sampler.sources.gauges import GaugeSource
from harness.sampler.sources.heap import HeapSource
from harness.sampler.sources.kinds import sources_for
from harness.sampler.sources.source import Subject
from harness.store.log import Log
from harness.targets.endings import Broken
from harness.targets.kinds import target_for
from harness.targets.local import Local
from harness.targets.supervised import Launch, Supervised
from harness.targets.target import Assignment, NotFound, Target, Whereabouts
from harness.targets.waiting import Wait
from harness.targets.workspace import Workspace
from harness.text.printing import listing
from harness.text.units import format_size, plural

_NODES_NAMES = ("node", "nodejs", "MainThread", "node-MainThread")  # as the kernel has them


class ManagedProcess:
    def __init__(
        self,
        plan: ProcessPlan,
        workspace: Workspace,
        sampler: Sampler,
        work_done: "Callable[[ManagedProcess], int | None] | None",
        hooks: Sequence[Hook],
        lull: Lull,
    ) -> None:
        """`work_done` tells how much of the work has been this process's. Raises OSError."""
        self.plan = plan
        self._workspace = workspace
        self._sampler = sampler
        self._profilers_hooks = hooks
        self._stem = workspace.claim_stem(plan.name)
        rounds = workspace.plan.rounds
        self._restarts_each_round = plan.role == "client" and rounds is not None and rounds.marker is None
        spawn = partial(workspace.spawn, process=plan)
        link = workspace.links.get(plan.place)
        read_heaps = partial(link.read_heaps, plan.name) if link else None
        self.count_blocks = link.count_blocks if link else count_blocks
        subject = Subject(
            plan, workspace.values, self._restarts_each_round, read_heaps=read_heaps, quiet=lull, spawn=spawn
        )
        sources = sources_for(subject)
        self._gauges = [source for source in sources if isinstance(source, GaugeSource)]
        self.counter = _counter_for(plan, workspace)
        self._heap = next((source for source in sources if isinstance(source, HeapSource)), None)
        self._metering = Metering(plan.open_file_patterns)
        self.recorder = Recorder(
            self._stem.with_suffix(".csv"),
            has_rounds=rounds is not None,
            restarts=self._restarts_each_round,
            is_server=plan.role == "server",
            may_restart=plan.is_in_container and not self._restarts_each_round,
            work=work_done and partial(work_done, self),
            open_files=plan.open_file_patterns,
            sources=sources,
            meddling=subject.meddling,
        )
        self.log = None if plan.keeps_our_output else Log(self._stem.with_suffix(".log"))
        self.target: Target | None = None
        self.strays: list[psutil.Process] = []  # its members, if its supervisor was killed
        self.is_running = False
        self.printed_ready_line = False
        self.error: str | None = None  # how it broke, as a sentence
        self._exit_code: int | None = None
        self._has_teardown = False
        self._overtime_s: float | None = None
        self._whereabouts = Whereabouts()
        self._watchers: list[LineWatcher] = []

    @property
    def command_has_ended(self) -> bool:
        return bool(self.target and self.target.supervised and self.target.supervised.has_ended)

    def watch(self, pattern: re.Pattern[str], on_match: Callable[[], None]) -> None:
        self._watchers.append(LineWatcher(pattern, on_match))

    def watch_for_ready_line(self, servers: Sequence["ManagedProcess"]) -> None:
        if (ready := self.plan.ready) and ready.kind == "log" and isinstance(ready.target, Template):
            for server in (each for each in servers if each is self or each.plan.name in ready.also_from):
                server.watch(re.compile(ready.target.fill(self._workspace.values)), self._note_ready_line)

    def _new_target(self) -> Target:
        measure = partial(self._sampler.add, self.recorder, brief=self._restarts_each_round)
        is_gone = partial(self._sampler.is_gone, self.recorder)
        return target_for(
            Assignment(
                self.plan, self._workspace, self._take_output, self._metering, measure, is_gone, self._whereabouts
            )
        )

    @property
    def _hooks(self) -> list[Hook]:
        return [
            *self._profilers_hooks,
            *([self._heap.collector.hook] if self._heap and self._heap.collector.hook else []),
        ]

    def prepare_place(self, wait: Wait) -> None:
        if self._heap and isinstance(self.plan.place, ComposeService) and self.plan.place.has_replicas:
            self._heap.collector.do_without_hook(
                "a service with replicas cannot have a hook. Give it one replica", was_sought=False
            )
        if self._heap and not self.plan.was_running:
            self._heap.collector.make_hook(partial(self._workspace.folder_for_a_hook, self.plan))
        self._new_target().prepare(self._hooks, wait)

    def start(self) -> None:
        target = self._new_target()
        target.start(self._prepare())
        self.target, self.is_running, self._has_teardown = target, True, False

    def locate(self, wait: Wait) -> None:
        assert self.target is not None
        try:
            self.target.locate(wait)
        except NotFound as what_it_did:
            raise self.blame(str(what_it_did)) from None

    def _prepare(self) -> Launch:
        launch = self._workspace.launch(self.plan.command, self.plan, inside=self.plan.is_in_container)
        if self.counter:
            launch = self.counter.launch(launch)
        if self._heap and refuses_hooks(launch.argv, launch.env):
            self._heap.collector.do_without_hook("Node's permission model would refuse to load the hook")
        launch = replace(launch, hooks=self._hooks)
        if self.plan.keeps_our_output:
            return replace(launch, output="foreground")
        # Python gets PYTHONUNBUFFERED. Other programs flush each line only to a terminal, so they get a plain one.
        launch = replace(launch, env={"PYTHONUNBUFFERED": "1", **launch.env})
        if self._watchers or isinstance(self.counter, OutputCounter):
            launch = replace(launch, output="terminal", env={**launch.env, **_plain_terminal(self.plan)})
        return replace(launch, argv=[*massif_sampler.prefix(self.plan, self._stem), *launch.argv])

    def _take_output(self, data: bytes) -> None:
        if self.counter:
            data = self.counter.take_output(data)
        if self.log:
            self.log.write(data)
        for watcher in self._watchers:
            watcher.feed(data)

    def _note_ready_line(self) -> None:
        self.printed_ready_line = True
        self._workspace.waiter.wake()

    def has_just_ended(self) -> bool:
        """True once, when all of its output has been read. Raises Broken when it crashed."""
        target = self.target
        if not self.is_running or target is None:
            return False
        if self.counter and self.counter.has_given_up:
            raise self.blame(self.counter.problem() or "gave up")
        has_ended = target.has_ended  # first, so that an exit between the two questions is not taken for a good one
        if crash := target.describe_crash():
            if self._start_again_without_hook(target):
                return False
            self.is_running = not target.has_ended  # what a failed launcher started may still need stopping
            self._note_exit(target)
            raise self.blame(crash)
        if has_ended:
            self.is_running, self._has_teardown = False, True
            self._note_exit(target)
        return has_ended

    def _start_again_without_hook(self, crashed: Target) -> bool:
        """Node ends at once where it cannot read a file that it is to preload, as in a sandbox. It names the file."""
        hook, command = self._heap and self._heap.collector.hook, crashed.supervised
        if not (self._heap and hook and command) or isinstance(self.plan.place, ComposeService | Launched):
            return False
        if self.log:
            was_the_hook = not self._heap.collections and self.log.ends_with_mention_of(f"'{hook.folder}/")
        else:
            is_node = isinstance(command, Supervised) and command.program in _NODES_NAMES
            was_the_hook = is_node and command.exit_code == 1 and not self._heap.collector.was_hook_loaded
        if not was_the_hook:
            return False
        self._heap.collector.do_without_hook("Node could not load the hook, so it was started again without")
        self._note_exit(crashed)
        command.close()
        self.start()
        return True

    def hold_load(self, is_held: bool) -> threading.Event | None:
        if not (isinstance(counter := self.counter, LoadCounter) and counter.done):
            return None
        counter.drained.clear()
        return counter.drained if self.tell_load(HOLD if is_held else RELEASE) else None

    def read_now(self, signal: str) -> float | None:
        """For another thread than the main one. None where it could not be read."""
        if (sample := self.recorder.latest) and sample.is_relayed:
            time.sleep(2 * self._workspace.plan.interval_s)  # for one that was taken after this call
        return self._sampler.read_now(self.recorder, signal)

    def tell_load(self, number: int) -> bool:
        """Whether it is a load of ours that is running."""
        if not (self.plan.http and type(target := self.target) is Local and target.pid and not target.has_ended):
            return False
        with suppress(ProcessLookupError):
            os.kill(target.pid, number)
        return True

    @property
    def needs_overtime(self) -> bool:
        """For collections that had to wait until its other figures were taken."""
        return self.is_running and self._heap is not None and self._heap.needs_overtime

    def begin_overtime(self) -> None:
        if self.recorder.origin is not None and (self.is_running or self._restarts_each_round):
            self._overtime_s = round(time.monotonic() - self.recorder.origin, 3)
        for gauge in self._gauges:
            gauge.begin_overtime()
        if self._heap and self._heap.needs_overtime:
            self._heap.begin_overtime()

    def note_stop(self) -> None:
        """It may have crashed just before it was told to stop."""
        assert self.target is not None
        self.is_running = False
        self._note_exit(self.target)
        command = self.target.supervised
        # A container that its engine has lost ends without an exit code.
        has_exited = command and (command.exit_code is not None or (self.plan.is_in_container and command.has_ended))
        by_itself = command and has_exited and not command.was_asked_to_stop
        if by_itself and not (self.plan.keeps_our_output or self.error) and (crash := self.target.describe_crash()):
            self.blame(crash)

    def check_counts(self) -> None:
        """Once all has stopped. Blames it for work that was not done, or for a gauge that was never there."""
        if self.counter and (problem := self.counter.problem()):
            self.blame(problem)
        elif unread := [f'"{name}": {why}' for source in self._gauges for name, why in source.never_read.items()]:
            self.blame(f"never gave its gauge {'; nor '.join(unread)}. Check `gauges:`")

    def blame_for_leaving(self) -> Broken:
        assert self.target is not None
        return self.blame(self.target.describe_early_end())

    def _note_exit(self, target: Target) -> None:
        if isinstance(target.supervised, Supervised) and target.supervised.is_orphaned:
            latest = self.recorder.latest if type(target) is Local else None  # any other's members may not be ours
            self.strays = handles_of(latest.pids if latest else ())
        self._exit_code = target.supervised.exit_code if target.supervised else None
        self._sampler.remove(self.recorder, target.usage)
        if self._exit_code is not None:
            massif_sampler.keep_profile(self.plan, self._stem, target.pid)

    def blame(self, what_it_did: str) -> Broken:
        self.error = f"{self.plan.name} {what_it_did.rstrip('. ')}."
        return Broken(self.error)

    def notes_on_segments(self) -> list[str]:
        if not (sizes := self._metering.files.left.sizes()):
            return []
        left = f"{plural(len(sizes), 'shared-memory segment')} ({format_size(sum(sizes.values()))})"
        largest = sorted(sizes, key=lambda path: -sizes[path])
        return [f"{self.plan.name} left {left}, which the harness has not deleted: {listing(largest, 10)}."]

    def close(self) -> None:
        self.recorder.close()
        self._metering.close()
        if self.log:
            self.log.close()

    def _programs(self) -> dict[str, float]:
        """A launcher may be gone before it is seen, so one that the command names counts too."""
        seen = self.recorder.programs
        tool = None if isinstance(self.plan.place, Launched) or not seen else launcher_in(self.plan.command, LAUNCHERS)
        return {tool: 0.0} | seen if tool else seen

    def record(self) -> ProcessRecord:
        """Of what has happened so far."""
        plan, log, relative = self.plan, self.log, self._workspace.relative
        where = self._whereabouts
        return ProcessRecord(
            name=plan.name,
            role=plan.role,
            command=", ".join(request.label for request in plan.http.requests)
            if plan.http
            else " ".join(
                filter(
                    None,
                    [
                        plan.place.label if isinstance(plan.place, Container) else "",
                        plan.command.shown_with(self._workspace.values_for(plan)),
                    ],
                )
            )
            or None,
            exit_code=self._exit_code,
            error=self.error,
            samples=relative(self._stem.with_suffix(".csv")),
            log=relative(self._stem.with_suffix(".log")) if log else None,
            log_tail=log.tail() if log and self.error else None,
            restarts_each_round=self._restarts_each_round,
            is_http_client=plan.http is not None,
            rounding_bytes=where.rounding_bytes if where.rounding_bytes > SIGNALS["memory"].floor else None,
            host=plan.place.name if isinstance(plan.place, Host) else None,
            machine=where.machine,
            memory_limit_bytes=self.recorder.memory_limit or where.memory_limit,
            applied=plan.checks,
            programs=self._programs(),
            ended_s=self.recorder.ended_s and round(self.recorder.ended_s, 3),
            overtime_s=self._overtime_s,
            has_teardown=self._has_teardown,
            unseen_heap=self._heap.unseen if self._heap else None,
            collections=self._heap.collections if self._heap else None,
            notes=[
                *list(self.recorder.notes),
                *where.notes,
                *(self.counter.notes() if self.counter else []),
                *([log.error] if log and log.error else []),
            ],
        )


def _counter_for(plan: ProcessPlan, workspace: Workspace) -> WorkCounter | None:
    if plan.http:
        return (OperationCounter if plan.http.openapi else LoadCounter)(plan, plan.http, workspace)
    if isinstance(plan.work, WorkFromMetric):
        return MetricCounter(plan.work, workspace)
    return OutputCounter(plan.work) if plan.work else None


def _plain_terminal(plan: ProcessPlan) -> dict[str, str]:
    return {name: value for name, value in {"TERM": "dumb", "NO_COLOR": "1"}.items() if name not in plan.env}
