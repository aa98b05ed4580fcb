"""Whether an evenly spaced curve keeps rising. Rates are in amounts per whole curve, and places are shares of it."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from harness.model.recording import Floats


class Shape(Enum):
    LEVEL = auto()
    MARGINAL = auto()
    SLOWING = auto()
    GROWING = auto()


@dataclass(frozen=True)
class Trend:
    shape: Shape
    rate: float
    error: float  # half the width of the rate's interval
    start: float  # of the stretch that was fitted
    end: float
    start_value: float


def find_trend(values: Floats, floor: float, comparisons: int = 1) -> Trend:
    x = np.linspace(0, 1, len(values))
    late = (x >= 0.5) & (x <= 0.95)
    x, y = x[late], values[late]
    rate, base = np.polyfit(x, y, 1)
    error = (3 + np.log(comparisons) / 4) * float(np.std(y - rate * x))
    thirds = np.diff([np.median(part) for part in np.array_split(y, 3)])
    growing = rate > max(floor, 3 * error) and thirds.min() > rate / 20
    return Trend(Shape.GROWING if growing else Shape.LEVEL, float(rate), error, 0.5, 0.95, float(base + rate / 2))
