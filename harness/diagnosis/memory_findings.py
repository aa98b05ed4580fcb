"""The holders, the lines and the allocator, weighed against each other and against the growth of memory.

A wrong cause is worse than none. So a finding stands only if the leak came back, and if it explains enough of it.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from harness.diagnosis.holder_findings import extension_finding, holder_finding, with_starter
from harness.diagnosis.owners import Blame, Owners
from harness.diagnosis.pace import Pace
from harness.diagnosis.ranking import Suspect, late_rise, rank
from harness.diagnosis.stack_findings import LITTLE_SHARE, SMALLEST_BYTES, allocation_findings
from harness.model.finding import Finding
from harness.model.result import ProcessResult
from harness.model.status import Status
from harness.profilers.holders import largest_holders
from harness.profilers.profile import USER, Allocator, Capture, Frame, Holder, Keeping, Profile, Readings
from harness.text.printing import listing, one_line
from harness.text.units import format_duration, format_size

_MOST_HOLDERS = 3
_PLAIN_RISE_BYTES = 1e6
_ENOUGH, _ENOUGH_TOGETHER = 0.25, 0.5  # of the growth: for one finding to explain, or for those of one kind
_LEVEL_SHARE, _LEVEL_BYTES = 0.02, 64_000  # a live heap that gains less than either is level
_LARGER = 1.5  # a line that gained so many times as much as a holder, and none of that, comes first
_BY_TYPE = (Keeping.INSTANCES, Keeping.BLOCKS)
_SETTINGS = (
    "Try MALLOC_ARENA_MAX=2, MALLOC_TRIM_THRESHOLD_=131072 and MALLOC_MMAP_THRESHOLD_=131072, "
    "or preload jemalloc or mimalloc"
)


@dataclass(frozen=True)
class Observations:
    captures: Mapping[str, Capture]  # by the profiler's name
    resources: frozenset[str]  # that are to be explained
    memory: Readings  # of the whole tree, in the profiled run
    window: tuple[float, float]  # in which it was profiled
    pace: Pace
    home: Path


class MemoryFindings:
    def __init__(
        self, process: ProcessResult, seen: Observations, profiles: Sequence[Profile], owners: Callable[..., Owners]
    ) -> None:
        self._seen, self._profiles, self._owners, self._pace = seen, profiles, owners, seen.pace
        self._failed = {check.resource for check in process.checks if check.status is Status.FAIL}
        self._rankings = [rank(profile, owners(profile.interpreter)) for profile in profiles]
        self._suspects = [
            (suspect, owners(profile.interpreter))
            for ranking, profile in zip(self._rankings, profiles, strict=True)
            for suspect in ranking.suspects
        ]
        self.outside = [finding for finding in process.findings if finding.resource == "memory"]
        self._holders = [holder for capture in seen.captures.values() for holder in capture.holders or ()]
        self._in_holders = sum(each.size for each in self._holders if each.keeping not in _BY_TYPE)
        self._measure()
        self._is_rising, self._was_freed, self._live_grows = True, False, "heap" in self._failed
        self._stacks = allocation_findings([each for each, _ in self._suspects], rising=True, grew=self._grew)
        causes = self._causes() or self._without_a_trend()
        self.is_told = bool(causes)
        found = min(self._found()[0] / self._whole, 1) if self._whole > SMALLEST_BYTES else float(bool(causes))
        self.explained = found if causes or self._whole > SMALLEST_BYTES else None
        if self._pace.resource == "heap":
            causes = [each.replace(resource="heap") for each in causes]
        self.findings = causes or self.outside

    def _measure(self) -> None:
        spans = [(each.began, each.ended) for each in self._rankings]
        spans = spans or [each.span for each in self._holders if each.span] or [self._seen.window]
        began, ended = self._span = min(span[0] for span in spans), max(span[1] for span in spans)
        self._is_collected = any(profile.allocator is Allocator.COLLECTOR for profile in self._profiles)
        # A small leak may fit into what the process had freed before, and then only the heap's own count shows it.
        resident = 0 if self._is_collected else late_rise(self._seen.memory, began, ended) or 0
        # The tree is not measured while a census's copy is in it, which may be most of the time.
        resident = max(resident, sum(each.resident_rise or 0 for each in self._rankings))
        self._grew = max(resident, sum(each.heap_rise for each in self._rankings))
        if not self._profiles:
            self._grew = max(self._grew, self._in_holders, sum(each.size for each in self._of(Keeping.BLOCKS)))
        self._expected = self._pace.gain(began, ended)
        # Snapshots disturb the memory outside a collected heap, so only the run that was judged tells of that.
        self._is_native = self._is_collected and self._pace.resource == "memory" and self._expected > 0
        self._in_stacks = sum(suspect.rising for suspect, _ in self._suspects)
        most = max(self._grew, self._in_stacks, *(holder.size for holder in self._holders))
        self._came_back = self._is_native or most >= self._pace.least_share * self._expected
        self._whole = self._expected if self._is_native else self._pace.to_explain(self._grew, began, ended)

    def _causes(self) -> list[Finding]:
        if self.outside and self.outside[0].classic:
            return [with_starter(self.outside[0], [each for each, _ in self._suspects]), *self.outside[1:]]
        lasting = [each for each in self._holders if each.keeping not in _BY_TYPE and self._has_lasted(each)]
        kept = largest_holders(lasting)[:_MOST_HOLDERS]
        # Garbage rises between any two collections. It comes first only if what is referred to leaves most unexplained.
        if sum(each.size for each in kept if each.keeping is not Keeping.CYCLE) >= _ENOUGH_TOGETHER * self._whole > 0:
            kept.sort(key=lambda each: each.keeping is Keeping.CYCLE)
        leading = self._enough([each for each in kept if each.size >= LITTLE_SHARE * self._whole])
        leading = leading or [each for each in kept if self._may_own_the_rest(each)][:1]
        largest = max((each.amount for each in self._stacks), default=0)
        # In a collected heap, one reference keeps what many innocent lines have made.
        together = self._in_stacks * (not self._is_collected)
        stacks = self._stacks if largest >= LITTLE_SHARE * self._whole and self._suffice(largest, together) else []
        if leading and stacks and self._is_another_leak(stacks[0], leading[0]):
            leading = []
        if not self._came_back or not (leading or stacks):
            counted = [[each for each in self._holders if each.keeping is way] for way in _BY_TYPE]
            enough = (each for group in counted for each in self._enough(_with_companions(group)))
            return [self._finding(each) for each in enough if self._came_back]
        first = [self._finding(each, self._allocation(each)) for each in leading]
        others = [*(each for each in kept if each not in leading), *self._of(Keeping.INSTANCES)]
        rest = sorted([*self._stacks, *map(self._finding, others)], key=lambda finding: -finding.amount)
        first = first or list(filter(None, [self._extension_finding(), stacks[0]]))
        return [*first, *(each for each in rest if each not in first)]

    def _has_lasted(self, holder: Holder) -> bool:
        """Garbage that comes and goes may have risen from census to census by chance."""
        rest = (self._in_stacks or self._grew) - sum(each.size for each in self._of(Keeping.REFERENCE))
        return bool(holder.kept_pace) and (holder.keeping is not Keeping.CYCLE or rest >= holder.size / 2)

    def _without_a_trend(self) -> list[Finding]:
        """Garbage that a collection has freed meanwhile, the allocator, or what came in a step."""
        garbage = [each for each in self._of(Keeping.CYCLE) if each.size >= max(self._grew, _PLAIN_RISE_BYTES)]
        # Between collections, it has to have risen as it did in the run that was judged.
        curves = [profile.live for profile in self._profiles if profile.live and len(profile.live.times) > 2]
        usual = sum(np.median(np.diff(each.values) / np.diff(each.times)) for each in curves) * np.ptp(self._span)
        if garbage and (not self._expected or self._expected / 3 <= usual <= 2 * self._expected):
            self._came_back = self._was_freed = True
            return [self._finding(garbage[0], self._allocation(garbage[0]))]
        if allocator := self._allocator_finding():
            return [allocator, *self._stacks]
        if not (self._stacks or self._is_collected or self._expected) and _filled(self._seen.memory, *self._span):
            self._is_rising = False
            suspects = [each for each, _ in self._suspects]
            self._stacks = allocation_findings(suspects, rising=False, grew=100 * _PLAIN_RISE_BYTES)
            return self._stacks
        return []

    def _of(self, keeping: Keeping) -> list[Holder]:
        return [each for each in self._holders if each.keeping is keeping]

    def _suffice(self, largest: float, total: float) -> bool:
        return largest >= _ENOUGH * self._whole or total >= _ENOUGH_TOGETHER * self._whole

    def _enough(self, holders: list[Holder]) -> list[Holder]:
        sizes = [each.size for each in holders]
        return holders if sizes and self._suffice(max(sizes), sum(sizes)) else []

    def _may_own_the_rest(self, holder: Holder) -> bool:
        """Its objects have memory that no census counts. Where stacks see that, it has to be their own library's."""
        if not holder.opaque or self._is_collected or not self._stacks:
            return bool(holder.opaque)
        return self._stacks[0].owner == self._owners(holder.interpreter).first_owner(
            [Frame("", holder.opaque, 0, None)]
        )

    def _is_another_leak(self, stack: Finding, holder: Holder) -> bool:
        largest = self._largest_at(stack)
        if not (largest and holder.allocated) or stack.amount < _LARGER * holder.size or self._may_own_the_rest(holder):
            return False
        lines = {frames[0][1:3] for frames in holder.allocated}
        return not any(frame[1:3] in lines for each in largest[0].stacks for frame in each.frames)

    def _finding(self, holder: Holder, allocation: Blame | None = None) -> Finding:
        owners = self._owners(holder.interpreter)
        is_guess = bool(holder.opaque) and holder.size < _ENOUGH * self._whole and not holder.classic
        allocation = owners.blame(holder.allocated[0]) if holder.allocated else allocation
        holder = replace(holder, opaque=holder.opaque if is_guess and self._may_own_the_rest(holder) else "")
        return holder_finding(holder, owners, allocation, partial(self._pace.lasting, *holder.span or self._span))

    def _allocation(self, holder: Holder) -> Blame | None:
        """A line and a holder that together gained far more than there was to gain must have much of it in common."""
        if not self._stacks or not (largest := self._largest_at(self._stacks[0])):
            return None
        in_holders = sum(each.size - each.unsampled for each in self._holders if each.keeping not in _BY_TYPE)
        in_stacks = self._in_stacks
        # The sizes of V8's samples are estimates, so each is taken as a share of its own kind's total.
        total = in_holders if self._is_collected else max(in_holders, in_stacks)
        of_the_line = self._stacks[0].amount / max(in_stacks, total * (not self._is_collected), 1)
        in_common = of_the_line + (holder.size - holder.unsampled) / max(total, 1) - 1
        # In a collected heap, whatever a line has kept is some holder's.
        is_mostly_its = self._is_collected and in_common >= max(of_the_line / 2, LITTLE_SHARE)
        return largest[0].blame if in_common >= _ENOUGH or is_mostly_its else None

    def _size_of(self, suspect: Suspect) -> float:
        return suspect.rising if self._is_rising else suspect.held

    def _largest_at(self, finding: Finding) -> tuple[Suspect, Owners] | None:
        at_site = [entry for entry in self._suspects if entry[0].blame.site.where == finding.where]
        return max(at_site, key=lambda entry: entry[0].rising, default=None)

    def _extension_finding(self) -> Finding | None:
        censuses = [each for each in self._seen.captures.values() if each.holders is not None and each.extensions]
        first = next((each for each in self._stacks if self._largest_at(each)), None)
        largest = self._largest_at(first) if first and first.owner == USER and not first.native_frame else None
        return extension_finding(*largest, censuses[0].extensions) if largest and censuses else None

    def _allocator_finding(self) -> Finding | None:
        """By the run that was judged, where its live heap was read. A profiler changes how the allocator fares."""
        if self._failed & {"heap", "threads"} or self._is_collected:
            return None
        if self._pace.retention:
            rose, live = self._pace.retention
        elif self._profiles and all(each.allocator is Allocator.OWN and each.live for each in self._profiles):
            rose = min(sum(each.resident_rise or 0 for each in self._rankings), self._grew)
            live = sum(each.live_rise for each in self._rankings)
        else:
            return None
        # A few blocks that leak can pin many pages. Where live bytes grew, by any witness, the allocator is no cause.
        kept = sum(each.size for each in self._holders if each.kept_pace and each.keeping is not Keeping.CYCLE)
        self._live_grows = live > max(_LEVEL_SHARE * rose, _LEVEL_BYTES) or kept > max(
            _LEVEL_SHARE * self._whole, _LEVEL_BYTES
        )
        if self._live_grows or rose < max(_PLAIN_RISE_BYTES, self._pace.least_share * self._expected):
            return None
        self._came_back, is_python = True, any(profile.interpreter for profile in self._profiles)
        message = (
            f"The allocator is keeping or fragmenting memory: {format_size(rose)} more was resident, "
            f"while the live heap grew by only {format_size(live)}. {_SETTINGS}"
            f"{'; for small Python objects, also PYTHONMALLOC=malloc' * is_python}. "
            "A large block that is written to bit by bit looks the same."
        )
        return Finding(
            resource="memory", kind="allocator", where="the allocator", amount=round(rose - live), message=message
        )

    def _found(self) -> tuple[float, str]:
        in_stacks = sum(self._size_of(each) for each, _ in self._suspects) if self._stacks else 0
        garbage = (each.size for each in self._of(Keeping.CYCLE) if not self._has_lasted(each))
        in_holders = self._in_holders - sum(garbage) * (not self._was_freed)
        most = max((in_stacks, "the stacks"), (in_holders, "the holders"))
        in_blocks = sum(each.size for each in self._of(Keeping.BLOCKS))
        return (in_blocks, "the blocks") if most[0] < _ENOUGH * in_blocks else most

    def summary(self, profiler: str) -> str:
        what = "the live heap" if self._is_collected else "memory"
        text = f"In {format_duration(self._span[1] - self._span[0])} under {profiler}, {what} grew by "
        text += format_size(max(self._grew, 0))
        if self._was_freed:
            return f"{text.partition(' grew by ')[0]} rose as before, but a collection freed it each time."
        if not self._came_back:
            rates = self._pace.compared_with(self._grew, *self._span)
            return f"We could not tell why, because the leak did not come back. {text}: {rates}."
        if not self.is_told:
            return f"We could not tell why. {text}. {self._ruled_out()}".strip()
        if self._found()[0] and self.findings[0].kind in ("holder", "stack", "blocks") and not self._is_native:
            text += f", and {self._found()[1]} explain {self.explained:.0%} of the "
            is_inflated = self._grew > 2 * self._whole > SMALLEST_BYTES
            text += f"{format_size(self._whole)} that it gains without a profiler" if is_inflated else "growth"
        if self._grew < self._expected / 2 and not self._is_native and self._found()[0] < self._expected / 2:
            text += f". That was {self._pace.compared_with(self._grew, *self._span)}"
        is_displaced = self.outside and not self.outside[0].classic
        return (
            f"{text}.{f' From outside, in the run that was judged: {self.outside[0].message}' if is_displaced else ''}"
        )

    def _ruled_out(self) -> str:
        """With the most that any of each kind gained."""
        kinds = {}
        if any(each.holders is not None and not each.has_only_types for each in self._seen.captures.values()):
            kinds["every holder"] = [each.size for each in self._holders if each.keeping not in _BY_TYPE]
        if any(profile.stacks for profile in self._profiles):
            kinds["every line"] = [each.amount for each in self._stacks]
        if any(each.has_only_types for each in self._seen.captures.values()):
            kinds["every type and size of live block"] = [each.size for each in self._of(Keeping.BLOCKS)]
        parts = [
            f"{kind} ({f'the largest gained {format_size(max(sizes))}' if sizes else 'none kept rising'})"
            for kind, sizes in kinds.items()
        ]
        parts += ["the allocator (the live heap grows)"] * (self._live_grows and not self._is_collected)
        advice = " Look at native code: a library or an addon." * self._is_native
        return f"Ruled out: {listing(parts)}.{advice}" if parts else advice.strip()

    def folded(self) -> str:
        sizes: defaultdict[str, float] = defaultdict(float)
        for suspect, owners in self._suspects if self._stacks and self.is_told else ():
            size = self._size_of(suspect)
            for stack, amount in zip(suspect.stacks, suspect.amounts, strict=True) if size else ():
                labels = (one_line(label).replace(";", ",") for label in owners.labels(stack.frames))
                sizes[";".join(labels) or "unknown"] += amount * size / suspect.held
        largest_first = sorted(sizes.items(), key=lambda entry: -entry[1])  # a page draws only the start of a long file
        return "".join(f"{stack} {size:.0f}\n" for stack, size in largest_first if size >= 1)


def _with_companions(holders: list[Holder]) -> list[Holder]:
    """The largest blocks often have no type. The types that grow along with them tell whose they may be."""
    if not holders or holders[0].keeping is not Keeping.BLOCKS:
        return holders
    first, *others = sorted(holders, key=lambda each: -each.size)
    return [replace(first, contents=tuple(f"{each.entries:,} of {each.path}" for each in others if each.type)), *others]


def _filled(memory: Readings, began: float, ended: float) -> bool:
    """Whether memory rose at all, if not steadily. Its first reading may be from before the profiler was loaded."""
    values = memory.values[(memory.times >= began) & (memory.times <= ended)][1:]
    return bool(len(values) and values.max() - values[0] > 2 * _PLAIN_RISE_BYTES)
