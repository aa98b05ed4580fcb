"""Straight lines through a part of a view, and how sure their slopes are."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from harness.analyzer.growth import tuning
from harness.model.recording import Floats


@dataclass(frozen=True)
class Fit:
    x: Floats
    y: Floats  # without the step, if there was one: the part before it is moved to meet the part after
    rate: float
    intercept: float
    scatter: float  # of the points around the line
    leverage: float  # turns scatter into the rate's standard error
    freedom: int
    holds_from: float  # where the line begins to lie on the curve: at its first point, or after the step

    @property
    def error(self) -> float:
        return self.scatter * self.leverage

    @cached_property
    def early_rate(self) -> float:
        half = len(self.x) // 2 + 1
        return fit_line(self.x[:half], self.y[:half]).rate


def fit_line(x: Floats, y: Floats) -> Fit:
    centred = x - x.mean()
    return _fit(x, y, float(centred @ y / (centred @ centred)), float(centred @ centred), len(x) - 2)


def fit_line_past_step(x: Floats, y: Floats) -> Fit:
    """One slope for the parts before and after the one step that explains most, if any does."""
    line = fit_line(x, y)
    count = len(x)
    if count < tuning.STEP_FEWEST_POINTS or line.scatter == 0:
        return line
    gap = int(tuning.STEP_WIDTH * (count - 1) / (x[-1] - x[0]) + tuning.STEP_GAP_ROUNDING)
    residual = y - line.intercept - line.rate * x
    terms = [np.ones(count), x, residual, x * x, x * residual, residual * residual]
    sums = np.zeros((len(terms), count + 1))
    sums[:, 1:] = np.cumsum(terms, axis=1)
    xx = xy = yy = np.zeros(count + 1 - gap)
    for n, sx, sy, sxx, sxy, syy in (sums[:, : count + 1 - gap], sums[:, -1:] - sums[:, gap:]):
        n = np.maximum(n, 1)
        xx, xy, yy = xx + sxx - sx * sx / n, xy + sxy - sx * sy / n, yy + syy - sy * sy / n
    left = yy - xy * xy / xx
    cut = int(left.argmin())
    freedom = count - gap - tuning.STEP_PARAMETERS
    if freedom < 1:
        return line
    if left[cut] > (residual @ residual) * min(tuning.STEP_LEAVES, tuning.STEP_BY_LUCK ** (2 / freedom)):
        return line
    rate = line.rate + float(xy[cut] / xx[cut])
    before, after = slice(cut), slice(cut + gap, None)
    level = y - rate * x
    step = level[after].mean() - level[before].mean() if 0 < cut < count - gap else 0
    if step < -line.scatter:  # a fall gives back what was gained, so it stays in
        return line
    fit = _fit(np.append(x[before], x[after]), np.append(y[before] + step, y[after]), rate, float(xx[cut]), freedom)
    return replace(fit, holds_from=float(x[min(cut + gap, count - 2)])) if step else fit


def _fit(x: Floats, y: Floats, rate: float, spread: float, freedom: int) -> Fit:
    level = y - rate * x
    intercept = float(level.mean())
    residual = level - intercept
    squares, count = float(residual @ residual), len(x)
    correlation = float(residual[1:] @ residual[:-1]) / squares if squares else 0.0
    always, in_proportion = tuning.CORRELATION_BIAS
    correlation += (always + in_proportion * max(correlation, 0)) / count
    independent = count * (1 - correlation) / (1 + correlation) if correlation > 0 else count
    inflation = count / max(independent, min(count, tuning.FEWEST_INDEPENDENT * (x[-1] - x[0])))
    scatter = math.sqrt(squares / max(freedom, 1))
    return Fit(x, y, rate, intercept, scatter, math.sqrt(inflation / spread), freedom, float(x[0]))


def sigmas(rate: float, error: float, freedom: int) -> float:
    """Student's t as the normal deviate that is as unlikely (Wallace's approximation)."""
    if rate <= 0 or freedom < 1:
        return 0.0
    t = rate / max(error, rate * tuning.LEAST_ERROR)
    return math.sqrt((freedom - tuning.WALLACE_OFFSET) * math.log1p(t**2 / freedom))


def half_interval(error: float, freedom: int) -> float:
    """Half the width of the 95% interval: the inverse of `sigmas`."""
    freedom = max(freedom, 2)
    return error * math.sqrt(freedom * math.expm1(tuning.Z_95**2 / (freedom - tuning.WALLACE_OFFSET)))
