"""Where each series of a history stands, for its dashboard."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from harness.analyzer.rates import Magnitudes
from harness.history.changes import change_of
from harness.history.entries import RECENT_RUNS
from harness.history.past import Past
from harness.history.series import all_series
from harness.model.history import Change
from harness.model.known import Known
from harness.model.recording import Floats
from harness.model.signals import Signal, signal_of
from harness.model.status import Status, worst
from harness.model.verdict import Sketch
from harness.text.units import Axis


@dataclass(frozen=True)
class OpenProblem:
    """A check or a workload whose latest verdict is bad."""

    change: Change
    status: Status
    message: str
    known: Known | None
    last_seen: Past
    why: str | None
    magnitudes: Magnitudes


@dataclass(frozen=True)
class FigureSeries:
    """One resource of one process, with an entry for each run that measured it."""

    signal: Signal
    runs: list[Past]
    statuses: list[Status]
    failures_are_known: list[bool | None]  # None where no failure of its checks is stored
    level: Floats
    peak: Floats
    rate: Floats  # NaN where there is none, or none of the latest run's kind
    per: Axis | None
    unlike: list[bool]  # it had another machine or other settings than the latest


class Overview:
    """Of the runs with one name and cadence."""

    def __init__(self, database: sqlite3.Connection, name: str, cadence: str) -> None:
        self.name, self.cadence, self._database = name, cadence, database
        query = "SELECT * FROM runs WHERE name = ? AND cadence = ? ORDER BY started, number"
        self.runs = [Past.of(row) for row in database.execute(query, (name, cadence))]
        self._by_number = {run.number: run for run in self.runs}
        self._recently = self.runs[-RECENT_RUNS:][0].started.timestamp() - 1e-3
        query = "SELECT * FROM subjects WHERE name = ? AND cadence = ? ORDER BY workload, process, number"
        self._subjects = database.execute(query, (name, cadence)).fetchall()

    def workloads(self) -> dict[str, dict[int, tuple[Status, bool]]]:
        """For each, by recent run: its status with known leaks taken as passes, and whether it had any."""
        found: dict[str, dict[int, tuple[Status, bool]]] = {}
        query = "SELECT run, status, known_json IS NOT NULL FROM verdicts WHERE subject = ? AND started >= ?"
        for subject in self._subjects:
            for run, status, is_known in self._database.execute(query, (subject["number"], self._recently)):
                before, had_known = (runs := found.setdefault(subject["workload"], {})).get(run, (Status.PASS, False))
                runs[run] = worst([before, Status.PASS if is_known else Status(status)]), had_known or bool(is_known)
        return found

    def kept_of(self, run: Past) -> tuple[list[sqlite3.Row], list[tuple[sqlite3.Row, Sketch | None]]]:
        """Its verdicts that are no pass, and its figures."""
        source = "FROM subjects CROSS JOIN {} AS kept ON kept.subject = number AND (kept.started, kept.run) = (?, ?)"
        (started,) = self._database.execute("SELECT started FROM runs WHERE number = ?", (run.number,)).fetchone()
        where, key = "WHERE name = ? AND cadence = ?", (started, run.number, self.name, self.cadence)
        verdicts = self._database.execute(f"SELECT * {source.format('verdicts')} {where} AND status != 'pass'", key)
        figures = self._database.execute(
            f"SELECT subjects.*, kept.*, sketch_json {source.format('figures')}"
            f" LEFT JOIN sketches USING (subject, started, run) {where} ORDER BY workload, process, number",
            key,
        )
        sketched = [(row, row["sketch_json"] and Sketch.model_validate_json(row["sketch_json"])) for row in figures]
        return verdicts.fetchall(), sketched

    def problems(self) -> Iterator[OpenProblem]:
        for subject in self._subjects:
            row = self._database.execute(
                "SELECT * FROM verdicts WHERE subject = ? AND started >= ? AND status IN ('pass', 'fail', 'error')"
                " ORDER BY started DESC, run DESC LIMIT 1",
                (subject["number"], self._recently),
            ).fetchone()
            is_bad = row and row["status"] != Status.PASS
            if is_bad and (change := change_of(self._database, subject["number"], (row["started"], row["run"]))):
                known = Known.model_validate_json(row["known_json"]) if row["known_json"] else None
                status, seen = Status(row["status"]), self._by_number[row["run"]]
                magnitudes = json.loads(row["magnitudes_json"] or "{}")
                yield OpenProblem(change, status, row["message"] or "", known, seen, row["why"], magnitudes)

    def processes(self) -> Iterator[tuple[str, str, list[FigureSeries]]]:
        """Each with its workload. One at a time, since all figures together would take much memory."""
        for (workload, process), group in groupby(self._subjects, key=lambda row: (row["workload"], row["process"])):
            subjects = list(group)
            if series := [each for subject in subjects if (each := self._figures(subject, subjects))]:
                yield workload, process, series

    def _figures(self, subject: sqlite3.Row, others: list[sqlite3.Row]) -> FigureSeries | None:
        rows = self._database.execute(
            "SELECT run, status, settings, level, peak, rate, per, unit, started FROM figures WHERE subject = ?"
            " ORDER BY started, run",
            (subject["number"],),
        ).fetchall()
        if not rows or rows[-1]["started"] < self._recently:
            return None
        numbers, statuses, settings, level, peak, rate, per, units, _ = zip(*rows, strict=True)
        runs = [self._by_number[number] for number in numbers]
        checks = [other["number"] for other in others if other["topic"].rpartition(".")[0] == subject["topic"]]
        are_known = self._failures_are_known(checks) if Status.FAIL in statuses else {}
        latest_per = next(filter(None, reversed(per)), None)
        return FigureSeries(
            signal=signal_of(subject["topic"], units[-1]),
            runs=runs,
            statuses=list(map(Status, statuses)),
            failures_are_known=list(map(are_known.get, numbers)),
            level=np.array(level),
            peak=np.array(peak),
            rate=np.where(np.array(per) == latest_per, np.array(rate, dtype=float), np.nan),
            per=latest_per,
            unlike=[
                (run.machine_pool, own) != (runs[-1].machine_pool, settings[-1])
                for run, own in zip(runs, settings, strict=True)
            ],
        )

    def _failures_are_known(self, checks: list[int]) -> dict[int, bool]:
        """By run, whether all of them were excused."""
        failures = self._database.execute(
            f"SELECT run, count(*) = count(known_json) FROM verdicts WHERE subject IN ({', '.join('?' * len(checks))})"
            " AND status = 'fail' GROUP BY run",
            checks,
        )
        return {run: bool(is_known) for run, is_known in failures}


def overviews(database: sqlite3.Connection) -> Iterator[Overview]:
    return (Overview(database, series["name"], series["cadence"]) for series in all_series(database))
