"""Ranks stacks by the bytes that were allocated after warm-up, are still held, and kept rising."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.diagnosis.owners import Blame, Owners
from harness.model.recording import Floats
from harness.profilers.profile import Profile, Readings, Stack

_SLICES = 8
_CLEAN_UP_POINTS = 2  # before the highest point, where freeing may already have begun
_CALLERS = 4  # Python frames that tell apart the users of one allocating line
_SMALLEST_BYTES = 20_000
_FEWEST_POINTS = 3


@dataclass(frozen=True)
class Suspect:
    blame: Blame
    stacks: list[Stack]
    amounts: list[float]  # what each of them holds at the end
    rising: float  # the part of that which came at a rate that lasted

    @property
    def held(self) -> float:
        return sum(self.amounts)


@dataclass(frozen=True)
class Ranking:
    suspects: list[Suspect]
    began: float
    ended: float
    heap_rise: float  # of the whole heap in use, where that was counted
    live_rise: float  # of all that is in use, with mappings, as far as it is known
    resident_rise: float | None


def rank(profile: Profile, owners: Owners) -> Ranking:
    end = _end_of_work(profile)
    began, ended = float(profile.times[0]), float(profile.times[end - 1])
    groups: defaultdict[object, list[tuple[Stack, Blame]]] = defaultdict(list)
    for stack in profile.stacks:
        blame = owners.blame(stack.frames)
        callers = [frame for frame in stack.frames if frame.library is None or not profile.interpreter][:_CALLERS]
        groups[blame.site, stack.mapped, *callers].append((stack, blame))
    suspects = []
    for group in groups.values():
        stacks = [stack for stack, _ in group]
        amounts = [float(stack.held[:end][-_CLEAN_UP_POINTS:].min()) for stack in stacks]
        rising = min(lasting_rise(np.sum([stack.held[:end] for stack in stacks], axis=0)), sum(amounts))
        suspects.append(Suspect(group[int(np.argmax(amounts))][1], stacks, amounts, rising))
    live, resident = (late_rise(curve, began, ended) for curve in (profile.live, profile.resident))
    if live is not None:
        suspects = _without_turnover(suspects, max(live, resident or 0))
    in_heap = sum(suspect.rising for suspect in suspects if not suspect.stacks[0].mapped)
    mapped = sum(suspect.rising for suspect in suspects) - in_heap
    return Ranking(suspects, began, ended, live or 0, max(live or 0, in_heap) + mapped, resident)


def lasting_rise(held: Floats) -> float:
    """How much of a curve's rise came at a rate that lasted to its end.

    The lowest point of each slice leaves out what is only in use for a moment. A cache that fills, or that
    replaces older entries, is level in the second half. A single step is no trend, so the largest counts as
    much as the next.
    """
    if len(held) < _SLICES:
        return 0
    floors = np.array([part.min() for part in np.array_split(held, _SLICES)])
    steps = np.sort(np.diff(floors))
    without_the_largest = (steps.sum() - steps[-1] + steps[-2]) * _SLICES / (_SLICES - 1)
    return float(max(0, min(without_the_largest, 2 * (floors[-1] - floors[_SLICES // 2 - 1]))))


def late_rise(curve: Readings | None, began: float, ended: float) -> float | None:
    """The rise over that time, at the median rate of its later part, when the profiler's own tables are full."""
    if curve is None:
        return None
    late = (curve.times >= began + (ended - began) / 3) & (curve.times <= ended)
    stride = max(1, int(late.sum()) // 200)
    times, values = curve.times[late][::stride], curve.values[late][::stride]
    if len(times) < _FEWEST_POINTS:
        return None
    first, second = np.triu_indices(len(times), k=len(times) // 3)
    return float(np.median((values[second] - values[first]) / (times[second] - times[first])) * (ended - began))


def _end_of_work(profile: Profile) -> int:
    """How many points come before the program began to clean up."""
    count = len(profile.times)
    if not profile.saw_the_end or not profile.stacks:
        return count
    total = np.sum([stack.held for stack in profile.stacks], axis=0)
    lasting = np.minimum(total[1:], total[:-1])
    earliest = 0 if total[-1] < lasting.max() / 2 else count * 3 // 4
    highest = len(lasting) - int(np.argmax(lasting[earliest:][::-1]))
    return max(highest + 1 - _CLEAN_UP_POINTS, _SLICES)


def _without_turnover(suspects: Sequence[Suspect], real_rise: float) -> list[Suspect]:
    """A full cache seems to grow while it replaces entries from before tracking began, since those are unknown.

    Then the stacks rise by more than the whole heap does. Those without which the two agree are such caches.
    """
    kept = list(suspects)
    while True:
        in_heap = {index: each.rising for index, each in enumerate(kept) if not each.stacks[0].mapped}
        total = sum(in_heap.values())
        enough = max(0.7 * real_rise, 3 * _SMALLEST_BYTES)
        spare = [index for index, size in in_heap.items() if size >= 0.1 * total and total - size >= enough]
        if total <= 1.5 * real_rise or real_rise < 3 * _SMALLEST_BYTES or not spare:
            return kept
        cache = max(spare, key=in_heap.__getitem__)
        kept[cache] = replace(kept[cache], rising=0)
