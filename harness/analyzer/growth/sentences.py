"""What a growth check says."""

from harness.analyzer.growth.assessment import Assessment
from harness.analyzer.growth.curve import Curve
from harness.analyzer.growth.trend import Shape
from harness.model.checks import Rule
from harness.model.status import Status
from harness.model.units import DAY, Axis, format_duration, format_span, plural

_YEAR = 365 * DAY


def verdict(rule: Rule, judged: Assessment) -> str:
    curve, trend, detectable = judged.curve, judged.estimate, judged.detectable
    unit = rule.per or ("round" if "round" in judged.lengths else curve.unit)

    def rate(amount: float, per: Axis = unit) -> str:
        return rule.signal.rate(amount / judged.lengths[per], per)

    def rates(amount: float) -> str:
        others = [per for per in judged.lengths if per != unit]
        return rate(amount) + "".join(f", or {rate(amount, per)}" for per in others)

    words = rule.signal.label
    subject = words[0].upper() + words[1:] if rule.signal.unit == "bytes" else f"The number of {words}"
    if judged.member:
        subject = f"The {'private memory' if rule.resource == 'memory' else f'number of {words}'} of {judged.member}"
    low, high = rate(max(0.0, trend.rate - trend.error)), rate(trend.rate + trend.error)
    interval = "" if low == high else f" (between {low} and {high})"
    tail = format_span((1 - trend.start) * curve.length, curve.unit)
    gained = rule.signal.amount(round(trend.rate * (1 - trend.start)))
    grows = f"{subject} grows by {rates(trend.rate)}{interval}: {gained} in the last {tail}."
    limit = None if rule.limit is None else rule.signal.rate(rule.limit, unit)

    if judged.status is Status.FAIL:
        return grows + (f" That is above the limit of {limit}." if limit else "")
    if judged.status is Status.PASS:
        found = f"No sustained growth of {words}."
        if trend.shape is not Shape.LEVEL:
            found = f"{grows} That is within the limit of {limit}."
        more = "a further " if trend.shape is not Shape.LEVEL else ""
        return found + (f" This run would have caught {more}{rates(detectable)}." if detectable else "")
    if trend.shape is Shape.SLOWING:
        return f"{subject} rose until late in the run but is slowing, so it may be a cache that is still filling."
    if trend.shape is Shape.GROWING:
        return f"{grows} That is too close to the limit of {limit} to call."
    return (
        f"{subject} may be growing, by about {rates(trend.rate)}, but the rise is not clear of the curve's own swings."
    )


def too_short(curve: Curve, axis: Axis, run_for: float | None) -> str:
    by_round = curve.unit == "round"
    count = plural(curve.count, "round" if by_round else "sample")
    found = f"Too short to judge growth: {count}, and it takes at least {curve.needed}."
    if run_for is None:
        return f"{found} Run for longer, or sample more often."
    return f"{found} Run for {plural(2 * curve.needed, 'round') if by_round else format_span(run_for, axis)} or more."


def run_longer(length: float, unit: Axis) -> str:
    return f"Run for {format_span(length, unit)} to tell."


def running_out(rule: Rule, what: str, amount: float, seconds: float) -> str:
    ceiling = f"{what} ({rule.signal.amount(amount)})"
    when = "more than a year" if seconds > _YEAR else format_duration(seconds)
    return f"At this rate it reaches {ceiling} in {when}." if seconds else f"It is past {ceiling}."


def several_grow(count: int, most: str | None) -> str:
    return f"{count:,} of its processes grow, {most} the most."
