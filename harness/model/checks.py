"""What a process is held to, after defaults and overrides are resolved."""

import re
from collections.abc import Collection
from typing import Literal

from harness.model.frozen import Frozen
from harness.model.signals import RESOURCES, AboutResource
from harness.model.units import Axis, parse_duration, parse_share

RuleName = Literal["mean_max", "peak", "growth", "open_files"]

# Where a rule was written. "scenario" and "workload" rules are inherited; nobody wrote a "default" one.
Origin = Literal["default", "scenario", "workload", "process"]

# Fewer cannot show a rise, that it goes on, and its noise. A round is worth more than a sample: it is the same work.
FEWEST_SAMPLES, FEWEST_ROUNDS = 15, 8


class Warmup(Frozen):
    kind: Literal["auto", "seconds", "rounds", "share"] = "auto"
    amount: float = 0  # seconds from the first sample, rounds, or a share of the samples from 0 to 1

    def outlasts(self, seconds: float | None, rounds: float | None) -> bool:
        """Whether it would leave nothing of a run of this length."""
        length = {"seconds": seconds, "rounds": rounds}.get(self.kind)
        return length is not None and self.amount >= length


def parse_warmup(text: str) -> Warmup:
    word = text.strip().lower()
    if word == "auto":
        return Warmup()
    if word in ("off", "none", "0"):
        return Warmup(kind="share", amount=0)
    if word.endswith("%"):
        return Warmup(kind="share", amount=parse_share(word))
    if rounds := re.fullmatch(r"(\d{1,9})\s*rounds?", word):
        return Warmup(kind="rounds", amount=int(rounds[1]))
    try:
        return Warmup(kind="seconds", amount=parse_duration(word))
    except ValueError:
        raise ValueError(f'"{text}" is not a warm-up; write auto, or give a unit: 30s, 3 rounds or 20%') from None


def parse_trim(text: str) -> float:
    return parse_share(text, below_percent=50)


class Rule(AboutResource):
    """The resource of an open_files rule is "fds"."""

    name: RuleName
    limit: float | None = None  # None only for a growth rule that allows no rate
    per: Axis | None = None  # what a growth limit is a rate of
    trim: float = 0  # mean_max: the share dropped at each end
    pattern: str | None = None  # open_files
    origin: Origin = "process"


class Checks(Frozen):
    warmup: Warmup = Warmup()
    rules: tuple[Rule, ...] = ()  # empty for `checks: off`

    @property
    def has_use_for_warmup(self) -> bool:
        return any(rule.name in ("growth", "mean_max") for rule in self.rules)


DEFAULT_RULES = tuple(Rule(resource=resource, name="growth", origin="default") for resource in RESOURCES)


# A scenario that turned off the growth of the first release's resources, or allowed it, meant these too.
_LEADERS = {"heap": "memory", "mappings": "memory", "processes": "threads"}


def with_followers(rules: Collection[Rule]) -> tuple[Rule, ...]:
    """The live heap is a part of memory, so its default rule allows the same rate. The others then have none."""
    growth = {rule.resource: rule for rule in rules if rule.name == "growth"}
    following = []
    for rule in rules:
        if rule.origin != "default" or rule.resource not in _LEADERS:
            following.append(rule)
        elif (leader := growth.get(_LEADERS[rule.resource])) and (rule.resource == "heap" or leader.limit is None):
            following.append(rule.replace(limit=leader.limit, per=leader.per))
    return tuple(following)
