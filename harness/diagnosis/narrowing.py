"""Finds what a growth follows: a request, one of its answers, its hang-ups, new connections, or the clock.

It sends bursts, and sees what each leaves behind. The requests are sent in groups, and those of the groups that left
the most are grouped anew, until few are left. Each of these then has to leave the same in burst after burst.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, cycle, repeat
from statistics import median
from typing import NamedTuple

from harness.diagnosis.sizing import FEWEST_IN_A_BURST, FINER, MATTERS, Sizing
from harness.load.order import Manner

SECOND, CONNECTION, REQUEST, HANG_UP = "second", "connection", "request", "hang-up"  # any other unit is a status
_GROUPS, _GROUPS_KEPT = 12, 4
_BURSTS = 9  # the second lowest and the second highest of so many enclose their true median 96 times in 100
_ENOUGH = 0.7  # of the growth
_ATTEMPTS = 3  # each with bursts twice as large
_ALIKE = 3  # amounts within this factor
_IDLE_READINGS, _MORE_IDLE_READINGS = 5, 25  # to learn the noise, and if there is any


@dataclass(eq=False)
class Variant:
    """One way to send one kind of request."""

    kind: tuple[str, str]  # its client and its name
    index: int  # among its client's requests
    manner: Manner
    times: float  # that it was sent in the run that failed
    status: str = ""  # of its latest answers
    after: frozenset[str] = frozenset()  # the other kinds that it sends first

    @property
    def unit(self) -> str:
        return HANG_UP if self.manner == "hang_up" else REQUEST


Burst = Mapping[Variant, int]


class Left(NamedTuple):
    """By one burst."""

    gain: float
    counts: Mapping[str, float]  # by unit


class Cause(NamedTuple):
    unit: str
    each: float
    interval: tuple[float, float]
    times: float
    guilty: Sequence[Variant] = ()  # the most guilty first. None where it is no one kind's
    cleared: Sequence[Variant] = ()  # of that kind and manner


Part = tuple[Cause, float]  # with its amount of the growth
_Group = tuple[float, list[list[Variant]]]  # what some kinds left together


@dataclass
class Narrowing:
    send: Callable[[Burst, bool], Left]  # and whether each request gets a new connection
    variants: list[Variant]
    growth: float  # of the run that failed
    totals: Mapping[str, float]  # likewise, its seconds and connections
    floor: float  # a gain that stands out where there is little noise
    causes: list[Cause] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._random = random.Random(0)
        self.sizing = Sizing(self.growth, sum(each.times for each in self.variants) / self.totals[SECOND], self.floor)

    def run(self) -> None:
        """Whatever `send` raises, `amounts` has what was found until then."""
        if max(abs(self._unexplained({}).gain) for _ in range(_IDLE_READINGS)) > MATTERS * self.floor:
            for _ in range(_MORE_IDLE_READINGS):
                self._unexplained({})
        for attempt in range(_ATTEMPTS):
            self.sizing.effort, found = 2**attempt, len(self.causes)
            self._search(is_thorough=attempt > 0)
            is_too_dear = self.sizing.is_at_its_limit or (self.sizing.is_noisy and self.causes)
            if self._is_explained or 0 < found == len(self.causes) or is_too_dear:
                break

    def amounts(self) -> list[Part]:
        """Requests come first, and the other causes have what these leave over.

        What fills in the search, and was full in the run that failed, has no part in that run's growth.
        """
        parts, room = [], self.growth
        for cause in sorted(self.causes, key=lambda cause: (not cause.guilty, -cause.each * cause.times)):
            if cause.guilty or room >= _ALIKE * MATTERS * self.growth:
                parts.append((cause, min(cause.each * cause.times, self.growth if cause.guilty else room)))
                room -= parts[-1][1]
        return parts

    @property
    def _rest(self) -> float:
        """Of the growth."""
        return self.growth - sum(cause.each * cause.times for cause in self.causes)

    @property
    def _is_explained(self) -> bool:
        return self._rest <= (1 - _ENOUGH) * self.growth

    def _search(self, *, is_thorough: bool) -> None:
        """Where a few groups stand out, only a thorough one looks further than these."""
        kinds: dict[object, list[Variant]] = defaultdict(list)
        for variant in self.variants:
            kinds[variant.kind].append(variant)
        groups = self._sweep(list(kinds.values()), share := self.sizing.share)
        found, stand_out = len(self.causes), bool(self._outstanding(groups))
        harmless = [each for _, group in groups[len(groups) // 2 :] for each in chain(*group)]
        if has_looked := is_thorough or not stand_out:
            self._look_for_general_causes(harmless)
        if len(self.causes) > found or (self.sizing.share > FINER * share and not stand_out):
            groups = self._sweep(list(kinds.values()), share := self.sizing.share)
        while any(len(group) > 1 for _, group in groups):
            suspects = [kind for _, group in self._notable(groups, is_thorough)[:_GROUPS_KEPT] for kind in group]
            groups = self._sweep(suspects, share := self.sizing.next_share(share, groups[0][0]))
        amounts = [(gain / share, kind) for gain, (kind,) in self._notable(groups, is_thorough)]
        for amount, kind in sorted(amounts, key=lambda pair: any(each.after for each in pair[1])):
            if amount >= self.sizing.least:
                self._examine(kind, amount)
        if self.sizing.is_noisy and not has_looked and not self._is_explained:
            self._look_for_general_causes(harmless)  # no thorough search will follow

    def _outstanding(self, groups: list[_Group]) -> list[_Group]:
        """From the noise and from what all leave, where there are enough to tell."""
        usual = median(abs(gain) for gain, _ in groups) if len(groups) == _GROUPS else math.inf
        least = max(_ALIKE * usual, self.sizing.clear)
        return [each for each in groups if each[0] > max(least, MATTERS * groups[0][0])]

    def _notable(self, groups: list[_Group], is_thorough: bool) -> list[_Group]:
        some = [each for each in groups if each[0] > max(MATTERS * groups[0][0], 0)]
        return some if is_thorough else self._outstanding(groups) or some

    def _sweep(self, kinds: list[list[Variant]], share: float) -> list[_Group]:
        """Groups of kinds, by what they leave of a share of the failed run's requests. The most first."""

        def gain_of(group: list[list[Variant]]) -> float:
            return self._unexplained({each: math.ceil(share * each.times) for each in chain(*group)}).gain

        self._random.shuffle(kinds)
        gains = [(gain_of(group), group) for group in filter(None, (kinds[at::_GROUPS] for at in range(_GROUPS)))]
        usual = median(gain for gain, _ in gains) if gains else 0
        # A reading in the middle of a background job adds to one group what it takes from the next.
        for index, (gain, group) in enumerate(gains if self.sizing.is_noisy else ()):
            if gain < usual - self.sizing.clear:
                gains[index] = gain_of(group), group
            elif gain > usual + self.sizing.clear:
                gains[index] = min(gain, gain_of(group)), group
        if len(gains) == _GROUPS and usual < 0:  # what follows the clock may be slower under load
            gains = [(gain - usual, group) for gain, group in gains]
        return sorted(gains, key=lambda pair: -pair[0])

    def _unexplained(self, burst: Burst, *, connects: bool = False) -> Left:
        gain, counts = self.send(burst, connects)
        self.sizing.note(gain)
        # The most that they can explain, or their error would be blamed on whatever comes next.
        general = sum(cause.interval[1] * counts.get(cause.unit, 0) for cause in self.causes if not cause.guilty)
        return Left(gain - general, counts)

    def _look_for_general_causes(self, harmless: list[Variant]) -> None:
        """With the requests that left the least. What nearly all of even these leave is no one kind's fault."""
        self._random.shuffle(harmless)
        plain = [each for each in harmless if each.unit == REQUEST]

        def by_waiting() -> Iterator[Left]:
            while True:
                gain = seconds = 0.0
                while not seconds or seconds < self.sizing.for_the_clock(self.totals[SECOND], self._rest):
                    left = self._unexplained({})
                    gain, seconds = gain + left.gain, seconds + left.counts[SECOND]
                yield Left(gain, {SECOND: seconds})

        def by_sending(times: float, variant: Variant) -> Left:
            return self._unexplained({variant: self.sizing.for_any_request(times, self._rest)})

        def by_connecting(variant: Variant) -> Left:
            burst = {variant: self.sizing.for_any_request(self.totals[CONNECTION], self._rest)}
            new, kept = self._unexplained(burst, connects=True), self._unexplained(burst)
            return Left(new.gain - kept.gain, {CONNECTION: new.counts[CONNECTION] - kept.counts[CONNECTION]})

        def add(unit: str, times: float, bursts: Iterable[Left]) -> None:
            can_tell = unit == SECOND or self.sizing.can_tell(times, self._rest)
            if can_tell and all(each.guilty or each.unit != unit for each in self.causes):
                cause = self._confirmed(unit, times, bursts)
                self.causes += [cause] if cause and _ALIKE * cause.interval[0] >= cause.interval[1] else []

        add(SECOND, self.totals[SECOND], by_waiting())
        add(CONNECTION, self.totals[CONNECTION], map(by_connecting, cycle(plain)))
        for unit in (REQUEST, *sorted({each.status for each in plain} - {""}), HANG_UP):
            alike = [each for each in self.variants if unit in (each.unit, each.status)]
            by_status: dict[str, dict[object, Variant]] = defaultdict(dict)
            for each in filter(set(alike).__contains__, harmless):
                by_status[each.status][each.kind] = each
            if len({kind for own in by_status.values() for kind in own}) > 1:
                in_turn = chain.from_iterable(zip(*(cycle(own.values()) for own in by_status.values()), strict=True))
                times = sum(each.times for each in alike)
                add(unit, times, map(partial(by_sending, times), in_turn))

    def _examine(self, kind: list[Variant], amount: float) -> None:
        """Which of a kind's variants are guilty, and how much they keep. The kind seems to have this `amount`."""
        blamed = {variant.kind[1] for cause in self.causes for variant in cause.guilty}
        kind = [each for each in kind if blamed.isdisjoint(each.after)]
        rates: dict[Variant, float] = dict.fromkeys(kind, math.inf)
        for variant in kind * 2 if len(kind) > 1 else ():
            if rates[variant] * variant.times >= self.sizing.least / len(kind):
                # No larger than it has to be, since the server keeps what it leaks.
                at_least = amount / sum(each.times for each in kind if each.unit == variant.unit)
                seen = rates[variant] if rates[variant] < math.inf else 0
                gain, counts = self._unexplained(self._burst_of([variant], max(at_least, seen)))
                rates[variant] = min(rates[variant], gain / counts[variant.unit] if counts[variant.unit] else 0)
        by_request = 0.0
        for unit in (REQUEST, HANG_UP):
            own = sorted((each for each in kind if each.unit == unit), key=lambda each: -rates[each])
            # A request that hangs up also keeps what any other does.
            if not own or rates[own[0]] <= _ALIKE * by_request:
                continue
            guilty = [each for each in own if _ALIKE * rates[each] >= rates[own[0]]]
            times = sum(each.times for each in guilty)
            bursts = map(self._unexplained, repeat(self._burst_of(guilty, amount / times)))
            if cause := self._confirmed(unit, times, bursts):
                by_request, done = cause.each, {(each.kind, each.index) for each in guilty}
                self.causes.append(cause._replace(guilty=guilty, cleared=own[len(guilty) :]))
                self.variants = [
                    each
                    for each in self.variants
                    if (each.kind, each.index) not in done or (unit, each.unit) == (HANG_UP, REQUEST)
                ]

    def _burst_of(self, variants: Sequence[Variant], each_keeps: float) -> Burst:
        times = sum(each.times for each in variants)
        share, least = self.sizing.for_a_suspect(times, each_keeps) / times, FEWEST_IN_A_BURST / len(variants)
        return Counter({each: math.ceil(max(share * each.times, least)) for each in variants})

    def _confirmed(self, unit: str, times: float, bursts: Iterable[Left]) -> Cause | None:
        """None as soon as two bursts have left too little. One may, and one may leave too much."""
        rates: list[float] = []
        remaining: Iterator[Left] = iter(bursts)
        while len(rates) < _BURSTS and (left := next(remaining, None)):
            rates = sorted([*rates, left.gain / count if (count := left.counts.get(unit, 0)) > 0 else 0])
            if len(rates) > 1 and rates[1] * times < self.sizing.least:
                return None
        return Cause(unit, rates[_BURSTS // 2], (rates[1], rates[-2]), times) if rates else None
