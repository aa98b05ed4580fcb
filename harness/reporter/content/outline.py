"""What every report says, and in which order. The formats differ only in how they show it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC
from functools import cached_property

from harness.analyzer.gate import inherited_workloads, is_green
from harness.model.finding import DIAGNOSED, Finding
from harness.model.history import Change, Step
from harness.model.record import Ending
from harness.model.result import ProcessResult, RunResult, WorkloadResult
from harness.model.status import Status, worst
from harness.model.verdict import CheckResult
from harness.reporter.content import news, story, traffic, wording
from harness.reporter.content.story import Passage
from harness.reporter.content.verdict_words import KNOWN, OUTCOMES, badge, word_for_part
from harness.text.printing import clip, listing, one_line
from harness.text.units import plural

_AGAINST_A_BASELINE = (
    "This run was set against a baseline and not added to it. Only what is new or worse fails the job."
)
_EMPTY_BASELINE = "The baseline has no earlier run with this scenario's name and cadence, so every failure is new."


@dataclass(frozen=True, eq=False)
class Problem:
    """A check that did not pass, or a workload that broke, was aborted or missed its control."""

    status: Status
    workload: WorkloadResult
    message: str
    process: ProcessResult | None = None
    check: CheckResult | None = None
    finding: Finding | None = None
    change: Change | None = None
    also: tuple[str, ...] = ()  # the other workloads, or resources of this process, of which the same is said
    who: str = ""  # the process, with its workload where that is needed to tell it from others
    was: str = ""  # how it stood in a run that this one is compared with
    to_run: tuple[str | None, ...] = ()  # the commands that say more

    @property
    def is_of_lives(self) -> bool:
        """Of several series of a file together, each of which carries the check."""
        return bool(self.process and self.process.kind and self.check and self.check.lives)

    @property
    def name(self) -> str:
        return self.process.name if self.process else self.workload.name

    @property
    def word(self) -> str:
        return word_for_part(self.status, is_known=bool(self.check and self.check.known))

    @property
    def title(self) -> str:
        if self.check and self.is_of_lives:
            return f"{listing([self.name, *self.also], 3)}: {wording.check_name(self.check)}"
        if self.process and self.check:
            return (
                f"{wording.place(self.workload, self.process)}: {listing([wording.check_name(self.check), *self.also])}"
            )
        return listing([self.workload.name, *self.also], 4)

    @property
    def diagnosis(self) -> str | None:
        """What `--diagnose` says of this problem."""
        if self.check:
            return wording.diagnosis_beside(self.process, self.check) if self.process else None
        processes = [] if any(failed_checks(self.workload)) else self.workload.processes
        return next((process.diagnosis.message for process in processes if process.diagnosis), None)

    @property
    def _has_no_cause(self) -> bool:
        """A diagnosis could not tell, so that the finding is only what was seen from outside."""
        diagnosis = self.process and self.process.diagnosis
        is_of_memory = self.check is not None and self.check.resource in ("memory", "heap")
        return bool(diagnosis and diagnosis.found_no_cause and is_of_memory and self.diagnosis)

    @property
    def is_a_failed_check(self) -> bool:
        return self.check is not None and self.status is Status.FAIL

    @property
    def lead(self) -> str:
        """It in one sentence, without a full stop."""
        if self.check and self.is_a_failed_check:
            return f"{self.who or self.name} {story.what_it_does(self.check)}{story.since(self.change)}"
        if self.status is Status.INCONCLUSIVE:
            return self.title
        return f"{self.title}: {story.first_sentence(self.message)}{story.since(self.change)}"

    @property
    def heading(self) -> str:
        return self.lead if self.is_a_failed_check else self.title

    @property
    def rows(self) -> Iterator[Passage]:
        """What is to be seen at a glance. Any other problem than a failed check has its message before these."""
        if self.check and self.process and self.is_a_failed_check:
            yield story.rate_row(self.check)
            yield from story.known_rows(self.check)
            yield from story.request_rows(self.process, self.check)
        if self._has_no_cause:
            yield Passage("Why", self.diagnosis or "")
        if self.finding:
            label = "Where" if self._has_no_cause else "Why"
            yield Passage(label, wording.finding_sentence(self.finding), self.finding.source_line)
        elif self.diagnosis and not self._has_no_cause:
            yield Passage("Diagnosis", self.diagnosis)
        if self.was:
            yield Passage("Before", self.was)
        yield from story.commit_rows(self.change)
        if self.workload.owner:
            yield Passage("Owner", ", ".join(self.workload.owner))
        commands = zip(("Next", "Then"), filter(None, self.to_run), strict=False)
        yield from (Passage(label, "", command) for label, command in commands)

    @property
    def details(self) -> Iterator[Passage]:
        if self.check and self.process and self.is_a_failed_check:
            is_told = story.rate_row(self.check).text == self.message
            yield Passage("Check", self.title + "." + f" {self.message}" * (not is_told))
            if text := traffic.by_other_measures(self.workload, self.process, self.check):
                yield Passage("Load", text)
        if self.diagnosis and self.finding and not self._has_no_cause:
            yield Passage("Diagnosis", self.diagnosis)
        if self.change:
            yield Passage("History", self.change.message)

    @property
    def logs(self) -> list[tuple[str, str]]:
        """The end of each broken process's log, by its name."""
        if self.check:
            return []
        tails = [(process.name, process.log_tail) for process in self.workload.processes if process.log_tail]
        return [*self.workload.step_logs.items(), *tails]


class Outline:
    def __init__(self, run: RunResult) -> None:
        self.run = run
        self.workloads = sorted(run.workloads, key=lambda workload: workload.status.rank)
        self.skipped = [workload for workload in self.workloads if workload.status is Status.SKIPPED]
        self.ran = [workload for workload in self.workloads if workload.status is not Status.SKIPPED]
        changes = run.history.changes if run.history else []
        self.fixed = [change for change in changes if change.kind == "fixed"]
        self.steps: list[Step] = run.history.steps if run.history else []
        self.notes = [*run.notes, *(run.history.notes if run.history else [])]
        self._inherited = inherited_workloads(run)
        if run.history and run.history.is_baseline:
            self.notes.append(_AGAINST_A_BASELINE if run.history.earlier_runs else _EMPTY_BASELINE)
        self._changes = {(c.workload, c.process, c.check): c for c in changes if c.kind != "fixed"}

    @cached_property
    def problems(self) -> list[Problem]:
        """What is news comes first, and a leak before an error. A lost shard is one problem, not one a workload."""
        groups: dict[object, list[Problem]] = {}
        for problem in (problem for workload in self.ran for problem in self.problems_of(workload)):
            never_ran = not problem.workload.processes and problem.change is None
            groups.setdefault(problem.message if never_ran or problem.is_of_lives else problem, []).append(problem)
        found = [replace(first, also=tuple(other.name for other in rest)) for first, *rest in groups.values()]
        return sorted(
            found, key=lambda p: (bool(p.change and p.change.kind == "ongoing"), not p.is_a_failed_check, p.status.rank)
        )

    @cached_property
    def known(self) -> list[Problem]:
        """The failures that an entry of `known:` excuses."""
        return [self._failure(*leak) for leak in news.known_leaks(self.run)]

    @cached_property
    def removable(self) -> list[str]:
        return [
            f"{entry.workload}: {entry.check} passes now, so its entry under `known:` can be removed ({entry.reason})."
            for entry in news.removable(self.run)
        ]

    def is_inherited(self, problem: Problem) -> bool:
        """Whether the baseline has it too, so that it does not count for the exit code."""
        return problem.workload.name in self._inherited

    @cached_property
    def doubts(self) -> list[Problem]:
        """The checks that leave a workload inconclusive. A process that ran too briefly is told of once."""
        found = []
        for workload in (workload for workload in self.ran if workload.status is Status.INCONCLUSIVE):
            said = {check.message for process in workload.processes for check in process.checks}
            if workload.reason and workload.reason not in said:
                found.append(Problem(workload.status, workload, workload.reason))
            for process in workload.processes:
                alike: dict[str, list[CheckResult]] = {}
                for check in process.checks:
                    if check.status is Status.INCONCLUSIVE:
                        alike.setdefault(check.message, []).append(check)
                for message, (first, *rest) in alike.items():
                    also = tuple(check.signal.label for check in rest)
                    found.append(Problem(first.status, workload, message, process, first, also=also))
        return found

    @cached_property
    def figure_columns(self) -> list[int]:
        """Those of FIGURE_COLUMNS that are not empty."""
        rows = [wording.figures(process) for workload in self.ran for process in workload.processes]
        return [index for index in range(len(wording.FIGURE_COLUMNS)) if any(row[index] for row in rows)]

    def problems_of(self, workload: WorkloadResult) -> Iterator[Problem]:
        if workload.status not in (Status.ERROR, Status.FAIL):
            return
        failed = [] if workload.control else list(failed_checks(workload))
        if workload.status is Status.ERROR or workload.ending is Ending.ABORTED or not failed:
            change = self._changes.get((workload.name, None, None))
            # Where abort_above was reached or a process died before any check failed, only a diagnosis can say why.
            diagnosed = (each for process in workload.processes if process.diagnosis for each in process.findings)
            finding = next(diagnosed, None) if not failed else None
            yield Problem(workload.status, workload, wording.breakage(workload), finding=finding, change=change)
        yield from (self._failure(workload, process, check) for process, check in failed)

    def _failure(self, workload: WorkloadResult, process: ProcessResult, check: CheckResult) -> Problem:
        name = workload.name if process.kind == workload.name else process.name  # replicas have one history
        change = self._changes.get((workload.name, name, check.key))
        who = name if self._namesakes[process.name] == 1 or name == workload.name else f"{name} in {workload.name}"
        to_diagnose = story.command_to_diagnose(self.run, workload, process) if check.resource in DIAGNOSED else None
        to_run = story.command_to_bisect(self.run, workload, change), to_diagnose
        finding = process.first_finding(check)
        return Problem(Status.FAIL, workload, check.message, process, check, finding, change, who=who, to_run=to_run)

    @cached_property
    def _namesakes(self) -> Counter[str]:
        return Counter(process.name for workload in self.ran if not workload.control for process in workload.processes)

    @cached_property
    def all_notes(self) -> list[str]:
        """Those of the run, then of its workloads and processes, each text once."""
        places: dict[str, list[str]] = {}
        for workload in self.ran:
            for note in workload.notes:
                places.setdefault(note, []).append(workload.name)
            for process in workload.processes:
                for note in process.notes:
                    places.setdefault(note, []).append(wording.place(workload, process))
        return [*self.notes, *(f"{listing(names, 3)}: {note}" for note, names in places.items())]

    @cached_property
    def counts(self) -> list[tuple[str, int]]:
        words = (KNOWN if badge(each) == KNOWN else each.status for each in self.workloads)
        return list(Counter(words).items())

    @property
    def tally(self) -> str:
        return ", ".join(f"{count:,} {OUTCOMES[status]}" for status, count in self.counts)

    @cached_property
    def headline(self) -> str:
        """The verdict in one sentence."""
        if self.run.status is Status.PASS and self.known:
            return f"{news.news(self.run)}, and nothing else failed"
        if self._inherited and is_green(self.run):
            return f"Nothing is new or worse than in the baseline; {news.news(self.run)}"
        if self._story and not (self.run.cut_short or self.run.reason):
            return self._story
        return "; ".join(filter(None, [self._verdict, news.news(self.run)]))

    @cached_property
    def _story(self) -> str:
        if not self.problems:
            return ""
        first, *rest = self.problems
        others = [
            rest and plural(len(rest), "more problem"),
            self.known and plural(len(self.known), "known leak"),
            self.fixed and f"{len(self.fixed):,} fixed",
        ]
        return "; ".join(filter(None, [first.lead, ", ".join(part for part in others if part)]))

    @property
    def subject(self) -> str:
        """People filter on its beginning, so the news comes last."""
        run = self.run
        shard = f" (shard {run.shard.index} of {run.shard.count})" if run.shard else ""
        beginning = f"[{run.status.upper()}] {wording.title(run)}: {run.started.astimezone(UTC):%Y-%m-%d}{shard}"
        return " - ".join(filter(None, [beginning, clip(one_line(self._story or news.news(run)), 200)]))

    @property
    def _verdict(self) -> str:
        if self.run.cut_short:
            return "The run is incomplete" if self.run.reason else "The run was cut short"
        if self.run.status is Status.ERROR and self.run.reason:
            return "The run is incomplete" if self.ran else "Nothing was measured"
        # `watch` and `analyze` have recordings to speak of, where a scenario has workloads.
        recordings = [process for workload in self.ran for process in workload.processes if process.role == "process"]
        if recordings and worst(process.status for process in recordings) is self.run.status:
            return _verdict_on([(process.name, process.status) for process in recordings], "recordings")
        noun = "workloads that ran" if self.skipped and self.run.status is Status.PASS else "workloads"
        verdict = _verdict_on([(workload.name, workload.status) for workload in self.ran], noun)
        if (
            self.ran
            and all(workload.control for workload in self.ran)
            and not (self.run.shard and self.run.shard.count > 1)
        ):
            return f"Only controls ran, so no program was tested: {verdict}"
        return verdict


def _verdict_on(judged: list[tuple[str, Status]], nouns: str) -> str:
    verbs = {Status.ERROR: "ended in an error", Status.FAIL: "failed", Status.INCONCLUSIVE: "had no clear verdict"}
    counts, total = Counter(status for _, status in judged), len(judged)
    bad = [(counts[status], verb) for status, verb in verbs.items() if counts[status]]
    if total == 1:
        return f"{judged[0][0]} {bad[0][1] if bad else 'passed'}"
    if not bad:
        return f"{'Both' if total == 2 else f'All {total:,}'} {nouns} passed" if total else "Nothing ran"
    (first_count, first_verb), *rest = bad
    return listing([f"{first_count:,} of {total:,} {nouns} {first_verb}", *(f"{n:,} {verb}" for n, verb in rest)])


def failed_checks(workload: WorkloadResult) -> Iterator[tuple[ProcessResult, CheckResult]]:
    for process in workload.processes:
        yield from (
            (process, check)
            for check in wording.heap_first(process.told_checks)
            if check.status is Status.FAIL and not check.known
        )
