"""One problem as one story: a sentence, a few rows, and the detail behind them."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from harness.model.history import Change, PastRun
from harness.model.result import ProcessResult, RunResult, WorkloadResult
from harness.model.verdict import CheckResult
from harness.reporter.content import news
from harness.text.addresses import web_link
from harness.text.printing import clip, one_line
from harness.text.units import Axis, format_duration, plural

_MOST_REQUESTS = 3


class Passage(NamedTuple):
    label: str
    text: str
    quote: str | None = None  # a line of source code, or a command
    url: str | None = None
    link: str = "See the difference"


def _rates(check: CheckResult) -> list[str]:
    """By the work first, since that does not depend on the machine."""
    rates: dict[Axis | None, float | None] = {
        "request": check.rate_per_request,
        "round": check.rate_per_round,
        "second": check.rate_per_second,
    }
    rates.setdefault(check.per, check.value)
    known = {per: rate for per, rate in rates.items() if per and rate} or {check.per or "second": check.value or 0}
    return [check.signal.rate(rate, per) for per, rate in known.items() if rate > 0]


def what_it_does(check: CheckResult) -> str:
    """The rest of a sentence that starts with the process's name."""
    signal = check.signal
    if check.rule == "growth":
        if check.decided_by == "exhausted" or not (rates := _rates(check)):
            return f"runs out of {signal.label}"
        return f"keeps {rates[0]}" if check.resource in ("memory", "heap") else f"gains {signal.label} at {rates[0]}"
    amount, over = signal.amount(check.value or 0), f"over its limit of {signal.amount(check.limit or 0)}"
    if check.rule == "open_files":
        return f"has {amount} files open that match {check.pattern}, {over}"
    what = "" if check.resource == "memory" else f" in its {signal.label}"
    return (
        f"peaks at {amount}{what}, {over}" if check.rule == "peak" else f"swings {amount} above its mean{what}, {over}"
    )


def first_sentence(message: str) -> str:
    return clip(re.split(r"(?<=[\w)\"`])[.:;](?: |$)", one_line(message), maxsplit=1)[0], 120)


def since(change: Change | None) -> str:
    """The end of a sentence about a problem."""
    if change is None:
        return ""
    if change.kind == "revealed":
        return ", first seen in this run"
    if change.kind == "worse" and change.after_turn:
        return f", worse since {_name_of(change.after_turn, change.before_turn)}"
    if change.bad_runs == 1 and not (change.last_good and change.first_bad.commit != change.last_good.commit):
        return ", new in this run"
    return f", since {_name_of(change.first_bad, change.last_good)}"


def _name_of(run: PastRun, before: PastRun | None) -> str:
    """Its commit, where that can be to blame."""
    return run.commit[:7] if run.commit and before and before.commit != run.commit else f"{run.started:%Y-%m-%d}"


def _between(before: PastRun | None, after: PastRun) -> str:
    day = f"{after.started:%Y-%m-%d}"
    if not (before and before.commit and after.commit):
        return f"The run of {day}"
    if before.commit == after.commit:
        return f"The run of {day}, on the same commit as the one before"
    return f"{before.commit[:7]}..{after.commit[:7]}, in the run of {day}"


def rate_row(check: CheckResult) -> Passage:
    if check.rule != "growth" or check.decided_by in ("exhausted", "dropped") or not (rates := _rates(check)):
        return Passage("Found", check.message)
    where = f", in {check.member}" if check.member else ""
    limit = f" The limit is {check.signal.rate(check.limit, check.per)}." if check.limit and check.per else ""
    left = f" It would run out in {format_duration(check.limit_reached_in_s)}." if check.limit_reached_in_s else ""
    what = "" if check.resource == "memory" else f" of {check.signal.label}" * (check.signal.unit == "bytes")
    return Passage("Rate", f"{', or '.join(dict.fromkeys([rates[0], rates[-1]]))}{what}{where}.{limit}{left}")


def request_rows(process: ProcessResult, check: CheckResult) -> list[Passage]:
    blamed = [each for each in process.findings if (each.kind, each.resource) == ("request", check.resource)]
    return [Passage("Request", each.message, each.command) for each in blamed[:_MOST_REQUESTS]]


def known_rows(check: CheckResult) -> Iterator[Passage]:
    if entry := check.known or (check.lapse and check.lapse.entry):
        url = web_link(entry.reason) if " " not in entry.reason else None
        text = (
            news.lapse_sentence(check.lapse)
            if check.lapse
            else f"It is known, {news.known_terms(entry)} ({entry.reason})."
        )
        yield Passage("Known", text, url=url, link="Open the ticket")


def commit_rows(change: Change | None) -> Iterator[Passage]:
    """Reverting what made a leak worse would not remove it, so both ranges are given."""
    if change is None:
        return
    has_turned = change.after_turn is not None and change.after_turn != change.first_bad
    if change.kind == "revealed":
        yield Passage("Since", "No earlier run judged its live heap, so it may be older than this commit.")
    else:
        age = f" That makes {plural(change.bad_runs, 'bad run')}." * (change.bad_runs > 1)
        age += " No earlier run passed." * (change.last_good is None)
        url = change.first_diff_url if has_turned else change.diff_url
        yield Passage("Since", f"{_between(change.last_good, change.first_bad)}.{age}", url=url)
    if has_turned and change.after_turn:
        yield Passage(
            "Worse" if change.check else "Changed",
            f"{_between(change.before_turn, change.after_turn)}.",
            url=change.diff_url,
        )


def command_to_diagnose(run: RunResult, workload: WorkloadResult, process: ProcessResult) -> str | None:
    if not (run.command and process.command) or process.diagnosis or workload.control:
        return None
    if run.command.startswith("harness watch ") and "--diagnose" not in run.command:
        return run.command.replace("harness watch ", "harness watch --diagnose ", 1)
    if not run.command.startswith("harness run "):
        return None
    return f"{_without(run.command, 'only|shard', 'diagnose')} --only {shlex.quote(workload.name)} --diagnose"


def command_to_bisect(run: RunResult, workload: WorkloadResult, change: Change | None) -> str | None:
    if not (change and change.commits and run.command and run.command.startswith("harness run ")):
        return None
    rest = _without(run.command, "only|shard|known", "diagnose|strict|no-strict").removeprefix("harness run ")
    good, bad = (shlex.quote(commit[:12]) for commit in change.commits)
    return f"harness bisect {rest} --only {shlex.quote(workload.name)} --good {good} --bad {bad}"


def _without(command: str, options: str, flags: str) -> str:
    return re.sub(rf" --({options})[ =]('[^']*'|\S+)| --({flags})(?!\S)", "", command)
