"""How much has to be sent for a leak to stand out from the noise of the readings.

A reading's noise does not grow with the burst before it. So where readings are noisy, the bursts are made larger.
"""

import math
from dataclasses import dataclass, field
from statistics import median

MATTERS = 0.03  # of the growth
FEWEST_IN_A_BURST, _MOST_IN_A_BURST, _BURST_S = 4, 100, 0.4
FINER = 1.5  # each sweep of suspects sends so many times as much of them
_LONGER = 8  # times as long a burst may get, for noise
_LARGEST_SWEEP, _LARGEST_NOISY_SWEEP = 0.1, 0.5  # of the failed run's requests
_SOUGHT = 0.2  # of the growth: a sweep is so large that such a cause stands out
_STANDS_OUT = 3  # times the noise
_FEWEST_FALLS = 3


@dataclass
class Sizing:
    growth: float  # of the run that failed
    pace: float  # its requests in a second
    floor: float  # a gain that stands out where there is little noise
    effort: int = 1
    _falls: list[float] = field(default_factory=list)

    def note(self, gain: float) -> None:
        self._falls += [-gain] * (gain < 0)

    @property
    def noise(self) -> float:
        """Its standard deviation. No leak makes a level fall, so the falls tell it."""
        return 1.5 * median(self._falls) if len(self._falls) >= _FEWEST_FALLS else 0

    @property
    def clear(self) -> float:
        """A gain that stands out from the noise."""
        return _STANDS_OUT * self.noise

    @property
    def is_noisy(self) -> bool:
        return self.share > self._quiet_share

    @property
    def is_at_its_limit(self) -> bool:
        return self.is_noisy and self.share >= _LARGEST_NOISY_SWEEP

    @property
    def share(self) -> float:
        """Of the failed run's requests, for a sweep."""
        return max(self._quiet_share, self.effort * min(self.clear / (_SOUGHT * self.growth), _LARGEST_NOISY_SWEEP))

    def next_share(self, share: float, largest_gain: float) -> float:
        """For the suspects of a sweep. No more than noise calls for, since the server keeps what it leaks."""
        if self.is_noisy and largest_gain > 0:
            return max(self._quiet_share, share * min(FINER, 3 * self.clear / largest_gain))
        return FINER * share

    @property
    def least(self) -> float:
        """Of the growth, for a cause to be named."""
        return max(MATTERS * self.growth, self.clear / 2 / self.share)

    def for_a_suspect(self, times: float, each: float) -> float:
        """How many to send of what was sent so many times, and seems to keep so much each time."""
        return max(min(self._quiet_share * times, self._most), min(2 * self.clear / each, _LONGER / 2 * self._most))

    def for_any_request(self, times: float, amount: float) -> int:
        """How many to send of what happened so many times, to tell whether it keeps this amount in all."""
        usual = min(max(self._quiet_share * times, FEWEST_IN_A_BURST), self._most, _MOST_IN_A_BURST)
        return math.ceil(max(usual, min(2 * self._needed(times, amount), _LONGER * self._most)))

    def can_tell(self, times: float, amount: float) -> bool:
        return self._needed(times, amount) <= _LONGER * self._most

    def for_the_clock(self, seconds: float, amount: float) -> float:
        """How long to wait."""
        return min(3 * self._needed(seconds, amount), 2 * _LONGER * _BURST_S)

    def _needed(self, times: float, amount: float) -> float:
        return self.clear * times / max(amount, _SOUGHT * self.growth)

    @property
    def _quiet_share(self) -> float:
        return self.effort * min(self.floor / self.growth, _LARGEST_SWEEP)

    @property
    def _most(self) -> int:
        return self.effort * max(round(self.pace * _BURST_S), FEWEST_IN_A_BURST)
