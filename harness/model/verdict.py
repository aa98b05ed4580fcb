"""What the analyzer says about one recording."""

from typing import Literal, Self

from pydantic import Field

from harness.model.checks import Origin, RuleName
from harness.model.frozen import Frozen
from harness.model.known import Known, Lapse
from harness.model.signals import AboutResource
from harness.model.status import Status
from harness.text.units import Axis, Unit

# What a rise has to meet to be a leak. docs/growth.md explains each.
Criterion = Literal["matters", "new_high", "goes_on", "kept", "clear", "not_slowing"]
# What settled a growth check: the criterion that was not met, or one of the other ways.
Decider = (
    Criterion
    | Literal[
        "all_met",
        "staircase",
        "limit",
        "too_short",
        "runtime",
        "holes",
        "lives",
        "untested",
        "exhausted",
        "dropped",
        "late_rise",
        "small_rise",
        "little_work",
    ]
)


class Sketch(Frozen):
    """A curve, thinned so that the history can keep it."""

    start: float
    end: float
    low: float
    high: float
    heights: str = Field(pattern=r"^([0-9a-f]{2}){2,}$")  # evenly spaced: a byte each, in hex, from `low` to `high`


class Stats(Frozen):
    """Of the whole recording."""

    count: int
    unit: Unit | None = None  # of a gauge
    min: float
    mean: float
    max: float
    level: float | None = None  # the median after warm-up: the figure to compare between runs
    warmup_end: float | None = None  # on the recording's axis
    sketch: Sketch | None = None  # of memory and the live heap


class Line(Frozen):
    """The fitted rise, to draw: two points on the recording's axis."""

    start: float
    end: float
    start_value: float
    end_value: float


Grade = Literal["yes", "partly", "no"]


class Evidence(Frozen):
    """A pass needs all four. Where one holds only partly, the verdict says for what it passed."""

    watched: Grade  # samples of the signal cover the run to its end, and their level is possible
    worked: Grade  # the work reached the process
    visible: Grade  # a leak would show in the signal
    undisturbed: Grade  # measuring released nothing that the program would have kept


class CheckResult(AboutResource):
    rule: RuleName
    status: Status  # pass, fail or inconclusive
    value: float | None = None
    limit: float | None = None
    message: str  # whole sentences, with the figures in human units
    evidence: Evidence | None = None  # None in a run of format 2 or earlier
    origin: Origin = "default"
    nothing_to_judge: bool = False  # inconclusive because the resource was not measured, or hardly
    warmup_end: float | None = None  # where this check began to look, on the recording's axis

    # a failure that an entry of `known:` is for
    known: Known | None = None  # the entry excuses it
    lapse: Lapse | None = None  # it does not

    # mean_max
    mean: float | None = None
    trim: float | None = None

    # open_files
    pattern: str | None = None

    # growth: value, limit, interval, at_most and detectable are rates `per` this unit
    per: Axis | None = None
    decided_by: Decider | None = None
    interval: tuple[float, float] | None = None
    at_most: float | None = None  # on a pass, an upper bound on the rate
    detectable: float | None = None  # on a pass, the smallest further leak that would have failed
    member: str | None = None  # the member of the tree that the verdict is about; `fit` is then on its curve
    lives: int | None = None  # the verdict is about so many lives together, of which `member` is a typical one
    is_echo: bool = False  # of a live heap, whose growth the check on memory tells of too
    others: float | None = None  # on a failure, what the rest of the tree grows by beside that member or life
    rate_per_request: float | None = None
    rate_per_second: float | None = None
    rate_per_round: float | None = None
    fit: Line | None = None
    limit_reached_in_s: float | None = None  # until the peak limit, or else the machine's memory, at this rate
    run_for: float | None = None  # inconclusive: how long a run should be, on the recording's axis

    @property
    def key(self) -> str:
        """Names the check among those of its process."""
        return f"open_files {self.pattern}" if self.rule == "open_files" else f"{self.resource}.{self.rule}"

    def saying(self, sentence: str) -> Self:
        return self.replace(message=f"{self.message} {sentence}")


class Judgement(Frozen):
    stats: dict[str, Stats] = {}  # for each resource measured, and "rss"
    checks: list[CheckResult] = []
    error: str | None = None  # why the recording is no test of the program
    notes: list[str] = []
