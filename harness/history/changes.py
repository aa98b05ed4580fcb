"""Since when something fails, whether it got worse, or that it was fixed.

Runs in which it was inconclusive, skipped or not reached are neither good nor bad.
"""

import json
import re
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.analyzer.rates import AMOUNT, Contrast, Magnitudes, contrast
from harness.history.conditions import how_conditions_differ
from harness.history.entries import LOG_ENDS
from harness.history.past import Past, diff_url, what_differs
from harness.model.history import Change, ChangeKind
from harness.model.known import Known
from harness.model.signals import Signal, signal_of
from harness.model.status import Status
from harness.model.verdict import Sketch
from harness.text.units import plural

Moment = tuple[float, int]  # a run's start and number, which order the runs

_UP_TO = "FROM verdicts WHERE subject = ? AND (started, run) > (?, ?) AND (started, run) <= (?, ?)"
_THE_BEGINNING: Moment = (float("-inf"), 0)
_RUNS_OF_A_USUAL_SIZE = 20  # the first so many after a turn, so that a slow creep is measured from where it began
# What differs between two nights of one fault: figures with their units, and the names of scratch folders.
_INCIDENTAL = re.compile(
    r"(?<!code )(?<!HTTP )(?<![\d.,])(0x[0-9a-f]+|\d[\d.,:-]*)( ?([KMGT]?B|m?s|min|h|%)\b)?|harness-\w+"
)


@dataclass(frozen=True)
class _Sighting:
    """One run's verdict."""

    run: int
    status: Status
    settings: str | None
    magnitudes: Magnitudes
    known_json: str | None
    message: str

    @classmethod
    def of(cls, row: sqlite3.Row) -> "_Sighting":
        magnitudes = json.loads(row["magnitudes_json"] or "{}")
        return cls(
            row["run"], Status(row["status"]), row["settings"], magnitudes, row["known_json"], row["message"] or ""
        )


def change_of(database: sqlite3.Connection, subject: int, moment: Moment) -> Change | None:
    """As of the run at that moment."""
    row = database.execute(
        "SELECT * FROM verdicts WHERE (subject, started, run) = (?, ?, ?)", (subject, *moment)
    ).fetchone()
    if row is None or row["status"] not in (Status.PASS, Status.FAIL, Status.ERROR):
        return None
    good = database.execute(
        f"SELECT * {_UP_TO} AND status = 'pass' AND run != ? ORDER BY started DESC, run DESC LIMIT 1",
        (subject, *_THE_BEGINNING, *moment, moment[1]),
    ).fetchone()
    since = (good["started"], good["run"]) if good else _THE_BEGINNING
    bad = database.execute(
        f"SELECT * {_UP_TO} AND status IN ('fail', 'error') ORDER BY started, run", (subject, *since, *moment)
    )
    streak = list(map(_Sighting.of, bad))
    if not streak:
        return None
    return _Story(database, subject, _Sighting.of(row), good and _Sighting.of(good), streak).change()


class _Story:
    """A streak of bad runs, from the good one before it up to now."""

    def __init__(
        self,
        database: sqlite3.Connection,
        subject: int,
        now: _Sighting,
        good: _Sighting | None,
        streak: list[_Sighting],
    ) -> None:
        self._database, self._now, self._good, self._streak = database, now, good, streak
        self._subject = database.execute("SELECT * FROM subjects WHERE number = ?", (subject,)).fetchone()

    def change(self) -> Change:
        now, streak = self._now, self._streak
        kind: ChangeKind
        before: _Sighting | None
        if now.status is Status.PASS:
            kind, before, after, message = "fixed", streak[-1], now, self._fixed()
        else:
            index, how = _latest_turn(streak)
            kind, before, after = self._kind(index, how), streak[index - 1] if index else self._good, streak[index]
            message = self._message(index, how)
        seen_from = self._past(now)
        return Change(
            workload=self._subject["workload"],
            process=self._subject["process"] or None,
            check=self._subject["topic"] or None,
            kind=kind,
            bad_runs=len(streak),
            last_good=self._good and self._past(self._good).seen_from(seen_from),
            first_bad=self._past(streak[0]).seen_from(seen_from),
            before_turn=before and self._past(before).seen_from(seen_from),
            after_turn=self._past(after).seen_from(seen_from),
            diff_url=before and diff_url(self._past(before), self._past(after)),
            first_diff_url=self._good and diff_url(self._past(self._good), self._past(streak[0])),
            last_good_curve=self._last_good_curve() if now.status is Status.FAIL else None,
            message=message,
        )

    def _last_good_curve(self) -> Sketch | None:
        key = (
            *(self._subject[key] for key in ("name", "cadence", "workload", "process")),
            self._subject["topic"].partition(".")[0],
        )
        row = self._database.execute(
            "SELECT sketch_json FROM subjects JOIN sketches ON subject = number"
            " WHERE (name, cadence, workload, process, topic) = (?, ?, ?, ?, ?) AND run = ?",
            (*key, self._good and self._good.run),
        ).fetchone()
        return Sketch.model_validate_json(row[0]) if row else None

    @cached_property
    def _is_revealed(self) -> bool:
        """It fails from the first run that judged its live heap, though earlier ones had judged its memory."""
        if self._good or self._subject["topic"] != "heap.growth":
            return False
        earlier = self._database.execute(
            "SELECT 1 FROM subjects JOIN verdicts ON subject = number WHERE started < ?"
            " AND (name, cadence, workload, process, topic) = (?, ?, ?, ?, 'memory.growth')",
            (
                self._past(self._streak[0]).started.timestamp(),
                *(self._subject[key] for key in ("name", "cadence", "workload", "process")),
            ),
        )
        return earlier.fetchone() is not None

    def _kind(self, turn: int, how: Contrast | None) -> ChangeKind:
        was_known = len(self._streak) > 1 and self._streak[-2].known_json
        if self._now.known_json:
            return "excused" if was_known else "known"
        if turn == len(self._streak) - 1:
            return "worse" if how else "revealed" if self._is_revealed and not turn else "new"
        return "expired" if was_known else "ongoing"

    def _message(self, turn: int, how: Contrast | None) -> str:
        streak, first = self._streak, self._past(self._streak[0])
        verb = "Broken" if self._now.status is Status.ERROR else "Failing"
        age = f"{verb} since {first.started:%Y-%m-%d}, for {len(streak):,} runs."
        if self._is_revealed:
            origin = "Its live heap had not been judged before, so the leak may be older than that run's commit."
            age = age if len(streak) > 1 else "First seen in this run."
            if not turn:
                return f"{age} {origin}"
        elif self._good:
            origin = f"Last good: {self._past(self._good)}. First bad: {first}."
        else:
            origin = "No earlier run passed it." + (f" First bad: {first}." if len(streak) > 1 and first.commit else "")
        if not turn:
            differs = self._differs(self._good, streak[0]) if self._good else ""
            return f"{age if len(streak) > 1 else 'New in this run.'} {origin}{differs}"
        before, after = streak[turn - 1 : turn + 1]
        if how:
            what, word = f", from {how.spell(self._signal())}", "worse"
        elif before.status is after.status:
            what, word = ", from one error to another", "different"
        else:
            what, word = (
                f", from {'an error to a failure' if before.status is Status.ERROR else 'a failure to an error'}",
                "different",
            )
        between = f"Last before: {self._past(before)}. First {word}: {self._past(after)}.{self._differs(before, after)}"
        if turn == len(streak) - 1:
            return f"{word.capitalize()} in this run{what}. {between} {age} {origin}"
        return f"{age} {origin} It has been {word} since {self._past(after).started:%Y-%m-%d}{what}. {between}"

    def _fixed(self) -> str:
        name, process, check = (self._subject[key] for key in ("workload", "process", "topic"))
        what, last = f"{name} / {process}: {check} passes" if check else f"{name} works", self._streak[-1]
        runs = plural(len(self._streak), "bad run")
        return f"{what} again, after {runs}. Last bad: {self._past(last)}.{self._differs(last, self._now)}"

    def _past(self, sighting: _Sighting) -> Past:
        return Past.load(self._database, sighting.run)

    def _differs(self, older: _Sighting, newer: _Sighting) -> str:
        return what_differs(self._past(older), self._past(newer), how_conditions_differ(older.settings, newer.settings))

    def _signal(self) -> Signal:
        topic = self._subject["topic"]
        resource = "fds" if topic.startswith("open_files ") else topic.rpartition(".")[0] or "memory"
        row = self._database.execute(
            "SELECT unit FROM subjects JOIN figures ON subject = number"
            " WHERE (name, cadence, workload, process, topic) = (?, ?, ?, ?, ?) ORDER BY started DESC LIMIT 1",
            (*(self._subject[key] for key in ("name", "cadence", "workload", "process")), resource),
        ).fetchone()
        return signal_of(resource, row and row["unit"])


def _latest_turn(streak: Sequence[_Sighting]) -> tuple[int, Contrast | None]:
    """Where the streak began, last changed between error and failure, or last got worse; and how much worse."""
    turn: tuple[int, Contrast | None] = (0, None)
    start = 0  # of the runs that have the usual size
    for index, this in enumerate(streak[1:], 1):
        before, usual = streak[index - 1], streak[start : min(index, start + _RUNS_OF_A_USUAL_SIZE)]
        found = _against(usual, this)
        if this.status is not before.status or (this.status is Status.ERROR and _is_another_error(before, this)):
            turn, start = (index, None), index
        elif found and found.is_worse:
            turn, start = (index, found), index
        elif outgrown := _outgrown(before, this):
            turn, start = (index, outgrown), index
        elif found is None:
            start = index
        elif found.is_better and (earlier := _against(usual, before)) and earlier.is_better:
            start = index - 1  # one good night is not yet the new size
    return turn


def _is_another_error(before: _Sighting, this: _Sighting) -> bool:
    """The end of the log counts where both have it, which a run of format 2 does not."""
    parts = (_INCIDENTAL.sub("", each.message).split(LOG_ENDS) for each in (before, this))
    return any(not (one.startswith(other) or other.startswith(one)) for one, other in zip(*parts, strict=False))


def _against(usual: Sequence[_Sighting], this: _Sighting) -> Contrast | None:
    return contrast([each.magnitudes for each in usual], this.magnitudes)


def _outgrown(before: _Sighting, this: _Sighting) -> Contrast | None:
    """A known leak that has passed its `up_to` is worse, by however little."""
    if not before.known_json or this.known_json:
        return None
    entry = Known.model_validate_json(before.known_json)
    measure = entry.per or AMOUNT
    if this.magnitudes.get(measure, 0) <= entry.limit:
        return None
    return Contrast(measure, before.magnitudes.get(measure, entry.limit), this.magnitudes[measure])
