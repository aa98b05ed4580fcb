"""The growth check of one resource: which curves are assessed, and which of them gives the verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.analyzer.growth import sentences, tuning
from harness.analyzer.growth.assessment import Assessment, Assessor, lengths_of
from harness.analyzer.growth.curve import Curve, make_curve
from harness.analyzer.growth.trend import Shape
from harness.analyzer.limits import nothing_to_judge, result
from harness.analyzer.series import Series
from harness.model.checks import Rule
from harness.model.status import Status
from harness.model.units import Axis
from harness.model.verdict import CheckResult, Line


@dataclass(frozen=True)
class Setting:
    """What a growth check needs to know beyond its own samples."""

    axis: Axis
    peaks: bool  # judge each round's peak
    looks: int
    floor: float  # less growth than this is too small to matter
    ceiling: tuple[str, float] | None  # what growth would run into, and its amount


def check_growth(
    rule: Rule, series: Series, members: Sequence[tuple[str, Series]], setting: Setting, *, brief: bool = False
) -> CheckResult:
    """`brief` leaves out the search for `detectable`."""
    curve = make_curve(series, setting.axis, peaks=setting.peaks)
    if curve.count < curve.needed:
        return _too_short(rule, curve, setting)
    lengths = lengths_of(curve, series, setting.axis)
    if rule.limit is not None and rule.per not in lengths:
        lacks = "rounds" if rule.per == "round" else "times"
        return nothing_to_judge(rule, f"the limit is by the {rule.per}, and this recording has no {lacks}")
    assessor = Assessor(rule, curve, lengths, setting.floor, setting.looks)
    tree = assessor.assess()
    if growing := _growing_members(rule, members, setting):
        most = max(growing, key=lambda member: member.estimate.rate)
        # Where several workers leak alike, one worker's rate would understate it.
        is_shared = len(growing) > 1 and most.estimate.rate < tuning.MEMBER_DOMINATES * tree.estimate.rate
        if is_shared and tree.status is Status.FAIL:
            return _result(rule, tree, tree, setting).saying(sentences.several_grow(len(growing), most.member))
        return _result(rule, most, tree, setting)
    if tree.status is Status.PASS and not brief:
        tree = assessor.with_detectable(tree)
    return _result(rule, tree, tree, setting)


def _growing_members(rule: Rule, members: Sequence[tuple[str, Series]], setting: Setting) -> list[Assessment]:
    """Each is one more chance of a false alarm, so each needs clearer evidence."""
    growing = []
    comparisons = setting.looks * (len(members) + 1) ** 2
    for name, series in members:
        curve = make_curve(series, setting.axis)
        lengths = lengths_of(curve, series, setting.axis)
        if curve.count >= curve.needed and (rule.limit is None or rule.per in lengths):
            member = Assessor(rule, curve, lengths, setting.floor, comparisons).assess()
            if member.status is Status.FAIL:
                growing.append(replace(member, member=name))
    return growing


def _too_short(rule: Rule, curve: Curve, setting: Setting) -> CheckResult:
    run_for = curve.span / max(1, curve.count - 1) * 2 * curve.needed if curve.span > 0 else None
    message = sentences.too_short(curve, setting.axis, run_for)
    per = rule.per or setting.axis
    return result(rule, Status.INCONCLUSIVE, message, per=per, run_for=run_for, decided_by="too_short")


def _result(rule: Rule, judged: Assessment, tree: Assessment, setting: Setting) -> CheckResult:
    curve, estimate, lengths = judged.curve, judged.estimate, judged.lengths
    per = rule.per or (setting.axis if setting.axis in lengths else curve.unit)
    places = (estimate.holds_from, estimate.end)
    start, end = map(curve.position_at, places)
    start_value, end_value = (estimate.intercept + estimate.rate * place for place in places)
    check = result(
        rule,
        judged.status,
        sentences.verdict(rule, judged),
        per=per,
        decided_by=estimate.decided_by,
        value=estimate.rate / lengths[per],
        interval=((estimate.rate - estimate.error) / lengths[per], (estimate.rate + estimate.error) / lengths[per]),
        detectable=None if judged.detectable is None else judged.detectable / lengths[per],
        member=judged.member,
        rate_per_second=estimate.rate / lengths["second"] if "second" in lengths else None,
        rate_per_round=estimate.rate / lengths["round"] if "round" in lengths else None,
        fit=Line(start=start, end=end, start_value=start_value, end_value=end_value),
        warmup_end=curve.position_at(estimate.start),
    )
    if judged.status is Status.INCONCLUSIVE:
        check = check.replace(run_for=tuning.LONGER * curve.span)
        return check.saying(sentences.run_longer(tuning.LONGER * curve.length, curve.unit))
    if estimate.shape is Shape.GROWING and setting.ceiling and "second" in lengths:
        what, amount = setting.ceiling
        # The whole tree is what runs out, and several of its members may grow.
        rate = max(estimate.rate / lengths["second"], tree.estimate.rate / tree.lengths.get("second", math.inf))
        seconds = max(0.0, (amount - _level_now(tree.curve)) / rate)
        return check.replace(limit_reached_in_s=seconds).saying(sentences.running_out(rule, what, amount, seconds))
    return check


def _level_now(curve: Curve) -> float:
    share, fewest = tuning.LEVEL_NOW
    return float(np.median(curve.values[-max(fewest, int(len(curve.values) * share)) :]))
