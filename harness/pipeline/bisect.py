"""`harness bisect`: the first commit at which a workload leaks, or leaks worse."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.analyzer.status import conclude
from harness.bisection.installed import ways_into
from harness.bisection.worktree import Checkout, GitError, Worktree
from harness.bisection.yardstick import Look, Yardstick, has_failed, yardstick_between
from harness.history.database import transaction
from harness.history.overview import overviews
from harness.model.errors import HarnessError, InputError
from harness.model.plan import Duration, WorkloadPlan
from harness.model.record import RunRecord, WorkloadRecord
from harness.model.result import WorkloadResult
from harness.model.status import Status
from harness.pipeline.begin import new_run, open_folder
from harness.pipeline.judging import is_unsure, judge_workload
from harness.pipeline.live import LiveRun
from harness.pipeline.run import PreparedRun, RunOptions, prepare_run
from harness.reporter.render.progress import Progress
from harness.store.masking import without_secrets
from harness.store.run_folder import DEFAULT_PARENT, save_result
from harness.targets.waiting import Waiter, signal_name
from harness.text.printing import listing
from harness.text.units import format_duration

_FIRST_LOOK = 20  # samples
_LOOKS_APART_S, _ENDLESS_S = 100.0, 1e6  # for a workload without a duration: close looks until the first, then few
_CONFIRMING = 2  # times as long
_OWN_CODE = (
    "Each commit has to run its own code, from the worktree that is its working directory. Name the program by a "
    "relative path, set `env: {PYTHONPATH: src}`, or have `setup` install it into a new environment there."
)


@dataclass(frozen=True)
class BisectOptions:
    good: str | None
    bad: str | None
    history: Path | None
    only: Sequence[str]
    overrides: Mapping[str, str]
    out: Path | None


def bisect(scenario: Path, options: BisectOptions, waiter: Waiter, progress: Progress) -> str:
    """The answer. Raises HarnessError where there is none."""
    prepared = prepare_run(scenario, RunOptions(only=options.only, overrides=options.overrides))
    checkout = Checkout(scenario.absolute().parent)
    ranges = {each.name: (options.good or "", options.bad or "HEAD") for each in prepared.plans if not each.skip}
    ranges = {each.name: ranges[each.name] for each in prepared.plans if each.name in ranges and not each.control}
    if options.history:
        ranges = {name: ends for name, ends in _ranges_in(options.history, prepared.record).items() if name in ranges}
    if not ranges and options.history:
        raise InputError(f"{options.history} has no failure of it with a better run on another commit. Give --good.")
    if len(ranges) != 1:
        raise InputError(f"Name one workload with --only{f': {listing(list(ranges), 10)}' * bool(ranges)}.")
    ((name, ends),) = ranges.items()
    good, bad = checkout.ends(*ends)
    plan = next(each for each in prepared.plans if each.name == name)
    if not plan.folder.resolve().is_relative_to(checkout.root):
        raise InputError(f"The workload {name} is declared outside {checkout.root}. Give its own file as the scenario.")
    out = options.out or DEFAULT_PARENT / f"{prepared.record.started:%Y%m%d-%H%M%S}-bisect"
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty. Give --out a new folder.")
    with checkout.worktree(bad) as worktree:
        progress.say(f"{name}: bisecting {good[:7]}..{bad[:7]}, and recording into {out}")
        try:
            return _Search(prepared, plan, checkout, worktree, out, waiter, progress).run(good, bad)
        finally:
            for way in set(ways_into(worktree.root, plan)):
                progress.say(f"Its setup has changed your environment: {way}, which is gone. Install it again.")


def _ranges_in(history: Path, run: RunRecord) -> dict[str, tuple[str, str]]:
    """By workload: the commits around the latest turn for the worse."""
    with transaction(history, keep=False) as database:
        own = (each for each in overviews(database) if (each.name, each.cadence) == (run.name, run.cadence or ""))
        changes = [problem.change for each in own for problem in each.problems() if problem.status is Status.FAIL]
    turns = [
        (each.after_turn.started, each.workload, each.commits) for each in changes if each.after_turn and each.commits
    ]
    return {workload: commits for _, workload, commits in sorted(turns)}


@dataclass
class _Search:
    prepared: PreparedRun
    plan: WorkloadPlan
    checkout: Checkout
    worktree: Worktree
    out: Path
    waiter: Waiter
    progress: Progress
    runs: int = 0

    def run(self, good: str, bad: str) -> str:
        yardstick, soonest_s = self._compare_ends(good, bad)

        def judged(commit: str, times: float = 1) -> WorkloadResult:
            run = self._run(commit, times * soonest_s, lambda run: bool(yardstick.early_mark(run)))[-1][1]
            took = format_duration(run.duration_s or 0)
            self._say(
                commit, f"{yardstick.mark(run).replace('skip', 'skipped')} after {took}; {yardstick.describe(run)}"
            )
            return run

        self.worktree.begin(good, bad)
        while commit := self.worktree.next_commit():
            self.worktree.mark(commit, yardstick.mark(judged(commit)))
        first, *broken = self.worktree.suspects()
        if broken:
            titles = "".join(f"\n  {self.checkout.title(each)}" for each in (first, *broken))
            raise HarnessError(f"It is one of these commits. All but the first are broken, and cannot tell:{titles}")
        self.progress.say(f"Confirming {first[:7]} against its parent.")
        after, before = (judged(each, _CONFIRMING) for each in (first, self.checkout.parents(first)[0]))
        figures = f"\n  At it, {yardstick.describe(after)}.\n  At its parent, {yardstick.describe(before)}."
        if not yardstick.is_a_step(before, after):
            raise HarnessError(
                f"The search led to {self.checkout.title(first)}, but running it again did not confirm that.{figures}\n"
                "The leak may come and go, or have grown over several commits. Give closer ends, or a longer workload."
            )
        if yardstick.fails(before):
            figures += f"\nTo find where it began, give --bad {first[:7]}~ and a --good commit that does not leak."
        return f"The first bad commit is {self.checkout.title(first)}{figures}"

    def _compare_ends(self, good: str, bad: str) -> tuple[Yardstick, float]:
        """And for how long a run has to last."""
        looks: dict[str, list[Look]] = {}
        for commit, end in ((bad, "bad"), (good, "good")):
            looks[end] = self._run(commit, _FIRST_LOOK * self.plan.interval_s, None)
            if (run := looks[end][-1][1]).status is Status.ERROR:
                raise HarnessError(
                    f"The {end} end, {self.checkout.title(commit)}, is broken: {run.reason} "
                    f"Its logs are in {self.out}. The worktree has only committed files, so `setup` builds the rest."
                )
            self._say(commit, f"the {end} end {'fails' if has_failed(run) else 'does not fail'}")
            if end == "bad" and not has_failed(run):
                raise self._no_difference(f"The bad end, {bad[:7]}, does not fail. Give another --bad, or run longer.")
        if not (yardstick := yardstick_between(looks["good"][-1][1], looks["bad"][-1][1])):
            raise self._no_difference(f"The bad end is not clearly worse than {good[:7]}. Give an earlier --good.")
        return yardstick, yardstick.soonest_s(looks["good"], looks["bad"])

    def _no_difference(self, otherwise: str) -> HarnessError:
        if ways := ways_into(self.checkout.root, self.plan):
            return InputError(
                f"Every commit may run the same code: {listing(ways)}. {_OWN_CODE} If it does: {otherwise}"
            )
        return HarnessError(f"{otherwise} {_OWN_CODE}")

    def _say(self, commit: str, text: str) -> None:
        self.progress.say(f"{self.checkout.title(commit)}: {text}")

    def _run(self, commit: str, first_s: float, is_told: Callable[[WorkloadResult], bool] | None) -> list[Look]:
        """As it was at each look, and at its end. It ends once it `is_told`, or where the scenario says."""
        self.runs += 1
        planned = next(each for each in self.prepared.record.workloads if each.name == self.plan.name)
        try:
            self.worktree.check_out(commit)
        except GitError as error:
            return [(0, WorkloadResult(**dict(planned)).replace(status=Status.ERROR, reason=str(error)))]
        own = new_run(self.prepared.record.name, measured_in=self.worktree.root)
        record = self.prepared.record.replace(id=own.id, started=own.started, commit=own.commit, workloads=[planned])
        folder = open_folder(record, self.out / f"{self.runs:02}-{commit[:7]}")
        stated, looks = self.plan.duration, list[Look]()
        longest_s = stated.max_s if stated else max(_LOOKS_APART_S, min(first_s, _ENDLESS_S))

        def goes_on(workload: WorkloadRecord, share_done: float) -> bool:
            looks.append((seconds := share_done * longest_s, judge_workload(workload, folder)))
            if is_told and is_told(looks[-1][1]):
                return False
            return not stated or seconds < stated.min_s or is_unsure(workload, share_done, folder)

        duration = Duration(
            min(first_s, longest_s), longest_s, until_sure_s=stated.until_sure_s if stated else _ENDLESS_S
        )
        moved = self.worktree.take(self.plan, self.checkout)
        live = LiveRun(record, folder, self.waiter)
        workload = live.run(replace(moved, duration=duration), goes_on=goes_on)
        if self.waiter.signal is not None:
            raise HarnessError(f"The bisection was cut short by {signal_name(self.waiter.signal)}.")
        live.update()
        whole = judge_workload(workload.replace(expected_s=None), folder, record.machine)
        save_result(folder, run := without_secrets(conclude(live.record, [whole])))
        return [*looks, (workload.under_way_s or math.inf, run.workloads[0])]
