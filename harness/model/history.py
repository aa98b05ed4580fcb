"""What earlier runs add to a report."""

from datetime import datetime
from typing import Literal

from harness.model.frozen import Frozen
from harness.model.signals import AboutResource
from harness.model.status import Status
from harness.model.verdict import Sketch
from harness.text.units import Axis


class PastRun(Frozen):
    started: datetime
    status: Status
    commit: str | None = None
    dirty: bool = False
    other_machine: bool = False  # than that of the run being reported


# Against the runs before. "ongoing" is no news. "known" is the first run that an entry of `known:` excuses, "excused"
# any later one, and "expired" the first after the entry's date has passed or the entry was removed. "revealed" is a
# failure in the first run that could have seen it.
ChangeKind = Literal["new", "revealed", "worse", "expired", "ongoing", "known", "excused", "fixed"]


class Change(Frozen):
    """Since when something fails, or that it no longer does."""

    workload: str
    process: str | None = None  # None, like `check`, when it is the workload itself that broke
    check: str | None = None  # CheckResult.key
    kind: ChangeKind
    bad_runs: int  # in a row
    last_good: PastRun | None = None
    first_bad: PastRun
    # The runs on either side of its latest turn: when it began, got worse or was fixed. `diff_url` is of these.
    before_turn: PastRun | None = None
    after_turn: PastRun | None = None
    diff_url: str | None = None
    first_diff_url: str | None = None  # of `last_good` and `first_bad`
    last_good_curve: Sketch | None = None
    message: str

    @property
    def commits(self) -> tuple[str, str] | None:
        """On either side of its latest turn, where they differ."""
        before, after = (run.commit if run else None for run in (self.before_turn, self.after_turn))
        return (before, after) if before and after and before != after else None


class Step(AboutResource):
    """A lasting change of level between runs."""

    workload: str
    process: str
    before: float
    after: float
    last_before: PastRun
    first_after: PastRun
    diff_url: str | None = None
    message: str


class Trend(AboutResource):
    """One resource's figures, with an entry for each of `RunHistory.runs`. None means not measured."""

    workload: str
    process: str
    level: list[float | None]
    peak: list[float | None]
    rate: list[float | None]
    per: Axis | None = None
    unlike: list[int] = []  # the runs that had another machine or other settings
    failed: list[int] = []  # the runs in which a check of this resource failed


class RunHistory(Frozen):
    is_baseline: bool = False  # it is another branch's, and this run was not added to it
    earlier_runs: int = 0
    runs: list[PastRun] = []  # the latest few, oldest first, ending with this one
    changes: list[Change] = []
    steps: list[Step] = []
    trends: list[Trend] = []
    notes: list[str] = []
