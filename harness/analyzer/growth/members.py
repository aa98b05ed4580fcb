"""The members of a tree that the growth rule judges by themselves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harness.analyzer.growth import tuning
from harness.analyzer.growth.lives import Life
from harness.analyzer.series import Series, measured
from harness.model.recording import Floats, Recording


def lasting_members(tree: Recording, resource: str, since: float) -> Iterator[tuple[str, Series]]:
    """Names and series, from `since` on. A lone member is the tree itself."""
    members = [member for member in tree.members if len(member.position)]
    if len(members) < 2 and not _has_company(tree, members):
        return
    departures = _departures(members)
    for member in members:
        series = measured(member, resource)
        if series is None or np.ptp(series.position) < tuning.MEMBER_LASTS * np.ptp(tree.position):
            continue
        if resource == "memory":
            series = replace(series, values=_without_inheritance(series, departures))
        if len(series := series.after(int(np.searchsorted(series.position, since)))):
            yield member.name, series


def lives_of(tree: Recording, resource: str, since: float) -> list[Life]:
    """The members that came or went, from `since` on."""
    members = [member for member in tree.members if len(member.position)]
    if not members:
        return []
    last, span = max(member.position[-1] for member in members), np.ptp(tree.position)
    levels_that_last: dict[str, list[float]] = {}  # by kind
    for member in members:
        if np.ptp(member.position) >= tuning.MEMBER_LASTS * span:
            series = measured(member, resource)
            levels = levels_that_last.setdefault(kind_of(member.name), [])
            levels += [] if series is None else [float(np.median(series.values))]
    lives = []
    for member in members:
        series, has_ended = measured(member, resource), bool(member.position[-1] < last)
        if series is None:
            continue
        if np.ptp(series.position) >= tuning.MEMBER_LASTS * span and not _missed_its_turn(member, last):
            continue
        if len(series := series.after(int(np.searchsorted(series.position, since)))):
            kind = kind_of(member.name)
            is_worker = kind in levels_that_last or np.ptp(series.position) >= tuning.HELPER_SHARE * span
            lives.append(Life(member.name, kind, series, has_ended, bool(is_worker), levels_that_last.get(kind, ())))
    return lives


def _missed_its_turn(member: Recording, last: float) -> bool:
    """A newcomer is recorded more often than the rest, so the last row of all may be one that lacks them."""
    return bool(member.position[-1] + 2 * np.diff(member.position).max(initial=0) < last)


def kind_of(member: str) -> str:
    """A member's name without its process id."""
    return member.rpartition(" (")[0] or member


def _has_company(tree: Recording, members: list[Recording]) -> bool:
    """Whether processes too brief to be recorded came and went beside the only one that was."""
    if not members:
        return False
    whole, own = measured(tree, "threads"), measured(members[0], "threads")
    return whole is None or own is None or bool(whole.values.max() > own.values.max())


def _departures(members: list[Recording]) -> Floats:
    """When members were last seen that no other replaced."""
    starts = np.sort([member.position[0] for member in members])
    ends = np.sort([member.position[-1] for member in members])
    return np.asarray(ends[ends >= starts[-1]], dtype=float)


def _without_inheritance(series: Series, departures: Floats) -> Floats:
    """Pages that were shared with a sibling turn private when it exits, which is a step but no growth."""
    changes = np.diff(series.values, prepend=series.values[0])
    after = np.searchsorted(series.position, departures, side="right")
    # The sibling may still have been exiting at the first sample that lacks it.
    steps = np.unique(np.concatenate([after, after + 1]))
    steps = steps[steps < len(changes)]
    inherited = np.zeros(len(changes))
    inherited[steps] = np.maximum(0, changes[steps] - max(0.0, float(np.median(changes))))
    return series.values - np.cumsum(inherited)
