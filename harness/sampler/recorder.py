"""Writes one process's samples, its members' samples and its snapshots as the run goes."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness.model.columns import MEMBERS_SUFFIX, OPEN_FILES, SNAPSHOTS_SUFFIX
from harness.model.names import compile_pattern
from harness.model.signals import SIGNALS, ServerPhase
from harness.sampler.append_file import AppendFile
from harness.sampler.cgroup import ControlGroup
from harness.sampler.machine_memory import memory_and_swap_in_use
from harness.sampler.member_file import MemberFile
from harness.sampler.proc_tree import ProcTree
from harness.sampler.relayed_tree import RelayedTree
from harness.sampler.sample_file import Row, SampleFile
from harness.sampler.snapshots import Snapshots
from harness.sampler.sources.source import Source
from harness.sampler.survey import Survey
from harness.sampler.tree import Notes, Reading, Tree

_FLUSH_S, _FLUSH_SHARE = 0.9, 0.125  # the most that a kill of the harness can lose, in seconds and of the whole
_MACHINE_S = 5.0
_SURVEYS, _LONGEST_SURVEY_GAP_S = 20, 10.0  # so many in the time that has passed
_LIMIT_SETTLED_S = 12.0  # a start script may first move into a control group of its own
_GLANCED_SURVEY_S = 1.0


class Recorder:
    """A client that is run anew for each round has one recorder, and a new tree each time."""

    def __init__(
        self,
        path: Path,
        *,
        has_rounds: bool = False,
        restarts: bool = False,
        is_server: bool = False,
        may_restart: bool = False,
        work: Callable[[], int | None] | None = None,
        open_files: Sequence[str] = (),
        sources: Sequence[Source] = (),
        redact: Callable[[str], str] = str,
    ) -> None:
        self.tree: Tree | None = None
        self.reading: Reading | None = None  # the latest, while there is a tree
        self.origin: float | None = None  # when the first tree began
        self.memory_limit: int | None = None  # of its control group
        self.notes = Notes()
        self.error: str | None = None  # of a file or a source, as of the last flush
        self.phase = ServerPhase.STARTING if is_server else None
        self._patterns = [compile_pattern(pattern) for pattern in open_files]
        self._has_rounds, self._restarts = has_rounds, restarts
        self._redact, self._work = redact, work
        context = [
            SIGNALS[key].column
            for key in ("mappings", "exhausted", "cpu", *["phase"] * is_server, *["work"] * bool(work))
        ]
        context += ["round"] * has_rounds + [SIGNALS["life"].column] * restarts
        self._samples = SampleFile(path, sources, [*context, *(OPEN_FILES + pattern for pattern in open_files)], redact)
        self._members = MemberFile(path.with_suffix(MEMBERS_SUFFIX), redact, may_restart=may_restart)
        self._details = AppendFile(path.with_suffix(SNAPSHOTS_SUFFIX))
        self._snapshots = Snapshots(redact)
        self._lives = 0
        self._flush_s = self._machine_s = self._survey_s = 0.0
        self._surveyed_at = 0.0
        self._births = 0
        self._surveyor = Survey(is_brief=restarts)
        self._files = self._surveyor.files
        self._relayed: RelayedTree | None = None  # the tree, where it is of that kind
        self._surveyed = ","  # the cells of `mappings` and `exhausted`
        self._earlier_cpu_s = 0.0  # of its earlier lives

    @property
    def programs(self) -> dict[str, float]:
        return self._members.programs

    def begin(self, tree: Tree, now: float) -> None:
        self.tree, self._relayed = tree, tree if isinstance(tree, RelayedTree) else None
        self._lives += 1
        self._survey_s = 0.0
        self.origin = now if self.origin is None else self.origin

    def sample(self, now: float, round_number: int | None, *, thorough: bool = False) -> bool:
        """False once the process is exiting. This runs for every sample, so each step is skipped when it can be."""
        tree = self.tree
        assert tree is not None and self.origin is not None
        if self._relayed and self._relayed.is_stale(now):
            self.flush()
            return True
        reading, counts = tree.read(now, thorough=thorough), None
        if reading and self._patterns:
            counts = tree.count_open_files(self._patterns)
            reading = tree.read(now)  # it may have begun to exit, and closed its files, meanwhile
        if reading is None:
            return False
        elapsed_s, cpu_us = now - self.origin, ""
        if elapsed_s >= self._survey_s or (thorough and not self._restarts):
            cpu_us = f"{(self._earlier_cpu_s + tree.cpu_s) * 1e6:.0f}"
            self._survey_s = elapsed_s + min(elapsed_s / _SURVEYS, _LONGEST_SURVEY_GAP_S)
            self._survey(tree, now)
        self.reading = reading = self._with_files(reading, now) if self._files.are_followed else reading
        machine = ","
        if elapsed_s >= self._machine_s:
            self._machine_s = elapsed_s + _MACHINE_S
            machine = self._read_machine(tree, elapsed_s)
        context = f",{self._surveyed},{cpu_us}" if self.phase is None else f",{self._surveyed},{cpu_us},{self.phase}"
        if self._work:
            context += f",{self._work()}".replace("None", "")
        round_cell = str(round_number or "") if self._has_rounds else ""
        if self._has_rounds:
            context += f",{round_cell}"
        if self._restarts:
            context += f",{self._lives}"
        if self._patterns:
            context += "".join(f",{count}" for count in counts) if counts else "," * len(self._patterns)
        row = Row(elapsed_s, reading, machine, context, round_number if self._has_rounds else None)
        if self._samples.readers:
            self._samples.ask_sources(row, tree, now)
        self._samples.add(row)
        if elapsed_s >= self._members.due_s or tree.births != self._births:
            self._births = tree.births
            self._members.record(tree, now, elapsed_s, round_cell)
        if elapsed_s >= self._flush_s:
            self._flush_s = elapsed_s + min(elapsed_s * _FLUSH_SHARE, _FLUSH_S)
            if elapsed_s >= self._snapshots.due_s:
                self.snapshot(now)
            self.flush()
        return True

    def _read_machine(self, tree: Tree, elapsed_s: float) -> str:
        """The cells for its machine's memory and swap."""
        if self._relayed:
            self.memory_limit = self._relayed.figures.memory_limit
            return "{},{}".format(*self._relayed.figures.machine_memory_and_swap or ("", ""))
        if elapsed_s < _LIMIT_SETTLED_S and isinstance(tree, ProcTree):
            self.memory_limit = ControlGroup(next(iter(tree.members)).pid).memory_limit()
        return "{},{}".format(*memory_and_swap_in_use())

    def snapshot(self, now: float, *, last: bool = False) -> None:
        while self._relayed and self._relayed.snapshots and self.origin is not None:
            taken = self._relayed.snapshots.pop(0) | {"time_s": round(now - self.origin, 3)}
            self._details.waiting.append(json.dumps(self._redacted(taken)) + "\n")
        if isinstance(self.tree, ProcTree) and self.origin is not None:
            line = self._snapshots.take(self.tree.members, self._files.unmapped_sizes(), now - self.origin, last=last)
            self._details.waiting += [line] if line else []

    def _redacted(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._redact(key): self._redacted(item) for key, item in value.items()}
        return self._redact(value) if isinstance(value, str) else value

    def glance(self, now: float) -> None:
        """Between samples, and without a row: for `abort_above`, and for programs that run only for a moment."""
        assert self.tree is not None
        if reading := self.tree.read(now):
            if now - self._surveyed_at >= _GLANCED_SURVEY_S:
                self._survey(self.tree, now)
            self.reading = self._with_files(reading, now) if self._files.are_followed else reading
            self._members.note_programs(self.tree)

    def _survey(self, tree: Tree, now: float) -> None:
        self._surveyed_at = now
        if isinstance(tree, ProcTree):
            self._surveyor.renew(tree, now, now - (self.origin or now))
        found = self._relayed.figures if self._relayed else self._surveyor
        self._surveyed = f"{found.mappings},{found.exhausted}".replace("None", "")

    def _with_files(self, reading: Reading, now: float) -> Reading:
        assert isinstance(self.tree, ProcTree)
        return self._surveyor.with_files(self.tree, reading, now)

    def end(self, *, exited: bool = False, usage: tuple[int, int] | None = None) -> None:
        """`usage` is the peak RSS and the faults from wait4, which see a spike after the last sample."""
        if self.tree is None:
            return
        peak = None
        if exited and self.reading:
            peak = self.tree.peak_at_exit(*usage) if usage else self.reading.peak
        self._samples.end_life(peak)
        for note in self.tree.notes:
            self.notes.add(self._redact(note))
        self._earlier_cpu_s += self.tree.cpu_s
        self.tree.close()
        self.tree = self.reading = None
        self.flush()

    def flush(self) -> None:
        self._samples.flush()
        self._members.file.flush()
        self._details.flush()
        self._note_error()

    def _note_error(self) -> None:
        self.error = self._samples.error or self._members.file.error or self._details.error

    def close(self) -> None:
        self.end()
        for file in (self._samples, self._members.file, self._details, self._files):
            file.close()
        self._note_error()
        for reader in self._samples.readers:
            for note in list(reader.source.notes):
                self.notes.add(self._redact(note))
