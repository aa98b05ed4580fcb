"""What changed between two runs."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.analyzer.gate import has_doubts
from harness.analyzer.rates import Contrast, contrast
from harness.history.conditions import conditions_of, how_conditions_differ
from harness.history.entries import Figure, Verdict, figures_of, machine_kind, machine_pool, verdicts_of
from harness.model.result import RunResult
from harness.model.signals import Signal
from harness.model.status import Status
from harness.text.units import MB, format_number, format_size, parse_share, parse_size

# Two runs of the same code differ by this much, however small the process.
_LEAST_BYTES, _LEAST_COUNT = 2 * MB, 3
_DEFAULT_SHARE = 0.1


@dataclass(frozen=True)
class Margin:
    """How far a level or peak may rise: by a share of what it was, or by a size."""

    share: float = _DEFAULT_SHARE
    size_bytes: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Margin":
        try:
            if text.strip().endswith("%"):
                return cls(share=parse_share(text, below_percent=10**6))
            return cls(size_bytes=parse_size(text))
        except ValueError:
            raise ValueError(f'"{text}" is not a margin; write for example 10% or 50MB') from None

    def allowance(self, base: float, signal: Signal) -> float:
        if signal.unit == "count":
            return max(self.share * base, signal.own_floor or _LEAST_COUNT)
        return max(self.share * base, _LEAST_BYTES) if self.size_bytes is None else self.size_bytes

    def __str__(self) -> str:
        share = f"{format_number(self.share * 100)}%"
        sizes = f"{share} and {format_size(_LEAST_BYTES)}" if self.size_bytes is None else format_size(self.size_bytes)
        return f"{sizes} (descriptors and threads: {share} and {_LEAST_COUNT})"


@dataclass(frozen=True)
class Pair:
    """One resource of one process, in both runs."""

    base: Figure
    new: Figure
    risen: tuple[str, ...]  # of "level" and "peak", those that rose by more than the margin


@dataclass(frozen=True)
class Comparison:
    base: RunResult
    new: RunResult
    margin: Margin
    pairs: list[Pair]
    broken: list[Verdict]  # in the new run, so that there is nothing to compare
    broken_before: set[str]  # the workloads that the base run has an error in too
    newly_failing: list[Verdict]
    worse: list[tuple[Verdict, Contrast]]  # they fail in both runs
    still_failing: list[Verdict]
    known: list[Verdict]
    fixed: list[Verdict]
    cautions: list[str]

    @property
    def status(self) -> Status:
        if self.broken or self.new.status is Status.ERROR or not (self.pairs or self.newly_failing):
            return Status.ERROR
        if self.newly_failing or self.worse or any(pair.risen for pair in self.pairs):
            return Status.FAIL
        return Status.INCONCLUSIVE if any(map(has_doubts, self.new.workloads)) else Status.PASS


def compare(base: RunResult, new: RunResult, margin: Margin) -> Comparison:
    bad_before = {_key(each): each for each in verdicts_of(base) if each.status in (Status.FAIL, Status.ERROR)}
    failed_before = {key: each for key, each in bad_before.items() if each.status is Status.FAIL}
    verdicts = list(verdicts_of(new))
    known = [each for each in verdicts if each.check and each.check.known]
    failing = [each for each in verdicts if each.status is Status.FAIL and not (each.check and each.check.known)]
    again = [(each, failed_before[_key(each)]) for each in failing if _key(each) in failed_before]
    worse = [(each, found) for each, before in again if (found := _worsening(before, each))]
    worse_keys = {_key(each) for each, _ in worse}
    # A leak's level follows the work that was done, so a faster runner raises it. Its rate tells whether it is worse.
    by_rate = [
        *known,
        *(each for each, before in again if {"request", "round"} & set(each.magnitudes) & set(before.magnitudes)),
    ]
    explained = {
        (*_key(each)[:2], each.check.resource) for each in by_rate if each.check and each.check.rule == "growth"
    }
    explained |= {(*key[:2], "heap") for key in explained if key[2] == "memory"}
    base_figures = {_key(figure): figure for figure in figures_of(base)}
    pairs = [
        _pair(base_figures[_key(now)], now, None if _key(now) in explained else margin)
        for now in figures_of(new)
        if _key(now) in base_figures
    ]
    return Comparison(
        base,
        new,
        margin,
        pairs,
        broken=[each for each in verdicts if each.status is Status.ERROR],
        broken_before={each.workload.name for each in bad_before.values() if each.status is Status.ERROR},
        newly_failing=[each for each in failing if _key(each) not in failed_before],
        worse=worse,
        still_failing=[each for each, _ in again if _key(each) not in worse_keys],
        known=known,
        fixed=[each for each in verdicts if _key(each) in bad_before and _is_good(each)],
        cautions=list(_cautions(base, new, pairs)),
    )


def _key(entry: Verdict | Figure) -> tuple[str, str, str]:
    return entry.workload.name, entry.process, entry.topic


def _is_good(verdict: Verdict) -> bool:
    """A workload that broke, and now runs but fails, has not been fixed."""
    return (verdict.status if verdict.check else verdict.workload.status) is Status.PASS


def _worsening(before: Verdict, now: Verdict) -> Contrast | None:
    found = contrast([before.magnitudes], now.magnitudes)
    was_known = before.check and before.check.known
    has_outgrown = was_known and now.check and now.check.lapse and now.check.lapse.cause == "worse"
    return found if found and (found.is_worse or (has_outgrown and found.after > found.before)) else None


def _pair(base: Figure, new: Figure, margin: Margin | None) -> Pair:
    # How far a control gets depends on the machine's speed, and is of no interest.
    if margin is None or new.workload.control:
        return Pair(base, new, ())
    figures = {"level": (base.level, new.level), "peak": (base.peak, new.peak)}
    if new.signal.unit == "count":  # its peak may be one sample of a start-up
        del figures["peak"]
    risen = [name for name, (old, now) in figures.items() if now - old > margin.allowance(old, new.signal)]
    return Pair(base, new, tuple(risen))


def _cautions(base: RunResult, new: RunResult, pairs: list[Pair]) -> Iterator[str]:
    machines = machine_kind(base.machine), machine_kind(new.machine)
    if machine_pool(base.machine) != machine_pool(new.machine):
        yield f"The new run had another machine: {machines[1] or 'unknown'}, not {machines[0] or 'unknown'}."
    unlike: dict[str, dict[str, None]] = {}
    for pair in pairs:
        if how := how_conditions_differ(conditions_of(pair.base.workload), conditions_of(pair.new.workload)):
            unlike.setdefault(how, {})[pair.new.workload.name] = None
    yield from (f"The new run had {how} for: {', '.join(names)}." for how, names in unlike.items())
    compared = {_key(pair.new)[:2] for pair in pairs}
    for label, run in (("base", base), ("new", new)):
        measured = dict.fromkeys(_key(figure)[:2] for figure in figures_of(run))
        if alone := [" / ".join(key) for key in measured if key not in compared]:
            yield f"Not compared, since only the {label} run has their figures: {', '.join(alone)}."
