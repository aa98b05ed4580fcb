"""NAME.csv as it grows: a row for each sample, with the cells of other sources filled in as they answer."""

import csv
import io
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness.model.columns import HEAP_COLUMNS, HEAPS_SUFFIX, MACHINE_COLUMNS
from harness.model.signals import SIGNALS
from harness.sampler.append_file import AppendFile
from harness.sampler.sources.reader import SourceReader
from harness.sampler.sources.source import Answer, Source
from harness.sampler.tree import Reading, Tree

# A row is held back this long for a source's answer. One that comes later goes into the next row.
_PATIENCE_S, _LAST_PATIENCE_S = 1.0, 0.5
# A fall to under this share, this close to the exit, is the program's teardown.
_TEARDOWN_SHARE, _TEARDOWN_S, _MOST_TAKEN_BACK = 0.98, 0.3, 64


@dataclass(slots=True)
class Row:
    elapsed_s: float
    reading: Reading
    machine: str  # the cells of MACHINE_COLUMNS
    context: str  # the last cells, each with a comma before it
    round: int | None = None
    answers: dict[str, float] = field(default_factory=dict)
    awaited: int = 0
    line: str = ""  # once it is written


class SampleFile:
    def __init__(
        self, path: Path, sources: Sequence[Source], context_columns: Sequence[str], redact: Callable[[str], str]
    ) -> None:
        self.readers = [SourceReader(source) for source in sources]
        self._signals = [signal for source in sources for signal in source.signals]
        columns = ["time_s", *(SIGNALS[key].column for key in Reading._fields), *MACHINE_COLUMNS]
        self._file = AppendFile(
            path, header([*columns, *(signal.column for signal in self._signals), *context_columns])
        )
        self._heaps = AppendFile(path.with_suffix(HEAPS_SUFFIX), header(HEAP_COLUMNS))
        self._redact = redact
        self._unanswered = "," * len(self._signals)
        self._unwritten: deque[Row] = deque()
        self._recent: deque[Row] = deque(maxlen=_MOST_TAKEN_BACK)  # of the tree that is being measured
        self._answered: deque[tuple[Row, Source, Answer]] = deque()  # other threads add to it
        self._late: dict[str, float] = {}
        self._reading: Reading | None = None
        self._cells = ""

    @property
    def error(self) -> str | None:
        for reader in self.readers:
            if reader.error:
                return reader.error
        return self._file.error or self._heaps.error

    def add(self, row: Row) -> None:
        self._unwritten.append(row)
        self._recent.append(row)

    def ask_sources(self, row: Row, tree: Tree, now: float) -> None:
        if self._answered:
            self._take_answers()
        if self._late:
            row.answers, self._late = self._late, {}
        for reader in self.readers:
            if not reader.is_busy and reader.source.is_due(tree, row.reading, now):
                row.awaited += 1
                reader.ask([member.pid for member in tree.members], now, partial(self._deliver, row, reader.source))

    def _deliver(self, row: Row, source: Source, answer: Answer) -> None:
        self._answered.append((row, source, answer))

    def _take_answers(self) -> None:
        while self._answered:
            row, source, answer = self._answered.popleft()
            if answer.retracts:
                self._erase(source)
            row.awaited -= 1
            (self._late if row.line else row.answers).update(answer.values)
            for member, (live, outside) in answer.heaps.items():
                cells = f"{live},{outside},{row.round}".replace("None", "")
                self._heaps.waiting.append(f"{row.elapsed_s:.3f},{self._redact(member)},{cells}\n")

    def _erase(self, source: Source) -> None:
        for signal in source.signals:
            self._file.blank_column(signal.column)
            for row in (*self._unwritten, *self._recent):
                row.answers.pop(signal.key, None)
                row.line = row.line and self._render(row)

    def flush(self, *, whole: bool = False) -> None:
        self._take_answers()
        rows = self._unwritten
        while rows and (whole or not rows[0].awaited or rows[0].elapsed_s < rows[-1].elapsed_s - _PATIENCE_S):
            row = rows.popleft()
            row.line = self._render(row)
            self._file.waiting.append(row.line)
        self._file.flush()
        self._heaps.flush()

    def _render(self, row: Row) -> str:
        if row.reading is not self._reading:
            self._reading = row.reading
            self._cells = ("%s," * len(row.reading) % row.reading).replace("None", "")
        answers = (
            "".join([f",{row.answers.get(signal.key, '')}" for signal in self._signals])
            if row.answers
            else self._unanswered
        )
        return f"{row.elapsed_s:.3f},{self._cells}{row.machine}{answers}{row.context}\n"

    def end_life(self, peak_at_exit: int | None) -> None:
        """`peak_at_exit` is given for a process that exited by itself."""
        if peak_at_exit is not None and self._recent:
            self._drop_teardown(peak_at_exit)
        self._recent.clear()

    def _drop_teardown(self, peak: int) -> None:
        """A program that frees its memory on the way out is exiting too, though the kernel does not know it yet."""
        rows = list(self._recent)
        sizes, kept = [row.reading.memory for row in rows], len(rows)
        since = rows[-1].elapsed_s - _TEARDOWN_S
        while kept > 1 and rows[kept - 1].elapsed_s > since and sizes[kept - 1] <= sizes[kept - 2]:
            kept -= 1
        before_the_fall = sizes[kept - 1]
        while kept < len(rows) and sizes[kept] >= _TEARDOWN_SHARE * before_the_fall:
            kept += 1
        last = rows[kept - 1]
        self._file.take_back("".join(row.line for row in rows[kept - 1 :]))
        for _ in range(sum(not row.line for row in rows[kept - 1 :])):
            self._unwritten.pop()
        last.reading, last.line = last.reading._replace(peak=peak), ""
        self._unwritten.append(last)

    def close(self) -> None:
        deadline = time.monotonic() + _LAST_PATIENCE_S
        for reader in self.readers:
            reader.await_answer(max(deadline - time.monotonic(), 0))
            reader.close()
        self.flush(whole=True)
        self._file.close()
        self._heaps.close()


def header(columns: Sequence[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(columns)
    return line.getvalue()
