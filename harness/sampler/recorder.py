"""Writes one process's samples, its members' samples and its snapshots as the run goes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from harness.model.columns import MEMBER_COLUMNS, MEMBERS_SUFFIX, OPEN_FILES, SNAPSHOTS_SUFFIX
from harness.model.names import compile_pattern
from harness.model.signals import SIGNALS
from harness.sampler.append_file import AppendFile
from harness.sampler.machine_memory import memory_and_swap_in_use
from harness.sampler.proc_tree import ProcTree
from harness.sampler.sample_file import Row, SampleFile, header
from harness.sampler.snapshots import Snapshots
from harness.sampler.sources.source import Source
from harness.sampler.tree import Notes, Reading, Tree

_FLUSH_S, _FLUSH_SHARE = 0.9, 0.125  # the most that a kill of the harness can lose, in seconds and of the whole
_MACHINE_S = 5.0
_LONG_LIVED_S = 1.0
# Members are recorded this many times in the time that has passed, but never more rarely than the longest gap.
_MEMBER_SAMPLES, _LONGEST_MEMBER_GAP_S = 50, 10.0


class Recorder:
    """A client that is run anew for each round has one recorder, and a new tree each time."""

    def __init__(
        self,
        path: Path,
        *,
        has_rounds: bool = False,
        restarts: bool = False,
        open_files: Sequence[str] = (),
        sources: Sequence[Source] = (),
        redact: Callable[[str], str] = str,
    ) -> None:
        self.tree: Tree | None = None
        self.reading: Reading | None = None  # the latest, while there is a tree
        self.origin: float | None = None  # when the first tree began
        self.notes = Notes()
        self._patterns = [compile_pattern(pattern) for pattern in open_files]
        self._has_rounds, self._restarts = has_rounds, restarts
        self._redact = redact
        context = ["round"] * has_rounds + [SIGNALS["life"].column] * restarts
        self._samples = SampleFile(path, sources, [*context, *(OPEN_FILES + pattern for pattern in open_files)], redact)
        self._members = AppendFile(path.with_suffix(MEMBERS_SUFFIX), header(MEMBER_COLUMNS))
        self._details = AppendFile(path.with_suffix(SNAPSHOTS_SUFFIX))
        self._snapshots = Snapshots(redact)
        self._lives = 0
        self._flush_s = self._machine_s = self._members_s = 0.0
        self._has_had_members = False

    @property
    def error(self) -> str | None:
        return self._samples.error or self._members.error or self._details.error

    def begin(self, tree: Tree, now: float) -> None:
        self.tree = tree
        self._lives += 1
        self.origin = now if self.origin is None else self.origin

    def sample(self, now: float, round_number: int, *, thorough: bool = False) -> bool:
        """False once the process is exiting. This runs for every sample, so each step is skipped when it can be."""
        tree = self.tree
        assert tree is not None and self.origin is not None
        reading, counts = tree.read(now, thorough=thorough), None
        if reading and self._patterns:
            counts = tree.count_open_files(self._patterns)
            reading = tree.read(now)  # it may have begun to exit, and closed its files, meanwhile
        if reading is None:
            return False
        self.reading, elapsed_s = reading, now - self.origin
        machine = ","
        if elapsed_s >= self._machine_s:
            self._machine_s = elapsed_s + _MACHINE_S
            machine = "{},{}".format(*memory_and_swap_in_use())
        context = f",{round_number}" if self._has_rounds else ""
        if self._restarts:
            context += f",{self._lives}"
        if self._patterns:
            context += "".join(f",{count}" for count in counts) if counts else "," * len(self._patterns)
        row = Row(elapsed_s, reading, machine, context, round_number if self._has_rounds else None)
        if self._samples.readers:
            self._samples.ask_sources(row, tree, now)
        self._samples.add(row)
        if elapsed_s >= self._members_s:
            self._record_members(tree, now, elapsed_s, round_number)
        if elapsed_s >= self._flush_s:
            self._flush_s = elapsed_s + min(elapsed_s * _FLUSH_SHARE, _FLUSH_S)
            if elapsed_s >= self._snapshots.due_s:
                self.snapshot(now)
            self.flush()
        return True

    def snapshot(self, now: float, *, last: bool = False) -> None:
        if isinstance(self.tree, ProcTree) and self.origin is not None:
            line = self._snapshots.take(self.tree.members, now - self.origin, last=last)
            self._details.waiting += [line] if line else []

    def _record_members(self, tree: Tree, now: float, elapsed_s: float, round_number: int) -> None:
        self._members_s = elapsed_s + min(elapsed_s / _MEMBER_SAMPLES, _LONGEST_MEMBER_GAP_S)
        if len(tree.members) == 1 and not self._has_had_members:
            return
        lasting = [member for member in tree.members if now - member.first_seen >= _LONG_LIVED_S]
        self._has_had_members |= len(lasting) > 1
        start, end = f"{elapsed_s:.3f},", f",{round_number if self._has_rounds else ''}\n"
        if self._has_had_members:
            self._members.waiting += [
                f"{start}{self._redact(each.name)},{each.own},{_cell(each.fds)},{each.threads}{end}" for each in lasting
            ]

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
        self.tree.close()
        self.tree = self.reading = None
        self.flush()

    def flush(self) -> None:
        self._samples.flush()
        self._members.flush()
        self._details.flush()

    def close(self) -> None:
        self.end()
        for file in (self._samples, self._members, self._details):
            file.close()
        for reader in self._samples.readers:
            for note in list(reader.source.notes):
                self.notes.add(self._redact(note))


def _cell(count: int | None) -> int | str:
    return "" if count is None else count
