"""Since when something fails, or that it was fixed.

Runs in which it was inconclusive, skipped or not reached are neither good nor bad.
"""

import sqlite3
from dataclasses import dataclass

from harness.history.entries import Verdict
from harness.history.past import Past, diff_url, what_differs
from harness.model.history import Change
from harness.model.status import Status
from harness.model.units import plural

Moment = tuple[float, int]  # a run's start and number, which order the runs

_BETWEEN = "FROM verdicts WHERE subject = ? AND (started, run) > (?, ?) AND (started, run) < (?, ?)"
_GOOD, _BAD = f"{_BETWEEN} AND status = 'pass'", f"{_BETWEEN} AND status IN ('fail', 'error')"
_FIRST, _LAST = "ORDER BY started, run LIMIT 1", "ORDER BY started DESC, run DESC LIMIT 1"
_THE_BEGINNING: Moment = (float("-inf"), 0)


@dataclass(frozen=True)
class _Sighting:
    run: Past
    settings: str | None


def change_of(database: sqlite3.Connection, verdict: Verdict, subject: int, now: Past, moment: Moment) -> Change | None:
    is_bad = verdict.status in (Status.FAIL, Status.ERROR)
    if not is_bad and verdict.status is not Status.PASS:
        return None
    good = database.execute(f"SELECT * {_GOOD} {_LAST}", (subject, *_THE_BEGINNING, *moment)).fetchone()
    streak = (subject, *((good["started"], good["run"]) if good else _THE_BEGINNING), *moment)
    (earlier_bad,) = database.execute(f"SELECT count(*) {_BAD}", streak).fetchone()
    if not is_bad and not earlier_bad:
        return None

    def sighting(row: sqlite3.Row) -> _Sighting:
        return _Sighting(Past.load(database, row["run"]), row["settings"])

    def bad(order: str) -> _Sighting:
        return sighting(database.execute(f"SELECT * {_BAD} {order}", streak).fetchone())

    this = _Sighting(now, verdict.workload.settings)
    last_good, first_bad = good and sighting(good), bad(_FIRST) if earlier_bad else this
    if is_bad:
        message = _since(verdict, last_good, first_bad, earlier_bad)
        url = diff_url(last_good.run, first_bad.run) if last_good else None
    else:
        last_bad = bad(_LAST)
        message, url = _fixed(verdict, last_bad, this, earlier_bad), diff_url(last_bad.run, now)
    return Change(
        workload=verdict.workload.name,
        process=verdict.process or None,
        check=verdict.topic or None,
        kind="fixed" if not is_bad else "ongoing" if earlier_bad else "new",
        bad_runs=earlier_bad + is_bad,
        last_good=last_good.run.seen_from(now) if last_good else None,
        first_bad=first_bad.run.seen_from(now),
        diff_url=url,
        message=message,
    )


def _since(verdict: Verdict, good: _Sighting | None, bad: _Sighting, earlier_bad: int) -> str:
    verb = "Broken" if verdict.status is Status.ERROR else "Failing"
    age = (
        f"{verb} since {bad.run.started:%Y-%m-%d}, for {earlier_bad + 1:,} runs." if earlier_bad else "New in this run."
    )
    if good:
        differs = what_differs(good.run, bad.run, same_settings=good.settings == bad.settings)
        return f"{age} Last good: {good.run}. First bad: {bad.run}.{differs}"
    first = f" First bad: {bad.run}." if earlier_bad and bad.run.commit else ""
    return f"{age} No earlier run passed it.{first}"


def _fixed(verdict: Verdict, bad: _Sighting, now: _Sighting, bad_runs: int) -> str:
    name = verdict.workload.name
    what = f"{name} / {verdict.process}: {verdict.topic} passes" if verdict.topic else f"{name} works"
    differs = what_differs(bad.run, now.run, same_settings=bad.settings == now.settings)
    return f"{what} again, after {plural(bad_runs, 'bad run')}. Last bad: {bad.run}.{differs}"
