"""One server or client while its workload runs: its command, its log and its recorder."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import psutil

from harness.model.columns import MASSIF_SUFFIX
from harness.model.plan import ProcessPlan
from harness.model.result import ProcessResult
from harness.model.template import Template
from harness.runner.endings import Broken, OomCounter, describe_ending
from harness.runner.lines import LineWatcher
from harness.runner.log import Log
from harness.runner.site import Site
from harness.runner.supervised import Launch, Supervised
from harness.sampler.gpu import Gpus
from harness.sampler.loop import Sampler
from harness.sampler.recorder import Recorder
from harness.sampler.tree import open_tree

# Valgrind's default of 500 threads is too few for a large server. Massif keeps between half and all of its snapshots.
_MASSIF = ("valgrind", "--quiet", "--tool=massif", "--time-unit=ms", "--max-threads=3000", "--max-snapshots=400")


class ManagedProcess:
    def __init__(self, plan: ProcessPlan, site: Site, sampler: Sampler, gpus: Gpus | None) -> None:
        """Raises OSError."""
        self.plan = plan
        self._site = site
        self._sampler = sampler
        self._stem = site.claim_stem(plan.name)
        rounds = site.plan.rounds
        self.result = ProcessResult(
            name=plan.name,
            role=plan.role,
            command=repr(plan.command),
            samples=site.relative(self._stem.with_suffix(".csv")),
            restarts_each_round=plan.role == "client" and rounds is not None and rounds.marker is None,
            applied=plan.checks,
        )
        self.recorder = Recorder(
            self._stem.with_suffix(".csv"),
            has_rounds=rounds is not None,
            open_files=[rule.pattern for rule in plan.checks.rules if rule.pattern],
            gpus=gpus,
            redact=site.secrets.redact,
        )
        self.log: Log | None = None
        if not plan.foreground:
            self.log = Log(self._stem.with_suffix(".log"), site.secrets)
            self.result.log = site.relative(self._stem.with_suffix(".log"))
        self.supervised: Supervised | None = None
        self.followed: psutil.Process | None = None
        self.is_running = False
        self.printed_ready_line = False
        self._watchers: list[LineWatcher] = []
        if plan.ready and plan.ready.kind == "log" and isinstance(plan.ready.target, Template):
            self.watch(re.compile(plan.ready.target.fill(site.values)), self._note_ready_line)

    @property
    def launcher_has_ended(self) -> bool:
        return self.supervised is not None and self.supervised.has_ended

    def watch(self, pattern: re.Pattern[str], on_match: Callable[[], None]) -> None:
        self._watchers.append(LineWatcher(pattern, on_match))

    def start(self) -> None:
        self._launch = self._prepare()
        self.cwd = self._launch.cwd
        self.started_wall_time = time.time()
        self._oom = OomCounter()
        self.followed = None
        self.supervised = Supervised(self._launch, self._site.waiter.wake, self._take_output, self._measure)
        self.is_running = True

    def _prepare(self) -> Launch:
        launch = self._site.launch(self.plan.command, self.plan)
        if self.plan.foreground:
            return replace(launch, output="foreground")
        # Python gets PYTHONUNBUFFERED. Other programs flush each line only to a terminal, so they get a plain one.
        launch = replace(launch, env={"PYTHONUNBUFFERED": "1", **launch.env})
        if self._watchers:
            launch = replace(launch, output="terminal", env={**launch.env, **_plain_terminal(self.plan)})
        if self.plan.pid and self.plan.stop.command:
            launch = replace(launch, if_abandoned=self.plan.stop.command.argv(self._site.values))
        if self.plan.sampler == "massif":
            # %p, so that a fork does not overwrite its parent's file.
            output = str(self._stem.with_suffix(MASSIF_SUFFIX)).replace("%", "%%") + ".%p"
            launch = replace(launch, argv=[*_MASSIF, f"--massif-out-file={output}", *launch.argv])
        return launch

    def _measure(self, pid: int, supervisor: int) -> None:
        self._pid = pid
        if self.plan.pid is None:
            with suppress(ProcessLookupError):  # it has ended already
                tree = open_tree(pid, adopter=supervisor, descend=self.plan.tree)
                self._sampler.add(self.recorder, tree, brief=self.result.restarts_each_round)

    def follow(self, real: psutil.Process) -> None:
        """Raises ProcessLookupError."""
        tree = open_tree(real.pid, descend=self.plan.tree)
        self._sampler.add(self.recorder, tree, brief=self.result.restarts_each_round)
        self.followed = real

    def _take_output(self, data: bytes) -> None:
        if self.log:
            self.log.write(data)
        for watcher in self._watchers:
            watcher.feed(data)

    def _note_ready_line(self) -> None:
        self.printed_ready_line = True
        self._site.waiter.wake()

    def has_just_ended(self) -> bool:
        """True once, when all of its output has been read. Raises Broken when it crashed."""
        supervised = self.supervised
        if not self.is_running or supervised is None:
            return False
        has_ended = supervised.has_ended
        if has_ended and supervised.exit_code not in self.plan.exit_codes:
            self.is_running = self.plan.pid is not None  # what a failed launcher started may still need stopping
            self._note_exit(supervised)
            raise self._blame_for_crash(supervised)
        if self.plan.pid:
            # A client's launcher is waited for, since it has the exit code.
            has_ended = self._sampler.is_gone(self.recorder) and (has_ended or self.plan.role == "server")
        if has_ended:
            self._note_end()
        return has_ended

    def _blame_for_crash(self, supervised: Supervised) -> Broken:
        return self.blame(describe_ending(supervised, self._launch) + self._oom.explain(supervised.exit_code))

    def note_stop(self) -> None:
        """It may have crashed just before it was told to stop."""
        assert self.supervised is not None
        self._note_end()
        is_bad = self.supervised.exit_code not in (None, *self.plan.exit_codes)
        if is_bad and not (self.supervised.was_asked_to_stop or self.plan.foreground or self.result.error):
            self._blame_for_crash(self.supervised)

    def blame_for_leaving(self) -> Broken:
        assert self.supervised is not None
        if self.plan.pid:
            return self.blame("lost the process that `pid:` names, which ended before the workload was done")
        ending = describe_ending(self.supervised, self._launch)
        hint = "If it only launches the server, name the real process with `pid:`"
        return self.blame(f"{ending} before the workload was done. {hint if self.supervised.survivors() else ''}")

    def _note_end(self) -> None:
        assert self.supervised is not None
        self.is_running = False
        self._note_exit(self.supervised)

    def _note_exit(self, supervised: Supervised) -> None:
        self.result.exit_code = supervised.exit_code
        self._sampler.remove(self.recorder, None if self.plan.pid else supervised.usage)
        if self.plan.sampler == "massif" and supervised.exit_code is not None:
            self._keep_massif_file()

    def _keep_massif_file(self) -> None:
        kept = self._stem.with_suffix(MASSIF_SUFFIX)
        for written in kept.parent.glob(f"{kept.name}.*"):
            with suppress(OSError):
                written.replace(kept) if written.suffix == f".{self._pid}" else written.unlink()

    def blame(self, what_it_did: str) -> Broken:
        self.result.error = self._site.secrets.redact(f"{self.plan.name} {what_it_did.rstrip('. ')}.")
        return Broken(self.result.error)

    def close(self) -> None:
        self.recorder.close()
        self.result.notes += self.recorder.notes
        if self.log:
            self.log.close()
            self.result.notes += filter(None, [self.log.error])
            self.result.log_tail = self.log.tail() if self.result.error else None


def _plain_terminal(plan: ProcessPlan) -> dict[str, str]:
    return {name: value for name, value in {"TERM": "dumb", "NO_COLOR": "1"}.items() if name not in plan.env}
