"""Turns the samples of one server or client into the rows of its files, as the run goes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from harness.meter.sample import Look, Meter, Notes, Sample
from harness.model.signals import OPEN_FILES, SIGNALS, ServerPhase
from harness.sampler.meddling import Meddling
from harness.sampler.members import Roll
from harness.sampler.rows import Row, Rows
from harness.sampler.sources.reader import SourceReader
from harness.sampler.sources.source import Source
from harness.sampler.traffic import TrafficLog
from harness.store.columns import MACHINE_COLUMNS
from harness.store.sample_files import SampleFiles

_FLUSH_S, _FLUSH_SHARE = 0.9, 0.125  # the most that a kill of the harness can lose, in seconds and of the whole


def _columns(*keys: str) -> list[str]:
    return [SIGNALS[key].column for key in keys]


# In the order of the fields of a Sample, and of a Survey.
_SAMPLED = _columns("memory", "rss", "fds", "threads", "peak", "processes", "stopped")
_SURVEYED = [*_columns("mappings", "exhausted"), *MACHINE_COLUMNS]
_CPU, _MEDDLED, _PHASE, _WORK, _LIFE = _columns("cpu", "collecting", "phase", "work", "life")


class Recorder:
    """A client that is run anew for each round has one recorder, and a new meter each time."""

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
        meddling: Meddling | None = None,
    ) -> None:
        self.latest: Sample | None = None  # while it has a meter
        self.origin: float | None = None  # when the first life began
        self.memory_limit: int | None = None  # of its control group
        self.ended_s: float | None = None  # when its last life was last looked at
        self.traffic = TrafficLog()
        self.notes = Notes()
        self.error: str | None = None  # of a file or a source, as of the last flush
        self.phase = ServerPhase.STARTING if is_server else None
        self._has_rounds, self._work = has_rounds, work
        self._open_files = [OPEN_FILES + pattern for pattern in open_files]
        self._meddling = meddling if sources else None
        optional = {_MEDDLED: self._meddling, _PHASE: is_server, _WORK: work, "round": has_rounds, _LIFE: restarts}
        self._files = SampleFiles(
            path,
            [
                *("time_s", *_SAMPLED, *MACHINE_COLUMNS),
                *(signal.column for source in sources for signal in source.signals),
                *_columns("mappings", "exhausted", "cpu"),
                *(column for column, is_there in optional.items() if is_there),
                *self._open_files,
            ],
        )
        self._rows, self._roll = Rows(self._files, sources), Roll(may_restart=may_restart)
        self._meter: Meter | None = None
        self._lives = 0
        self._flush_s = 0.0
        self._earlier_cpu_s = 0.0  # of its earlier lives

    @property
    def programs(self) -> dict[str, float]:
        return self._roll.programs

    def reader_of(self, signal: str) -> SourceReader | None:
        return next((each for each in self._rows.readers if signal in (own.key for own in each.source.signals)), None)

    def begin(self, meter: Meter, now: float) -> None:
        self._meter = meter
        self._lives += 1
        self.origin = now if self.origin is None else self.origin

    def sample(
        self, now: float, round_number: int | None, look: Look = Look.SAMPLE, *, ends_round: bool = False
    ) -> None:
        """Raises Ended."""
        assert self._meter is not None and self.origin is not None
        sample, elapsed_s = self._meter.read(now, look), now - self.origin
        self.ended_s = elapsed_s
        if sample:
            self.latest = sample = sample._replace(ends_round=True) if ends_round else sample
            self._record(sample, now, elapsed_s, round_number if self._has_rounds else None)
        if elapsed_s >= self._flush_s:
            self._flush_s = elapsed_s + min(elapsed_s * _FLUSH_SHARE, _FLUSH_S)
            self.flush()

    def _record(self, sample: Sample, now: float, elapsed_s: float, round_number: int | None) -> None:
        time_cell = f"{elapsed_s:.3f}"
        cells: dict[str, object] = {
            "time_s": time_cell,
            "round": round_number,
            _CPU: round((self._earlier_cpu_s + sample.cpu_s) * 1e6),
            _MEDDLED: self._meddling and self._meddling.so_far_us,
            _PHASE: self.phase,
            _WORK: self._work and self._work(),
            _LIFE: self._lives,
        }
        cells.update(zip(_SAMPLED, sample, strict=False))
        if sample.open_files:
            cells.update(zip(self._open_files, sample.open_files, strict=True))
        if sample.survey:
            cells.update(zip(_SURVEYED, sample.survey, strict=False))
            self.memory_limit = sample.survey.memory_limit
            if sample.survey.traffic:
                self.traffic.take(sample.survey.traffic, is_loaded=self.phase is ServerPhase.LOADED)
        self._rows.add(Row(elapsed_s, sample.memory, cells), sample, now)
        for each in self._roll.due(sample.members, elapsed_s):
            self._files.add_member(time_cell, each.name, each.own, each.fds, each.threads, round_number, each.rss)
        for snapshot in sample.snapshots:
            self._files.add_snapshot({**snapshot, "time_s": round(elapsed_s, 3)})

    def glance(self, now: float) -> None:
        """Between samples, and without a row: for `abort_above`, and for programs that run only for a moment.

        Raises Ended.
        """
        assert self._meter is not None
        if sample := self._meter.read(now, Look.GLANCE):
            self.latest = sample
            self._roll.note_programs(sample.members)

    def end(self, *, exited: bool = False, usage: tuple[int, int] | None = None) -> None:
        """`usage` is the peak RSS and the faults from wait4, which see a spike after the last sample."""
        if self._meter is None:
            return
        peak = None
        if exited and self.latest:
            peak = self._meter.peak_at_exit(*usage) if usage else self.latest.peak
        self._rows.end_life(peak)
        for note in self._meter.notes:
            self.notes.add(note)
        self._earlier_cpu_s += self.latest.cpu_s if self.latest else 0
        self._meter.close()
        self._meter = self.latest = None
        self.flush()

    def flush(self) -> None:
        self._rows.flush()
        self._note_error()

    def _note_error(self) -> None:
        self.error = next((reader.error for reader in self._rows.readers if reader.error), self._files.error)

    def close(self) -> None:
        self.end()
        self._rows.close()
        self._files.close()
        self._note_error()
        for reader in self._rows.readers:
            for note in list(reader.source.notes):
                self.notes.add(note)
