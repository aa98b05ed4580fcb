"""The gauges that a scenario names: figures that a program gives of itself, on a page or through a command."""

import re
import subprocess
import time
from collections.abc import Sequence

from harness.meter.sample import Notes, Sample
from harness.model.signals import Signal
from harness.model.work import Gauge
from harness.sampler.metrics_page import MetricsPage, NotRead
from harness.sampler.sources.source import Answer, Query, Subject
from harness.text.printing import clip, one_line, printable
from harness.text.secrets import masked
from harness.text.units import SIZE_UNITS

_TIMEOUT_S = 10.0
# Each read is work for the program. So they get rarer as the run goes on, and take only a share of its time.
_READS, _SHORTEST_GAP_S, _LONGEST_GAP_S, _MOST_BUSY = 100, 0.1, 5.0, 0.25
# A number by itself, or after a name, as in "used_memory:1024" or "size = 1.5 MB".
_FIGURE = re.compile(r"(?:[^\n]*?[:=\s])?\s*(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)\s*([a-z]*)", re.IGNORECASE)


class GaugeSource:
    """One command, or all the gauges of one page."""

    can_block = True

    def __init__(self, gauges: Sequence[Gauge], subject: Subject) -> None:
        self.signals: Sequence[Signal] = [gauge.signal for gauge in gauges]
        self.notes = Notes()
        self._gauges, self._subject = gauges, subject
        self._unread = {gauge.name: "it did not answer in time" for gauge in gauges}
        self._began: float | None = None
        self._due, self._is_ended = 0.0, False
        self._command: Query | None = None

    @property
    def never_read(self) -> dict[str, str]:
        """Why, by gauge."""
        return dict(self._unread) if self._began is not None else {}

    def is_due(self, sample: Sample, now: float) -> bool:
        self._began = self._began or now
        return now >= self._due and not self._is_ended

    def begin_overtime(self) -> None:
        """Overtime judges no gauge, and the connections of its reads would leave garbage that passes for a leak."""
        self._is_ended = True

    def read(self, sample: Sample, now: float) -> Answer:
        with self._subject.meddling.with_processes(sample.pids):
            values = self._read_all()
        gap_s = min(max((now - (self._began or now)) / _READS, _SHORTEST_GAP_S), _LONGEST_GAP_S)
        self._due = now + max(gap_s, (time.monotonic() - now) / _MOST_BUSY if values else 0)
        return Answer({name: int(value) if value.is_integer() else value for name, value in values.items()})

    def _read_all(self) -> dict[str, float]:
        values = {}
        try:
            url = self._gauges[0].url
            page = url and MetricsPage(url.fill(self._subject.values), _TIMEOUT_S)
            for gauge in self._gauges:
                try:
                    values[gauge.name] = (
                        page.value(gauge.metric) * gauge.scale if page and gauge.metric else self._run(gauge)
                    )
                    self._unread.pop(gauge.name, None)
                except NotRead as why:
                    self._note([gauge], why)
        except NotRead as why:
            self._note(self._gauges, why)
        return values

    def close(self) -> None:
        if (command := self._command) and command.returncode is None:
            command.kill()

    def _note(self, gauges: Sequence[Gauge], why: NotRead) -> None:
        self._unread |= {gauge.name: str(why) for gauge in gauges if gauge.name in self._unread}

    def _run(self, gauge: Gauge) -> float:
        assert gauge.command is not None
        try:
            self._command = command = self._subject.spawn(gauge.command)
            try:
                output, errors = command.communicate(timeout=_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                self.close()
                raise NotRead(f"`{gauge.command!r}` did not end within {_TIMEOUT_S:g} s") from None
        except OSError as error:
            raise NotRead(f"`{gauge.command!r}` {error.strerror}") from None
        text, complaint = (printable(each.decode("utf-8", "replace")).strip() for each in (output, errors))
        if command.returncode:
            raise NotRead(
                f"`{gauge.command!r}` exited with code {command.returncode} ({masked(complaint or text)[-200:]})"
            )
        figure = _FIGURE.fullmatch(text) if len(text) < 1000 and len(re.findall(r"(?<![\w.])\d", text)) == 1 else None
        if figure and not figure[2]:
            return float(figure[1]) * gauge.scale
        if figure and gauge.signal.unit == "bytes" and figure[2].lower() in SIZE_UNITS:
            return float(figure[1]) * SIZE_UNITS[figure[2].lower()]
        raise NotRead(f'`{gauge.command!r}` has to print one number, and printed "{clip(one_line(text), 100)}"')


def open_sources(subject: Subject) -> list[GaugeSource]:
    groups: dict[str, list[Gauge]] = {}
    for gauge in subject.plan.gauges:
        groups.setdefault(gauge.url.fill(subject.values) if gauge.url else gauge.name, []).append(gauge)
    return [GaugeSource(gauges, subject) for gauges in groups.values()]
