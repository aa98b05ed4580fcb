"""What the history keeps of a run."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from signal import SIGKILL

from harness.analyzer.rates import Magnitudes, magnitudes_of, rate_of, with_former
from harness.history.conditions import conditions_of
from harness.model.record import Ending, Machine
from harness.model.result import RunResult, WorkloadResult
from harness.model.signals import RESOURCES, Signal, signal_of
from harness.model.status import Status, worst
from harness.model.verdict import CheckResult, Sketch
from harness.text.printing import clip
from harness.text.units import GIB, Axis, Unit

RECENT_RUNS = 60  # what has not been measured for so many is no longer part of the scenario
_LONGEST_MESSAGE = 400
LOG_ENDS = " Its log ends: "


@dataclass(frozen=True)
class Verdict:
    workload: WorkloadResult
    process: str  # empty, like the topic, for the workload itself
    topic: str
    status: Status
    check: CheckResult | None = None

    @property
    def magnitudes(self) -> Magnitudes:
        if self.check is None:
            return _pace_of_a_runaway(self.workload)
        own = next(process.work for process in self.workload.processes if process.name == self.process)
        if self.check.evidence is None:  # it is of format 2 or earlier
            return magnitudes_of(self.check)
        return with_former(
            self.check, own.done / self.workload.work.done if own and own.done and self.workload.work else 1
        )


@dataclass(frozen=True)
class Figure:
    workload: WorkloadResult
    process: str
    topic: str
    status: Status
    level: float
    peak: float
    rate: float | None
    per: Axis | None
    unit: Unit | None = None  # of a gauge
    sketch: Sketch | None = None

    @property
    def signal(self) -> Signal:
        return signal_of(self.topic, self.unit)


def _pace_of_a_runaway(workload: WorkloadResult) -> Magnitudes:
    """Where `abort_above` was reached or a process was killed, no check may have had time to fail."""
    was_killed = any(process.error and abs(process.exit_code or 0) % 128 == SIGKILL for process in workload.processes)
    if not (was_killed or workload.ending is Ending.ABORTED) or not (seconds := workload.under_way_s):
        return {}
    memory = [stats for process in workload.processes if (stats := process.stats.get("memory"))]
    return {"second": sum(stats.max - stats.min for stats in memory) / seconds}


def verdicts_of(run: RunResult) -> Iterator[Verdict]:
    """A control's checks are meant to fail, so only its outcome counts. A run that was stopped blames no workload."""
    for workload in run.workloads:
        if workload.status is Status.SKIPPED or (workload.status is Status.ERROR and _was_interrupted(run, workload)):
            continue
        checks = [] if workload.control else [(p.name, check) for p in workload.processes for check in p.told_checks]
        by_a_check = workload.ending is not Ending.ABORTED and any(
            check.status is Status.FAIL and not check.known for _, check in checks
        )
        if workload.control or workload.status is Status.ERROR or (workload.status is Status.FAIL and not by_a_check):
            yield Verdict(workload, "", "", workload.status)
        else:
            yield Verdict(workload, "", "", Status.PASS)
        for process, check in checks:
            # A pass over half a run clears nobody.
            if check.status is Status.FAIL or _ran_whole(workload):
                yield Verdict(workload, process, check.key, check.status, check)


def figures_of(run: RunResult) -> Iterator[Figure]:
    for workload in filter(_ran_whole, run.workloads):
        # Our own client holds more connections when the server is slower, which says nothing of the user's memory.
        for process in (each for each in workload.processes if not each.is_http_client):
            for resource in (*RESOURCES, *(key for key, stats in process.stats.items() if stats.unit)):
                if stats := process.stats.get(resource):
                    checks = {check.rule: check for check in process.checks if check.resource == resource}
                    growth, peak = checks.get("growth"), checks.get("peak")
                    rate, per = rate_of(growth) if growth else (None, None)
                    yield Figure(
                        workload,
                        process.name,
                        resource,
                        status=worst(check.status for check in process.checks if check.resource == resource),
                        level=stats.mean if stats.level is None else stats.level,
                        peak=max(stats.max, peak.value or 0) if peak else stats.max,
                        rate=rate,
                        per=per,
                        unit=stats.unit,
                        sketch=stats.sketch,
                    )


def machine_kind(machine: Machine | None) -> str:
    """Without the host's name and the kernel's patch level, which differ between the runners of one pool."""
    if machine is None:
        return ""
    system = machine.system.split()
    parts = [*system[:1], *system[2:][-1:], machine.cpu, f"{machine.cores} cores"]
    parts += [f"{round(machine.memory_bytes / GIB)} GiB", *machine.gpus]
    return ", ".join([*parts, f"Python {'.'.join(machine.python.split('.')[:2])}"])


def machine_pool(machine: Machine | None) -> str:
    """Equal for machines whose figures are comparable. Hosted runners mix CPU models, so those do not count."""
    return machine_kind(machine and machine.replace(cpu="")).replace(", ,", ",")


def add(database: sqlite3.Connection, run: RunResult) -> None:
    """A run that is there already stays as it is."""
    started = run.started.timestamp()
    added = database.execute(
        "INSERT INTO runs (id, name, cadence, started, status, commit_json, machine_json, machine_kind, vars_json,"
        " ci_url) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING",
        (
            run.id,
            *series_of(run),
            started,
            run.status.value,
            run.commit and json.dumps(run.commit.model_dump()),
            run.machine and json.dumps(run.machine.model_dump()),
            machine_kind(run.machine),
            json.dumps(run.vars),
            run.ci_url and _storable(run.ci_url),
        ),
    )
    if not added.rowcount:
        return

    def row(entry: Verdict | Figure) -> tuple[object, ...]:
        return (
            subject_of(database, run, entry),
            started,
            added.lastrowid,
            entry.status.value,
            conditions_of(entry.workload),
        )

    database.executemany(
        "INSERT OR IGNORE INTO verdicts (subject, started, run, status, settings, message, magnitudes_json, known_json,"
        " why) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [(*row(verdict), *_particulars(verdict), _why(verdict)) for verdict in verdicts_of(run)],
    )
    figures = [(row(each), each) for each in figures_of(run)]
    database.executemany(
        "INSERT OR IGNORE INTO figures (subject, started, run, status, settings, level, peak, rate, per, unit)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [(*key, each.level, each.peak, each.rate, each.per, each.signal.unit) for key, each in figures],
    )
    for key, figure in figures:
        if figure.sketch:
            database.execute(
                "INSERT OR IGNORE INTO sketches VALUES (?, ?, ?, ?, ?)", (*key[:4], figure.sketch.model_dump_json())
            )
            database.execute(
                "DELETE FROM sketches WHERE subject = ?1"
                " AND started < (SELECT started FROM sketches WHERE subject = ?1 ORDER BY 1 DESC LIMIT 1 OFFSET ?2)"
                " AND started IS NOT (SELECT max(started) FROM sketches WHERE subject = ?1 AND status = 'pass')",
                (key[0], RECENT_RUNS),
            )


def _why(verdict: Verdict) -> str | None:
    process = next((each for each in verdict.workload.processes if each.name == verdict.process), None)
    finding = process and verdict.check and verdict.status is Status.FAIL and process.first_finding(verdict.check)
    return _storable(clip(finding.message, _LONGEST_MESSAGE)) if finding else None


def _particulars(verdict: Verdict) -> tuple[str | None, str | None, str | None]:
    if verdict.status not in (Status.FAIL, Status.ERROR):
        return None, None, None
    check = verdict.check
    message = check.message if check else _how_it_broke(verdict.workload)
    known = json.dumps(check.known.model_dump(mode="json")) if check and check.known else None
    return _storable(message[:_LONGEST_MESSAGE]), json.dumps(verdict.magnitudes) if verdict.magnitudes else None, known


def _how_it_broke(workload: WorkloadResult) -> str:
    """Many faults end in the same exit code, and the log's last line tells them apart."""
    tails = [process.log_tail for process in workload.processes if process.log_tail and (process.exit_code or 0) > 0]
    last_lines = [tail.rpartition("\n")[2] for tail in (*workload.step_logs.values(), *tails)]
    return (
        LOG_ENDS.join([(workload.reason or "")[: _LONGEST_MESSAGE // 2], *last_lines[:1]])
        if last_lines
        else workload.reason or ""
    )


def subject_of(database: sqlite3.Connection, run: RunResult, entry: Verdict | Figure) -> int:
    key = (*series_of(run), *map(_storable, (entry.workload.name, entry.process, entry.topic)))
    columns = "(name, cadence, workload, process, topic)"
    database.execute(f"INSERT OR IGNORE INTO subjects {columns} VALUES (?, ?, ?, ?, ?)", key)
    return int(database.execute(f"SELECT number FROM subjects WHERE {columns} = (?, ?, ?, ?, ?)", key).fetchone()[0])


def series_of(run: RunResult) -> tuple[str, str]:
    return _storable(run.name), _storable(run.cadence or "")


def _storable(text: str) -> str:
    return text.encode("utf-8", "replace").decode()


def _ran_whole(workload: WorkloadResult) -> bool:
    return workload.status is not Status.ERROR and workload.ending is not Ending.ABORTED


def _was_interrupted(run: RunResult, workload: WorkloadResult) -> bool:
    """Or lost with its shard."""
    return run.cut_short or (run.reason is not None and workload.duration_s is None and not workload.processes)
